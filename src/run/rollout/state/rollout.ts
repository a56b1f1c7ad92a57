import type { ClusterJobSpec } from "../../../api/cluster-job-spec.js";
import type { NodeGroup, Progress, Result } from "../../../api/cluster-job-status.js";
import type { Maintenance } from "../../../api/fields/maintenance.js";
import { selectorOf } from "../../../nodes/selection.js";
import type { ClaimedNode, NodeView } from "../../../nodes/view.js";
import { parseTime, timeoutEnd } from "../../../time/instants.js";
import type { MaintenanceFacts } from "../../maintenance/facts.js";
import type { RunEvent } from "../../status/events.js";
import { ResultDraft } from "../../status/result-draft.js";
import { isFinal, storedResults, waitingAfter } from "../../status/results.js";
import { byAge } from "../../task/child-identity.js";
import type { Child } from "../../task/child-view.js";
import { type Abort, type NodeUpdate, type TaskFacts, type TaskSpec, taskOf } from "../../task/task.js";
import { restoreDeletedPods } from "./deleted-pods.js";
import { nodesClaimedBy, type Snapshot } from "./snapshot.js";

/** The working state of one decision. It starts as a copy of the stored status, and ends as the next status. */
export interface Rollout {
  readonly snapshot: Snapshot;
  readonly spec: ClusterJobSpec;
  readonly attempt: number;
  readonly task: TaskSpec;
  readonly isSelected: (node: NodeView) => boolean;
  /** The children of this attempt by node, oldest first. */
  readonly children: ReadonlyMap<string, readonly Child[]>;
  /** Nodes that still have an unfinished child of an earlier attempt. */
  readonly unfinishedEarlier: ReadonlySet<string>;
  /** The nodes that bear this run's claim, of any attempt. */
  readonly claimed: ReadonlyMap<string, ClaimedNode>;
  /** From status: since when it has been each blocked node's turn. */
  readonly blockedSince: ReadonlyMap<string, number>;
  /** When the attempt's first node started. */
  readonly startedAt?: number;
  readonly siblingsActiveUntil: TaskFacts["siblingsActiveUntil"];
  /** What this decision has found out about each node that it looked at. */
  readonly updates: Map<string, NodeUpdate>;
  /** The nodes whose end this decision has noted for the health checks. */
  readonly notedEnds: Set<string>;
  /** What the round of health checks needs done, while one is under way. */
  checking?: Pick<NodeUpdate, "actions" | "wakeAt">;
  /** Empty until the plan is made. */
  groups: readonly NodeGroup[];
  results: ResultDraft;
  progress: Progress;
  /** Why the run cannot take its lock, and when that ends by itself. */
  lockWait?: { message: string; until: number; behind?: string };
  /** Set if this decision made the plan. */
  newPlan?: { warning?: RunEvent };
  /** The Waiting nodes whose turn it is. Undefined if this decision gives out no turns, as at a closed gate. */
  turns?: readonly string[];
  /** Nodes whose task was given up on and has not stopped yet. They still count towards maxParallel. */
  stopping: readonly string[];
  /** Nodes that have ended and still bear this run's claim. No node starts until they are released. */
  releasing: readonly string[];
  /** Running nodes that are about to fail. */
  failing: readonly string[];
}

function childrenByNode(children: readonly Child[]): Map<string, Child[]> {
  const byNode = new Map<string, Child[]>();
  for (const child of children) {
    const siblings = byNode.get(child.node);
    byNode.set(child.node, siblings ? [...siblings, child].sort(byAge) : [child]);
  }
  return byNode;
}

function abortOf({ run: { metadata, spec }, isNamespaceDeleted }: Snapshot, startedAt: number): Abort | undefined {
  if (isNamespaceDeleted) {
    return { at: -Infinity, cause: { reason: "NamespaceDeleted", message: "The run's namespace is being deleted." } };
  }
  if (metadata.deletionTimestamp)
    return { at: -Infinity, cause: { reason: "Cancelled", message: "The run was deleted." } };
  if (spec.cancel) return { at: -Infinity, cause: { reason: "Cancelled", message: "The run was cancelled." } };
  if (spec.activeDeadlineSeconds === undefined || startedAt === Infinity) return undefined;
  const message = `The run's activeDeadlineSeconds (${spec.activeDeadlineSeconds}) passed.`;
  return { at: timeoutEnd(startedAt, spec.activeDeadlineSeconds), cause: { reason: "DeadlineExceeded", message } };
}

function takesUpRoom(child: Child): boolean {
  return child.kind === "Pod" && !child.finished && !child.deleteBy && child.obstacle?.reason !== "SchedulingGated";
}

