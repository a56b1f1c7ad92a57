// The promise "truthful", checked whenever a status is stored.
import assert from "node:assert/strict";
import { SECOND } from "../../../src/time/instants.js";
import { checkStatus, resultsByNode } from "../../support/status-invariants.js";
import { INIT, PROXY } from "../cluster/admission.js";
import { deletedAt, exitOf, isDeleting, isNamespaceDeleted, isRunning, taskRunOf } from "../cluster/store.js";
import { isBlocker, mustLeave } from "../cluster/workloads.js";
import { MAX_LAG, REACTION_TIME } from "../controller/watch.js";
import { allPodsOf, exitedWith, exitsOf, failedTries, hasSucceeded, isFinal, podsOf } from "../history.js";
import { rebootWaitStart } from "./busy.js";
import { checkHealthVerdict } from "./health.js";
import { noteOccasion } from "./hooks.js";

const ranLongBefore = (pod, now) => isRunning(pod) && taskRunOf(pod).at < now - MAX_LAG - SECOND;

const saidNotNeeded = (check) => exitsOf(check).some(({ exitCode, byItself }) => exitCode === 1 && byItself);

const isPastDeadline = (part, { spec, now }) =>
  now + SECOND >= part?.at + spec.jobTemplate.spec.activeDeadlineSeconds * SECOND;

function drainCouldNotEnd({ start, spec, now, history }) {
  const { drain } = spec.maintenance;
  const timeoutAt = start.steps.Draining + drain.timeoutSeconds * SECOND;
  if (history.nodeWas(start.node, "uncordoned", start.steps.Draining)) return true;
  if (history.podsOn(start.node, start.steps.Draining).some((pod) => isBlocker(pod, drain))) return true;
  const unlisted = history.nodeWas(start.node, "refused", timeoutAt);
  return now >= timeoutAt && (unlisted || history.podsOn(start.node, timeoutAt).some(mustLeave));
}

/** The start timeout counts from the first child, or from the end of the last try that the controller must have seen. */
function startTimedOut({ task, check, spec, now, history }) {
  const part = task.at ? task : check;
  const ends = podsOf(part).map(({ metadata }) => history.podEnds.get(metadata.name));
  const since = Math.max(part.at, ...ends.filter((at) => at < now - MAX_LAG));
  const runs = podsOf(part).some((pod) => ranLongBefore(pod, now) && !isDeleting(pod));
  return now + SECOND >= since + spec.startTimeoutSeconds * SECOND && !runs;
}

function wasUnreadyTooLong({ start, spec, now, history, was }) {
  if (!start || now + SECOND >= start.at + spec.startTimeoutSeconds * SECOND) return was("unready");
  const seenFor = ({ from, to }) => Math.min(to + MAX_LAG, now) - from;
  return history
    .outagesOf(start.node, start.at)
    .some((each) => seenFor(each) >= spec.unreachableTimeoutSeconds * SECOND);
}

/**
 * A limit of the promises. If the task exited and its node came back before the controller could note the task's start,
 * only the node's clock says which came first. A reboot that sets that clock back is then taken for somebody else's.
 */
function clockHidesReboot({ task, ranAt, ranInBoot, rebootedAt, rebootedInto, wasSeenToRun }, { machines }) {
  const wentBack = machines.skewOf(rebootedInto) < machines.skewOf(ranInBoot);
  return wentBack && !wasSeenToRun && rebootedAt < ranAt + REACTION_TIME && exitedWith(task, 0);
}

function rebootTimedOut({ start, task, spec, now, history, world }) {
  const isDue = now >= rebootWaitStart(start, world) + spec.maintenance.awaitReboot.timeoutSeconds * SECOND;
  const wentDownAgain = history
    .outagesOf(start.node, start.rebootedAt)
    .some(({ from }) => from >= start.rebootedAt && from <= start.rebootedAt + MAX_LAG);
  const mustHaveSeenIt = start.rebootedAt < now - MAX_LAG && !wentDownAgain;
  return task.at && isDue && (!mustHaveSeenIt || clockHidesReboot(start, world));
}

/**
 * A limit of the promises. A controller that starts after both an exit and the pod's deletion cannot tell which came
 * first, unless the pod had ended a second before it was deleted.
 */
