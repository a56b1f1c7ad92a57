import type { Result } from "../../api/cluster-job-status.js";
import type { Maintenance } from "../../api/fields/maintenance.js";
import { type Claim, formatLeftCordon, type NodeChange } from "../../nodes/claim.js";
import { guardPatch } from "../../nodes/guards.js";
import {
  awaitedReboot,
  type ClaimedNode,
  hasOwnCordon,
  hasUntouchedCordon,
  isReady,
  type NodeView,
} from "../../nodes/view.js";
import { timeoutEnd } from "../../time/instants.js";
import { isFinal } from "../status/results.js";
import { type Child, isElsewhere } from "../task/child-view.js";
import { differsInNotes, noteTaskStart } from "./run-task.js";
import { STEPS } from "./steps.js";

/** What is known about a claimed node whose result is stored, or whose run is being deleted. */
interface ReleaseFacts {
  node: ClaimedNode;
  maintenance?: Maintenance;
  /** From status. */
  result?: Result;
  /** Those of the task, and not of the check. */
  children: readonly Child[];
  /** One of the node's children may still be running. */
  isStopping: boolean;
  now: number;
}

const couldNotStart = (result?: Result): boolean => result?.reason === "StartTimeout" || result?.reason === "Rejected";

/** True if the node did not end by itself, but with its run. */
function wasCutShort(result: Result | undefined): boolean {
  const { reason } = result ?? {};
  return !isFinal(result) || reason === "Cancelled" || reason === "DeadlineExceeded" || reason === "NamespaceDeleted";
}

function releaseOf(node: ClaimedNode, result: Result | undefined, now: number): NodeChange {
  const { claim } = node;
  const { namespace, run, lockName, bootId, rebootBy: until = 0 } = claim;
  const reboot = awaitedReboot(node, now, { namespace, run, lockName, bootId, until });
  const change = { claim: null, pendingReboot: wasCutShort(result) ? reboot : undefined };
  if (!hasOwnCordon(node))
    return { ...change, leftCordoned: hasUntouchedCordon(node) && !claim.lostCordon ? undefined : null };

  const taskRan = STEPS[claim.step].taskHasBegun && (claim.taskRan ?? !(claim.nothingRan && couldNotStart(result)));
  if (result?.state === "Succeeded" || !(taskRan || claim.failedBefore)) {
    return { ...change, unschedulable: false, leftCordoned: null };
  }
  if (result?.state === "Failed") return { ...change, leftCordoned: formatLeftCordon(claim, result.reason ?? "") };
  const keepsEarlierReason = !taskRan && node.leftCordoned;
  return keepsEarlierReason
    ? change
    : { ...change, leftCordoned: formatLeftCordon(claim, "the run was deleted or retried") };
}

/** Ends a claim whose run is gone. Its pods may be gone too, so we assume that a task which was due has run. */
export function releaseWithoutRun(node: ClaimedNode, now: number): NodeChange {
  return releaseOf({ ...node, claim: { ...node.claim, taskRan: true } }, undefined, now);
}

function mayHaveUnnotedReboot({ node, maintenance, result }: ReleaseFacts): boolean {
  const { step, rebootBy } = node.claim;
  return maintenance?.awaitReboot !== undefined && step !== "Verifying" && !rebootBy && wasCutShort(result);
}

/** A cancel can come before `rebootBy` is written, so write it now. */
function notePendingReboot(claim: Claim, facts: ReleaseFacts): Claim {
  const { node, maintenance, children, now } = facts;
  if (!maintenance?.awaitReboot || !mayHaveUnnotedReboot(facts)) return claim;
  // A deleted pod counts too: a task that ignores SIGTERM can still get as far as the reboot.
  const hasAsked = children.some((child) => child.kind === "Pod" && child.end?.succeeded);
  const isDown = claim.taskRan && !isReady(node);
  return hasAsked || isDown ? { ...claim, rebootBy: timeoutEnd(now, maintenance.awaitReboot.timeoutSeconds) } : claim;
}

/** True if a pod could have run without our seeing it. */
function isTaskUnaccountedFor({ children, result }: ReleaseFacts): boolean {
  const pods = children.filter((child) => child.kind === "Pod");
  const job = children.find((child) => child.kind === "Job");
  const hasUnseenPod = job !== undefined && job.deleteBy === undefined && job.knownPods > pods.length;
  // A pod on another node does nothing to this one, and neither does a deleted Job that only waits for that pod.
  const mayRunHere = (child: Child): boolean =>
    !child.finished &&
    !(child.kind === "Job" ? child.deleteBy !== undefined && pods.some(isElsewhere) : isElsewhere(child));
  return hasUnseenPod || children.some(mayRunHere) || (result?.reason === "Deleted" && pods.length === 0);
}

/**
 * The next write on the way to releasing a node, if any, and the children whose finalizer must stay for now. They are the
 * only proof of whether the task ran, which decides whether the cordon stays, and of whether it asked for a reboot.
 */
export function planRelease(facts: ReleaseFacts): { change?: NodeChange; keep: readonly Child[] } {
  const { node, children, result, isStopping, now } = facts;
  const pods = children.filter((child) => child.kind === "Pod");
  const claim = notePendingReboot(noteTaskStart(node, pods), facts);
  const hasNews = differsInNotes(claim, node.claim);
  // Foreground deletion waits for the Job's pods, so remove our finalizer from pods that ended without starting.
  const isJobGoing = children.some(({ kind, deleteBy }) => kind === "Job" && deleteBy !== undefined);
  const undecided = claim.taskRan === false ? pods.filter(({ finished }) => !(finished && isJobGoing)) : [];
  const mayYetReboot = mayHaveUnnotedReboot(facts) ? pods.filter(({ end }) => !end) : [];
  const keep = hasNews ? pods : [...undecided, ...mayYetReboot];
  if (isStopping) return { keep, change: hasNews ? { claim } : undefined };
  const final = claim.taskRan === false && isTaskUnaccountedFor(facts) ? { ...claim, taskRan: true } : claim;
  return { keep, change: releaseOf({ ...node, claim: final }, result, now) };
}

/** Removes the marks that a run left on a node, once they are no longer true. Every write puts the guards right. */
export function removalOfStaleMarks(node: NodeView, now: number): NodeChange | undefined {
  const leftCordoned = node.leftCordoned && !hasUntouchedCordon(node) ? null : undefined;
  const pendingReboot = node.pendingReboot && !awaitedReboot(node, now) ? null : undefined;
  return leftCordoned === null || pendingReboot === null || guardPatch(node, {})
    ? { leftCordoned, pendingReboot }
    : undefined;
}
