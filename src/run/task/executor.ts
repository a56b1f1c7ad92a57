import type { Obstacle, PodEnd, Result } from "../../api/cluster-job-status.js";
import { SECOND } from "../../time/instants.js";
import { failed } from "../status/results.js";
import type { NewChild } from "./child-manifest.js";
import type { Child, PodView } from "./child-view.js";
import type { Action, Manifest, TaskFacts, TaskSpec } from "./task.js";

/** What a node's children say about its task. */
export interface Observation {
  /** The task has ended with this result. */
  result?: Result;
  /** The children will keep showing that result, so a restarted controller would find it too. */
  lasting?: boolean;
  /** The pods show this result, but their Job has not confirmed it. It is used if the node is given up on meanwhile. */
  likely?: Result;
  /** The Job has succeeded, but its pods have yet to show that it ran as this task, on this node. */
  awaitsPods?: boolean;
  obstacle?: Obstacle;
  /** The child waits for the cluster's Job controller or scheduler. */
  queued?: boolean;
  /** Since when the task has had no running container. The start timeout counts from here. */
  idleSince?: number;
  /** The try to start at `idleSince`. */
  nextTry?: number;
  actions?: Action[];
  wakeAt?: number;
}

/** How a task is run on a node. */
export interface Executor {
  /** How many nodes of a run may be queued at once. More would make the cluster's other work wait behind them. */
  queueLimit: number;
  manifest(child: NewChild): Manifest;
  /** Called only for a node that has at least one child. */
  observe(task: TaskSpec, facts: TaskFacts): Observation;
}

/** Pods arrive on a watch of their own. We wait this long for it to catch up with a Job or a node. */
export const POD_LAG = 30 * SECOND;

export const TASK_DEADLINE = failed("DeadlineExceeded", "The task ran past the template's activeDeadlineSeconds.");

/** The latest success, or the latest failure. An end with an exit code is preferred to one without. */
export function lastEnd(pods: readonly PodView[], succeeded: boolean): PodEnd | undefined {
  const matches = ({ end }: PodView): boolean => end?.succeeded === succeeded;
  return (pods.findLast((pod) => matches(pod) && pod.end?.exitCode !== undefined) ?? pods.findLast(matches))?.end;
}

export function succeededWith(end: PodEnd | undefined): Result {
  return { state: "Succeeded", exitCode: end?.exitCode, message: end?.message };
}

export function failedWith(end: PodEnd | undefined, fallbackMessage?: string): Result {
  return { state: "Failed", reason: "TaskFailed", exitCode: end?.exitCode, message: end?.message ?? fallbackMessage };
}

// The start timeout begins only after this much queueing. A longer wait suggests a fault, such as a mistyped schedulerName.
const NORMAL_QUEUE_TIME = 20 * SECOND;

export function observeQueued(child: Child, queue: string, now: number, since = child.createdAt): Observation {
  const idleSince = since + NORMAL_QUEUE_TIME;
  if (now < idleSince) return { queued: true, idleSince, wakeAt: idleSince };
  const obstacle: Obstacle = { reason: "Queued", message: `The ${child.kind} has not been taken up by ${queue}.` };
  return { queued: true, idleSince, obstacle };
}

/** Ends the pods in which the task has ended while a container that admission added runs on. */
export function endLingeringPods(pods: readonly PodView[]): Action[] {
  const lingering = pods.filter((pod) => pod.end && !pod.finished && !pod.state?.endedByUs && !pod.deleteBy);
  return lingering.map((child) => ({ type: "endPod", child }));
}

export function isQuotaRefusal(message: string): boolean {
  return message.includes("exceeded quota");
}

/** For pods in which the task has not ended. */
export function observeLivePods(pods: readonly PodView[], facts: TaskFacts): Observation {
  const [first] = pods;
  if (first && pods.every(({ queued }) => queued))
    return observeQueued(first, "the scheduler", facts.now, first.idleSince);
  const obstacles = pods.map((pod): Obstacle | undefined => {
    if (pod.deleteBy !== undefined) return { reason: "Terminating", message: "The pod is being deleted." };
    return pod.obstacle ?? (pod.idleSince === undefined ? undefined : facts.warningAbout(pod));
  });
  const idleSince = Math.max(...pods.map((pod) => pod.deleteBy ?? pod.idleSince ?? Infinity));
  return { obstacle: obstacles.find(Boolean), idleSince: idleSince < Infinity ? idleSince : undefined };
}

// The same back-off as the Job controller's.
const FIRST_BACKOFF = 10 * SECOND;
const LONGEST_BACKOFF = 600 * SECOND;

/** For the pause before the next try, when every pod so far has ended. */
export function observeBackoff(pods: readonly PodView[], failures: number): Observation {
  const endedAt = Math.max(...pods.map(({ end }) => end?.at ?? 0));
  if (failures === 0) return { idleSince: endedAt };
  const idleSince = endedAt + Math.min(FIRST_BACKOFF * 2 ** (failures - 1), LONGEST_BACKOFF);
  return {
    idleSince,
    obstacle: { reason: "BackOff", message: "The task failed, and backoffLimit allows another try." },
  };
}
