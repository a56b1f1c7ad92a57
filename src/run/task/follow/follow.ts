// One task on one node, from the creation of its first child to its result.

import type { Obstacle, Result } from "../../../api/cluster-job-status.js";
import { jobSpecOf } from "../../../api/fields/template-parts.js";
import type { FailureReason } from "../../../api/reasons.js";
import { isReady, type NodeView } from "../../../nodes/view.js";
import { earliest, timeoutEnd } from "../../../time/instants.js";
import { failed, RUNNING, skipped } from "../../status/results.js";
import type { Child } from "../child-view.js";
import { type Executor, isQuotaRefusal, type Observation, TASK_DEADLINE } from "../executor.js";
import { jobExecutor } from "../job-executor.js";
import { isBehindOnceGate } from "../once-gate.js";
import { podExecutor } from "../pod-executor.js";
import {
  type Abort,
  type NodeUpdate,
  requestCreate,
  type StartRequest,
  type TaskFacts,
  type TaskSpec,
} from "../task.js";
import { failureByAdmission } from "./admission.js";

export const EXECUTORS: Record<TaskSpec["executor"], Executor> = { Job: jobExecutor, Pod: podExecutor };

export const NOT_READY: Obstacle = { reason: "NodeNotReady", message: "The node is not Ready." };

/** At this time the node is given up on, with this result. */
interface Deadline extends Pick<NodeUpdate, "result" | "aborted"> {
  at: number;
}

export function startTimeoutResult(obstacle: Obstacle | undefined, task: TaskSpec): Result {
  const field = `startTimeoutSeconds (${task.startTimeoutSeconds})`;
  if (obstacle?.reason === "NodeNotReady") {
    return failed("NodeNotReady", `The node did not become Ready within ${field}.`);
  }
  const cause = obstacle ? ` ${obstacle.reason}: ${obstacle.message}` : "";
  return failed("StartTimeout", `Nothing ran within ${field}.${cause}`);
}

export function deletedNodeResult(when: string, reasonIfFailed: FailureReason, task: TaskSpec): Result {
  const message = `The node was deleted ${when}.`;
  return task.deletedNodePolicy === "Skip" ? skipped("NodeDeleted", message) : failed(reasonIfFailed, message);
}

export function abortResult({ cause }: Abort): Result {
  return failed(cause.reason, cause.message);
}

/** The node's end, if the run's abort is due. */
export function updateIfAborted({ abort }: TaskSpec, now: number): NodeUpdate | undefined {
  return abort && now >= abort.at ? { result: abortResult(abort), aborted: true } : undefined;
}

/** When the start timeout ends. Time spent behind the run's own pods, in a quota or a queueing system, does not count. */
export function startTimeoutEnd(
  since: number,
  obstacle: Obstacle | undefined,
  task: TaskSpec,
  facts: TaskFacts,
): number {
  const { reason, message = "" } = obstacle ?? {};
  const waitsForRoom = reason === "JobSuspended" || reason === "SchedulingGated" || isQuotaRefusal(message);
  return timeoutEnd(waitsForRoom ? Math.max(since, facts.siblingsActiveUntil) : since, task.startTimeoutSeconds);
}

/** True for the template's deadline. The run's deadline has the same reason, but is not the task's fault. */
export function ranPastOwnDeadline({ result, aborted }: NodeUpdate): boolean {
  return result.reason === "DeadlineExceeded" && !aborted;
}

/** Asks for a child, unless the API server has just refused one. */
export function requestChild(task: TaskSpec, node: NodeView, tryIndex: number, facts: TaskFacts): StartRequest {
  const { createRefusal: refusal, now } = facts;
  if (refusal?.permanent) return { failure: failed("Rejected", refusal.message) };
  return requestCreate(node.name, () => EXECUTORS[task.executor].manifest({ task, node, try: tryIndex }), refusal, now);
}

/** For a node that is already Running, as under maintenance. If it has no child yet, its start timeout counts from `since`. */
export function startOrFollowTask(task: TaskSpec, since: number, facts: TaskFacts): NodeUpdate {
  const { node, children, now } = facts;
  if (children.length > 0) return followTask(task, facts);
  const request: StartRequest = isReady(node) ? requestChild(task, node, 0, facts) : { obstacle: NOT_READY };
  const { failure, obstacle, actions } = request;
  if (failure) return { result: failure };
  if (!obstacle) return { result: RUNNING, actions, queued: true };
  const timeoutAt = startTimeoutEnd(since, obstacle, task, facts);
  if (now >= timeoutAt) return { result: startTimeoutResult(obstacle, task) };
  return {
    result: { state: "Running", ...obstacle },
    actions,
    queued: isReady(node),
    wakeAt: earliest(timeoutAt, request.wakeAt),
  };
}

/** Whether the task ran to its end before its node was deleted, and not on a new node of the same name. */
function endedBeforeNodeWasDeleted({ result, likely }: Observation, { children, node }: TaskFacts): boolean {
  const recreatedAt = node?.createdAt ?? Infinity;
  const ranLater = children.some(
    (child) => child.kind === "Pod" && !isBehindOnceGate(child) && (child.end?.at ?? Infinity) > recreatedAt,
  );
  return (result ?? likely)?.exitCode !== undefined && !ranLater;
}

