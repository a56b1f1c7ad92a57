import { setTimeout as sleep } from "node:timers/promises";
import { Node, Pod } from "../src/kit/core/builtins.js";
import { readyCondition } from "../src/sandbox/simulated/node-object.js";
import { NAMESPACE } from "./cluster.js";
import { startController, timeCleanUp, timeRun } from "./product.js";
import { POD_SPEC } from "./workload.js";

const NODES_OF_THE_RUN = 100;
const OTHER_PODS = 20_000;
// 100 a second for 10 s. The kubelets of 5,000 quiet nodes send 17 a second.
const HEARTBEATS = 1000;
const HEARTBEAT_GAP_MS = 10;

/** What a controller does while nodes report their status. It is stopped afterwards. */
async function observe(cluster, controller) {
  const before = await controller.settled();
  const beat = async (name, index) => {
    await sleep(index * HEARTBEAT_GAP_MS);
    const patch = { status: { conditions: [readyCondition(true)] } };
    await cluster.client.patch(Node, { name }, patch, { type: "strategic", subresource: "status" });
  };
  await Promise.all(cluster.nodes.slice(0, HEARTBEATS).map(beat));
  const after = await controller.settled();
  const usage = controller.usage();
  await controller.stop();
  return {
    ...usage,
    writes: after.writes,
    newWrites: after.writes - before.writes,
    reconciles: after.reconciles - before.reconciles,
  };
}

export async function measureIdle(cluster, scenario, options) {
  const { client, scaled } = cluster;
  const nodeSelector = { bench: "selected" };
  const selected = cluster.nodes.slice(0, scaled(NODES_OF_THE_RUN));
  await Promise.all(selected.map((name) => client.patch(Node, { name }, { metadata: { labels: nodeSelector } })));
  const controller = await startController(cluster, options);
  await timeRun(cluster, { ...scenario, nodeSelector }, selected);
  await timeCleanUp(cluster);
  const afterRun = await observe(cluster, controller);

  const alone = await observe(cluster, await startController(cluster, options));
  // No scheduler takes them up, so each costs the set-up one write.
  const spec = { ...POD_SPEC, schedulerName: "none", automountServiceAccountToken: false };
  const createPod = async (_, index) => {
    await client.create(Pod, { metadata: { name: `other-${index}`, namespace: NAMESPACE }, spec });
  };
  await Promise.all(Array.from({ length: scaled(OTHER_PODS) }, createPod));
  const crowded = await observe(cluster, await startController(cluster, options));
  return {
    peakMiB: crowded.peakMiB,
    cpuSeconds: crowded.cpuSeconds,
    peakMiBWithoutPods: alone.peakMiB,
    idleWrites: afterRun.newWrites + alone.writes + crowded.writes,
    idleReconciles: afterRun.reconciles + alone.reconciles + crowded.reconciles,
  };
}
