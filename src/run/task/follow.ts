// The life of one node in one attempt. `takeTurn` covers the left half, and `followTask` the right.
//
//   Waiting ─▶ its turn ─▶ held ─▶ child created ─▶ Running ─▶ Succeeded ─▶ soak
//                 │          │                         │                      │
//                 ▼          ▼                         ▼                      ▼
//              Skipped     Failed                    Failed                 Failed
//
// With maintenance a node starts by being claimed, and Running has the inner states of maintenance/steps.ts.

import type { Cause, Result } from "../../api/cluster-job-status.js";
import { jobSpecOf, podSpecOf } from "../../api/fields/template-parts.js";
import { untoleratedTaints } from "../../nodes/taints.js";
import { isReady, type NodeView } from "../../nodes/view.js";
import { timeoutEnd } from "../../time/instants.js";
import type { Action } from "../rollout/decision.js";
import type { Rollout } from "../rollout/rollout.js";
import { abortOf } from "../rollout/stops.js";
import { failed, RUNNING, skipped, WAITING } from "../status/results.js";
import type { Child, PodView } from "./child-view.js";
import { type Manifest, TASK_DEADLINE, type Task } from "./executor.js";

/** Where a node stands now, and what must be done about it. */
export interface Step {
  result: Result;
  /** The node's children show this result, so it can be acted on before it is stored. */
  shownByChildren?: boolean;
  /** The node takes a place in the executor's queue. */
  queued?: boolean;
  /** Its task has failed, and its Job has yet to say so. */
  failing?: boolean;
  /** Since when the node has been held at its turn. */
  heldSince?: number;
  create?: Manifest;
  stop?: PodView[];
  /** On the node itself. */
  actions?: Action[];
  wakeAt?: number;
}

/** A moment at which a running node is given up on. */
interface Deadline {
  at: number;
  result: Result;
}

const NOT_READY: Cause = { reason: "NodeNotReady", message: "The node is not Ready." };
const STILL_STOPPING: Cause = { reason: "EarlierPodRunning", message: "A pod of an earlier attempt has not ended." };

function startTimeout(obstacle: Cause | undefined, { spec }: Rollout): Result {
  const field = `startTimeoutSeconds (${spec.startTimeoutSeconds})`;
  if (obstacle === NOT_READY) return failed("NodeNotReady", `The node did not become Ready within ${field}.`);
  return failed(
    "StartTimeout",
    `Nothing ran within ${field}.${obstacle ? ` ${obstacle.reason}: ${obstacle.message}` : ""}`,
  );
}

export function nodeDeleted(when: string, reasonToFail: string, { spec }: Rollout): Result {
  const message = `The node was deleted ${when}.`;
  return spec.deletedNodePolicy === "Skip" ? skipped("NodeDeleted", message) : failed(reasonToFail, message);
}

/** Asks for a child, unless the API server has just refused it. */
function launch(node: NodeView, tryIndex: number, rollout: Rollout): Partial<Step> & { obstacle?: Cause } {
  const { run, refusals, now } = rollout.snapshot;
  const refusal = refusals.get(node.name);
  if (refusal?.permanent) return { result: failed("Rejected", refusal.message) };
  const obstacle = refusal && { reason: "FailedCreate", message: refusal.message };
  if (refusal && now < refusal.retryAt) return { obstacle, wakeAt: refusal.retryAt };
  return { obstacle, create: rollout.executor.manifest({ run, node, attempt: rollout.attempt, try: tryIndex }) };
}

export function hold(name: string, obstacle: Cause, rollout: Rollout, more: Partial<Step> = {}): Step {
  const { now } = rollout.snapshot;
  const heldSince = rollout.heldSince.get(name) ?? now;
  const timeoutAt = timeoutEnd(heldSince, rollout.spec.startTimeoutSeconds);
  if (now >= timeoutAt) return { result: startTimeout(obstacle, rollout) };
  const wakeAt = Math.min(timeoutAt, more.wakeAt ?? Infinity);
  return { ...more, result: { state: "Waiting", ...obstacle }, heldSince, wakeAt };
}

/** How a node starts without maintenance. */
export function createFirstChild(node: NodeView, rollout: Rollout): Step {
  const { result, obstacle, ...launched } = launch(node, 0, rollout);
  if (result) return { result };
  const step = { ...launched, queued: true };
  return obstacle ? hold(node.name, obstacle, rollout, step) : { ...step, result: WAITING };
}

/** Creates the first child of a node that has started in another way. Its start timeout counts from `since`. */
export function startTask(node: NodeView, tryIndex: number, since: number, rollout: Rollout): Step {
  const attempt: ReturnType<typeof launch> = isReady(node) ? launch(node, tryIndex, rollout) : { obstacle: NOT_READY };
  const { result, obstacle, ...launched } = attempt;
  if (result) return { result };
  if (!obstacle) return { ...launched, result: RUNNING };
  const timeoutAt = timeoutEnd(since, rollout.spec.startTimeoutSeconds);
  if (rollout.snapshot.now >= timeoutAt) return { result: startTimeout(obstacle, rollout) };
  return {
    ...launched,
    result: { state: "Running", ...obstacle },
    wakeAt: Math.min(timeoutAt, launched.wakeAt ?? Infinity),
  };
}

