import type { ClusterJobStatus, NodeGroup } from "../../api/cluster-job-status.js";
import type { HealthProgress } from "../../api/fields/health.js";
import { pinsOf } from "../../api/pinned-nodes.js";
import { parseTime, timeoutEnd } from "../../time/instants.js";
import { newCalls, withCalls } from "../hooks/calls.js";
import { followHooks } from "../hooks/follow.js";
import { podsNearJobDeadline } from "../records/deadline.js";
import type { EndedNode } from "../records/ended-nodes.js";
import { attemptHasEnded, conditionsFor, isDiscarded, isFinalPhase } from "../status/conditions.js";
import type { RunEvent } from "../status/events.js";
import { hooksAwaitedUntil } from "../status/hooks.js";
import { isFinal } from "../status/results.js";
import type { PodView } from "../task/child-view.js";
import { ignoreAddedContainers } from "../task/follow/admission.js";
import { isSidePod } from "../task/side-pod.js";
import { type Action, taskOf } from "../task/task.js";
import { advance } from "./advance.js";
import { cleanUp, findStoppingTasks } from "./cleanup.js";
import { endedNodesOf } from "./ended.js";
import { hasEnded, restoreRollout } from "./state/rollout.js";
import { nodesClaimedBy, type Snapshot } from "./state/snapshot.js";
import { buildStatus, waitingForRelease } from "./status.js";

export interface Decision {
  /** Whether the run needs its finalizer. Add it before the actions, and remove it after them. */
  finalizer: boolean;
  /** Absent if there is nothing to store. It is built when first read, so read it only to store it. */
  readonly status?: ClusterJobStatus;
  /** Store the status before taking any action. */
  storeFirst: boolean;
  /** The decision makes the plan or takes the lock. Both would go wrong if the node cache is behind, so let it catch up and decide again. */
  needsFreshNodes?: boolean;
  takesLock?: boolean;
  /** The run has a plan, and needs the mark by which a restored copy is known. Set it before storing the status. */
  hasStarted?: boolean;
  /** To record once the status is stored. */
  warning?: RunEvent;
  /** The nodes whose final result is new in this status. */
  endedNodes?(): EndedNode[];
  /** Read these pods' logs now: their Jobs are about to delete them. */
  expiringLogs?: PodView[];
  /** The run's TTL has passed. Delete it, and do nothing else. */
  expired?: boolean;
  actions: Action[];
  /** When to decide again if nothing happens. Infinity means never. */
  wakeAt: number;
}

/** The parts of the next status that a restarted controller could not work out again from Jobs, pods and claims. */
interface Milestones extends Pick<ClusterJobStatus, "attempt" | "progress"> {
  groups: readonly NodeGroup[];
  ended: boolean;
  /** A node has a new result that its children do not show: a skip, a timeout, or Waiting after a stop. */
  hasUnprovenResult: boolean;
}

interface PartialDecision extends Omit<Decision, "status" | "storeFirst"> {
  /** Absent if there is no status to write. */
  next?: { milestones: Milestones; build(): ClusterJobStatus };
}

const notesOf = ({ progress }: Pick<ClusterJobStatus, "progress">) =>
  progress?.reboots?.map(({ uid, bootId, until }) => [uid, bootId, until]).join();

/** Which round this is, whether it has passed, and which probe pods are due. */
function stageOf(health: HealthProgress | undefined): string {
  const probes = health?.checks?.map(({ id, probes }) => [id, probes]);
  return health ? JSON.stringify([health.rounds, health.inRound, health.passed, probes]) : "";
}

/** If we acted on one of these changes and crashed before storing it, the next controller could decide otherwise. */
function mustStoreFirst(next: Milestones, stored: ClusterJobStatus = {}): boolean {
  const knownTurns = new Set(stored.progress?.turns?.map(({ node }) => node));
  const knownPods = new Set(stored.progress?.deletedPods?.map(({ uid }) => uid));
  return (
    next.hasUnprovenResult ||
    next.attempt !== stored.attempt ||
    next.ended !== isFinalPhase(stored) ||
    next.groups.length !== (stored.nodeGroups?.length ?? 0) ||
    // The first group grows when a node takes the place of a skipped canary.
    next.groups[0]?.nodes.length !== stored.nodeGroups?.[0]?.nodes.length ||
    next.progress?.stop?.reason !== stored.progress?.stop?.reason ||
    next.progress?.soakStartTime !== stored.progress?.soakStartTime ||
    next.progress?.holdsLock !== stored.progress?.holdsLock ||
    stageOf(next.progress?.health) !== stageOf(stored.progress?.health) ||
    notesOf(next) !== notesOf(stored) ||
    (next.progress?.turns ?? []).some(({ node }) => !knownTurns.has(node)) ||
    (next.progress?.deletedPods ?? []).some(({ uid }) => !knownPods.has(uid))
  );
}

