import { setTimeout as sleep } from "node:timers/promises";
import { Node, Pod } from "../../src/kit/core/builtins.js";
import { type Cluster, NAMESPACE } from "../harness/cluster.js";
import type { Measure } from "../harness/measure.js";
import { POD_SPEC } from "../harness/workload.js";
import { startController, timeRun } from "./product.js";

const NODES_OF_THE_RUN = 100;
const OTHER_PODS = 20_000;
// 100 a second for 10 s. The kubelets of 5,000 quiet nodes send 17 a second.
const HEARTBEATS = 1000;
const HEARTBEAT_GAP_MS = 10;

/** Counts what a controller does while nodes report their status, then stops it. */
export async function observeRest(cluster: Cluster, controller: Awaited<ReturnType<typeof startController>>) {
  const before = await controller.countersWhenQuiet();
  const beat = async (name: string, index: number) => {
    await sleep(index * HEARTBEAT_GAP_MS);
    const patch = { status: { conditions: [{ type: "Ready", lastHeartbeatTime: new Date().toISOString() }] } };
    await cluster.client.patch(Node, { name }, patch, { type: "strategic", subresource: "status" });
  };
  await Promise.all(cluster.nodes.slice(0, HEARTBEATS).map(beat));
  const after = await controller.countersWhenQuiet();
  const usage = controller.usage();
  await controller.stop();
  return {
    ...usage,
    writes: after.writes,
    newWrites: after.writes - before.writes,
    reconciles: after.reconciles - before.reconciles,
  };
}

export const measureIdle: Measure = async (cluster, workload, programs) => {
  const { client, scaled } = cluster;
  const nodeSelector = { bench: "selected" };
  const selected = cluster.nodes.slice(0, scaled(NODES_OF_THE_RUN));
  await Promise.all(selected.map((name) => client.patch(Node, { name }, { metadata: { labels: nodeSelector } })));
  const controller = await startController(cluster, programs);
  await timeRun(cluster, { ...workload, nodeSelector }, selected);
  const afterRun = await observeRest(cluster, controller);

  const alone = await observeRest(cluster, await startController(cluster, programs));
  // These pods name a scheduler that does not exist, so each costs only one write.
  const spec = { ...POD_SPEC, schedulerName: "none", automountServiceAccountToken: false };
  const createPod = async (_: unknown, index: number) => {
    await client.create(Pod, { metadata: { name: `other-${index}`, namespace: NAMESPACE }, spec });
  };
  await Promise.all(Array.from({ length: scaled(OTHER_PODS) }, createPod));
  const crowded = await observeRest(cluster, await startController(cluster, programs));
  return {
    peakMiB: crowded.peakMiB,
    cpuSeconds: crowded.cpuSeconds,
    peakMiBWithoutPods: alone.peakMiB,
    idleWrites: afterRun.newWrites + alone.writes + crowded.writes,
    idleReconciles: afterRun.reconciles + alone.reconciles + crowded.reconciles,
  };
};