function deletionHidesExit(part, { restartedAt }) {
  const endedAt = (pod) => Date.parse(pod.metadata.managedFields[0].time);
  return podsOf(part).some(
    (pod) => exitOf(pod)?.at <= restartedAt && isDeleting(pod) && deletedAt(pod) <= endedAt(pod),
  );
}

const wasSentElsewhere = (start) => allPodsOf(start).some((pod) => pod.wasMoved);

const hasDoneTask = ({ start, task, spec }) =>
  spec.maintenance?.awaitReboot ? start?.rebootedAt : exitedWith(task, 0);

function verifyTimedOut({ task, verify, spec, now }) {
  const isDue = now >= (verify.at ?? task.at) + spec.verify.timeoutSeconds * SECOND;
  const mustHaveSeen = ({ exitCode, byItself, at }) => exitCode === 0 && byItself && at < now - MAX_LAG;
  return isDue && !exitsOf(verify).some(mustHaveSeen);
}

/** The plan changes in one way only: a node moves up to the canaries when the user has skipped them. */
function checkPlanStands({ spec, status }, previous, world) {
  const added = status.nodeGroups[0].nodes.filter((node) => !previous.nodeGroups[0].nodes.includes(node));
  const [canaries, ...later] = previous.nodeGroups;
  const rest = later.map((group) => ({ ...group, nodes: group.nodes.filter((node) => !added.includes(node)) }));
  const expected = [{ ...canaries, nodes: [...canaries.nodes, ...added] }, ...rest.filter(({ nodes }) => nodes.length)];
  assert.deepEqual(status.nodeGroups, expected, "truthful: the plan stands");
  if (added.length === 0) return;
  assert.ok(spec.strategy.canaryNodes > 0 && spec.skipNodes, "truthful: only a skipped canary is replaced");
  world.count("canary replaced");
}