function decideActiveRun(snapshot: Snapshot): PartialDecision {
  const rollout = restoreRollout(snapshot);
  const expiring = podsNearJobDeadline(rollout.spec, snapshot.children, snapshot.now);
  const wakeAt = Math.min(advance(rollout), expiring.wakeAt);
  const { attempt, progress, groups, newPlan } = rollout;
  const updates = [...rollout.updates.values()];
  const hasUnprovenResult = updates.some(({ result, shownByChildren, beforeTask }) =>
    isFinal(result) ? !shownByChildren : beforeTask && result.state === "Waiting",
  );
  const milestones = { attempt, progress, groups, ended: hasEnded(rollout), hasUnprovenResult };
  const takesLock = progress.holdsLock && !snapshot.run.status?.progress?.holdsLock;
  return {
    finalizer: true,
    // A pinned run was made from this very cache, so its nodes are all there.
    needsFreshNodes: (newPlan !== undefined && !pinsOf(snapshot.run)) || takesLock,
    takesLock,
    hasStarted: groups.length > 0,
    warning: newPlan?.warning,
    expiringLogs: expiring.pods,
    endedNodes: () => endedNodesOf(rollout),
    actions: [...updates, rollout.checking ?? {}]
      .filter(({ actions }) => actions?.length)
      .flatMap(({ actions }) => actions ?? []),
    wakeAt,
    next: { milestones, build: () => buildStatus(rollout) },
  };
}

/** A run that has ended, or is being deleted, keeps its finalizer and its lock until it has left every node. */
function decideEndedRun(snapshot: Snapshot): PartialDecision {
  const { run, children, now } = snapshot;
  const { metadata, spec, status } = run;
  const stopping = findStoppingTasks(children, snapshot);
  const claimed = nodesClaimedBy(snapshot).map(({ name }) => name);
  const hasLeftNodes = stopping.nodes.length === 0 && claimed.length === 0;
  const finalizer =
    !hasLeftNodes || children.some((child) => child.hasResultFinalizer || (!child.finished && !child.deleteBy));
  const partial = { finalizer, actions: [], wakeAt: stopping.wakeAt };
  if (!status) return partial;
  const write = (changes: ClusterJobStatus): PartialDecision["next"] => {
    const next = { ...status, ...changes, observedGeneration: metadata.generation };
    const { attempt, progress, nodeGroups = [] } = next;
    return {
      milestones: {
        attempt,
        progress,
        groups: nodeGroups,
        ended: isFinalPhase(next),
        hasUnprovenResult: false,
      },
      build: () => ({ ...next, conditions: conditionsFor(next, run, now) }),
    };
  };
  if (metadata.deletionTimestamp) {
    // A deleted run writes its status only to say why it cannot go.
    const wait = waitingForRelease(claimed, snapshot);
    return { ...partial, next: wait && write(wait) };
  }

  const progress = status.progress && hasLeftNodes ? { ...status.progress, holdsLock: undefined } : status.progress;
  const ttlEnd = timeoutEnd(parseTime(status.completionTime) ?? Infinity, spec.ttlSecondsAfterFinished ?? Infinity);
  const expiry = Math.max(ttlEnd, hooksAwaitedUntil(run));
  return {
    ...partial,
    hasStarted: status.nodeGroups !== undefined,
    expired: now >= expiry,
    wakeAt: now < expiry ? Math.min(stopping.wakeAt, expiry) : stopping.wakeAt,
    next: write({ progress }),
  };
}

/** What to do next about a run. It does no I/O and reads no clock. */
export function decide(raw: Omit<Snapshot, "sidePods">): Decision {
  const { run, now } = raw;
  const all = ignoreAddedContainers(raw.children, taskOf(run));
  const sidePods = all.filter(isSidePod);
  const snapshot = { ...raw, sidePods, children: sidePods.length > 0 ? all.filter((child) => !isSidePod(child)) : all };
  const cleanup = cleanUp(snapshot);
  const hooks = followHooks(snapshot);
  const isOver = isDiscarded(run) || attemptHasEnded(run);
  const { next, ...partial } = isOver ? decideEndedRun(snapshot) : decideActiveRun(snapshot);
  let status: ClusterJobStatus | undefined;
  return {
    ...partial,
    storeFirst: next !== undefined && mustStoreFirst(next.milestones, run.status),
    actions: [...cleanup.actions, ...partial.actions, ...hooks.actions],
    wakeAt: Math.min(cleanup.wakeAt, partial.wakeAt, hooks.wakeAt),
    // Most decisions are never stored, and building a status visits every node.
    get status() {
      if (status || !next) return status;
      const built = next.build();
      status = withCalls(built, [...hooks.calls, ...(isOver ? [] : newCalls(built, run, now))], run, now);
      return status;
    },
  };
}
