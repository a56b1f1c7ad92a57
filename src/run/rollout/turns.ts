// A Waiting node's turn comes when its group is the current one, every gate is open and maxParallel has room.
//
//   Waiting ─▶ its turn ─▶ blocked ─▶ child created, or node claimed ─▶ Running
//                 │           │
//                 ▼           ▼
//              Skipped      Failed

import type { NodeGroup, Obstacle } from "../../api/cluster-job-status.js";
import { resolveAmount } from "../../api/fields/basics/amount.js";
import { podSpecOf } from "../../api/fields/template-parts.js";
import { isMeantFor } from "../../api/pinned-nodes.js";
import { untoleratedTaints } from "../../nodes/taints.js";
import { awaitedReboot, isReady, type NodeView } from "../../nodes/view.js";
import { earliest } from "../../time/instants.js";
import { requestClaim } from "../maintenance/follow.js";
import { isFinal, skipped, WAITING } from "../status/results.js";
import { MOST_TURNS } from "../status/size.js";
import { EXECUTORS, NOT_READY, requestChild, startTimeoutEnd, startTimeoutResult } from "../task/follow/follow.js";
import type { NodeUpdate, StartRequest } from "../task/task.js";
import {
  awaitingHealth,
  beginCurrentGroup,
  maintenanceFactsOf,
  nodesOf,
  type Rollout,
  recordUpdate,
  taskFactsOf,
} from "./state/rollout.js";
import { expireOldPass } from "./waits/health.js";
import { holdForPods, holdsIn, nodeTakenOutBy } from "./waits/holds.js";

const STILL_STOPPING: Obstacle = { reason: "EarlierPodRunning", message: "A pod of an earlier attempt has not ended." };

/** The node keeps its turn, and fails if it is still blocked at the start timeout. */
function blockedBy(obstacle: Obstacle, name: string, rollout: Rollout): NodeUpdate {
  const { snapshot, blockedSince, task } = rollout;
  const since = blockedSince.get(name) ?? snapshot.now;
  const timeoutAt = startTimeoutEnd(since, obstacle, task, taskFactsOf(name, rollout));
  if (snapshot.now >= timeoutAt) return { result: startTimeoutResult(obstacle, task) };
  return { result: { state: "Waiting", ...obstacle }, blockedSince: since, wakeAt: timeoutAt };
}

function requestStart(node: NodeView, rollout: Rollout): StartRequest {
  const { maintenance } = rollout.spec;
  return maintenance
    ? requestClaim(node, maintenanceFactsOf(node.name, maintenance, rollout))
    : requestChild(rollout.task, node, 0, taskFactsOf(node.name, rollout));
}

function judgeTurn(name: string, rollout: Rollout): NodeUpdate {
  const { spec, snapshot } = rollout;
  const node = snapshot.nodes.get(name);
  if (!node || node.terminating || !isMeantFor(snapshot.run, node))
    return { result: skipped("NodeDeleted", "The node was deleted before its turn.") };
  if (!rollout.isSelected(node)) return { result: skipped("NoLongerSelected", "The node no longer matches.") };
  // This comes before taints and readiness, because the other run may be rebooting the node.
  if (spec.maintenance && node.claim) {
    const message = `The node is being maintained by ${node.claim.namespace}/${node.claim.run}.`;
    return { result: { state: "Waiting", reason: "Claimed", message } };
  }
  const reboot = spec.maintenance && awaitedReboot(node, snapshot.now);
  if (reboot) {
    const message = `The node has yet to come back from a reboot that ${reboot.namespace}/${reboot.run} began.`;
    return { result: { state: "Waiting", reason: "RebootPending", message }, wakeAt: reboot.until };
  }
  const taints = untoleratedTaints(node, podSpecOf(spec));
  if (taints) return { result: skipped("UntoleratedTaint", taints) };
  if (!isReady(node)) {
    if (spec.unreadyNodePolicy === "Skip") return { result: skipped("NodeNotReady", NOT_READY.message) };
    return blockedBy(NOT_READY, name, rollout);
  }
  if (rollout.unfinishedEarlier.has(name)) return blockedBy(STILL_STOPPING, name, rollout);

  const { failure, obstacle, actions, wakeAt } = requestStart(node, rollout);
  const update: NodeUpdate = obstacle ? blockedBy(obstacle, name, rollout) : { result: failure ?? WAITING };
  if (isFinal(update.result)) return update;
  return { ...update, actions, queued: true, wakeAt: earliest(update.wakeAt, wakeAt) };
}

