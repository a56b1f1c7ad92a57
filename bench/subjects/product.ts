import { once } from "node:events";
import type { AddressInfo } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { ClusterJob } from "../../src/api/cluster-job.js";
import { serviceAccountOf } from "../../src/kit/install/objects.js";
import { operator } from "../../src/operator.js";
import { LOOPBACK, listenOnLoopback } from "../../src/sandbox/host/network.js";
import { assertRanOnce, type Cluster } from "../harness/cluster.js";
import { onSettledCluster } from "../harness/cpu.js";
import type { Measure, Programs } from "../harness/measure.js";
import { startProcess } from "../harness/process.js";
import { readServerMetrics } from "../harness/server-metrics.js";
import { watchRun } from "../harness/watch-text.js";
import { executionsOf, RUN, runManifest, type Workload } from "../harness/workload.js";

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

/** `seconds` is from submission to the final phase, and `cleanUpSeconds` from then until the last finalizer is gone. */
export async function timeRun(cluster: Cluster, workload: Workload, nodes = cluster.nodes) {
  const { ended, cleanedUp } = await watchRun(cluster, ClusterJob, RUN.name);
  const figures = await onSettledCluster(async () => {
    const began = performance.now();
    await cluster.client.create(ClusterJob, runManifest(workload));
    const seconds = ((await ended).at - began) / 1000;
    const withCleanUpSeconds = ((await cleanedUp).at - began) / 1000;
    return { seconds, withCleanUpSeconds, cleanUpSeconds: withCleanUpSeconds - seconds };
  });
  const { phase, nodeCounts } = (await ended).run.status ?? {};
  const { failures = 0 } = workload;
  if (nodeCounts?.succeeded !== nodes.length - failures)
    throw new Error(`The run is ${phase}: ${JSON.stringify(nodeCounts)}`);
  assertRanOnce(executionsOf(cluster), nodes);
  return figures;
}

export const measureProduct: Measure = async (cluster, workload, programs) => {
  const { nodes } = cluster;
  const controller = await startController(cluster, programs);
  const times = await timeRun(cluster, workload);
  const figures = await controller.finish(nodes.length);
  assertRanOnce(executionsOf(cluster), nodes);
  // The controller's own metrics do not tell one kind from another.
  const sum = await readServerMetrics(cluster);
  const recordWrites = sum("apiserver_request_total", /resource="clusterjobrecords"/, /verb="(POST|PUT|PATCH)"/);
  return { ...times, ...figures, recordWrites, recordWritesPerNode: recordWrites / nodes.length };
};
