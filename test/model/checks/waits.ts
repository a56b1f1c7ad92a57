// The promise "never stuck in silence".
import assert from "node:assert/strict";
import { RESULT_FINALIZER, RUN_FINALIZER } from "../../../src/api/names.js";
import { checkStatus } from "../../support/status-invariants.js";
import { claimOf, holds, isDeleting, isFinished } from "../cluster/store.js";

export function checkDecision({ children, now }, { status, storeFirst, actions, wakeAt }) {
  assert.ok(wakeAt > now, "never stuck: wakeAt lies ahead");
  if (!status) return;
  checkStatus(status);
  const shown = status.reason || status.results.some(({ state, reason }) => state === "Running" && reason);
  // Storing a status starts the next pass.
  const working = storeFirst || actions.length > 0 || children.some(({ finished }) => !finished);
  assert.ok(shown || working || wakeAt < Infinity, "never stuck: a wait has a timeout or a shown cause");
}

/** Once nothing more will happen by itself, a run has ended or says that it waits for a person. */
export function checkStandstill({ store }) {
  for (const { spec, status } of store.list("ClusterJob")) {
    const ended = status?.completionTime && status.attempt === spec.attempt;
    const gated = ["Suspended", "AwaitingApproval", "WaitingForLock"].includes(status?.reason);
    assert.ok(ended || (gated && status.nodeCounts.running === 0), "never stuck: only a gate holds a run for ever");
  }
}

export function checkEnd({ store }) {
  for (const run of store.list("ClusterJob")) {
    assert.ok(run.status.completionTime, "never stuck: with its gates open, a run ends");
    assert.ok(!holds(run, RUN_FINALIZER), "never stuck: an ended run can be deleted");
    assert.equal(run.spec.ttlSecondsAfterFinished, undefined, "never stuck: a run goes after its TTL");
  }
  for (const node of store.list("Node")) assert.ok(!claimOf(node), "never stuck: no claim remains");
  for (const child of [...store.list("Job"), ...store.children("Pod")]) {
    assert.ok(!holds(child, RESULT_FINALIZER), "never stuck: every child is let go");
    assert.ok(isFinished(child) || isDeleting(child), "never stuck: no child can start later");
  }
}
