import type { Maintenance } from "../../api/fields/maintenance.js";
import { abortResult, ranPastOwnDeadline, startOrFollowTask } from "../task/follow/follow.js";
import { commandTask, factsOfRole, type NodeUpdate } from "../task/task.js";
import type { StepFacts } from "./facts.js";

const EXIT_NOT_NEEDED = 1;

export function followCheck({ command }: NonNullable<Maintenance["check"]>, facts: StepFacts): NodeUpdate {
  const ofCheck = factsOfRole("check", facts);
  const update = startOrFollowTask(commandTask(facts.task, "check", command), facts.node.claim.since, ofCheck);
  const { result } = update;
  // A failing pod may only mean "not needed", so it must not keep other nodes from starting.
  if (result.reason !== "TaskFailed" && !ranPastOwnDeadline(update)) return { ...update, failing: false };
  // The Job has failed and its pod has yet to show why. After an abort we do not wait to find out.
  const { abort } = facts.task;
  const hasSeenEnd = ofCheck.children.some((child) => child.kind === "Pod" && child.end);
  if (result.reason === "TaskFailed" && !hasSeenEnd && abort && facts.now >= abort.at)
    return { result: abortResult(abort) };
  const wasKilled = ofCheck.children.some((child) => child.kind === "Pod" && child.started && child.end?.killed);
  if (result.exitCode === EXIT_NOT_NEEDED && !wasKilled) return { result: { state: "Succeeded", reason: "NotNeeded" } };
  return { result: { ...result, reason: "CheckFailed" } };
}
