import { once } from "node:events";
import type { AddressInfo } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { ClusterJob } from "../../src/api/cluster-job.js";
import { RUN_LABEL } from "../../src/api/names.js";
import { serviceAccountOf } from "../../src/kit/install/objects.js";
import { operator } from "../../src/operator.js";
import { LOOPBACK, listenOnLoopback } from "../../src/sandbox/host/network.js";
import { assertRanOnce, type Cluster, hasCompletionTime, secondsOf, watchEnds } from "../harness/cluster.js";
import type { Measure, Programs } from "../harness/measure.js";
import { startProcess } from "../harness/process.js";
import { watchRecords } from "../harness/records.js";
import { RUN, runManifest, type Workload } from "../harness/workload.js";

const QUIET_MS = 1500;

/** Starts the controller as its service account. Leader election is off by default, so Lease renewals are not counted. */
export async function startController(
  cluster: Cluster,
  { program, nodeFlags, controllerFlags, leaderElect }: Programs,
) {
  const placeholder = await listenOnLoopback(0);
  const address = `${LOOPBACK}:${(placeholder.address() as AddressInfo).port}`;
  await once(placeholder.close(), "close");
  const flags = [
    ...(leaderElect ? [] : ["--no-leader-elect"]),
    `--metrics-bind-address=${address}`,
    ...controllerFlags,
  ];
  const controller = await startProcess(cluster, [process.execPath, ...nodeFlags, program, "controller", ...flags], {
    kubeconfig: await cluster.kubeconfigFor(serviceAccountOf(operator)),
    ready: "controller started",
  });

  async function counters() {
    const lines = (await (await fetch(`http://${address}/metrics`)).text()).split("\n");
    const sum = (series: RegExp) => {
      const values = lines.filter((line) => series.test(line)).map((line) => Number(line.split(" ").at(-1)));
      return values.length > 0 ? values.reduce((total, value) => total + value) : undefined;
    };
    return {
      writes: sum(/^clusterjob_api_requests_total\{.*method="(?!GET)/) ?? 0,
      reconciles: sum(/^clusterjob_reconcile_duration_seconds_count/) ?? 0,
      statusBytes: sum(/^clusterjob_status_written_bytes_total/),
    };
  }

  /** The counters, once the writes have stopped. */
  async function countersWhenQuiet() {
    for (let before = await counters(); ; ) {
      await sleep(QUIET_MS);
      const after = await counters();
      if (after.writes === before.writes) return after;
      before = after;
    }
  }

  /** Waits for the clean-up, and stops the controller. */
  async function finish(nodeCount: number) {
    const { writes, statusBytes } = await countersWhenQuiet();
    const usage = controller.usage();
    await controller.stop();
    return { ...usage, writesPerNode: writes / nodeCount, statusKiB: statusBytes && statusBytes / 1024 };
  }

  return { ...controller, counters, countersWhenQuiet, finish };
}

const executionsOfRun = ({ simulated }: Cluster) =>
  simulated.executions.filter(({ labels }) => labels[RUN_LABEL] === RUN.name);

/** Seconds from submission to the final phase. */
export async function timeRun(cluster: Cluster, workload: Workload, nodes = cluster.nodes): Promise<number> {
  const endOf = await watchEnds(cluster, ClusterJob, hasCompletionTime);
  const seconds = await secondsOf(async () => {
    await cluster.client.create(ClusterJob, runManifest(workload));
    await endOf(RUN.name);
  });
  const { phase, nodeCounts } = await endOf(RUN.name);
  const { failures = 0 } = workload;
  if (nodeCounts?.succeeded !== nodes.length - failures)
    throw new Error(`The run is ${phase}: ${JSON.stringify(nodeCounts)}`);
  assertRanOnce(executionsOfRun(cluster), nodes);
  return seconds;
}

/** Seconds until the run's finalizer is gone. The controller removes it after those of all its children. */
export function timeCleanUp({ client }: Cluster): Promise<number> {
  return secondsOf(async () => {
    while ((await client.get(ClusterJob, RUN)).metadata.finalizers?.length) await sleep(500);
  });
}

export const measureProduct: Measure = async (cluster, workload, programs) => {
  const controller = await startController(cluster, programs);
  const recordFigures = await watchRecords(cluster);
  const seconds = await timeRun(cluster, workload);
  const cleanUpSeconds = await timeCleanUp(cluster);
  const figures = await controller.finish(cluster.nodes.length);
  assertRanOnce(executionsOfRun(cluster), cluster.nodes);
  return { seconds, ...figures, cleanUpSeconds, ...(await recordFigures()) };
};