/** For each way in which a node can end, what must really have happened. */
const EVIDENCE = {
  Succeeded: (facts) => hasDoneTask(facts) && (!facts.spec.verify || exitedWith(facts.verify, 0)),
  "Failed VerifyFailed": (facts) => hasDoneTask(facts) && verifyTimedOut(facts),
  "Skipped SkippedByUser": ({ node, task, spec }) => !task?.at && spec.skipNodes?.includes(node),
  "Succeeded NotNeeded": ({ start, check }) =>
    saidNotNeeded(check) && !start.steps.Draining && !start.steps.RunningTask,
  "Failed CheckFailed": ({ task, check, ...facts }) =>
    !task.at &&
    (isPastDeadline(check, facts) ||
      check.interrupted ||
      deletionHidesExit(check, facts.world) ||
      (failedTries(check) > 0 && !saidNotNeeded(check))),
  "Failed DrainFailed": (facts) => !facts.task.at && drainCouldNotEnd(facts),
  "Failed RebootTimeout": rebootTimedOut,
  "Failed Misplaced": wasSentElsewhere,
  "Failed Uncordoned": ({ start, history }) => history.nodeWas(start.node, "uncordoned", start.at),
  "Failed NamespaceDeleted": ({ start, world }) => start && isNamespaceDeleted(world.store),
  "Failed TaskFailed": ({ task, spec, result, world }) =>
    hasSucceeded(task)
      ? deletionHidesExit(task, world) && podsOf(task).every(({ status }) => status?.phase !== "Succeeded")
      : failedTries(task) > (spec.maintenance?.awaitReboot ? 0 : spec.jobTemplate.spec.backoffLimit) &&
        (result.exitCode === undefined || exitedWith(task, result.exitCode)),
  "Failed DeadlineExceeded": (facts) =>
    isPastDeadline(facts.task, facts) ||
    facts.now >= Date.parse(facts.status.startTime) + facts.spec.activeDeadlineSeconds * SECOND,
  "Failed StartTimeout": (facts) =>
    !facts.start || facts.history.nodeWas(facts.start.node, "refused", facts.start.at) || startTimedOut(facts),
  "Failed Rejected": ({ was }) => was("rejected"),
  "Failed NodeNotReady": wasUnreadyTooLong,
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

function countSurroundings(outcome, { task, check, ranInBoot, rebootedInto }, world) {
  const { machines } = world;
  const { [INIT]: init, [PROXY]: proxy } = (podsOf(task).at(-1) ?? podsOf(check).at(-1))?.runs ?? {};
  if (init && init.exit?.exitCode !== 0)
    world.count(`${outcome} after an init container that ${init.exit ? "failed" : "hangs"}`);
  if (proxy && proxy.exit?.exitCode !== 0)
    world.count(`${outcome} beside a proxy that ${proxy.exit ? "failed" : "runs on"}`);
  const jump = machines.skewOf(rebootedInto) - machines.skewOf(ranInBoot);
  if (jump) world.count(`${outcome} after the clock went ${jump < 0 ? "back" : "forward"}`);
}

export function checkResults(run, previous, world) {
  const { metadata, spec, status } = run;
  const { history } = world;
  const now = history.decidedAt(metadata.name);
  checkStatus(status);
  if (previous?.nodeGroups) checkPlanStands(run, previous, world);
  const before = resultsByNode(previous ?? {});
  const retried = previous?.attempt !== status.attempt;

  for (const [node, result] of resultsByNode(status)) {
    const [start] = history.startsOf({ run: metadata.name, node, attempt: status.attempt });
    const { state, reason } = result;
    const last = before.get(node);
    const { task, check, verify } = start ?? {};
    const hasChild = Boolean(task?.at ?? check?.at);
    const was = (what) => history.nodeWas(node, what);
    // A claim goes with its node, and leaves no trace.
    if (state === "Waiting" && status.completionTime)
      assert.ok(
        !task?.at && (!start || start.isWithdrawn || was("deleted")),
        `truthful: ${node} is Waiting, and its task never began`,
      );
    if (state === "Waiting" && reason && reason !== last?.reason) world.count(`Waiting ${reason}`);
    if (isFinal(last) && last.state === state && last.reason === reason) continue;

    const afterSoak = last?.state === "Succeeded" && ["UnhealthyAfterRun", "NodeDeleted"].includes(reason);
    const reopened = (retried && last?.state === "Failed") || !previous?.nodeGroups;
    assert.ok(!isFinal(last) || afterSoak || reopened, `truthful: the result of ${node} stands`);
    if (state === "Succeeded") world.succeeded.add(`${metadata.name}/${node}`);
    else world.succeeded.delete(`${metadata.name}/${node}`);
    if (!isFinal(result)) continue;

    const outcome = reason ? `${state} ${reason}` : state;
    const facts = { node, start, task, check, verify, hasChild, spec, status, result, now, history, was, world };
    const earlierFailure = history.failures.get(`${metadata.name}/${node}`);
    assert.ok(
      state !== "Skipped" || !earlierFailure || reason === "SkippedByUser" || was("deleted"),
      `truthful: a retry does not skip ${node}, which failed`,
    );
    if (state === "Failed") history.failures.set(`${metadata.name}/${node}`, reason);
    if (state === "Failed" && !start && reason === earlierFailure) {
      world.count("failure kept by a retry");
      continue;
    }
    // If the claim went with its node before status showed it, the next node of that name had a turn of its own.
    const hadNewTurn = start && !hasChild && last?.state === "Waiting" && history.nodeWas(node, "deleted", start.at);
    const isTrue = EVIDENCE[outcome]?.(facts) || (hadNewTurn && EVIDENCE[outcome]?.({ ...facts, start: undefined }));
    assert.ok(isTrue, `truthful: ${node} really ended as ${outcome}`);
    if (state !== "Skipped" || task?.at) world.records.checkStored(run, node, result);
    if (outcome === "Succeeded" && spec.verify) world.count("Succeeded after verify");
    if (start) countSurroundings(outcome, start, world);
    if (start) start.ended ??= { at: now, from: last?.reason };
    world.count(outcome);
  }
  if (status.progress?.stop?.reason === "Misplaced") {
    const starts = history.startsOf({ run: metadata.name, attempt: status.attempt });
    assert.ok(starts.some(wasSentElsewhere), "truthful: a pod of this attempt was moved");
  }
  checkHealthVerdict(run, previous, world);
  noteOccasion(run, world);
  if (status.reason && status.reason !== previous?.reason) world.count(status.reason);
}
