import { ClusterCronJob } from "../../api/cluster-cron-job.js";
import type { ClusterJob } from "../../api/cluster-job.js";
import type { ClusterJobSpec } from "../../api/cluster-job-spec.js";
import type { Cause, Obstacle, RebootNote, Result } from "../../api/cluster-job-status.js";
import { jobSpecOf, type PodSpec, podSpecOf } from "../../api/fields/template-parts.js";
import { NodeSetup } from "../../api/node-setup.js";
import { controllerOf, type Job, type Pod } from "../../kit/index.js";
import type { NodeChange } from "../../nodes/claim.js";
import type { NodePod } from "../../nodes/drain-rules.js";
import type { NodeView } from "../../nodes/view.js";
import type { Role } from "./child-identity.js";
import type { Child, JobView, PodView } from "./child-view.js";
import type { Query } from "./polls.js";

/** From `at` on, running tasks are ended instead of being left to finish. */
export interface Abort {
  at: number;
  cause: Cause<"Cancelled" | "DeadlineExceeded" | "NamespaceDeleted">;
}

type Settings =
  "jobTemplate" | "executor" | "startTimeoutSeconds" | "unreachableTimeoutSeconds" | "deletedNodePolicy" | "verify";

/** What to run on a node, and how long to wait for it. A maintenance check is a task with another role and template. */
export interface TaskSpec extends Pick<ClusterJobSpec, Settings> {
  /** The run that owns the task's Jobs and pods. */
  owner: { name: string; namespace?: string; uid: string; parentUid?: string; lockName?: string };
  attempt: number;
  role: Role;
  abort?: Abort;
}

/** The API server's answer to a write that it did not carry out. */
export interface Refusal {
  message: string;
  /** Asking again cannot help. */
  permanent: boolean;
  retryAt: number;
}

/** What is known about one task on one node. Times are in milliseconds since the epoch. */
export interface TaskFacts {
  /** Undefined if no node has that name any more. */
  node: NodeView | undefined;
  /** The task's Jobs and pods on this node in this attempt, oldest first. */
  children: readonly Child[];
  /** Set if the last create for this node was refused. */
  createRefusal?: Refusal;
  /** The latest warning Event about a child. Some causes, such as a failed mount, show nowhere else. */
  warningAbout(child: Child): Obstacle | undefined;
  /** When a pod of the run last took up room in a quota or queue. Infinity while one does. */
  siblingsActiveUntil: number;
  /** When a pod of the run last ended. */
  lastPodEndAt: number;
  /** For the few questions about other nodes, such as where a misplaced pod was sent. */
  allNodes: { values(): Iterable<NodeView> };
  now: number;
}

export type Manifest = ({ kind: "Job" } & Job) | ({ kind: "Pod" } & Pod);

/** A request that the controller is to send. */
export type Action =
  | { type: "create"; node: string; manifest: Manifest }
  | { type: "delete"; child: Child }
  /** Stops the containers that admission added, and keeps the pod with its log. */
  | { type: "endPod"; child: PodView }
  /** Lets the scheduler have a Job's pod. */
  | { type: "liftGate"; child: PodView }
  /** Makes the Job controller look at the Job again at once. */
  | { type: "nudge"; child: JobView; value: string }
  /** Also sets the template's TTL on a Job. With `isLastUse`, no decision will need the time of its end again. */
  | { type: "removeFinalizer"; child: Child; isLastUse?: boolean }
  /** Takes effect only if the node has not changed since this view of it. */
  | { type: "patchNode"; node: NodeView; change: NodeChange }
  /**
   * One round of a drain: evict these pods, look these claims up, and list the node's pods again. Each decision repeats
   * the action for as long as it wants the round. `id` tells one drain of a node from the next.
   */
  | {
      type: "drain";
      node: string;
      id: string;
      notBefore: number;
      evict: NodePod[];
      gracePeriodSeconds?: number;
      volumeClaims: string[];
    }
  /** Asks about other people's objects, again and again while decisions repeat the action. Answers go by `id`. */
  | { type: "poll"; id: string; query: Query };

