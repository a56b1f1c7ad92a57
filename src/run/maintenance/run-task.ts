import { jobSpecOf } from "../../api/fields/template-parts.js";
import { RUNNING } from "../status/results.js";
import { couldNotStart, startOrFollowTask } from "../task/follow.js";
import type { NodeUpdate, TaskSpec } from "../task/task.js";
import { withOneTry } from "../task/variants.js";
import { factsOfRole, type MaintenanceFacts, requestPatch, type StepFacts } from "./facts.js";
import { followReboot } from "./reboot.js";

/** Under maintenance `backoffLimit` defaults to 0. A task that reboots never gets a second try, which would reboot again. */
export function maintenanceTask({ task, maintenance }: MaintenanceFacts): TaskSpec {
  if (maintenance.awaitReboot) return withOneTry(task);
  return { ...task, jobTemplate: { ...task.jobTemplate, spec: { backoffLimit: 0, ...jobSpecOf(task) } } };
}

export function followMaintenanceTask(facts: StepFacts): NodeUpdate {
  const { node, maintenance } = facts;
  const ofTask = factsOfRole("task", facts);
  const update = startOrFollowTask(maintenanceTask(facts), node.claim.since, ofTask);
  const anyRan = ofTask.children.some((child) => child.kind === "Pod" && (child.ran || child.startedAt));
  // Note it in the claim now, because the pods are gone by the time we decide whether to uncordon.
  if (couldNotStart(update.result) && !anyRan && !node.claim.nothingRan) {
    return { result: RUNNING, ...requestPatch(node, { claim: { ...node.claim, nothingRan: true } }, facts) };
  }
  return maintenance.awaitReboot ? followReboot(update, maintenance.awaitReboot.timeoutSeconds, facts) : update;
}
