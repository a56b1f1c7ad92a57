// The promise "truthful", checked whenever a status is stored.
import assert from "node:assert/strict";
import { SECOND } from "../../src/time/instants.js";
import { checkStatus, resultsByNode } from "../support/status-invariants.js";
import { MAX_LAG } from "./cache.js";
import { exitOf, failedTries, hasSucceeded, isFinal, podsOf } from "./history.js";

const ranLongBefore = (pod, now) =>
  Date.parse(pod.status?.containerStatuses?.[0].state.running?.startedAt) < now - MAX_LAG - SECOND;

/** For each way in which a node can end, what must really have happened. */
const EVIDENCE = {
  Succeeded: ({ start }) => hasSucceeded(start),
  "Failed TaskFailed": ({ start, spec, result }) =>
    failedTries(start) > spec.jobTemplate.spec.backoffLimit &&
    !hasSucceeded(start) &&
    (result.exitCode === undefined || podsOf(start).some((pod) => exitOf(pod)?.exitCode === result.exitCode)),
  "Failed DeadlineExceeded": ({ start, spec, status, now }) =>
    now + SECOND >= start?.at + spec.jobTemplate.spec.activeDeadlineSeconds * SECOND ||
    now >= Date.parse(status.startTime) + spec.activeDeadlineSeconds * SECOND,
  "Failed StartTimeout": ({ start, spec, now, was }) =>
    was("refused") ||
    !start ||
    (now + SECOND >= start.at + spec.startTimeoutSeconds * SECOND &&
      !podsOf(start).some((pod) => ranLongBefore(pod, now) && !pod.metadata.deletionTimestamp)),
  "Failed Rejected": ({ was }) => was("rejected"),
  "Failed NodeNotReady": ({ was }) => was("unready"),
  "Failed NodeDeleted": ({ start, was }) => start && was("deleted"),
  "Failed Deleted": ({ start }) => start?.tamperedWith,
  "Failed Cancelled": ({ start, spec }) => start && spec.cancel,
  "Failed UnhealthyAfterRun": ({ spec, was }) => spec.strategy.soakSeconds > 0 && (was("unready") || was("deleted")),
  "Skipped NodeDeleted": ({ start, spec, was }) => was("deleted") && (!start || spec.deletedNodePolicy === "Skip"),
  "Skipped NodeNotReady": ({ start, spec, was }) => !start && spec.unreadyNodePolicy === "Skip" && was("unready"),
  "Skipped NodeNotFound": ({ start, spec }) => !start && spec.nodeNames,
  "Skipped NoLongerSelected": ({ start }) => !start,
  "Skipped UntoleratedTaint": ({ start }) => !start,
};

export function checkResults({ metadata, spec, status }, previous, world) {
  const { history, now } = world;
  checkStatus(status);
  if (previous?.nodeGroups) assert.deepEqual(status.nodeGroups, previous.nodeGroups, "truthful: the plan stands");
  const before = resultsByNode(previous ?? {});
  const retried = previous?.attempt !== status.attempt;

  for (const [node, result] of resultsByNode(status)) {
    const [start] = history.startsOf({ run: metadata.name, node, attempt: status.attempt });
    const { state, reason } = result;
    const last = before.get(node);
    if (state === "Waiting" && status.completionTime)
      assert.ok(!start, `truthful: ${node} is Waiting, and never started`);
    if (isFinal(last) && last.state === state && last.reason === reason) continue;

    const afterSoak = last?.state === "Succeeded" && ["UnhealthyAfterRun", "NodeDeleted"].includes(reason);
    const reopened = (retried && last?.state === "Failed") || !previous?.nodeGroups;
    assert.ok(!isFinal(last) || afterSoak || reopened, `truthful: the result of ${node} stands`);
    if (state === "Succeeded") world.succeeded.add(`${metadata.name}/${node}`);
    else world.succeeded.delete(`${metadata.name}/${node}`);
    if (!isFinal(result)) continue;

    const outcome = state === "Succeeded" ? state : `${state} ${reason}`;
    const facts = { start, spec, status, result, now, was: (what) => history.nodeWas(node, what) };
    assert.ok(EVIDENCE[outcome]?.(facts), `truthful: ${node} really ended as ${outcome}`);
    world.count(outcome);
  }
  if (status.reason && status.reason !== previous?.reason) world.count(status.reason);
}
