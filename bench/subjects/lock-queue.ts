import { setTimeout as sleep } from "node:timers/promises";
import { ClusterJob } from "../../src/api/cluster-job.js";
import { auditedRequests } from "../harness/audit.js";
import { assertRanOnce, hasCompletionTime, NAMESPACE, secondsOf, until, watchEnds } from "../harness/cluster.js";
import { onSettledCluster } from "../harness/cpu.js";
import type { Measure } from "../harness/measure.js";
import { executionsOf, runManifest } from "../harness/workload.js";
import { startController } from "./product.js";

const RUNS = 200;
// Long enough for two runs that held the lock together to show as tasks that overlap.
const TASK_MS = 50;

/** Runs of one node each queue for one lock. `seconds` is from the first task's release to the last run's end. */
export const measureLockQueue: Measure = async (cluster, workload, programs) => {
  const { client, nodes, scaled, simulated } = cluster;
  const runs = Array.from({ length: scaled(RUNS) }, (_, index) => ({
    name: `queued-${index + 1}`,
    nodeNames: nodes.slice(index % nodes.length).slice(0, 1),
  }));
  // The first task lasts until all the other runs wait.
  let released = false;
  simulated.script(NAMESPACE, async () => {
    await until(() => released);
    return sleep(TASK_MS, { exitCode: 0 });
  });
  const controller = await startController(cluster, programs);
  const endOf = await watchEnds(cluster, ClusterJob, hasCompletionTime);
  for (const { name, nodeNames } of runs) {
    const spec = { ...runManifest(workload).spec, nodeNames, lockName: "shared" };
    await client.create(ClusterJob, { metadata: { name, namespace: NAMESPACE }, spec });
  }
  await until(async () => (await client.list(ClusterJob)).every(({ status }) => status?.phase));
  const times = await onSettledCluster(async () => {
    released = true;
    return { seconds: await secondsOf(() => Promise.all(runs.map(({ name }) => endOf(name)))) };
  });
  const { peakMiB, cpuSeconds } = await controller.finish(runs.length);

  for (const { name, nodeNames } of runs) {
    const { phase, nodeCounts } = await endOf(name);
    if (nodeCounts?.succeeded !== 1) throw new Error(`${name} is ${phase}: ${JSON.stringify(nodeCounts)}`);
    assertRanOnce(executionsOf(cluster, name), nodeNames);
  }
  simulated.executions.reduce((earlier, later) => {
    if (later.startedAt < (earlier.endedAt ?? Infinity)) throw new Error(`${later.pod} overlapped ${earlier.pod}.`);
    return later;
  });
  const writes = await auditedRequests(cluster, "clusterjobs");
  const writesOfEach = runs.map((run) => writes.filter(({ name }) => name === run.name).length);
  if (writesOfEach.includes(0)) throw new Error("The audit log lacks a run's status writes.");
  return {
    ...times,
    peakMiB,
    cpuSeconds,
    mostStatusWrites: Math.max(...writesOfEach),
    meanStatusWrites: writes.length / runs.length,
  };
};
