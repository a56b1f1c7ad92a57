import { execFileSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, it } from "vitest";
import { clusterjob } from "../support/cli.js";
import { handleOf, useCluster } from "../support/cluster.js";
import { buildImage } from "../support/images.js";
import { describeOnRealNodes } from "../support/real-nodes.js";

const IMAGES = { busybox: "busybox:1.36", "util-linux": "example.test/util-linux:1" };

describeOnRealNodes("--host", () => {
  const cluster = useCluster({ nodes: 1, simulate: false });
  const cli = (...args) => clusterjob(args, { kubeconfig: cluster.sandbox.kubeconfig });
  const run = (name, maker, script, ...flags) =>
    cli("run", name, "--host", "--image", IMAGES[maker], ...flags, "--", "sh", "-c", script);

  beforeAll(async () => {
    const archive = join(cluster.sandbox.directory, "util-linux.tar");
    const nsenter = execFileSync("sh", ["-c", "command -v nsenter"], { encoding: "utf8" }).trim();
    await buildImage(archive, { name: IMAGES["util-linux"], programs: { "/usr/bin/nsenter": nsenter } });
    await cluster.sandbox.real.loadImage(archive);
  });

  it.concurrent("verifies on the host as typed, and keeps that log apart from the task's", async ({ expect }) => {
    const verify = `echo "$(cat /tmp/verified)" '$$ $(NODE_NAME)'; exit 5`;
    const { stdout: file } = await run(
      "verified",
      "busybox",
      "echo on-host > /tmp/verified; echo did-it",
      "--verify",
      verify,
      "--dry-run",
      "-o",
      "json",
    );
    const manifest = JSON.parse(file);
    const { kubeconfig, client, directory } = cluster.sandbox;
    await clusterjob(["run", "-f", "-", "--detach"], { kubeconfig, input: file });
    const task = handleOf(client, { name: "verified", namespace: "default" });
    await task.until(({ nodes }) => nodes["node-1"]?.message?.includes("exited with 5"));
    expect((await cli("logs", "verified")).stdout).toBe("node-1 | did-it\n");

    await task.edit({ verify: { ...manifest.spec.verify, timeoutSeconds: 1 } });
    expect((await task.ended()).nodes["node-1"].reason).toBe("VerifyFailed");
    const said = "on-host $$ $(NODE_NAME)\n";
    const folder = join(directory, "verified-logs");
    await expect
      .poll(async () => (await cli("logs", "verified")).stdout)
      .toBe(`node-1 | did-it\nnode-1 (verify) | ${said}`);
    await cli("logs", "verified", "--output-dir", folder);
    const saved = ["node-1.log", "node-1__verify.log"].map((name) => readFileSync(join(folder, name), "utf8"));
    expect(saved).toEqual(["did-it\n", said]);
  });

  const makers = Object.keys(IMAGES);

  it.concurrent.for(makers)("lets a cancelled task run its trap, with the nsenter of %s", async (maker, { expect }) => {
    const name = `cancel-${maker}`;
    const note = join(cluster.sandbox.real.rootOf("node-1"), "tmp", name);
    const script = `trap 'sleep 1; echo trapped > /tmp/${name}; exit 7' TERM; echo began > /tmp/${name}; sleep 1000 & wait`;
    expect(await run(name, maker, script, "--detach")).toMatchObject({ code: 0 });
    await expect.poll(() => existsSync(note)).toBe(true);
    await cli("cancel", name);
    const task = handleOf(cluster.sandbox.client, { name, namespace: "default" });
    expect((await task.ended()).reason).toBe("Cancelled");
    await expect.poll(() => readFileSync(note, "utf8")).toBe("trapped\n");
  });

  it.concurrent.for(makers)(
    "keeps namespaces, streams and exit code, with the nsenter of %s",
    async (maker, { expect }) => {
      const script = `for n in mnt uts ipc net pid; do [ "$(readlink /proc/$$/ns/$n)" = "$(readlink /proc/1/ns/$n)" ] && printf "$n "; done
      echo "input: $(wc -c)"; echo complaint >&2; exit 42`;
      const { code, stdout } = await run(`exit-${maker}`, maker, script);
      expect(stdout).toContain("node-1 | mnt uts ipc net pid input: 0\n");
      expect(stdout).toContain("node-1 | complaint\n");
      expect([code, stdout]).toEqual([1, expect.stringContaining("TaskFailed, exit 42")]);
    },
  );
});
