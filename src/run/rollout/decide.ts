import type { ClusterJobStatus } from "../../api/cluster-job-status.js";
import { parseTime, timeoutEnd } from "../../time/instants.js";
import { attemptHasEnded, conditionsFor, isFinalPhase } from "../status/conditions.js";
import { isFinal } from "../status/results.js";
import type { Action } from "../task/task.js";
import { advance } from "./advance.js";
import { cleanUp, findStoppingTasks } from "./cleanup.js";
import { hasEnded, restoreRollout } from "./rollout.js";
import { nodesClaimedBy, type Snapshot } from "./snapshot.js";
import { buildStatus } from "./status.js";

export interface Decision {
  /** Whether the run needs its finalizer. Add it before the actions, and remove it after them. */
  finalizer: boolean;
  /** Absent if there is nothing to store. It is built when first read, so read it only to store it. */
  readonly status?: ClusterJobStatus;
  /** Store the status before taking any action. */
  storeFirst: boolean;
  /** This decision makes the plan. A node that the snapshot lacks is left out for good, so list the nodes afresh. */
  plans?: boolean;
  /** The run's TTL has passed. Delete it, and do nothing else. */
  expired?: boolean;
  actions: Action[];
  /** When to decide again if nothing happens. Infinity means never. */
  wakeAt: number;
}

/** The parts of the next status that a restarted controller could not work out again from Jobs, pods and claims. */
interface Milestones extends Pick<ClusterJobStatus, "attempt" | "progress"> {
  groupCount: number;
  ended: boolean;
  /** A node has a new final result that its children do not show, such as a skip or a timeout. */
  hasUnprovenResult: boolean;
}

interface PartialDecision extends Omit<Decision, "status" | "storeFirst"> {
  /** Absent for a run that is being deleted, which writes no status. */
  next?: { milestones: Milestones; build(): ClusterJobStatus };
}

/** If we acted on one of these changes and crashed before storing it, the next controller could decide otherwise. */
function mustStoreFirst(next: Milestones, stored: ClusterJobStatus = {}): boolean {
  const knownTurns = new Set(stored.progress?.turns?.map(({ node }) => node));
  return (
    next.hasUnprovenResult ||
    next.attempt !== stored.attempt ||
    next.ended !== isFinalPhase(stored) ||
    next.groupCount !== (stored.nodeGroups?.length ?? 0) ||
    next.progress?.stop?.reason !== stored.progress?.stop?.reason ||
    next.progress?.soakStartTime !== stored.progress?.soakStartTime ||
    next.progress?.holdsLock !== stored.progress?.holdsLock ||
    (next.progress?.turns ?? []).some(({ node }) => !knownTurns.has(node))
  );
}

function decideActiveRun(snapshot: Snapshot): PartialDecision {
  const rollout = restoreRollout(snapshot);
  const wakeAt = advance(rollout);
  const { attempt, progress, groups, madePlan } = rollout;
  const updates = [...rollout.updates.values()];
  const hasUnprovenResult = updates.some(({ result, shownByChildren }) => isFinal(result) && !shownByChildren);
  const milestones = { attempt, progress, groupCount: groups.length, ended: hasEnded(rollout), hasUnprovenResult };
  return {
    finalizer: true,
    plans: madePlan,
    actions: updates.filter(({ actions }) => actions?.length).flatMap(({ actions }) => actions ?? []),
    wakeAt,
    next: { milestones, build: () => buildStatus(rollout) },
  };
}

/** A run that has ended, or is being deleted, keeps its finalizer and its lock until it has left every node. */
function decideEndedRun(snapshot: Snapshot): PartialDecision {
  const { run, children, now } = snapshot;
  const { metadata, spec, status } = run;
  const stopping = findStoppingTasks(children, snapshot);
  const hasLeftNodes = stopping.nodes.length === 0 && nodesClaimedBy(snapshot).length === 0;
  const finalizer =
    !hasLeftNodes || children.some((child) => child.hasResultFinalizer || (!child.finished && !child.deleteBy));
  if (!status || metadata.deletionTimestamp) return { finalizer, actions: [], wakeAt: stopping.wakeAt };

  const progress = status.progress && hasLeftNodes ? { ...status.progress, holdsLock: undefined } : status.progress;
  const groupCount = status.nodeGroups?.length ?? 0;
  const milestones = { attempt: status.attempt, progress, groupCount, ended: true, hasUnprovenResult: false };
  const conditions = conditionsFor(status, run, now);
  const expiry = timeoutEnd(parseTime(status.completionTime) ?? Infinity, spec.ttlSecondsAfterFinished ?? Infinity);
  return {
    finalizer,
    expired: now >= expiry,
    actions: [],
    wakeAt: now < expiry ? Math.min(stopping.wakeAt, expiry) : stopping.wakeAt,
    next: { milestones, build: () => ({ ...status, conditions, observedGeneration: metadata.generation, progress }) },
  };
}

/** What to do next about a run. It does no I/O and reads no clock. */
export function decide(snapshot: Snapshot): Decision {
  const { run } = snapshot;
  const cleanup = cleanUp(snapshot);
  const isOver = run.metadata.deletionTimestamp || attemptHasEnded(run);
  const { next, ...partial } = isOver ? decideEndedRun(snapshot) : decideActiveRun(snapshot);
  let status: ClusterJobStatus | undefined;
  return {
    ...partial,
    storeFirst: next !== undefined && mustStoreFirst(next.milestones, run.status),
    actions: [...cleanup.actions, ...partial.actions],
    wakeAt: Math.min(cleanup.wakeAt, partial.wakeAt),
    // Most decisions are never stored, and building a status visits every node.
    get status() {
      status ??= next?.build();
      return status;
    },
  };
}
