import type { Obstacle, Result } from "../../api/cluster-job-status.js";
import { backoffLimitOf, jobSpecOf } from "../../api/fields/template-parts.js";
import { formatTime } from "../../time/instants.js";
import { failed } from "../status/results.js";
import { childMetadata, markedMetadata, pinnedPodSpec, undisrupted } from "./child-manifest.js";
import type { JobView, PodView } from "./child-view.js";
import {
  type Executor,
  endLingeringPods,
  failedWith,
  isQuotaRefusal,
  lastEnd,
  type Observation,
  observeBackoff,
  observeLivePods,
  observeQueued,
  POD_LAG,
  succeededWith,
  TASK_DEADLINE,
} from "./executor.js";
import { awaitsUs, liftGates, withOnceGate } from "./once-gate.js";
import type { Action, TaskFacts, TaskSpec } from "./task.js";

const DELETED = failed("Deleted", "The Job was deleted before its task ended.");

function resultOf(outcome: NonNullable<JobView["outcome"]>, pods: readonly PodView[]): Result {
  const end = lastEnd(pods, outcome.succeeded);
  if (outcome.succeeded) return succeededWith(end);
  return outcome.ranPastDeadline ? TASK_DEADLINE : failedWith(end, end ? undefined : outcome.message);
}

/** A success, if enough of these pods have succeeded to complete the Job. */
function successOf(pods: readonly PodView[], task: TaskSpec): Result | undefined {
  const { completions, parallelism } = jobSpecOf(task);
  const successes = pods.filter(({ end }) => end?.succeeded);
  // An index may have run twice.
  const { size } = new Set(successes.map(({ state, uid }) => state?.index ?? uid));
  return size >= (completions ?? parallelism ?? 1) ? succeededWith(successes.at(-1)?.end) : undefined;
}

/** A deleted Job never gets a final condition, and its pods keep running. So we delete the pods and judge by them. */
function observeDeleted(job: JobView | undefined, pods: PodView[], task: TaskSpec, facts: TaskFacts): Observation {
  const success = successOf(pods, task);
  if (success) return { result: success };
  const obstacle: Obstacle = { reason: "Terminating", message: "The Job is being deleted." };
  const live = pods.filter(({ finished }) => !finished);
  // A Job that is missing from the cache may still exist, and would replace a pod that we delete.
  const doomed = job ? live.filter(({ deleteBy }) => deleteBy === undefined) : [];
  const actions = doomed.map((child): Action => ({ type: "delete", child }));
  if (live.length > 0) return { ...observeLivePods(live, facts), obstacle, actions };
  // A deleted Job's status no longer changes, so it may have a pod that it never counted.
  const podsDueAt = job && pods.length < Math.max(job.knownPods, 1) ? job.seenAt + POD_LAG : 0;
  return facts.now < podsDueAt ? { obstacle, wakeAt: podsDueAt } : { result: DELETED };
}

/** The Job controller backs off for up to a minute after a refusal. When a pod has freed its quota, that is too long. */
function nudgeIfQuotaWasFreed(job: JobView, obstacle: Obstacle | undefined, { lastPodEndAt }: TaskFacts): Action[] {
  if (!obstacle || !isQuotaRefusal(obstacle.message) || lastPodEndAt < job.createdAt) return [];
  const value = formatTime(lastPodEndAt);
  return job.nudge === value ? [] : [{ type: "nudge", child: job, value }];
}

/**
 * A suspension deletes the Job's pods, and the Job counts them neither as successes nor as failures. On resuming it would
 * run the task again. So we count them ourselves.
 */
function observeInterruption(job: JobView, pods: PodView[], task: TaskSpec, facts: TaskFacts): Observation | undefined {
  const wasSuspendedUnder = ({ started, deleteBy, createdAt }: PodView): boolean =>
    started && deleteBy !== undefined && (job.suspended || (job.suspendedAt ?? 0) > createdAt);
  if (!pods.some(wasSuspendedUnder)) return undefined;
  const success = successOf(pods, task);
  if (success) return { result: success };
  const used = pods.filter(({ started, end, deleteBy }) => started && !end?.succeeded && (end || deleteBy));
  if (used.length <= backoffLimitOf(task)) return undefined;
  const stopping = used.filter(({ end }) => !end);
  if (stopping.length === 0) {
    return { result: { ...failedWith(lastEnd(pods, false)), message: "The Job was suspended while its task ran." } };
  }
  // Delete the Job now. Once the pod has ended, a resumed Job would replace it faster than we can react.
  return { ...observeLivePods(stopping, facts), actions: job.deleteBy ? [] : [{ type: "delete", child: job }] };
}