function deadlinesOf(task: TaskSpec, first: Child, seen: Observation, facts: TaskFacts): Deadline[] {
  const { node, children } = facts;
  const deadlines: Deadline[] = [];
  if (task.abort) deadlines.push({ at: task.abort.at, result: abortResult(task.abort), aborted: true });

  // The Job controller cannot enforce this deadline on a node that is unreachable.
  const { activeDeadlineSeconds } = jobSpecOf(task);
  if (activeDeadlineSeconds) {
    deadlines.push({ at: timeoutEnd(first.createdAt, activeDeadlineSeconds), result: TASK_DEADLINE });
  }

  const hasRun = children.some((child) => child.kind === "Pod" && child.idleSince === undefined);
  const isUnreachable = hasRun && !isReady(node);
  if (seen.idleSince !== undefined && !isUnreachable) {
    // After a reboot, the next try gets a full start timeout.
    const since = Math.max(seen.idleSince, (hasRun && node?.readySince) || 0);
    deadlines.push({
      at: startTimeoutEnd(since, seen.obstacle, task, facts),
      result: startTimeoutResult(seen.obstacle, task),
    });
  }
  if (node?.notReadySince !== undefined && hasRun) {
    const seconds = task.unreachableTimeoutSeconds;
    const message = `The node was not Ready for unreachableTimeoutSeconds (${seconds}) in mid-task.`;
    const at = timeoutEnd(Math.max(node.notReadySince, first.createdAt), seconds);
    deadlines.push({ at, result: failed("NodeNotReady", message) });
  }
  return deadlines;
}

/** A deadline or a cancel says nothing about why the task never started. The obstacle does. */
function withCauseOfNoStart(update: NodeUpdate, { children, warningAbout }: TaskFacts): NodeUpdate {
  const { result } = update;
  const hidesCause = update.aborted || result.reason === "DeadlineExceeded" || result.reason === "TaskFailed";
  if (!hidesCause || children.some((child) => child.kind === "Pod" && child.ran)) return update;
  const pod = children.findLast((child) => child.kind === "Pod");
  const last = pod ?? children.at(-1);
  const cause = pod?.lastObstacle ?? (last && warningAbout(last));
  if (!cause) return update;
  const message = `${result.message ?? ""} It never started. ${cause.reason}: ${cause.message}`.trim();
  return { ...update, result: { ...result, message } };
}

/** Judges a task that has started, by its children, its node and the time. */
export function followTask(task: TaskSpec, facts: TaskFacts): NodeUpdate {
  const failure = failureByAdmission(task, facts);
  return failure ? { result: failure } : withCauseOfNoStart(judgeTask(task, facts), facts);
}

function judgeTask(task: TaskSpec, facts: TaskFacts): NodeUpdate {
  const { node, children, now } = facts;
  const [first] = children;
  if (!first) return { result: failed("Deleted", "The node's Job or pod was removed before its result was stored.") };

  const seen = EXECUTORS[task.executor].observe(task, facts);
  const isNodeGone = node?.uid !== first.nodeUid;
  if (isNodeGone && !endedBeforeNodeWasDeleted(seen, facts)) {
    return { result: deletedNodeResult("while its task ran", "NodeDeleted", task) };
  }
  if (seen.result) return { result: seen.result, shownByChildren: seen.lasting && !isNodeGone };
  // No deadline applies, since the task has ended.
  if (seen.awaitsPods) return { result: RUNNING, wakeAt: seen.wakeAt, awaitsPods: true };
  // Do not wait for the Job, which could start a pod on the next node of that name.
  if (isNodeGone && seen.likely) return { result: seen.likely };

  const retryAt = seen.nextTry === undefined ? Infinity : (seen.idleSince ?? now);
  const retry = isReady(node) && now >= retryAt ? requestChild(task, node, seen.nextTry ?? 0, facts) : {};
  if (retry.failure) return { result: retry.failure };
  const obstacle = isReady(node) ? (retry.obstacle ?? seen.obstacle) : NOT_READY;
  // If the controller is late with the next try, that does not count against the start timeout.
  const idleSince = retry.actions && !retry.obstacle ? undefined : seen.idleSince;

  const [deadline] = deadlinesOf(task, first, { obstacle, idleSince }, facts).sort((a, b) => a.at - b.at);
  if (deadline && now >= deadline.at) {
    return seen.likely ? { result: seen.likely } : { result: deadline.result, aborted: deadline.aborted };
  }
  return {
    result: obstacle ? { state: "Running", ...obstacle } : RUNNING,
    queued: seen.queued,
    failing: seen.likely?.state === "Failed",
    actions: retry.actions ?? seen.actions,
    wakeAt: earliest(deadline?.at, seen.wakeAt, retry.wakeAt, now < retryAt ? retryAt : undefined),
  };
}
