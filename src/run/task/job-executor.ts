import type { Obstacle, Result } from "../../api/cluster-job-status.js";
import { backoffLimitOf, jobSpecOf } from "../../api/fields/template-parts.js";
import { SECOND } from "../../time/instants.js";
import { failed } from "../status/results.js";
import { childMetadata, markedMetadata, pinnedPodSpec } from "./child-manifest.js";
import type { JobView, PodView } from "./child-view.js";
import {
  type Executor,
  failedWith,
  lastEnd,
  type Observation,
  observeBackoff,
  observeLivePods,
  observeQueued,
  succeededWith,
  TASK_DEADLINE,
} from "./executor.js";
import type { TaskFacts, TaskSpec } from "./task.js";

// Jobs and pods arrive on separate watches. We wait this long for pods that a Job has already counted.
const POD_LAG = 30 * SECOND;

const DELETED = failed("Deleted", "The Job was deleted before its task ended.");

function resultOf(outcome: NonNullable<JobView["outcome"]>, pods: readonly PodView[]): Result {
  const end = lastEnd(pods, outcome.succeeded);
  if (outcome.succeeded) return succeededWith(end);
  return outcome.ranPastDeadline ? TASK_DEADLINE : failedWith(end, end ? undefined : outcome.message);
}

/** A success, if enough of these pods have succeeded to complete the Job. */
function successOf(pods: readonly PodView[], task: TaskSpec): Result | undefined {
  const { completions, parallelism } = jobSpecOf(task);
  const ends = pods.flatMap(({ end }) => (end?.succeeded ? end : []));
  return ends.length >= (completions ?? parallelism ?? 1) ? succeededWith(ends.at(-1)) : undefined;
}

/** A deleted Job never gets a final condition, and its pods keep running. So we delete the pods and judge by them. */
function observeDeleted(job: JobView | undefined, pods: PodView[], task: TaskSpec, facts: TaskFacts): Observation {
  const success = successOf(pods, task);
  if (success) return { result: success };
  const obstacle: Obstacle = { reason: "Terminating", message: "The Job is being deleted." };
  const live = pods.filter(({ finished }) => !finished);
  // A Job that is missing from the cache may still exist, and would replace a pod that we delete.
  if (live.length > 0) return { ...observeLivePods(live, facts), obstacle, podsToDelete: job ? live : [] };
  // A deleted Job's status no longer changes, so it may have a pod that it never counted.
  const podsDueAt = job && pods.length < Math.max(job.knownPods, 1) ? job.seenAt + POD_LAG : 0;
  return facts.now < podsDueAt ? { obstacle, wakeAt: podsDueAt } : { result: DELETED };
}

export const jobExecutor: Executor = {
  queueLimit: 20,

  manifest(child) {
    // The TTL is set later, once the result is stored.
    const { ttlSecondsAfterFinished: _, template, ...spec } = jobSpecOf(child.task);
    return {
      kind: "Job",
      metadata: childMetadata(child, child.task.jobTemplate.metadata),
      spec: {
        // The default would start a replacement beside a pod that is still terminating.
        podReplacementPolicy: "Failed",
        ...spec,
        template: { metadata: markedMetadata(child, template.metadata), spec: pinnedPodSpec(child) },
      },
    };
  },

  observe(task, facts) {
    const job = facts.children.find((child) => child.kind === "Job");
    const pods = facts.children.filter((child) => child.kind === "Pod");
    const live = pods.filter(({ finished }) => !finished);

    if (job?.outcome) {
      const result = resultOf(job.outcome, pods);
      if (pods.length - live.length >= job.endedPods) return { result, lasting: true };
      const podsDueAt = job.seenAt + POD_LAG;
      return facts.now < podsDueAt ? { likely: result, wakeAt: podsDueAt } : { result };
    }
    if (!job || job.deleteBy !== undefined) return observeDeleted(job, pods, task, facts);
    if (live.length > 0) return observeLivePods(live, facts);

    // A pod that the Job controller killed may exit 0, and its Job still fails.
    const undeleted = pods.filter(({ deleteBy }) => deleteBy === undefined);
    const likely = successOf(undeleted, task);
    if (likely) return { ...observeBackoff(pods, 0), likely };
    const obstacle = facts.warningAbout(job);
    if (pods.length === 0) {
      if (obstacle) return { obstacle, queued: true, idleSince: job.createdAt };
      return observeQueued(job, "the cluster's Job controller", facts.now);
    }
    const failures = pods.filter(({ end }) => !end?.succeeded).length;
    const pause = observeBackoff(pods, failures);
    if (failures <= backoffLimitOf(task)) return { ...pause, obstacle: obstacle ?? pause.obstacle };
    // The Job controller deletes pods at the deadline, so only the Job can say why a deleted pod ended.
    if (undeleted.length < pods.length) return { idleSince: pause.idleSince };
    return { idleSince: pause.idleSince, likely: failedWith(lastEnd(pods, false)) };
  },
};
