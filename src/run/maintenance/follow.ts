// A node under maintenance starts by being claimed, and is Running through every step:
//
//   claim ─▶ the steps of steps.ts ─▶ result stored in status ─▶ uncordon and release

import type { Result } from "../../api/cluster-job-status.js";
import type { StepName } from "../../api/reasons.js";
import type { NodeChange } from "../../nodes/claim.js";
import { hasOwnCordon, isClaimed, isClaimedBy, type NodeView, wasLeftCordonedBy } from "../../nodes/view.js";
import { earliest } from "../../time/instants.js";
import { failed, isFinal } from "../status/results.js";
import { endLingeringPods } from "../task/executor.js";
import { abortResult, deletedNodeResult, followTask } from "../task/follow.js";
import type { NodeUpdate, StartRequest } from "../task/task.js";
import { factsOfRole, type MaintenanceFacts, requestPatch, type StepFacts, wantsCordon } from "./facts.js";
import { removalOfStaleMarks } from "./release.js";
import { maintenanceTask } from "./run-task.js";
import { nextStep, STEPS } from "./steps.js";

/** The write that begins a step. It stores the claim, and cordons the node if the step needs that. */
function changeFor(step: StepName, node: NodeView, { task, maintenance, now }: MaintenanceFacts): NodeChange {
  const { namespace = "", name: run, uid: runUid, parentUid, lockName } = task.owner;
  const { cordoned, taskHasBegun } = STEPS[step];
  const cordons = cordoned && wantsCordon(maintenance) && !node.unschedulable;
  const failedBefore = wasLeftCordonedBy(node, runUid) || wasLeftCordonedBy(node, parentUid);
  const ownsCordon = cordons || failedBefore || (isClaimed(node) && hasOwnCordon(node));
  const beforeTask = taskHasBegun && { taskRan: false, bootId: node.bootId, readyAt: node.readyAt };
  const holder = { namespace, run, runUid, parentUid, lockName, attempt: task.attempt };
  return {
    ...removalOfStaleMarks(node, now),
    claim: { ...holder, step, since: now, ownsCordon, failedBefore, ...beforeTask },
    unschedulable: cordons || undefined,
  };
}

/** Starts a node that no run has claimed. */
export function requestClaim(node: NodeView, facts: MaintenanceFacts): StartRequest {
  const { maintenance, patchRefusal } = facts;
  const change = changeFor(nextStep(maintenance) ?? "RunningTask", node, facts);
  const obstacle = patchRefusal && ({ reason: "CannotPatchNode", message: patchRefusal.message } as const);
  return { ...requestPatch(node, change, facts), obstacle };
}

function followCurrentStep(facts: StepFacts): NodeUpdate {
  const { node, maintenance, patchRefusal } = facts;
  const follow = STEPS[node.claim.step].followerFor(maintenance);
  const update: NodeUpdate = follow?.(facts) ?? { result: { state: "Succeeded" } };
  const isDone = update.result.state === "Succeeded" && !update.result.reason;
  const next = isDone && nextStep(maintenance, node.claim.step);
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
  const ofTask = factsOfRole("task", facts);
  const canBeJudged = ofTask.children.length > 0 && !maintenance.awaitReboot;
  const result = canBeJudged ? followTask(maintenanceTask(facts), ofTask).result : undefined;
  return result && isFinal(result) ? result : deletedNodeResult("during its maintenance", "NodeDeleted", task);
}

/** Judges a node that has started under maintenance. */
export function followMaintenance(attemptStartedAt: number, facts: MaintenanceFacts): NodeUpdate {
  const { node, task, now } = facts;
  if (!isClaimedBy(node, task.owner.uid) || node.claim.attempt !== task.attempt) {
    return { result: judgeUnclaimed(attemptStartedAt, facts) };
  }
  const update = followCurrentStep({ ...facts, node });
  // Store the result before uncordoning, or a restarted controller would drain the node again. So omit shownByChildren.
  if (isFinal(update.result)) return { result: update.result };
  if (task.abort && now >= task.abort.at) return { result: abortResult(task.abort), aborted: true };

  const { reason, message } = update.result;
  const wakeAt = earliest(update.wakeAt, task.abort?.at);
  const result: Result = {
    state: "Running",
    reason: node.claim.step,
    message: reason ? `${reason}: ${message}` : message,
  };
  const beforeTask = !node.claim.taskRan && !facts.children.some(({ role }) => role === "task");
  // The pods of earlier steps are done with, and so is the task's pod once the reboot is awaited.
  const isRebooting = reason === "Rebooting";
  const pods = facts.children.filter((child) => child.kind === "Pod");
  const done = pods.filter(({ role }) => isRebooting || (role === "check" && node.claim.step !== "Checking"));
  const actions = [...(update.actions ?? []), ...endLingeringPods(done)];
  return { ...update, wakeAt, result: isRebooting ? update.result : result, beforeTask, actions };
}
