import { ClusterJob } from "../../api/cluster-job.js";
import { NodeSetup } from "../../api/node-setup.js";
import { waitInfo } from "../../api/reasons.js";
import { controllerOf, keyOf, type MetricsContext, type ObjectRef } from "../../kit/index.js";
import { type Sample, scrapedGauge } from "../../metrics/scraped-gauge.js";
import { attemptHasEnded } from "../status/conditions.js";
import { nodeDuration, statusBytesWritten } from "./status-writer.js";

const PHASES = ["Preparing", "Running", "Completed", "Failed"];
const NODE_STATES = ["Waiting", "Running", "Succeeded", "Failed", "Skipped"];

const EXPIRED_FAILURE_MS = 10 * 60_000;

/** Remembers when each run last moved on. A run that is new to this process counts as having just moved. */
class ProgressClock {
  readonly #runs = new Map<string, { position: string; at: number }>();

  observe(next: ClusterJob | undefined, previous: ClusterJob | undefined): void {
    if (previous && !(next && shouldProgress(next))) this.#runs.delete(keyOf(previous.metadata));
    if (!next || !shouldProgress(next)) return;
    const key = keyOf(next.metadata);
    const position = JSON.stringify([next.spec.attempt, next.status?.nodeCounts]);
    if (this.#runs.get(key)?.position !== position) this.#runs.set(key, { position, at: Date.now() });
  }

  /** Undefined for a run that has ended or waits on purpose. */
  lastProgressOf(run: ClusterJob): number | undefined {
    return this.#runs.get(keyOf(run.metadata))?.at;
  }
}

function shouldProgress(run: ClusterJob): boolean {
  return !attemptHasEnded(run) && !waitInfo(run.status?.reason)?.onPurpose;
}

export function registerMetrics({ registry, cache, subscribe }: MetricsContext): void {
  registry.registerMetric(statusBytesWritten);
  registry.registerMetric(nodeDuration);
  const clock = new ProgressClock();
  subscribe(ClusterJob, (next, previous) => clock.observe(next, previous));

  const gauge = (name: string, help: string, label: string, samplesOf: (run: ClusterJob) => Sample[]): void =>
    scrapedGauge(registry, { name, help, label }, () => [...cache(ClusterJob).values()].flatMap(samplesOf));

  gauge("clusterjob_runs", "ClusterJobs by phase.", "phase", ({ metadata, status }) =>
    PHASES.map((phase) => [metadata.namespace, phase, Number(phase === (status?.phase ?? "Preparing"))]),
  );
  gauge("clusterjob_nodes", "The selected nodes of all ClusterJobs, by state.", "state", ({ metadata, status }) => {
    const counts: Record<string, number> = status?.nodeCounts ?? {};
    return NODE_STATES.map((state) => [metadata.namespace, state, counts[state.toLowerCase()] ?? 0]);
  });
  // A short TTL would delete a failed run before any scrape has seen it.
  const expired = new Set<ObjectRef>();
  subscribe(ClusterJob, (next, previous) => {
    if (next || previous?.status?.phase !== "Failed" || previous.spec.ttlSecondsAfterFinished === undefined) return;
    const ref = { namespace: previous.metadata.namespace, name: previous.metadata.name };
    expired.add(ref);
    setTimeout(() => expired.delete(ref), EXPIRED_FAILURE_MS).unref();
  });
  scrapedGauge(
    registry,
    {
      name: "clusterjob_run_failed",
      help: "1 for each ClusterJob that has failed, unless a NodeSetup owns it.",
      label: "name",
    },
    () => {
      // A NodeSetup has its own alerts, which end when its nodes are mended. Its failed runs stay in its history.
      const failed = [...cache(ClusterJob).values()].flatMap((run) =>
        run.status?.phase === "Failed" && !controllerOf(run, NodeSetup) ? run.metadata : [],
      );
      const distinct = new Map([...failed, ...expired].map((ref) => [keyOf(ref), ref]));
      return [...distinct.values()].map(({ namespace, name }) => [namespace, name, 1]);
    },
  );
  gauge(
    "clusterjob_run_last_progress_timestamp_seconds",
    "When a node last started or ended, for each active ClusterJob that is not waiting on purpose.",
    "name",
    (run) => {
      const at = clock.lastProgressOf(run);
      return at === undefined ? [] : [[run.metadata.namespace, run.metadata.name, at / 1000]];
    },
  );
}