/** The step of a Waiting node whose turn it is. `start` gives it for a node that is fit to start. */
export function takeTurn(name: string, start: (node: NodeView) => Step, rollout: Rollout): Step {
  const node = rollout.snapshot.nodes.get(name);
  if (!node || node.terminating) return { result: skipped("NodeDeleted", "The node was deleted before its turn.") };
  if (!rollout.isSelected(node)) return { result: skipped("NoLongerSelected", "The node no longer matches.") };
  // Another run may have it tainted or rebooting, so it is judged once that run is done.
  if (rollout.spec.maintenance && node.claim) return start(node);
  const tainted = untoleratedTaints(node, podSpecOf(rollout.spec));
  if (tainted) return { result: skipped("UntoleratedTaint", tainted) };
  if (!isReady(node)) {
    if (rollout.spec.unreadyNodePolicy === "Skip") return { result: { state: "Skipped", ...NOT_READY } };
    return hold(name, NOT_READY, rollout);
  }
  if (rollout.unfinishedEarlier.has(name)) return hold(name, STILL_STOPPING, rollout);
  return start(node);
}

/** Whether the task ran to its end on the node that it was meant for, although that node is now gone. */
function endedBeforeNodeWent({ result, likely }: Task, children: readonly Child[], recreatedAt = Infinity): boolean {
  const ranLater = children.some((child) => child.kind === "Pod" && (child.end?.at ?? Infinity) > recreatedAt);
  return (result ?? likely)?.exitCode !== undefined && !ranLater;
}

function deadlinesOf(first: Child, task: Task, node: NodeView | undefined, rollout: Rollout): Deadline[] {
  const { spec } = rollout;
  const deadlines: Deadline[] = [];
  const abort = abortOf(rollout);
  if (abort) deadlines.push({ at: abort.at, result: { state: "Failed", ...abort.cause } });

  // The Job controller cannot enforce this one on a node that is unreachable.
  const { activeDeadlineSeconds } = jobSpecOf(spec);
  if (activeDeadlineSeconds)
    deadlines.push({ at: timeoutEnd(first.createdAt, activeDeadlineSeconds), result: TASK_DEADLINE });

  const hasRun = rollout.children
    .get(first.node)
    ?.some((child) => child.kind === "Pod" && child.idleSince === undefined);
  const isUnreachable = hasRun && !isReady(node);
  if (task.idleSince !== undefined && !isUnreachable) {
    // A task that reboots its node is given its next try afresh.
    const since = Math.max(task.idleSince, (hasRun && node?.readySince) || 0);
    deadlines.push({ at: timeoutEnd(since, spec.startTimeoutSeconds), result: startTimeout(task.obstacle, rollout) });
  }
  if (node?.notReadySince !== undefined && hasRun) {
    const seconds = spec.unreachableTimeoutSeconds;
    const result = failed(
      "NodeNotReady",
      `The node was not Ready for unreachableTimeoutSeconds (${seconds}) in mid-task.`,
    );
    deadlines.push({ at: timeoutEnd(Math.max(node.notReadySince, first.createdAt), seconds), result });
  }
  return deadlines;
}

/** The step of a node that has started. */
export function followTask(name: string, rollout: Rollout): Step {
  const { nodes, now } = rollout.snapshot;
  const children = rollout.children.get(name) ?? [];
  const [first] = children;
  if (!first) return { result: failed("Deleted", "The node's Job or pod was removed before its result was stored.") };

  const task = rollout.executor.observe(children, rollout.snapshot);
  const node = nodes.get(name);
  const isGone = node?.uid !== first.nodeUid;
  if (isGone && !endedBeforeNodeWent(task, children, node?.createdAt)) {
    return { result: nodeDeleted("while its task ran", "NodeDeleted", rollout) };
  }
  if (task.result) return { result: task.result, shownByChildren: task.lasting && !isGone };
  // Its Job could still start a pod on the next node of that name.
  if (isGone && task.likely) return { result: task.likely };

  const retryAt = task.nextTry === undefined ? Infinity : (task.idleSince ?? now);
  const retry = isReady(node) && now >= retryAt ? launch(node, task.nextTry ?? 0, rollout) : {};
  if (retry.result) return { result: retry.result };
  const obstacle = isReady(node) ? (retry.obstacle ?? task.obstacle) : NOT_READY;
  // However late the controller is for the next try, the node gets it.
  const idleSince = retry.create && !retry.obstacle ? undefined : task.idleSince;

  const [deadline] = deadlinesOf(first, { obstacle, idleSince }, node, rollout).sort((a, b) => a.at - b.at);
  if (deadline && now >= deadline.at) return { result: task.likely ?? deadline.result };
  const times = [deadline?.at, task.wakeAt, retry.wakeAt, now < retryAt ? retryAt : undefined];
  return {
    result: obstacle ? { state: "Running", ...obstacle } : RUNNING,
    queued: task.queued,
    failing: task.likely?.state === "Failed",
    stop: task.stop,
    create: retry.create,
    wakeAt: Math.min(...times.map((time) => time ?? Infinity)),
  };
}

/** The new result of a Succeeded node that is not healthy when its group's soak ends. */
export function judgeAfterSoak(name: string, soakStart: number, rollout: Rollout): Result | undefined {
  const node = rollout.snapshot.nodes.get(name);
  const ranOn = rollout.children.get(name)?.[0]?.nodeUid;
  const isSameNode = node && (ranOn ? ranOn === node.uid : node.createdAt <= soakStart);
  if (!isSameNode) return nodeDeleted("after its task", "UnhealthyAfterRun", rollout);
  return isReady(node) ? undefined : failed("UnhealthyAfterRun", "The node was not Ready at the end of soakSeconds.");
}
