// What one selected node needs next, and through which lane.

import { isReady, type NodeView } from "../nodes/view.js";
import { parseTime, SECOND } from "../time/instants.js";
import type { NodeRecord } from "./state/record.js";
import type { Lane } from "./state/run-view.js";
import type { SetupSnapshot } from "./state/snapshot.js";
import { failedRevision, hasStartupTaint, type Revision, revisionDueAfterBoot, type Target } from "./state/target.js";

export interface Need {
  lane: Lane;
  revision: Revision;
  /** Why it cannot be put in a run now. */
  obstacle?: { reason: "NodeNotReady" | "UntoleratedTaint" | "SkippedByUser"; message: string };
  /** When a node that is new only by its age stops being new. */
  newUntil?: number;
}

/** Until when the node is new by its age. Creation times are whole seconds, and a tie counts as an old node. */
function newByAgeUntil(node: NodeView, { setup, current, stable }: Target): number {
  const hasMaintenance = current.template.maintenance ?? stable?.template.maintenance;
  if (hasMaintenance || node.createdAt <= parseTime(setup.metadata.creationTimestamp)) return 0;
  return node.createdAt + setup.spec.newNodes.maxAgeSeconds * SECOND;
}

function obstacleFor(node: NodeView, revision: Revision, mustBeReady: boolean): Need["obstacle"] {
  const taints = revision.obstacleOn(node);
  if (taints) return { reason: "UntoleratedTaint", message: taints };
  return mustBeReady && !isReady(node) ? { reason: "NodeNotReady", message: "The node is not Ready." } : undefined;
}

function needOfNewNode(node: NodeView, record: NodeRecord, target: Target, snapshot: SetupSnapshot): Need | undefined {
  const { current, stable } = target;
  if (record.succeeded || record.last?.everSucceeded || snapshot.usage.get(node.uid)?.inUse) return undefined;
  const isTainted = hasStartupTaint(node, target);
  const hasFailed = failedRevision(record, target) !== undefined;
  const newUntil = isTainted ? undefined : newByAgeUntil(node, target);
  if (newUntil !== undefined && (hasFailed || snapshot.now >= newUntil)) return undefined;
  // The stable revision is of no use to a node that it failed on, or that only the current one is meant for.
  const fitsStable = stable?.selects(node) && (!stable.obstacleOn(node) || current.obstacleOn(node));
  const revision = stable && fitsStable && !hasFailed ? stable : current;
  return { lane: "new", revision, obstacle: obstacleFor(node, revision, true), newUntil };
}

function needByRecord(node: NodeView, record: NodeRecord, target: Target, snapshot: SetupSnapshot): Need | undefined {
  const { setup, current } = target;
  const afterBoot = revisionDueAfterBoot(node, record, target);
  if (afterBoot) return { lane: "boot", revision: afterBoot, obstacle: obstacleFor(node, afterBoot, true) };
  if (record.succeeded === current.id || failedRevision(record, target) === current.id) return undefined;
  const skipsUnready = setup.spec.clusterJobTemplate.spec.unreadyNodePolicy === "Skip";
  const inRollout: Need = { lane: "rollout", revision: current, obstacle: obstacleFor(node, current, skipsUnready) };
  return needOfNewNode(node, record, target, snapshot) ?? inRollout;
}

/** Undefined for a node that is up to date, or that has failed the current revision. */
export function needOf(node: NodeView, record: NodeRecord, target: Target, snapshot: SetupSnapshot): Need | undefined {
  const need = needByRecord(node, record, target, snapshot);
  if (!need || !target.skipNodes.has(node.name)) return need;
  return { ...need, obstacle: { reason: "SkippedByUser", message: "The node is in skipNodes." } };
}
