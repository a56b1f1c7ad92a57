import type { ClusterJobSpec } from "../../api/cluster-job-spec.js";
import type { Cause, NodeGroup, Progress, Result } from "../../api/cluster-job-status.js";
import { selectorOf } from "../../nodes/selection.js";
import type { NodeView } from "../../nodes/view.js";
import { parseTime } from "../../time/instants.js";
import { type ClaimedNode, nodesClaimedBy } from "../maintenance/release.js";
import { ResultDraft } from "../status/result-draft.js";
import { nodesIn, storedResults, WAITING } from "../status/results.js";
import type { Child } from "../task/child-view.js";
import type { Executor } from "../task/executor.js";
import { jobExecutor } from "../task/job-executor.js";
import { podExecutor } from "../task/pod-executor.js";
import type { Snapshot } from "./snapshot.js";

/** The working state of one decision. It starts as a copy of the stored status, and ends as the next one. */
export interface Rollout {
  readonly snapshot: Snapshot;
  readonly spec: ClusterJobSpec;
  readonly attempt: number;
  readonly executor: Executor;
  readonly isSelected: (node: NodeView) => boolean;
  /** The children of this attempt by node, oldest first. */
  readonly children: ReadonlyMap<string, readonly Child[]>;
  /** Nodes that still have an unfinished child of an earlier attempt. */
  readonly unfinishedEarlier: ReadonlySet<string>;
  /** The nodes that bear this run's claim, of any attempt. */
  readonly claimed: ReadonlyMap<string, ClaimedNode>;
  /** From the stored turns. */
  readonly heldSince: ReadonlyMap<string, number>;
  /** When the attempt's first node started. */
  readonly startedAt?: number;
  /** Empty until the plan is made. */
  groups: readonly NodeGroup[];
  results: ResultDraft;
  progress: Progress;
  /** Nodes whose task was given up on and has yet to stop. They keep their place. */
  stopping: readonly string[];
  /** Nodes that have ended and have yet to be uncordoned and released. The run goes on only after that. */
  releasing: readonly string[];
  /** Running nodes that are about to fail. */
  failing: string[];
  /** What the run waits for. */
  wait?: Cause;
}

const EXECUTORS = { Job: jobExecutor, Pod: podExecutor };

function childrenByNode(children: readonly Child[]): Map<string, Child[]> {
  const byNode = new Map<string, Child[]>();
  for (const child of children) {
    const siblings = byNode.get(child.node);
    if (!siblings) byNode.set(child.node, [child]);
    else
      byNode.set(
        child.node,
        [...siblings, child].sort((a, b) => a.try - b.try || a.createdAt - b.createdAt),
      );
  }
  return byNode;
}

export function resume(snapshot: Snapshot): Rollout {
  const { spec, status = {} } = snapshot.run;
  const { attempt } = spec;
  const results = new ResultDraft(storedResults(status));
  const isRetry = attempt > (status.attempt ?? attempt);
  if (isRetry) for (const node of nodesIn(results.all(), "Failed")) results.set(node, WAITING);

  const { everStarted, holdsLock } = status.progress ?? {};
  const { turns = [], ...progress } = (!isRetry && status.progress) || { begunGroups: 0, endedGroups: 0 };
  const own = snapshot.children.filter((child) => child.attempt === attempt);
  const storedStart = (isRetry ? undefined : parseTime(status.startTime)) ?? Infinity;
  const claimed = nodesClaimedBy(snapshot);
  const claimTimes = claimed.flatMap(({ claim }) => (claim.attempt === attempt ? claim.since : []));
  const startedAt = own.reduce(
    (earliest, { createdAt }) => Math.min(earliest, createdAt),
    Math.min(storedStart, ...claimTimes),
  );
  const earlier = snapshot.children.filter((child) => child.attempt < attempt && !child.finished);
  return {
    snapshot,
    spec,
    attempt,
    executor: EXECUTORS[spec.executor],
    isSelected: selectorOf(spec),
    children: childrenByNode(own),
    unfinishedEarlier: new Set(earlier.map(({ node }) => node)),
    claimed: new Map(claimed.map((node) => [node.name, node])),
    heldSince: new Map(turns.map(({ node, since }) => [node, parseTime(since)])),
    startedAt: startedAt < Infinity ? startedAt : undefined,
    groups: status.nodeGroups ?? [],
    results,
    progress: { ...progress, holdsLock, everStarted: everStarted || startedAt < Infinity || undefined },
    stopping: [],
    releasing: [],
    failing: [],
  };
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

export function hasEnded(rollout: Rollout): boolean {
  if (rollout.claimed.size > 0) return false;
  if (rollout.progress.stop) return !hasNodeIn(rollout, "Running");
  return rollout.groups.length > 0 && currentGroup(rollout) === undefined;
}
