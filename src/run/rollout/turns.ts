import type { NodeGroup } from "../../api/cluster-job-status.js";
import { resolveAmount } from "../../api/fields/amount.js";
import type { NodeView } from "../../nodes/view.js";
import { claimNode, followMaintenance } from "../maintenance/steps.js";
import { cutMessage, listNames } from "../status/messages.js";
import { isFinal, WAITING } from "../status/results.js";
import { MOST_TURNS } from "../status/size.js";
import { createFirstChild, followTask, type Step, takeTurn } from "../task/follow.js";
import { type Decision, wakeBy } from "./decision.js";
import { waitingForStop } from "./gates.js";
import { beginCurrentGroup, currentGroup, nodesOf, type Rollout } from "./rollout.js";

function noteTurn(node: string, since: number, { progress }: Rollout): void {
  progress.turns ??= [];
  progress.turns.push({ node, since: new Date(since).toISOString() });
}

/** A closed gate does not reset the clock of a node that stays not Ready, or short windows would never see its end. */
export function keepUnreadyClocks(rollout: Rollout): void {
  if (rollout.progress.turns) return;
  for (const [node, since] of rollout.heldSince) {
    const { notReadySince = Infinity } = rollout.snapshot.nodes.get(node) ?? {};
    if (notReadySince <= since && rollout.results.get(node)?.state === "Waiting") noteTurn(node, since, rollout);
  }
}

function take(node: string, step: Step, rollout: Rollout, decision: Decision): void {
  rollout.results.set(node, step.result);
  if (isFinal(step.result) && !step.shownByChildren) decision.storeFirst = true;
  if (step.heldSince !== undefined) {
    noteTurn(node, step.heldSince, rollout);
    if (!rollout.heldSince.has(node)) decision.storeFirst = true;
  }
  if (step.create) decision.actions.push({ type: "create", node, manifest: step.create });
  decision.actions.push(...(step.actions ?? []));
  for (const child of step.stop ?? []) {
    if (child.deleteBy === undefined) decision.actions.push({ type: "delete", child });
  }
  wakeBy(decision, step.wakeAt);
}

/** Brings every started node up to date, and returns how many of them are queued. */
export function followStartedNodes(rollout: Rollout, decision: Decision): number {
  const { groups, results, children, claimed, attempt, progress } = rollout;
  const { maintenance } = rollout.spec;
  let queued = 0;
  const unvisited = new Set([...children.keys(), ...claimed.keys()].filter((node) => !isFinal(results.get(node))));
  // Past the groups that status knows to have begun, only a child or a claim can show that a node has started.
  for (
    let index = progress.endedGroups;
    index < groups.length && (index < progress.begunGroups || unvisited.size > 0);
    index++
  ) {
    for (const node of groups[index]?.nodes ?? []) {
      const stored = results.get(node);
      if (isFinal(stored)) continue;
      unvisited.delete(node);
      if (!children.has(node) && claimed.get(node)?.claim.attempt !== attempt && stored?.state !== "Running") {
        // What held it up is found anew if it is still its turn.
        if (stored?.reason) results.set(node, WAITING);
        continue;
      }
      const step = maintenance ? followMaintenance(node, maintenance, rollout) : followTask(node, rollout);
      take(node, step, rollout, decision);
      if (step.queued) queued++;
      if (step.failing) rollout.failing.push(node);
      progress.begunGroups = Math.max(progress.begunGroups, index + 1);
    }
  }
  // Status may be behind the children by several groups.
  const isOver = (node: string): boolean => isFinal(results.get(node));
  while (progress.endedGroups < progress.begunGroups - 1 && currentGroup(rollout)?.nodes.every(isOver)) {
    progress.endedGroups++;
  }
  return queued;
}

/** Gives Waiting nodes their turn. Returns true if one ended at it, since that may stop the run or end the group. */
export function takeTurns(group: NodeGroup, queued: number, rollout: Rollout, decision: Decision): boolean {
  const places = resolveAmount(rollout.spec.strategy.maxParallel ?? Infinity, group.nodes.length);
  const placed = new Set([...nodesOf(group, "Running", rollout), ...rollout.stopping]);
  const { maintenance } = rollout.spec;
  const start = (node: NodeView): Step =>
    maintenance ? claimNode(node, maintenance, rollout) : createFirstChild(node, rollout);
  const turns = new Map<string, Step>();
  let queueRoom = rollout.executor.queueLimit - queued;
  let anyEnded = false;

  for (const node of nodesOf(group, "Waiting", rollout)) {
    const hasPlace = placed.size < places || placed.has(node);
    if (queueRoom <= 0 && rollout.heldSince.size === 0) break;
    // A node that is held keeps its clock running while the queue is full.
    if (!hasPlace || (queueRoom <= 0 && !rollout.heldSince.has(node))) continue;
    beginCurrentGroup(rollout);
    const step = takeTurn(node, start, rollout);
    // A failure keeps its place for now, so that the budget is checked before the next node.
    if (step.result.state !== "Skipped") placed.add(node);
    if (isFinal(step.result)) {
      take(node, step, rollout, decision);
      anyEnded = true;
    } else if (!step.queued || queueRoom-- > 0) {
      turns.set(node, step);
    } else if (step.heldSince !== undefined) {
      turns.set(node, { ...step, create: undefined });
    }
    if (turns.size >= MOST_TURNS) break;
  }
  if (anyEnded) return true;

  for (const [node, step] of turns) take(node, step, rollout, decision);
  const held = [...turns].flatMap(([node, { result }]) => (result.reason ? `${node} (${result.reason})` : []));
  const firstCause = [...turns.values()].find(({ result }) => result.message)?.result.message;
  if (held.length > 0)
    rollout.wait = { reason: "WaitingForNode", message: `Waiting for ${listNames(held)}. ${cutMessage(firstCause)}` };
  else if (turns.size === 0 && rollout.stopping.length > 0) rollout.wait = waitingForStop(rollout.stopping);
  return false;
}
