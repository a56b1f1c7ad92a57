// With `nodeMayReregister`, a Node may be deleted during its reboot, and its claim with it. So status keeps a note.

import type { RebootNote, Result } from "../../api/cluster-job-status.js";
import { isHealthy, isReady } from "../../nodes/view.js";
import { earliest, timeoutEnd } from "../../time/instants.js";
import { failed } from "../status/results.js";
import { lastEnd, POD_LAG, succeededWith } from "../task/executor.js";
import { updateIfAborted } from "../task/follow/follow.js";
import { type Action, factsOfRole, type NodeUpdate } from "../task/task.js";
import { claimFor, type MaintenanceFacts, REBOOTING, requestPatch, type StepFacts } from "./facts.js";

const taskPods = (facts: MaintenanceFacts) =>
  factsOfRole("task", facts).children.filter((child) => child.kind === "Pod");

function timeoutResult({ maintenance }: MaintenanceFacts, what: string): Result {
  const field = `awaitReboot.timeoutSeconds (${maintenance.awaitReboot?.timeoutSeconds})`;
  return failed("RebootTimeout", `The node was deleted, and ${what} within ${field}.`);
}

/** What status must keep for a claimed node, in case it is deleted. */
export function rebootNoteOf({ node, maintenance, rebootNote }: StepFacts): RebootNote | undefined {
  const { step, bootId, reregistered } = node.claim;
  if (!maintenance.awaitReboot?.nodeMayReregister || step !== "RunningTask") return undefined;
  return { node: node.name, uid: node.uid, bootId, until: reregistered ? rebootNote?.until : undefined };
}

/** False if the task cannot have rebooted the node, which has then simply been deleted. */
function mayHaveRebooted(facts: MaintenanceFacts): boolean {
  return taskPods(facts).some(({ ran, end }) => ran && (!end || end.succeeded || (end.killed && !end.evicted)));
}

/** Judges a node whose claim went with its Node object. Undefined if it is not expected back. */
export function followDeletedNode(facts: MaintenanceFacts): NodeUpdate | undefined {
  const { node, rebootNote: note, maintenance, task, children, now } = facts;
  if (!note || !maintenance.awaitReboot || node?.uid === note.uid) return undefined;
  const aborted = updateIfAborted(task, now);
  if (aborted) return aborted;
  if (note.until === undefined && !mayHaveRebooted(facts)) {
    // A new Node could start the pod, and that would look like a task that ran before the reboot.
    if (node) return undefined;
    // Pods and nodes arrive on separate watches, so a task that has just changed may yet turn out to have run.
    const live = factsOfRole("task", facts).children.filter(({ finished }) => !finished);
    const wakeAt = Math.max(...live.map(({ seenAt }) => seenAt)) + POD_LAG;
    return now < wakeAt ? { result: { state: "Running", reason: "RunningTask" }, rebootNote: note, wakeAt } : undefined;
  }
  const until = note.until ?? timeoutEnd(now, maintenance.awaitReboot.timeoutSeconds);
  // The old pod names its node, so a kubelet that has forgotten it could run it again.
  const unfinished = children.filter(({ finished, deleteBy }) => !finished && deleteBy === undefined);
  const deletions = unfinished.map((child): Action => ({ type: "delete", child }));
  const waiting = { result: REBOOTING, rebootNote: { ...note, until }, wakeAt: earliest(until, task.abort?.at) };
  if (!node || node.claim || (facts.patchRefusal && now >= until)) {
    return now < until ? { ...waiting, actions: deletions } : { result: timeoutResult(facts, "did not come back") };
  }
  // Once the new Node bears the claim, a restarted controller would not get here again.
  if (deletions.length > 0 && now < until) return { ...waiting, actions: deletions };
  const { claim, ...change } = claimFor("RunningTask", node, facts, true);
  const leftLoadBalancers = maintenance.excludeFromLoadBalancers && true;
  const carried = {
    ...claim,
    taskRan: true,
    bootId: note.bootId,
    rebootBy: until,
    reregistered: true,
    leftLoadBalancers,
  };
  const { actions = [], wakeAt } = requestPatch(node, { ...change, claim: carried }, facts);
  return { ...waiting, actions: [...deletions, ...actions], wakeAt: earliest(waiting.wakeAt, wakeAt) };
}

/** Judges the new Node, once it bears the claim again. */
export function followReregisteredNode(facts: StepFacts): NodeUpdate {
  const { node, now } = facts;
  const { bootId, rebootBy = 0 } = node.claim;
  if (isHealthy(node) && node.bootId !== bootId) return { result: succeededWith(lastEnd(taskPods(facts), true)) };
  if (now < rebootBy) return { result: REBOOTING, wakeAt: rebootBy };
  return {
    result: timeoutResult(facts, isReady(node) && node.bootId === bootId ? "did not reboot" : "did not come back"),
  };
}
