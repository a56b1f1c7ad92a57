// A node under maintenance starts by being claimed, and is Running through every step:
//
//   claim ─▶ the steps of steps.ts ─▶ result stored in status ─▶ uncordon and release

import type { Result } from "../../api/cluster-job-status.js";
import type { StepName } from "../../api/reasons.js";
import type { NodeChange } from "../../nodes/claim.js";
import { isClaimedBy, type NodeView } from "../../nodes/view.js";
import { earliest } from "../../time/instants.js";
import { failed, isFinal } from "../status/results.js";
import { endLingeringPods } from "../task/executor.js";
import { deletedNodeResult, updateIfAborted } from "../task/follow/follow.js";
import { followVerifiedTask } from "../task/follow/verify.js";
import type { NodeUpdate, StartRequest } from "../task/task.js";
import { claimFor, type MaintenanceFacts, requestPatch, type StepFacts } from "./facts.js";
import { removalOfStaleMarks } from "./release.js";
import { followDeletedNode, rebootNoteOf } from "./reregister.js";
import { maintenanceTask } from "./run-task.js";
import { nextStep, STEPS } from "./steps.js";

/** The write that begins a step. It stores the claim, and cordons the node if the step needs that. */
function changeFor(step: StepName, node: NodeView, facts: MaintenanceFacts): NodeChange {
  // From the task on, the claim keeps its notes, and a cordon that someone has lifted is not put back.
  if (node.claim && STEPS[node.claim.step].taskHasBegun) {
    return { claim: { ...node.claim, step, since: facts.now, taskRan: true, rebootBy: undefined } };
  }
  const { cordoned, taskHasBegun } = STEPS[step];
  const { claim, unschedulable } = claimFor(step, node, facts, cordoned);
  const beforeTask = taskHasBegun && { taskRan: false, bootId: node.bootId, readyAt: node.readyAt };
  return { ...removalOfStaleMarks(node, facts.now), claim: { ...claim, ...beforeTask }, unschedulable };
}

/** Starts a node that no run has claimed. */
export function requestClaim(node: NodeView, facts: MaintenanceFacts): StartRequest {
  const { patchRefusal } = facts;
  const change = changeFor(nextStep(facts) ?? "RunningTask", node, facts);
  const obstacle = patchRefusal && ({ reason: "CannotPatchNode", message: patchRefusal.message } as const);
  return { ...requestPatch(node, change, facts), obstacle };
}

function followCurrentStep(facts: StepFacts): NodeUpdate {
  const { node, patchRefusal } = facts;
  const follow = STEPS[node.claim.step].followerFor(facts);
  const update: NodeUpdate = follow?.(facts) ?? { result: { state: "Succeeded" } };
  const isDone = update.result.state === "Succeeded" && !update.result.reason;
  const next = isDone && nextStep(facts, node.claim.step);
  if (!next) return update;
  const result: Result = { state: "Running", message: patchRefusal?.message };
  return { result, ...requestPatch(node, changeFor(next, node, facts), facts) };
}

/** The claim is gone: either someone removed it, or the node itself was deleted. */
function judgeUnclaimed(attemptStartedAt: number, facts: MaintenanceFacts): Result {
  const { node, children, task, maintenance } = facts;
  const ranOn = children[0]?.nodeUid;
  if (node && (ranOn ? ranOn === node.uid : node.createdAt < attemptStartedAt)) {
    return failed("Deleted", "Someone removed the run's claim from the node.");
  }
  const afterCheck = children.filter(({ role }) => role !== "check");
  const canBeJudged = afterCheck.length > 0 && !maintenance.awaitReboot;
  const result = canBeJudged
    ? followVerifiedTask(maintenanceTask(facts), { ...facts, children: afterCheck }).result
    : undefined;
  return result && isFinal(result) ? result : deletedNodeResult("during its maintenance", "NodeDeleted", task);
}

/** Judges a node that has started under maintenance. */
export function followMaintenance(attemptStartedAt: number, facts: MaintenanceFacts): NodeUpdate {
  const { node, task, now } = facts;
  if (!isClaimedBy(node, task.owner.uid) || node.claim.attempt !== task.attempt) {
    return followDeletedNode(facts) ?? { result: judgeUnclaimed(attemptStartedAt, facts) };
  }
  const update = followCurrentStep({ ...facts, node });
  // Store the result before uncordoning, or a restarted controller would drain the node again. So omit shownByChildren.
  if (isFinal(update.result)) return { result: update.result };
  const aborted = updateIfAborted(task, now);
  if (aborted && !update.awaitsPods) return aborted;

  const { reason, message } = update.result;
  const wakeAt = earliest(update.wakeAt, aborted ? undefined : task.abort?.at);
  const result: Result = {
    state: "Running",
    reason: node.claim.step,
    message: reason && reason !== node.claim.step ? `${reason}: ${message}` : message,
  };
  const beforeTask = !node.claim.taskRan && !facts.children.some(({ role }) => role === "task");
  // A check's pod is done with once it has passed, even if the node is then held. So is the task's once the reboot is awaited.
  const isRebooting = reason === "Rebooting";
  const pods = facts.children.filter((child) => child.kind === "Pod");
  const done = pods.filter(({ role, end }) => isRebooting || (role === "check" && end?.succeeded));
  const actions = [...(update.actions ?? []), ...endLingeringPods(done)];
  return {
    ...update,
    wakeAt,
    result: isRebooting ? update.result : result,
    beforeTask,
    actions,
    rebootNote: rebootNoteOf({ ...facts, node }),
  };
}
