import type { Result } from "../../api/cluster-job-status.js";
import type { Claim, NodeChange } from "../../nodes/claim.js";
import type { NodeView } from "../../nodes/view.js";
import type { Snapshot } from "../rollout/snapshot.js";

export type ClaimedNode = NodeView & { claim: Claim };

export function nodesClaimedBy({ run, nodes }: Snapshot): ClaimedNode[] {
  if (!run.spec.maintenance) return [];
  return [...nodes.values()].filter((node): node is ClaimedNode => node.claim?.runUid === run.metadata.uid);
}

export function couldNotStart(result: Result | undefined): boolean {
  return result?.reason === "StartTimeout" || result?.reason === "Rejected";
}

/** The write that ends a claim. `result` is the node's stored one, if the run still exists. */
export function releaseOf(claim: Claim, result?: Result): NodeChange {
  if (!claim.ownsCordon) return { claim: null };
  const taskBegan =
    claim.failedBefore || (claim.step === "RunningTask" && !(claim.nothingRan && couldNotStart(result)));
  if (result?.state === "Succeeded" || !taskBegan) return { claim: null, unschedulable: false, leftCordoned: null };
  const why = result?.state === "Failed" ? result.reason : "the run was deleted or retried";
  // The UID is how a retry knows this cordon for its own.
  const leftCordoned = `The task of ClusterJob ${claim.namespace}/${claim.run} (${claim.runUid}) did not succeed: ${why}.`;
  return { claim: null, leftCordoned };
}