/** Picks the run up where its stored status left it. In a new attempt, failed nodes are Waiting again. */
export function restoreRollout(snapshot: Snapshot): Rollout {
  const { spec, status = {} } = snapshot.run;
  const { attempt } = spec;
  const results = new ResultDraft(storedResults(status));
  const isRetry = attempt > (status.attempt ?? attempt);
  if (isRetry) {
    for (const [node, result] of storedResults(status))
      if (result.state === "Failed") results.set(node, waitingAfter(result));
  }

  const { everStarted, holdsLock } = status.progress ?? {};
  const { turns = [], ...progress } = (!isRetry && status.progress) || { begunGroups: 0, endedGroups: 0 };
  const present = snapshot.children.filter((child) => child.attempt === attempt);
  const own = [...present, ...restoreDeletedPods(snapshot.run, present)];
  const storedStart = (isRetry ? undefined : parseTime(status.startTime)) ?? Infinity;
  const claimed = nodesClaimedBy(snapshot);
  const claimTimes = claimed.flatMap(({ claim }) => (claim.attempt === attempt ? claim.since : []));
  const startedAt = own.reduce(
    (first, { createdAt }) => Math.min(first, createdAt),
    Math.min(storedStart, ...claimTimes),
  );
  const health = spec.healthChecks?.length ? (progress.health ?? { rounds: 0 }) : undefined;
  const earlier = snapshot.children.filter((child) => child.attempt < attempt && !child.finished);
  return {
    snapshot,
    spec,
    attempt,
    task: taskOf(snapshot.run, abortOf(snapshot, startedAt)),
    isSelected: selectorOf(spec),
    children: childrenByNode(own),
    unfinishedEarlier: new Set(earlier.map(({ node }) => node)),
    claimed: new Map(claimed.map((node) => [node.name, node])),
    blockedSince: new Map(turns.map(({ node, since }) => [node, parseTime(since)])),
    startedAt: startedAt < Infinity ? startedAt : undefined,
    siblingsActiveUntil: present.some(takesUpRoom) ? Infinity : snapshot.lastPodEndAt,
    updates: new Map(),
    notedEnds: new Set(),
    groups: status.nodeGroups ?? [],
    results,
    progress: { ...progress, health, holdsLock, everStarted: everStarted || startedAt < Infinity || undefined },
    stopping: [],
    releasing: [],
    failing: [],
  };
}

export function taskFactsOf(name: string, { snapshot, children, siblingsActiveUntil }: Rollout): TaskFacts {
  const { nodes, createRefusals, warningAbout, lastPodEndAt, now } = snapshot;
  return {
    node: nodes.get(name),
    children: children.get(name) ?? [],
    createRefusal: createRefusals.get(name),
    warningAbout,
    siblingsActiveUntil,
    lastPodEndAt,
    allNodes: nodes,
    now,
  };
}

export function maintenanceFactsOf(name: string, maintenance: Maintenance, rollout: Rollout): MaintenanceFacts {
  const { patchRefusals, drains, children, sidePods } = rollout.snapshot;
  return {
    ...taskFactsOf(name, rollout),
    task: rollout.task,
    maintenance,
    patchRefusal: patchRefusals.get(name),
    drain: drains.get(name),
    rebootNote: rollout.progress.reboots?.find(({ node }) => node === name),
    runChildren: sidePods.length > 0 ? [...children, ...sidePods] : children,
  };
}

export function recordUpdate(node: string, update: NodeUpdate, { results, updates }: Rollout): void {
  const { earlierFailure } = results.get(node) ?? {};
  results.set(node, earlierFailure && !isFinal(update.result) ? { ...update.result, earlierFailure } : update.result);
  updates.set(node, update);
}

/** The first group that has not ended. */
export function currentGroup({ groups, progress }: Rollout): NodeGroup | undefined {
  return groups[progress.endedGroups];
}

export function currentGroupHasBegun({ progress }: Rollout): boolean {
  return progress.begunGroups > progress.endedGroups;
}

export function beginCurrentGroup({ progress }: Rollout): void {
  progress.begunGroups = Math.max(progress.begunGroups, progress.endedGroups + 1);
}

export function nodesOf(group: NodeGroup | undefined, state: Result["state"], { results }: Rollout): string[] {
  return group?.nodes.filter((node) => results.get(node)?.state === state) ?? [];
}

export function hasNodeIn({ results }: Rollout, ...states: Result["state"][]): boolean {
  return states.some((state) => results.count(state) > 0);
}

/** The nodes that have ended, and keep their place until the health checks have passed. */
export function awaitingHealth({ progress: { health } }: Rollout): string[] {
  return [...(health?.covered ?? []), ...(health?.unchecked ?? [])];
}

/** False if the run has health checks, and they must pass once more before it may complete. */
export function isHealthProven(rollout: Rollout): boolean {
  const { health } = rollout.progress;
  return !health || (health.passed === true && awaitingHealth(rollout).length === 0);
}

export function hasEnded(rollout: Rollout): boolean {
  if (rollout.claimed.size > 0) return false;
  if (rollout.progress.stop) return !hasNodeIn(rollout, "Running");
  return rollout.groups.length > 0 && currentGroup(rollout) === undefined && isHealthProven(rollout);
}
