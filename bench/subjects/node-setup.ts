import { ClusterJob } from "../../src/api/cluster-job.js";
import { NodeSetup } from "../../src/api/node-setup.js";
import { shortId } from "../../src/api/pinned-nodes.js";
import { Informer } from "../../src/kit/cache/informer.js";
import { defineSource } from "../../src/kit/cache/source.js";
import { Node, Pod } from "../../src/kit/core/builtins.js";
import { recordKeysOf, type SetupRecord } from "../../src/setup/state/record.js";
import { currentRevision } from "../../src/setup/state/revision.js";
import { assertRanOnce, type Cluster, NAMESPACE, secondsOf, until } from "../harness/cluster.js";
import { onSettledCluster, settle } from "../harness/cpu.js";
import { type Measure, medianOf } from "../harness/measure.js";
import { RUN, runManifest, type Workload } from "../harness/workload.js";
import { observeRest } from "./idle.js";
import { startController } from "./product.js";

const TAINT = "example.com/not-set-up";
const JOINING = { labels: { bench: "joining" }, taints: [{ key: TAINT, effect: "NoSchedule" }] };
const JOINS_PER_EXECUTOR = 7;
const NODES_OF_THE_BURST = 500;

/** Creates the NodeSetup, and gives the cluster's nodes the record that a finished rollout would have left. */
async function createFinishedSetup({ client }: Cluster, workload: Workload): Promise<void> {
  const { spec } = await client.create(NodeSetup, {
    metadata: RUN,
    spec: { startupTaint: TAINT, clusterJobTemplate: { spec: runManifest(workload).spec } },
  });
  const revision = currentRevision(spec);
  const { label, annotation } = recordKeysOf(RUN);
  const rollout = { run: `${RUN.name}-1-0000`, sequence: 1, revision, everSucceeded: true };
  await Promise.all(
    (await client.list(Node)).map(async ({ metadata, status }) => {
      const record: SetupRecord = { node: shortId(metadata.uid), ...rollout, boot: shortId(status?.nodeInfo?.bootID) };
      const marks = { labels: { [label]: revision }, annotations: { [annotation]: JSON.stringify(record) } };
      await client.patch(Node, metadata, { metadata: marks });
    }),
  );
}

/** Resolves once this many nodes are up to date, and the controller has cleaned up after every run. */
function cameToRest({ client }: Cluster, nodeCount: number): Promise<void> {
  return until(async () => {
    const { metadata, status } = await client.get(NodeSetup, RUN);
    if (status?.nodeCounts?.failed) throw new Error(status.message);
    if (status?.observedGeneration !== metadata.generation || status?.nodeCounts?.upToDate !== nodeCount) return false;
    return (await client.list(ClusterJob)).every((run) => !run.metadata.finalizers?.length);
  });
}

/** When each node that joins was first seen without its taint. */
async function watchLifts({ client, signal }: Cluster): Promise<ReadonlyMap<string, number>> {
  const liftedAt = new Map<string, number>();
  const informer = new Informer(client, defineSource(Node, { labelSelector: `bench=${JOINING.labels.bench}` }));
  informer.onChange((node) => {
    if (!node || node.spec?.taints?.some(({ key }) => key === TAINT)) return;
    if (!liftedAt.has(node.metadata.name)) liftedAt.set(node.metadata.name, Date.now());
  });
  await informer.start(signal);
  return liftedAt;
}

/** Nodes join one after another, under each executor, beside nodes that are set up. Then the cluster is left at rest. */
export const measureJoins: Measure = async (cluster, workload, programs) => {
  const { client, simulated, nodes, signal } = cluster;
  await createFinishedSetup(cluster, workload);
  const controller = await startController(cluster, programs);
  const liftedAt = await watchLifts(cluster);
  const podsSeenAt: number[] = [];
  const pods = new Informer(client, defineSource(Pod, { namespace: NAMESPACE }));
  pods.onChange((_next, previous) => previous || podsSeenAt.push(Date.now()));
  await pods.start(signal);

  const joined: string[] = [];
  async function timeJoin() {
    const name = `joining-${joined.length + 1}`;
    joined.push(name);
    await simulated.add([{ name, ...JOINING, ready: false }]);
    const readyAt = Date.now();
    await simulated.setReady(name, true);
    await until(() => liftedAt.has(name));
    assertRanOnce(simulated.executions, joined);
    const { startedAt = NaN, endedAt = NaN } = simulated.executions.at(-1) ?? {};
    return {
      ReadyToPod: (podsSeenAt.at(-1) ?? NaN) - readyAt,
      ReadyToTask: startedAt - readyAt,
      EndToLift: (liftedAt.get(name) ?? NaN) - endedAt,
    };
  }

  const figures: Record<string, number> = {};
  for (const executor of ["Pod", "Job"] as const) {
    // The executor is no part of the revision, so this reruns nothing.
    await client.patch(NodeSetup, RUN, { spec: { clusterJobTemplate: { spec: { executor } } } });
    await cameToRest(cluster, nodes.length + joined.length);
    await settle();
    const joins = [];
    while (joins.length < JOINS_PER_EXECUTOR) joins.push(await timeJoin());
    for (const span of ["ReadyToPod", "ReadyToTask", "EndToLift"] as const) {
      const seconds = joins.map((join) => join[span] / 1000);
      figures[`median${span}As${executor}`] = medianOf(seconds);
      figures[`slowest${span}As${executor}`] = Math.max(...seconds);
    }
  }
  await cameToRest(cluster, nodes.length + joined.length);
  const { peakMiB, cpuSeconds, newWrites, reconciles } = await observeRest(cluster, controller);
  assertRanOnce(simulated.executions, joined);
  return { peakMiB, cpuSeconds, ...figures, idleWrites: newWrites, idleReconciles: reconciles };
};

/** Seconds from the first of many nodes registering until the last has lost its taint. */
export const measureBurst: Measure = async (cluster, workload, programs) => {
  const { simulated, nodes, scaled } = cluster;
  await createFinishedSetup(cluster, workload);
  const controller = await startController(cluster, programs);
  const liftedAt = await watchLifts(cluster);
  await cameToRest(cluster, nodes.length);

  const joining = Array.from({ length: scaled(NODES_OF_THE_BURST) }, (_, index) => `joining-${index + 1}`);
  const times = await onSettledCluster(async () => {
    const began = Date.now();
    const registeringSeconds = await secondsOf(() => simulated.add(joining.map((name) => ({ name, ...JOINING }))));
    await until(() => liftedAt.size === joining.length);
    await cameToRest(cluster, nodes.length + joining.length);
    return { seconds: (Math.max(...liftedAt.values()) - began) / 1000, registeringSeconds };
  });
  const figures = await controller.finish(joining.length);
  assertRanOnce(simulated.executions, joining);
  return { ...times, ...figures };
};