function observeSuspended(job: JobView, pods: PodView[]): Observation {
  const message = "The Job was suspended by something else in the cluster, such as a queueing system.";
  const idleSince = Math.max(job.createdAt, ...pods.map(({ end }) => end?.at ?? 0));
  return { queued: true, obstacle: { reason: "JobSuspended", message }, idleSince };
}

/** For a Job that has not ended, and has no pod in which the task is running. */
function observeBetweenPods(job: JobView, pods: PodView[], task: TaskSpec, facts: TaskFacts): Observation {
  // A pod that the Job controller killed may exit 0, and its Job still fails.
  const undeleted = pods.filter(({ deleteBy }) => deleteBy === undefined);
  const likely = successOf(undeleted, task);
  if (likely) return { ...observeBackoff(pods, 0), likely };
  if (job.suspended) return observeSuspended(job, pods);
  const obstacle = facts.warningAbout(job);
  const actions = [...nudgeIfQuotaWasFreed(job, obstacle, facts), ...endLingeringPods(pods)];
  if (pods.length === 0) {
    if (obstacle) return { obstacle, queued: true, idleSince: job.createdAt, actions };
    return observeQueued(job, "the cluster's Job controller", facts.now);
  }
  const failures = pods.filter(({ end }) => !end?.succeeded).length;
  const pause = observeBackoff(pods, failures);
  if (failures <= backoffLimitOf(task)) return { ...pause, obstacle: obstacle ?? pause.obstacle, actions };
  // The Job controller deletes pods at the deadline, so only the Job can say why a deleted pod ended.
  if (undeleted.length < pods.length) return { idleSince: pause.idleSince, actions };
  return { idleSince: pause.idleSince, likely: failedWith(lastEnd(pods, false)), actions };
}

/** By the pods alone. A Job controller that fails to delete a pod in excess counts it as active. */
function needsNoMorePods({ likely }: Observation, task: TaskSpec): boolean {
  const { podFailurePolicy, backoffLimitPerIndex } = jobSpecOf(task);
  const countsEveryFailure = !podFailurePolicy && backoffLimitPerIndex === undefined;
  return likely !== undefined && (likely.state === "Succeeded" || countsEveryFailure);
}

/** For a Job that has not ended. A pod behind our gate is no try yet, and may never become one. */
function observeOpenJob(job: JobView, pods: PodView[], task: TaskSpec, facts: TaskFacts): Observation {
  const tries = pods.filter((pod) => !awaitsUs(pod));
  const live = tries.filter(({ end }) => !end);
  const seen = live.length > 0 ? observeLivePods(live, facts) : observeBetweenPods(job, tries, task, facts);
  const gated = pods.find(awaitsUs);
  if (!gated || job.suspended || needsNoMorePods(seen, task)) return seen;
  const actions = [...liftGates(job, pods, task), ...endLingeringPods(tries)];
  if (live.length > 0) return { ...seen, actions };
  // If the controller is late in seeing the pod, that does not count against the start timeout.
  const queued = observeQueued(gated, "the controller, which lifts its scheduling gate", facts.now, gated.seenAt);
  return { ...queued, likely: seen.likely, actions };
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
        template: {
          metadata: markedMetadata(child, undisrupted(template.metadata)),
          spec: withOnceGate(pinnedPodSpec(child)),
        },
      },
    };
  },

  observe(task, facts) {
    const job = facts.children.find((child) => child.kind === "Job");
    const pods = facts.children.filter((child) => child.kind === "Pod");

    // A container that admission added can keep the pod, and so the Job, from ever succeeding.
    const jobWillNotSay = pods.some(({ end, state }) => end?.succeeded && state && state.phase !== "Succeeded");
    const ownSuccess =
      jobWillNotSay &&
      successOf(
        pods.filter(({ end }) => !end?.deleted),
        task,
      );
    if (ownSuccess) return { result: ownSuccess };

    if (job?.outcome) {
      const result = resultOf(job.outcome, pods);
      if (pods.filter(({ finished }) => finished).length >= job.endedPods) return { result, lasting: true };
      const podsDueAt = job.seenAt + POD_LAG;
      if (facts.now >= podsDueAt) return { result };
      const hasSeenPlacement = pods.filter(({ started }) => started).length >= job.endedPods;
      return { likely: result, wakeAt: podsDueAt, awaitsPods: job.outcome.succeeded && !hasSeenPlacement };
    }
    const interruption = job && observeInterruption(job, pods, task, facts);
    if (interruption) return interruption;
    if (!job || job.deleteBy !== undefined) return observeDeleted(job, pods, task, facts);
    return observeOpenJob(job, pods, task, facts);
  },
};
