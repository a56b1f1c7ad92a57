import type { NodeGroup } from "../../api/cluster-job-status.js";
import { pinsOf } from "../../api/pinned-nodes.js";
import { earliest } from "../../time/instants.js";
import { followMaintenance } from "../maintenance/follow.js";
import { ResultDraft } from "../status/result-draft.js";
import { isFinal, WAITING } from "../status/results.js";
import { EXECUTORS } from "../task/follow/follow.js";
import { followVerifiedTask } from "../task/follow/verify.js";
import type { NodeUpdate } from "../task/task.js";
import { findStoppingTasks } from "./cleanup.js";
import { updateLock } from "./lock.js";
import { noteFailuresBeforeTask, skipUnpinnedNodes } from "./pinned.js";
import { makePlan } from "./plan.js";
import { replaceSkippedCanaries, skipListedNodes } from "./skips.js";
import { deletedPodsToStore } from "./state/deleted-pods.js";
import {
  beginCurrentGroup,
  currentGroup,
  currentGroupHasBegun,
  hasNodeIn,
  maintenanceFactsOf,
  nodesOf,
  type Rollout,
  recordUpdate,
  taskFactsOf,
} from "./state/rollout.js";
import { isWithdrawn } from "./state/snapshot.js";
import { firstStop, isAboutToStop } from "./stops.js";
import { giveTurns, recordBlockedTurns } from "./turns.js";
import { areGatesOpenButForHealth, checkGates } from "./waits/gates.js";
import { noteEndedNodes, updateHealth } from "./waits/health.js";
import { holdCheckedNodes } from "./waits/holds.js";
import { finishSoak, isSoaking, startSoakIfNeeded } from "./waits/soak.js";

function followNode(node: string, rollout: Rollout): NodeUpdate {
  const { spec, task, startedAt = 0 } = rollout;
  return spec.maintenance
    ? followMaintenance(startedAt, maintenanceFactsOf(node, spec.maintenance, rollout))
    : followVerifiedTask(task, taskFactsOf(node, rollout));
}

/** Brings every node that has started up to date, and with them the count of begun and ended groups. */
function updateStartedNodes(rollout: Rollout): void {
  const { groups, results, children, claimed, attempt, progress } = rollout;
  const hasEnded = (node: string): boolean => isFinal(results.get(node));
  const hasUnbegunGroups = progress.begunGroups < groups.length;
  const started = hasUnbegunGroups ? [...children.keys(), ...claimed.keys()] : [];
  const unvisited = new Set(started.filter((node) => !hasEnded(node)));
  // Status may lag, so a child or a claim can belong to a group that status does not show as begun.
  for (
    let index = progress.endedGroups;
    index < groups.length && (index < progress.begunGroups || unvisited.size > 0);
    index++
  ) {
    for (const node of groups[index]?.nodes ?? []) {
      const stored = results.get(node);
      if (isFinal(stored)) continue;
      unvisited.delete(node);
      if (isWithdrawn(node, rollout.snapshot.run)) continue;
      if (children.has(node) || claimed.get(node)?.claim.attempt === attempt || stored?.state === "Running") {
        recordUpdate(node, followNode(node, rollout), rollout);
        progress.begunGroups = Math.max(progress.begunGroups, index + 1);
      } else if (stored?.reason) {
        // If the node is still blocked, its turn will say so again.
        results.set(node, { state: "Waiting", earlierFailure: stored.earlierFailure });
      }
    }
  }
  while (progress.endedGroups < progress.begunGroups - 1 && currentGroup(rollout)?.nodes.every(hasEnded)) {
    progress.endedGroups++;
  }
}

function applyPlan(rollout: Rollout): void {
  const { groups, results, failure, warning } = makePlan(rollout.snapshot.run, rollout.snapshot.nodes.values());
  rollout.groups = groups;
  rollout.results = new ResultDraft(results);
  rollout.progress.stop = failure;
  rollout.newPlan = { warning };
}

/** Returns false if the group must soak first. */
function endGroup(group: NodeGroup, rollout: Rollout): boolean {
  startSoakIfNeeded(group, rollout);
  if (isSoaking(rollout)) return false;
  finishSoak(group, rollout);
  beginCurrentGroup(rollout);
  rollout.progress.endedGroups++;
  return true;
}

function mayStartNodes(rollout: Rollout): boolean {
  return !rollout.progress.stop && !checkGates(rollout).cause && !isAboutToStop(rollout);
}