/** Where one node stands now, and what to do about it. */
export interface NodeUpdate {
  /** The task has ended, and its result needs only the pod watch to catch up. An abort waits for that. */
  awaitsPods?: boolean;
  result: Result;
  /** A restarted controller would read the same result from the node's children, so it need not be stored first. */
  shownByChildren?: boolean;
  /** The result comes from the run's abort, and says nothing about the task. */
  aborted?: boolean;
  /** The node's child waits for the cluster's Job controller or scheduler. */
  queued?: boolean;
  /** The task's last pod has failed, but its Job has not reported that yet. */
  failing?: boolean;
  /** The node is under maintenance, and its task has no child yet. It can still be put back untouched. */
  beforeTask?: boolean;
  /** Since when it has been the node's turn although it cannot start. */
  blockedSince?: number;
  /** To keep in status while the node is Running. */
  rebootNote?: RebootNote;
  actions?: Action[];
  /** When to look at the node again if nothing changes. */
  wakeAt?: number;
}

/** A write that starts something on a node, or why it cannot be made. */
export interface StartRequest extends Pick<NodeUpdate, "actions" | "wakeAt"> {
  /** The write can never succeed, and the node fails with this. */
  failure?: Result;
  /** The write was refused before, or cannot be tried now. */
  obstacle?: Obstacle;
}

/** Asks for the create, unless the API server has just refused one. */
export function requestCreate(
  node: string,
  manifest: () => Manifest,
  refusal: Refusal | undefined,
  now: number,
): StartRequest {
  const obstacle: Obstacle | undefined = refusal && { reason: "FailedCreate", message: refusal.message };
  if (refusal && now < refusal.retryAt) return { obstacle, wakeAt: refusal.retryAt };
  return { obstacle, actions: [{ type: "create", node, manifest: manifest() }] };
}

/** The UID of the ClusterCronJob or NodeSetup that made the run. */
export function parentUidOf(run: ClusterJob): string | undefined {
  return (controllerOf(run, ClusterCronJob) ?? controllerOf(run, NodeSetup))?.uid;
}

export function taskOf(run: ClusterJob, abort?: Abort): TaskSpec {
  const { metadata, spec } = run;
  const { name, namespace, uid } = metadata;
  const owner = { name, namespace, uid, parentUid: parentUidOf(run), lockName: spec.lockName };
  const { jobTemplate, executor, startTimeoutSeconds, unreachableTimeoutSeconds, deletedNodePolicy, attempt } = spec;
  const settings = { jobTemplate, executor, startTimeoutSeconds, unreachableTimeoutSeconds, deletedNodePolicy };
  return { ...settings, verify: spec.verify, owner, attempt, role: "task", abort };
}

export function factsOfRole(role: Role, facts: TaskFacts): TaskFacts {
  return { ...facts, children: facts.children.filter((child) => child.role === role) };
}

/** The same task as a single pod that is neither restarted nor replaced. */
export function withOneTry(task: TaskSpec, podChanges: Partial<PodSpec> = {}): TaskSpec {
  const { template, activeDeadlineSeconds, ttlSecondsAfterFinished } = jobSpecOf(task);
  const pod = { ...template, spec: { ...podSpecOf(task), restartPolicy: "Never", ...podChanges } };
  const spec = { template: pod, backoffLimit: 0, activeDeadlineSeconds, ttlSecondsAfterFinished };
  return { ...task, jobTemplate: { ...task.jobTemplate, spec } };
}

/** Runs another command once, in the template's first container. The other containers are part of the real task. */
export function commandTask(task: TaskSpec, role: Role, command: string[]): TaskSpec {
  const containers = podSpecOf(task)
    .containers.slice(0, 1)
    .map((first) => ({ ...first, command, args: undefined }));
  return { ...withOneTry(task, { containers, initContainers: undefined }), role };
}
