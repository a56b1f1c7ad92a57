import type { Result } from "../../api/cluster-job-status.js";
import { backoffLimitOf, jobSpecOf } from "../../api/fields/template-parts.js";
import { SECOND } from "../../time/instants.js";
import type { Snapshot } from "../rollout/snapshot.js";
import { failed } from "../status/results.js";
import { childMetadata, markedMetadata, pinnedPodSpec } from "./child-manifest.js";
import type { JobView, PodView } from "./child-view.js";
import {
  type Executor,
  failedWith,
  lastEnd,
  observeBackoff,
  observeLivePods,
  observeQueued,
  succeededWith,
  TASK_DEADLINE,
  type Task,
} from "./executor.js";

// Jobs and pods arrive on separate watches. This is how long a Job's pods may take to catch up with it.
const POD_LAG = 30 * SECOND;

const DELETED = failed("Deleted", "The Job was deleted before its task ended.");

function resultOf(outcome: NonNullable<JobView["outcome"]>, pods: readonly PodView[]): Result {
  const end = lastEnd(pods, outcome.succeeded);
  if (outcome.succeeded) return succeededWith(end);
  if (outcome.reason !== "DeadlineExceeded") return failedWith(end, "TaskFailed", end ? undefined : outcome.message);
  return TASK_DEADLINE;
}

/** A success, if enough of these pods have succeeded to complete the Job. */
function successOf(pods: readonly PodView[], { run }: Snapshot): Result | undefined {
  const { completions, parallelism } = jobSpecOf(run.spec);
  const ends = pods.flatMap(({ end }) => (end?.succeeded ? end : []));
  return ends.length >= (completions ?? parallelism ?? 1) ? succeededWith(ends.at(-1)) : undefined;
}

/** A deleted Job never gets a final condition, and its pods run on. They are ended, and then judged. */
function observeDeleted(job: JobView | undefined, pods: readonly PodView[], snapshot: Snapshot): Task {
  const success = successOf(pods, snapshot);
  if (success) return { result: success };
  const obstacle = { reason: "Terminating", message: "The Job is being deleted." };
  const live = pods.filter(({ finished }) => !finished);
  // A Job that is only out of sight would replace a deleted pod.
  if (live.length > 0) return { ...observeLivePods(live, snapshot), obstacle, stop: job ? live : [] };
  // A deleted Job's status is frozen, perhaps before it counted its first pod.
  const awaited = job && pods.length < Math.max(job.knownPods, 1) ? job.seenAt + POD_LAG : 0;
  return snapshot.now < awaited ? { obstacle, wakeAt: awaited } : { result: DELETED };
}

export const jobExecutor: Executor = {
  queueLimit: 20,

  manifest(launch) {
    // The TTL is applied once the result is stored.
    const { ttlSecondsAfterFinished: _, template, ...spec } = jobSpecOf(launch.run.spec);
    return {
      kind: "Job",
      metadata: childMetadata(launch, launch.run.spec.jobTemplate.metadata),
      spec: {
        // The default would start a replacement beside a pod that is still terminating.
        podReplacementPolicy: "Failed",
        ...spec,
        template: { metadata: markedMetadata(launch, template.metadata), spec: pinnedPodSpec(launch) },
      },
    };
  },

  observe(children, snapshot) {
    const job = children.find((child) => child.kind === "Job");
    const pods = children.filter((child) => child.kind === "Pod");
    const live = pods.filter(({ finished }) => !finished);

    if (job?.outcome) {
      const result = resultOf(job.outcome, pods);
      if (pods.length - live.length >= job.endedPods) return { result, lasting: true };
      const awaited = job.seenAt + POD_LAG;
      return snapshot.now < awaited ? { likely: result, wakeAt: awaited } : { result };
    }
    if (!job || job.deleteBy !== undefined) return observeDeleted(job, pods, snapshot);
    if (live.length > 0) return observeLivePods(live, snapshot);

    // A pod that the Job controller killed may have exited 0, and its Job fails all the same.
    const likely = successOf(
      pods.filter(({ deleteBy }) => deleteBy === undefined),
      snapshot,
    );
    if (likely) return { ...observeBackoff(pods, 0), likely };
    const obstacle = snapshot.warningAbout(job);
    if (pods.length === 0) {
      if (obstacle) return { obstacle, queued: true, idleSince: job.createdAt };
      return observeQueued(job, "the cluster's Job controller", snapshot);
    }
    const failures = pods.filter(({ end }) => !end?.succeeded).length;
    const pause = observeBackoff(pods, failures);
    if (failures <= backoffLimitOf(snapshot.run.spec)) return { ...pause, obstacle: obstacle ?? pause.obstacle };
    // The Job controller deletes pods at the deadline, so only the Job can say why a deleted pod ended.
    if (pods.some(({ deleteBy }) => deleteBy !== undefined)) return { idleSince: pause.idleSince };
    return { idleSince: pause.idleSince, likely: failedWith(lastEnd(pods, false), "TaskFailed") };
  },
};