/** Makes the plan, gives nodes their turn, or ends a group. Returns true if there may be more to do. */
function moveOn(queued: number, rollout: Rollout): boolean {
  if (rollout.releasing.length > 0) return false;
  if (rollout.groups.length === 0) {
    if (!mayStartNodes(rollout)) return false;
    applyPlan(rollout);
    return true;
  }
  const group = currentGroup(rollout);
  if (!group) return false;
  if (nodesOf(group, "Waiting", rollout).length > 0) return mayStartNodes(rollout) && giveTurns(group, queued, rollout);
  // A NodeSetup or skipNodes can take all of a group's nodes out before their turn. That must not get the run past an approval.
  const isSkippedByUser = (node: string): boolean => rollout.results.get(node)?.reason === "SkippedByUser";
  const wasEmptied =
    !currentGroupHasBegun(rollout) && (pinsOf(rollout.snapshot.run) || group.nodes.some(isSkippedByUser));
  if (wasEmptied && hasNodeIn(rollout, "Waiting") && !mayStartNodes(rollout)) return false;
  return nodesOf(group, "Running", rollout).length === 0 && endGroup(group, rollout);
}

const withoutCreates = (update: NodeUpdate): NodeUpdate => ({
  ...update,
  actions: update.actions?.filter(({ type }) => type !== "create"),
});

/** Returns how many nodes are queued. Under maintenance a Running node creates its first child, and that needs room too. */
function limitQueue({ updates, spec }: Rollout): number {
  const queued: [string, NodeUpdate][] = [];
  for (const entry of updates) if (entry[1].queued) queued.push(entry);
  const entering = queued.filter(([, { actions }]) => actions?.some(({ type }) => type === "create"));
  const room = EXECUTORS[spec.executor].queueLimit - (queued.length - entering.length);
  for (const [node, update] of entering.slice(Math.max(room, 0))) updates.set(node, withoutCreates(update));
  return queued.length;
}

/** After a stop, a claimed node whose task has not begun is Waiting again. Once that is stored, it is released. */
function withdrawUnbegunNodes(rollout: Rollout): void {
  const unbegun = [...rollout.updates].filter(([, { beforeTask }]) => beforeTask);
  if (rollout.progress.stop)
    for (const [node] of unbegun) recordUpdate(node, { result: WAITING, beforeTask: true }, rollout);
  else if (unbegun.length > 0 && isAboutToStop(rollout)) {
    for (const [node, update] of unbegun) rollout.updates.set(node, withoutCreates(update));
  }
}

/** Status keeps a summary of a node's deleted pods until the node has ended and been released. */
function rememberDeletedPods({ snapshot, children, claimed, results, progress }: Rollout): void {
  const hasDeletedPod = progress.deletedPods || snapshot.children.some(({ deleteBy }) => deleteBy !== undefined);
  if (!hasDeletedPod) return;
  const needed = [...children].filter(([node]) => results.get(node)?.state === "Running" || claimed.has(node));
  progress.deletedPods = deletedPodsToStore(snapshot.run, new Map(needed));
}

function rememberReboots({ spec, updates, progress }: Rollout): void {
  if (!spec.maintenance?.awaitReboot?.nodeMayReregister) return;
  const notes = [...updates.values()].flatMap(({ rebootNote }) => rebootNote ?? []);
  progress.reboots = notes.length > 0 ? notes : undefined;
}

/** Moves the run as far as it can go now. Returns when to do so again if nothing changes. */
export function advance(rollout: Rollout): number {
  const { snapshot, attempt, progress, updates, claimed, task } = rollout;
  updateStartedNodes(rollout);
  skipUnpinnedNodes(rollout);
  skipListedNodes(rollout);
  rememberReboots(rollout);
  const queued = limitQueue(rollout);
  const failing: string[] = [];
  for (const [node, update] of updates) if (update.failing) failing.push(node);

  const isOver = (node: string, itsAttempt: number): boolean =>
    itsAttempt < attempt || isFinal(rollout.results.get(node)) || isWithdrawn(node, snapshot.run);
  const givenUp = snapshot.children.filter((child) => !child.finished && isOver(child.node, child.attempt));
  const stopping = findStoppingTasks(givenUp, snapshot);
  rollout.failing = failing;
  rollout.stopping = stopping.nodes;
  rollout.releasing = [...claimed.values()]
    .filter(({ name, claim }) => isOver(name, claim.attempt) && !stopping.nodes.includes(name))
    .map(({ name }) => name);

  do {
    noteEndedNodes(rollout);
    replaceSkippedCanaries(rollout);
    progress.stop ??= firstStop(rollout);
    updateLock(rollout);
    if (progress.health) updateHealth(areGatesOpenButForHealth(rollout), rollout);
  } while (moveOn(queued, rollout));
  if (rollout.spec.maintenance) {
    withdrawUnbegunNodes(rollout);
    holdCheckedNodes(rollout);
  }
  noteFailuresBeforeTask(rollout);
  recordBlockedTurns(rollout);
  rememberDeletedPods(rollout);

  let { wakeAt } = stopping;
  for (const update of updates.values()) wakeAt = Math.min(wakeAt, update.wakeAt ?? Infinity);
  if (progress.stop) return wakeAt;
  const abortAt = task.abort && task.abort.at > snapshot.now ? task.abort.at : undefined;
  return earliest(wakeAt, abortAt, rollout.checking?.wakeAt, checkGates(rollout).wakeAt);
}
