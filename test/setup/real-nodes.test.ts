import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it, onTestFinished } from "vitest";
import { SETUP_LABEL } from "../../src/api/names.js";
import { NodeSetup } from "../../src/api/node-setup.js";
import { shortId } from "../../src/api/pinned-nodes.js";
import { connect } from "../../src/kit/client/kubeconfig.js";
import { Node, Pod } from "../../src/kit/core/builtins.js";
import { recordKeysOf } from "../../src/setup/state/record.js";
import { kubectl, programPath, start } from "../support/cli.js";
import { describeOnRealNodes } from "../support/real-nodes.js";
import { startSandboxCommand } from "../support/sandbox-command.js";

const TUTORIAL = readFileSync("docs/node-setup-tutorial.md", "utf8");
const SETUP = { name: "prepare-node", namespace: "default" };
const KEYS = recordKeysOf(SETUP);
const LINE = "set up at \\d\\d:\\d\\d:\\d\\d\\n";

const hasTaint = ({ spec }) => spec.taints?.some(({ key }) => key === "example.com/not-set-up") ?? false;
// All kinds share one etcd, so versions give the order of writes.
const versionOf = ({ metadata }) => Number(metadata.resourceVersion);

describeOnRealNodes("the NodeSetup tutorial", () => {
  it("sets a joining node up before a pod lands there, and once more after a restart", async () => {
    const blocks = [...TUTORIAL.matchAll(/^```sh\n(.*?)\n```/gms)].map(([, commands]) => commands);
    const [startCluster, apply, addNode, inspect, restart, readLog, ...untested] = blocks;
    expect(untested).toEqual([]);
    const command = startSandboxCommand(startCluster.split(" ").slice(1));
    onTestFinished(command.stop);
    const sandbox = await command.ready();
    const client = connect({ kubeconfig: sandbox.kubeconfig });
    onTestFinished(() => client.close());

    async function type(commands) {
      const programs = 'clusterjob() { "$NODE" "$PROGRAM" "$@"; }; kubectl() { "$KUBECTL" "$@"; }';
      const env = {
        ...{ NODE: process.execPath, PROGRAM: programPath(), KUBECTL: sandbox.kubectl },
        ...{ KUBECONFIG: sandbox.kubeconfig, KUBECACHEDIR: join(sandbox.directory, "kubectl-cache") },
      };
      const { code, stdout, stderr } = await start("sh", ["-ec", `${programs}\n${commands}`], "", env).ended;
      expect(code, stderr).toBe(0);
      return stdout;
    }
    /** Every version of the objects since `since`, in order. */
    async function history(resource, since) {
      const path = `/api/v1/${resource}?watch=1&timeoutSeconds=1&resourceVersion=${since}`;
      const { stdout } = await kubectl(sandbox, ["get", "--raw", path]);
      return stdout
        .trim()
        .split("\n")
        .map((line) => JSON.parse(line).object);
    }
    const file = () => readFileSync(join(sandbox.directory, "nodes/node-1/var/lib/example-app/setup.log"), "utf8");
    const status = async () => (await client.get(NodeSetup, SETUP)).status;
    const isAtRest = async () => {
      const { metadata, status } = await client.get(NodeSetup, SETUP);
      return status.observedGeneration === metadata.generation && !status.active && status.nodeCounts.upToDate === 1;
    };

    await type(apply);
    const firstPod = async () => (await client.list(Pod, { namespace: "default" }))[0];
    await expect.poll(async () => (await firstPod())?.status.conditions?.[0].reason).toBe("Unschedulable");
    const since = versionOf(await firstPod());

    expect(await type(addNode)).toMatch(/^node-1\n/);
    expect(file()).toMatch(new RegExp(`^${LINE}$`));
    await expect.poll(() => type(readLog)).toBe(file());

    const [nodes, pods] = await Promise.all([history("nodes", since), history("pods", since)]);
    const { revision } = await status();
    const lifted = nodes.find((node) => !hasTaint(node));
    const succeeded = pods.find((pod) => pod.status.phase === "Succeeded");
    const placed = pods.find((pod) => pod.metadata.labels.app === "app" && pod.spec.nodeName);
    expect(hasTaint(nodes[0])).toBe(true);
    expect(versionOf(succeeded)).toBeLessThan(versionOf(lifted));
    expect(versionOf(lifted)).toBeLessThan(versionOf(placed));
    expect(nodes.find((node) => node.metadata.labels[KEYS.label] === revision)).toBe(lifted);

    await expect.poll(isAtRest).toBe(true);
    const shown = await type(inspect);
    expect(shown).toMatch(new RegExp(`/prepare-node +${revision} +1/1 `));
    expect(shown).toMatch(new RegExp(`^node-1 +Ready .* ${revision}$`, "m"));

    await type(restart);
    const node = () => client.get(Node, { name: "node-1" });
    const { bootID } = (await node()).status.nodeInfo;
    expect(bootID).not.toBe(lifted.status.nodeInfo.bootID);
    const recordedBoot = async () => JSON.parse((await node()).metadata.annotations[KEYS.annotation]).boot;
    await expect.poll(recordedBoot).toBe(shortId(bootID));
    await expect.poll(isAtRest).toBe(true);
    await expect.poll(() => type(readLog)).toBe(file());

    // An edit makes the controller decide again, so a third run would exist once it has seen the edit.
    await client.patch(NodeSetup, SETUP, { spec: { historyLimit: 20 } });
    await expect.poll(isAtRest).toBe(true);
    const runs = await type(`kubectl get clusterjobs -o name -l ${SETUP_LABEL}=${SETUP.name}`);
    expect(runs.trim().split("\n")).toHaveLength(2);
    expect(file()).toMatch(new RegExp(`^(${LINE}){2}$`));
    expect(hasTaint(await node())).toBe(false);

    const nodeProcess = `/proc/${Number(readFileSync(join(sandbox.directory, "nodes/node-1.pid"), "utf8"))}`;
    expect(existsSync(nodeProcess)).toBe(true);
    expect((await command.stop()).code).toBe(0);
    expect([nodeProcess, sandbox.directory].filter(existsSync)).toEqual([]);
  });
});
