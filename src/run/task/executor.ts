import type { Cause, Result } from "../../api/cluster-job-status.js";
import type { Job, Pod } from "../../kit/index.js";
import { SECOND } from "../../time/instants.js";
import type { Snapshot } from "../rollout/snapshot.js";
import { failed } from "../status/results.js";
import type { Launch } from "./child-manifest.js";
import type { Child, PodView } from "./child-view.js";
import type { PodEnd } from "./pod-progress.js";

export type Manifest = ({ kind: "Job" } & Job) | ({ kind: "Pod" } & Pod);

/** What a node's children say about its task. */
export interface Task {
  /** The task has ended with this result. */
  result?: Result;
  /** Its children will go on showing that result, also to another controller. */
  lasting?: boolean;
  /** The result that is all but certain. It wins over giving up on the node. */
  likely?: Result;
  /** What holds the task up. */
  obstacle?: Cause;
  /** It waits for the cluster's Job controller or scheduler to get to it. */
  queued?: boolean;
  /** Since when nothing has run although something should. The start timeout counts from here. */
  idleSince?: number;
  /** The try to start at `idleSince`. */
  nextTry?: number;
  /** Pods to delete, so that the task ends. */
  stop?: PodView[];
  wakeAt?: number;
}

/** How a task is run on a node. */
export interface Executor {
  /** How many nodes of a run may be queued at once. More would make the cluster's other work wait behind them. */
  queueLimit: number;
  manifest(launch: Launch): Manifest;
  /** `children` are those of one node in one attempt, oldest first. There is at least one. */
  observe(children: readonly Child[], snapshot: Snapshot): Task;
}

export const TASK_DEADLINE = failed("DeadlineExceeded", "The task ran past the template's activeDeadlineSeconds.");

/** The latest end of this kind, preferring one in which a container ran. */
export function lastEnd(pods: readonly PodView[], succeeded: boolean): PodEnd | undefined {
  const ends = pods.flatMap(({ end }) => (end?.succeeded === succeeded ? end : []));
  return ends.findLast(({ exitCode }) => exitCode !== undefined) ?? ends.at(-1);
}

export function succeededWith(end: PodEnd | undefined): Result {
  return { state: "Succeeded", exitCode: end?.exitCode, message: end?.message };
}

export function failedWith(end: PodEnd | undefined, reason: string, fallback?: string): Result {
  return { state: "Failed", reason, exitCode: end?.exitCode, message: end?.message ?? fallback };
}

// This much time in a queue is not held against a node. Past it, the cause may be a mistyped schedulerName.
const QUEUE_PATIENCE = 20 * SECOND;

export function observeQueued(child: Child, behind: string, { now }: Snapshot): Task {
  const idleSince = child.createdAt + QUEUE_PATIENCE;
  if (now < idleSince) return { queued: true, idleSince, wakeAt: idleSince };
  const obstacle = { reason: "Queued", message: `The ${child.kind} has not been taken up by ${behind}.` };
  return { queued: true, idleSince, obstacle };
}

/** How pods that have not ended are getting on. */
export function observeLivePods(pods: readonly PodView[], snapshot: Snapshot): Task {
  const [first] = pods;
  if (first && pods.every(({ queued }) => queued)) return observeQueued(first, "the scheduler", snapshot);
  const obstacles = pods.map((pod) => {
    if (pod.deleteBy !== undefined) return { reason: "Terminating", message: "The pod is being deleted." };
    return pod.obstacle ?? (pod.idleSince === undefined ? undefined : snapshot.warningAbout(pod));
  });
  const idleSince = Math.max(...pods.map((pod) => pod.deleteBy ?? pod.idleSince ?? Infinity));
  return { obstacle: obstacles.find(Boolean), idleSince: idleSince < Infinity ? idleSince : undefined };
}

// As the Job controller spaces its tries.
const FIRST_BACKOFF = 10 * SECOND;
const LONGEST_BACKOFF = 600 * SECOND;

/** The pause before the next try, when every pod so far has ended. */
export function observeBackoff(pods: readonly PodView[], failures: number): Task {
  const endedAt = Math.max(...pods.map(({ end }) => end?.at ?? 0));
  if (failures === 0) return { idleSince: endedAt };
  const idleSince = endedAt + Math.min(FIRST_BACKOFF * 2 ** (failures - 1), LONGEST_BACKOFF);
  return {
    idleSince,
    obstacle: { reason: "BackOff", message: "The task failed, and backoffLimit allows another try." },
  };
}
