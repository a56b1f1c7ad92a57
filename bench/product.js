import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { ClusterJob } from "../src/api/cluster-job.js";
import { RUN_LABEL } from "../src/api/names.js";
import { serviceAccountOf } from "../src/kit/install/objects.js";
import { operator } from "../src/operator.js";
import { LOOPBACK, listenOnLoopback } from "../src/sandbox/host/network.js";
import { assertRanOnce, hasCompletionTime, secondsOf, watchEnds } from "./cluster.js";
import { startProcess } from "./process.js";
import { RUN, runManifest } from "./workload.js";

const QUIET_MS = 1500;

/** The built controller under its own account. Unless asked it holds no Lease, so that no write is a renewal. */
export async function startController(cluster, { program, nodeFlags, controllerFlags, leaderElect }) {
  const placeholder = await listenOnLoopback(0);
  const address = `${LOOPBACK}:${placeholder.address().port}`;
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
    const sum = (series) => {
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
  async function settled() {
    const before = await counters();
    await sleep(QUIET_MS);
    const after = await counters();
    return after.writes === before.writes ? after : settled();
  }

  /** Waits for the clean-up, and stops the controller. */
  async function finish(nodeCount) {
    const { writes, statusBytes } = await settled();
    const usage = controller.usage();
    await controller.stop();
    return { ...usage, writesPerNode: writes / nodeCount, statusKiB: statusBytes && statusBytes / 1024 };
  }

  return { ...controller, counters, settled, finish };
}

const executionsOfRun = ({ simulated }) => simulated.executions.filter(({ labels }) => labels[RUN_LABEL] === RUN.name);

/** Seconds from submission to the final phase. */
export async function timeRun(cluster, scenario, nodes = cluster.nodes) {
  const endOf = await watchEnds(cluster, ClusterJob, hasCompletionTime);
  const seconds = await secondsOf(async () => {
    await cluster.client.create(ClusterJob, runManifest(scenario));
    await endOf(RUN.name);
  });
  const { phase, nodeCounts } = await endOf(RUN.name);
  if (nodeCounts.succeeded !== nodes.length) throw new Error(`The run is ${phase}: ${JSON.stringify(nodeCounts)}`);
  assertRanOnce(executionsOfRun(cluster), nodes);
  return seconds;
}

/** Seconds until the run has taken its finalizer off every child, and so its own. */
export function timeCleanUp({ client }) {
  return secondsOf(async () => {
    while ((await client.get(ClusterJob, RUN)).metadata.finalizers?.length) await sleep(500);
  });
}

export async function measureProduct(cluster, scenario, options) {
  const controller = await startController(cluster, options);
  const seconds = await timeRun(cluster, scenario);
  const cleanUpSeconds = await timeCleanUp(cluster);
  const figures = await controller.finish(cluster.nodes.length);
  assertRanOnce(executionsOfRun(cluster), cluster.nodes);
  return { seconds, ...figures, cleanUpSeconds };
}