/** Skipping a node that failed before would let the run complete. Only a node that no longer exists may be skipped. */
function keepEarlierFailure(node: string, update: NodeUpdate, { results }: Rollout): NodeUpdate {
  const { state, reason, message } = update.result;
  const { earlierFailure } = results.get(node) ?? {};
  if (state !== "Skipped" || reason === "NodeDeleted" || !earlierFailure) return update;
  const why = `It failed before, and could not run again. ${reason}: ${message}`;
  return { result: { state: "Failed", ...earlierFailure, message: why } };
}

/**
 * Gives the group's Waiting nodes their turn, as far as there is room. Returns true if a node was skipped or failed at
 * its turn, or the health checks must pass again. Nothing is started then: check the stops and gates, and call it again.
 */
export function giveTurns(group: NodeGroup, queued: number, rollout: Rollout): boolean {
  const { spec, blockedSince } = rollout;
  const places = resolveAmount(spec.strategy.maxParallel ?? Infinity, group.nodes.length);
  const placed = new Set([...nodesOf(group, "Running", rollout), ...rollout.stopping, ...awaitingHealth(rollout)]);
  const holdOf = holdsIn(rollout);
  const turns = new Map<string, NodeUpdate>();
  let queueRoom = EXECUTORS[spec.executor].queueLimit - queued;
  let anyEnded = false;

  for (const node of nodesOf(group, "Waiting", rollout)) {
    const hasPlace = placed.size < places || placed.has(node);
    if (queueRoom <= 0 && blockedSince.size === 0) break;
    // The start timeout of a blocked node keeps running while the queue is full.
    if (!hasPlace || (queueRoom <= 0 && !blockedSince.has(node))) continue;
    beginCurrentGroup(rollout);
    const update = keepEarlierFailure(node, judgeTurn(node, rollout), rollout);
    const hold = update.actions?.some(nodeTakenOutBy) ? holdOf(node) : update.actions && holdForPods(node, rollout);
    if (hold) {
      // The node takes no place, so that others of its group go first.
      turns.set(node, { result: { ...WAITING, ...hold.cause }, actions: hold.actions, wakeAt: hold.wakeAt });
      if (turns.size >= MOST_TURNS) break;
      continue;
    }
    // A node that failed keeps its place for now, so that maxFailures is checked before the next node starts.
    if (update.result.state !== "Skipped") placed.add(node);
    if (isFinal(update.result)) {
      recordUpdate(node, update, rollout);
      anyEnded = true;
    } else if (!update.queued || queueRoom-- > 0) {
      turns.set(node, update);
    } else if (update.blockedSince !== undefined) {
      turns.set(node, { ...update, actions: undefined });
    }
    if (turns.size >= MOST_TURNS) break;
  }
  if (anyEnded) return true;
  const startsNode = ({ queued, blockedSince }: NodeUpdate): boolean => queued === true && blockedSince === undefined;
  if (rollout.progress.health && [...turns.values()].some(startsNode) && expireOldPass(rollout)) return true;

  for (const [node, update] of turns) recordUpdate(node, update, rollout);
  rollout.turns = [...turns.keys()];
  return false;
}

/** A not-Ready node's timeout keeps running while a gate is closed. Otherwise short windows would reset it forever. */
function stillUnready({ blockedSince, snapshot, results }: Rollout): [string, number][] {
  return [...blockedSince].filter(([node, since]) => {
    const { notReadySince = Infinity } = snapshot.nodes.get(node) ?? {};
    return notReadySince <= since && results.get(node)?.state === "Waiting";
  });
}

/** Notes since when each node has been blocked, so that its start timeout survives a restart. */
export function recordBlockedTurns(rollout: Rollout): void {
  const { turns = [], updates, progress } = rollout;
  if (progress.stop) return;
  const blockedNow = turns.flatMap((node): [string, number][] => {
    const since = updates.get(node)?.blockedSince;
    return since === undefined ? [] : [[node, since]];
  });
  const blocked = blockedNow.length > 0 ? blockedNow : stillUnready(rollout);
  if (blocked.length > 0) progress.turns = blocked.map(([node, at]) => ({ node, since: new Date(at).toISOString() }));
}
