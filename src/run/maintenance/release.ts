import type { Result } from "../../api/cluster-job-status.js";
import type { Claim, NodeChange } from "../../nodes/claim.js";
import { couldNotStart } from "../task/follow.js";
import { STEPS } from "./steps.js";

/** The write that ends a claim. `result` is the node's result in status, if the run still exists. */
export function releaseOf(claim: Claim, result?: Result): NodeChange {
  if (!claim.ownsCordon) return { claim: null };
  const neverRan = claim.nothingRan && couldNotStart(result);
  const mayHaveChanged = claim.failedBefore || (STEPS[claim.step].taskHasBegun && !neverRan);
  if (result?.state === "Succeeded" || !mayHaveChanged)
    return { claim: null, unschedulable: false, leftCordoned: null };
  const why = result?.state === "Failed" ? result.reason : "the run was deleted or retried";
  // A retry finds its run's UID in this text, and so knows that it may lift the cordon.
  const leftCordoned = `The task of ClusterJob ${claim.namespace}/${claim.run} (${claim.runUid}) did not succeed: ${why}.`;
  return { claim: null, leftCordoned };
}
