import type { Cause } from "../../api/cluster-job-status.js";
import { resolveAmount } from "../../api/fields/basics/amount.js";
import { SUPERSEDED_ANNOTATION } from "../../api/names.js";
import type { StopReason } from "../../api/reasons.js";
import { faultInAffinity } from "../../nodes/selection.js";
import { faultInWindows } from "../../time/windows.js";
import { ResultDraft } from "../status/result-draft.js";
import { hasNodeIn, isHealthProven, nodesOf, type Rollout } from "./state/rollout.js";

/** Once a stop gives a cause, no more nodes start until a retry. */
type Stop = (rollout: Rollout) => Cause<StopReason> | undefined;

/** A run whose nodes have all succeeded completes, even if we learn that only after a deadline or a cancel. */
function hasSucceeded(rollout: Rollout): boolean {
  const { groups, progress } = rollout;
  const isDone = groups.length > 0 && !progress.soakStartTime && isHealthProven(rollout);
  return isDone && !hasNodeIn(rollout, "Waiting", "Running", "Failed");
}

/** Unless something holds nodes back, a group that has begun starts all its nodes, whatever fails meanwhile. */
function isCommittedToGroup(rollout: Rollout): boolean {
  const { spec, groups, progress } = rollout;
  const limit = spec.strategy.maxParallel ?? spec.maintenance?.maxUnavailable ?? spec.maintenance?.waitForPods;
  const isAtGate = progress.health !== undefined && !progress.health.passed;
  return limit === undefined && !isAtGate && nodesOf(groups[progress.begunGroups - 1], "Waiting", rollout).length > 0;
}

const aborted: Stop = (rollout) => {
  const { abort } = rollout.task;
  return abort && rollout.snapshot.now >= abort.at && !hasSucceeded(rollout) ? abort.cause : undefined;
};

const invalidSpec: Stop = (rollout) => {
  const message = faultInWindows(rollout.spec.windows) ?? faultInAffinity(rollout.spec);
  return message && !hasSucceeded(rollout) ? { reason: "InvalidSpec", message } : undefined;
};

/** A policy that moves one pod will move them all, so no failure budget applies. */
const misplaced: Stop = ({ updates, children }) => {
  for (const [node, { result }] of updates) {
    // A node without children has only kept its failure from an earlier attempt.
    if (result.reason !== "Misplaced" || !children.has(node)) continue;
    return { reason: "Misplaced", message: "Admission sends the run's pods to other nodes. Exempt them, then retry." };
  }
  return undefined;
};

const superseded: Stop = (rollout) => {
  const revision = rollout.snapshot.run.metadata.annotations?.[SUPERSEDED_ANNOTATION];
  if (revision === undefined || hasSucceeded(rollout)) return undefined;
  return { reason: "Superseded", message: `The run's NodeSetup has moved on to revision ${revision}.` };
};

const canaryFailed: Stop = (rollout) => {
  const [canary] = rollout.groups;
  if (!canary || !rollout.spec.strategy.canaryNodes) return undefined;
  if (nodesOf(canary, "Skipped", rollout).length === canary.nodes.length) {
    return {
      reason: "CanaryFailed",
      message:
        "Every canary node was skipped, so the task is untried. To try another node, add them to skipNodes and retry.",
    };
  }
  if (nodesOf(canary, "Failed", rollout).length === 0 || isCommittedToGroup(rollout)) return undefined;
  return { reason: "CanaryFailed", message: "A canary node failed." };
};

const failureLimit: Stop = (rollout) => {
  const { spec, groups, results } = rollout;
  if (spec.failureStrategy !== "exit") return undefined;
  const planned = groups.reduce((sum, { nodes }) => sum + nodes.length, 0);
  const tolerated = resolveAmount(spec.maxFailures ?? 0, planned, Math.floor);
  if (results.count("Failed") <= tolerated || isCommittedToGroup(rollout)) return undefined;
  const when = tolerated === 0 ? "at its first failure" : `when failures exceeded maxFailures (${tolerated})`;
  return { reason: "FailureLimitReached", message: `The run stopped ${when}.` };
};

const STOPS: Stop[] = [aborted, invalidSpec, misplaced, canaryFailed, failureLimit, superseded];

/** Whether the run would stop if the nodes that are about to fail had failed. */
export function isAboutToStop(rollout: Rollout): boolean {
  if (rollout.failing.length === 0) return false;
  const results = new ResultDraft(rollout.results.all());
  for (const node of rollout.failing) results.set(node, { state: "Failed" });
  return firstStop({ ...rollout, results }) !== undefined;
}

/** Why no further node may start in this attempt. */
export function firstStop(rollout: Rollout): Cause<StopReason> | undefined {
  for (const stop of STOPS) {
    const cause = stop(rollout);
    if (cause) return cause;
  }
  return undefined;
}
