// The promise "truthful", checked whenever a status is stored.
import assert from "node:assert/strict";
import { SECOND } from "../../../src/time/instants.js";
import { checkStatus, resultsByNode } from "../../support/status-invariants.js";
import { isDeleting } from "../cluster/store.js";
import { isBlocker, mustLeave } from "../cluster/workloads.js";
import { MAX_LAG } from "../controller/watch.js";
import { exitOf, failedTries, hasSucceeded, isFinal, podsOf } from "../history.js";

const ranLongBefore = (pod, now) =>
  Date.parse(pod.status?.containerStatuses?.[0].state.running?.startedAt) < now - MAX_LAG - SECOND;

const exitedWith = (part, exitCode) => podsOf(part).some((pod) => exitOf(pod)?.exitCode === exitCode);

const isPastDeadline = (part, { spec, now }) =>
  now + SECOND >= part?.at + spec.jobTemplate.spec.activeDeadlineSeconds * SECOND;

function drainCouldNotEnd({ start, spec, now, history }) {
  const { drain } = spec.maintenance;
  const timeoutAt = start.steps.Draining + drain.timeoutSeconds * SECOND;
  const isImmovable = (pod) => isBlocker(pod, drain) || pod.fate?.budgets > 1;
  if (history.podsOn(start.node, start.steps.Draining).some(isImmovable)) return true;
  const unlisted = history.nodeWas(start.node, "refused", timeoutAt);
  return now >= timeoutAt && (unlisted || history.podsOn(start.node, timeoutAt).some(mustLeave));
}

/** For each way in which a node can end, what must really have happened. */
const EVIDENCE = {
  Succeeded: ({ start, task, spec }) => (spec.maintenance?.awaitReboot ? start?.rebootedAt : hasSucceeded(task)),
  "Succeeded NotNeeded": ({ start, check }) =>
    exitedWith(check, 1) && !start.steps.Draining && !start.steps.RunningTask,
  "Failed CheckFailed": ({ task, check, ...facts }) =>
    !task.at &&
    (isPastDeadline(check, facts) || check.interrupted || (failedTries(check) > 0 && !exitedWith(check, 1))),
  "Failed DrainFailed": (facts) => !facts.task.at && drainCouldNotEnd(facts),
  "Failed RebootTimeout": ({ start, task, spec, now }) =>
    task.at &&
    now >= start.steps.RunningTask + spec.maintenance.awaitReboot.timeoutSeconds * SECOND &&
    !(start.rebootedAt < now - MAX_LAG),
  "Failed TaskFailed": ({ task, spec, result }) =>
    failedTries(task) > (spec.maintenance?.awaitReboot ? 0 : spec.jobTemplate.spec.backoffLimit) &&
    !hasSucceeded(task) &&
    (result.exitCode === undefined || exitedWith(task, result.exitCode)),
  "Failed DeadlineExceeded": (facts) =>
    isPastDeadline(facts.task, facts) ||
    facts.now >= Date.parse(facts.status.startTime) + facts.spec.activeDeadlineSeconds * SECOND,
  "Failed StartTimeout": ({ start, task, check, spec, now, history }) => {
    if (!start || history.nodeWas(start.node, "refused", start.at)) return true;
    const part = task.at ? task : check;
    const runs = podsOf(part).some((pod) => ranLongBefore(pod, now) && !isDeleting(pod));
    return now + SECOND >= part.at + spec.startTimeoutSeconds * SECOND && !runs;
  },
  "Failed Rejected": ({ was }) => was("rejected"),
  "Failed NodeNotReady": ({ was }) => was("unready"),
  "Failed NodeDeleted": ({ start, was }) => start && was("deleted"),
  "Failed Deleted": ({ start }) => start?.tamperedWith,
  "Failed Cancelled": ({ start, spec }) => start && spec.cancel,
  "Failed UnhealthyAfterRun": ({ spec, was }) => spec.strategy.soakSeconds > 0 && (was("unready") || was("deleted")),
  "Skipped NodeDeleted": ({ hasChild, spec, was }) =>
    was("deleted") && (!hasChild || spec.deletedNodePolicy === "Skip"),
  "Skipped NodeNotReady": ({ start, spec, was }) => !start && spec.unreadyNodePolicy === "Skip" && was("unready"),
  "Skipped NodeNotFound": ({ start, spec }) => !start && spec.nodeNames,
  "Skipped NoLongerSelected": ({ start }) => !start,
  "Skipped UntoleratedTaint": ({ start }) => !start,
};

export function checkResults({ metadata, spec, status }, previous, world) {
  const { history } = world;
  const now = history.decidedAt(metadata.name);
  checkStatus(status);
  if (previous?.nodeGroups) assert.deepEqual(status.nodeGroups, previous.nodeGroups, "truthful: the plan stands");
  const before = resultsByNode(previous ?? {});
  const retried = previous?.attempt !== status.attempt;

  for (const [node, result] of resultsByNode(status)) {
    const [start] = history.startsOf({ run: metadata.name, node, attempt: status.attempt });
    const { state, reason } = result;
    const last = before.get(node);
    const { task, check } = start ?? {};
    const hasChild = Boolean(task?.at ?? check?.at);
    const was = (what) => history.nodeWas(node, what);
    // A claim goes with its node, and leaves no trace.
    if (state === "Waiting" && status.completionTime)
      assert.ok(!start || (!hasChild && was("deleted")), `truthful: ${node} is Waiting, and never started`);
    if (state === "Waiting" && reason && reason !== last?.reason) world.count(`Waiting ${reason}`);
    if (isFinal(last) && last.state === state && last.reason === reason) continue;

    const afterSoak = last?.state === "Succeeded" && ["UnhealthyAfterRun", "NodeDeleted"].includes(reason);
    const reopened = (retried && last?.state === "Failed") || !previous?.nodeGroups;
    assert.ok(!isFinal(last) || afterSoak || reopened, `truthful: the result of ${node} stands`);
    if (state === "Succeeded") world.succeeded.add(`${metadata.name}/${node}`);
    else world.succeeded.delete(`${metadata.name}/${node}`);
    if (!isFinal(result)) continue;

    const outcome = reason ? `${state} ${reason}` : state;
    const facts = { start, task, check, hasChild, spec, status, result, now, history, was };
    assert.ok(EVIDENCE[outcome]?.(facts), `truthful: ${node} really ended as ${outcome}`);
    if (start) start.ended ??= { at: now, from: last?.reason };
    world.count(outcome);
  }
  if (status.reason && status.reason !== previous?.reason) world.count(status.reason);
}
