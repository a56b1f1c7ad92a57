import { existsSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { afterAll, describe, it } from "vitest";
import { connect } from "../../src/kit/client/kubeconfig.js";
import { Node, PersistentVolume, PersistentVolumeClaim } from "../../src/kit/core/builtins.js";
import { clusterjob } from "../support/cli.js";
import { startSandboxCommand } from "../support/sandbox-command.js";

const folder = mkdtempSync(join(tmpdir(), "nodes-"));
afterAll(() => rmSync(folder, { recursive: true }));

function emptyFile(path) {
  mkdirSync(dirname(join(folder, path)), { recursive: true });
  writeFileSync(join(folder, path), "");
  return join(folder, path);
}

describe.concurrent("sandbox add-node", () => {
  it("adds simulated nodes, which restart-node restarts, in a sandbox that binds claims", async ({
    expect,
    onTestFinished,
  }) => {
    const command = startSandboxCommand(["sandbox", "--simulate", "--nodes", "1"]);
    onTestFinished(command.stop);
    const { kubeconfig, directory } = await command.ready();
    const client = connect({ kubeconfig });
    onTestFinished(() => client.close());
    const sandbox = (line) => clusterjob(["sandbox", ...line.split(" ")], { kubeconfig });

    const flags =
      "--taint a.io/b=c:NoSchedule --taint a.io/b:NoExecute --label empty= --label topology.kubernetes.io/zone=z";
    expect(await sandbox(`add-node ${flags}`)).toEqual({ code: 0, stdout: "node-2\n", stderr: "" });
    const added = await client.get(Node, { name: "node-2" });
    expect(added.metadata.labels).toMatchObject({ empty: "", "topology.kubernetes.io/zone": "z" });
    expect(added.spec.taints).toEqual([
      { key: "a.io/b", value: "c", effect: "NoSchedule" },
      { key: "a.io/b", effect: "NoExecute" },
    ]);

    const together = await Promise.all([
      sandbox("add-node"),
      clusterjob(["sandbox", "add-node", "--kubeconfig", kubeconfig]),
    ]);
    expect(together.map(({ stdout }) => stdout).sort()).toEqual(["node-3\n", "node-4\n"]);

    const unknown = await sandbox("restart-node node-9");
    expect(unknown).toMatchObject({ code: 2, stderr: expect.stringContaining('no simulated node "node-9"') });
    expect((await sandbox("restart-node node-2")).code).toBe(0);
    expect((await client.get(Node, { name: "node-2" })).status.nodeInfo.bootID).not.toBe(added.status.nodeInfo.bootID);

    const spec = { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "3Gi" } } };
    const { metadata } = await client.create(PersistentVolumeClaim, { metadata: { name: "data" }, spec });
    const bound = { status: { phase: "Bound", capacity: { storage: "3Gi" } } };
    await expect.poll(() => client.get(PersistentVolumeClaim, metadata)).toMatchObject(bound);
    await client.delete(PersistentVolumeClaim, metadata);
    await expect.poll(() => client.list(PersistentVolume)).toEqual([]);

    expect((await command.stop()).code).toBe(0);
    expect(existsSync(directory)).toBe(false);
    expect(await sandbox("add-node")).toMatchObject({ code: 2, stderr: expect.stringContaining("no such file") });
  });

  const other = emptyFile("config");
  it.for([
    ["--taint a=b", other, "Use KEY=VALUE:EFFECT"],
    ["--taint a..b/c:NoSchedule", other, "Use KEY=VALUE:EFFECT"],
    ["--taint a:Never", other, "must be one of NoSchedule"],
    ["--taint a=1:NoSchedule --taint a=2:NoSchedule", other, "same key and effect"],
    ["--label a=b,c=d", other, "Use KEY=VALUE"],
    ["--label node-role.kubernetes.io/worker=", other, "does not let a node register"],
    ["--simulate", other, "--simulate is for starting a sandbox"],
    ["--context production", other, '"production" is not a sandbox'],
    ["--label a=b", "", "KUBECONFIG is not set"],
    ["--label a=b", other, "not in a sandbox's folder"],
    ["--label a=b", emptyFile("clusterjob-sandbox-ended/kubeconfig"), "does not answer"],
    ["--label a=b", emptyFile(`${"long".repeat(30)}/clusterjob-sandbox-a/kubeconfig`), "shorter TMPDIR"],
  ])("refuses %s (%#)", async ([flags, kubeconfig, cause], { expect }) => {
    const result = await clusterjob(["sandbox", "add-node", ...flags.split(" ")], { kubeconfig });
    expect(result).toEqual({ code: 2, stdout: "", stderr: expect.stringContaining(cause) });
  });
});
