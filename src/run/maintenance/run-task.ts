import { jobSpecOf } from "../../api/fields/template-parts.js";
import type { Claim } from "../../nodes/claim.js";
import type { ClaimedNode } from "../../nodes/view.js";
import { earliest } from "../../time/instants.js";
import { isFinal } from "../status/results.js";
import { isElsewhere, type PodView } from "../task/child-view.js";
import { startOrFollowTask } from "../task/follow/follow.js";
import { factsOfRole, type NodeUpdate, type TaskSpec, withOneTry } from "../task/task.js";
import {
  hasLostCordon,
  type MaintenanceFacts,
  requestPatch,
  type StepFacts,
  UNCORDONED,
  wantsCordon,
} from "./facts.js";
import { followReboot } from "./reboot.js";
import { followReregisteredNode } from "./reregister.js";

/** Under maintenance `backoffLimit` defaults to 0. A task that reboots never gets a second try, which would reboot again. */
export function maintenanceTask({ task, maintenance }: MaintenanceFacts): TaskSpec {
  if (maintenance.awaitReboot) return withOneTry(task);
  return { ...task, jobTemplate: { ...task.jobTemplate, spec: { backoffLimit: 0, ...jobSpecOf(task) } } };
}

/** The claim, with a note if one of these pods has started on the node. The pods may be gone when we need to know. */
export function noteTaskStart({ claim, bootId }: ClaimedNode, pods: readonly PodView[]): Claim {
  const hasStarted = pods.some((pod) => pod.started && !isElsewhere(pod));
  return hasStarted && !claim.taskRan ? { ...claim, taskRan: true, ranOnBoot: bootId } : claim;
}

export function differsInNotes(a: Claim, b: Claim): boolean {
  return a.taskRan !== b.taskRan || a.rebootBy !== b.rebootBy || a.lostCordon !== b.lostCordon;
}

export function followMaintenanceTask(facts: StepFacts): NodeUpdate {
  const { node, maintenance } = facts;
  if (node.claim.reregistered) return followReregisteredNode(facts);
  const ofTask = factsOfRole("task", facts);
  const pods = ofTask.children.filter((child) => child.kind === "Pod");
  const plain = startOrFollowTask(maintenanceTask(facts), node.claim.since, ofTask);
  const { awaitReboot } = maintenance;
  const update = awaitReboot ? followReboot(plain, awaitReboot.timeoutSeconds, facts) : plain;
  if (isFinal(update.result)) return update;

  // A task that is under way is left to end, since killing it halfway is riskier than the pods that may have landed on the node.
  const isUnderWay =
    update.failing || pods.some(({ started, end }) => started && (awaitReboot || end?.succeeded !== false));
  const lostCordon = (wantsCordon(maintenance) && hasLostCordon(node)) || undefined;
  if (lostCordon && !isUnderWay) return { result: UNCORDONED };

  const rebootBy = update.result.reason === "Rebooting" ? update.wakeAt : undefined;
  // The default is for a claim that an older controller wrote.
  const claim = { taskRan: false, ...noteTaskStart(node, pods), rebootBy, lostCordon };
  const writesClaim = update.actions?.some(({ type }) => type === "patchNode");
  if (writesClaim || !differsInNotes(claim, node.claim)) return update;
  const { actions = [], wakeAt } = requestPatch(node, { claim }, facts);
  return { ...update, actions: [...(update.actions ?? []), ...actions], wakeAt: earliest(update.wakeAt, wakeAt) };
}
