import type { ClusterJobStatus } from "../../api/cluster-job-status.js";
import type { NodeChange } from "../../nodes/claim.js";
import type { NodePod } from "../../nodes/drain-rules.js";
import type { NodeView } from "../../nodes/view.js";
import type { Child } from "../task/child-view.js";
import type { Manifest } from "../task/executor.js";

export type Action =
  | { type: "create"; node: string; manifest: Manifest }
  | { type: "delete"; child: Child }
  /** Take our finalizer off, and let the template's TTL apply. */
  | { type: "release"; child: Child }
  /** On the condition that the node is still as this view shows it. */
  | { type: "patchNode"; node: NodeView; change: NodeChange }
  /** Evict these pods, then see which are left on the node. */
  | { type: "drain"; node: string; evict: NodePod[] }
  | { type: "deleteRun" };

export interface Decision {
  /** Whether the run needs its finalizer. It goes on before the actions, and comes off after them. */
  finalizer: boolean;
  /** Absent if there is nothing to store. It is built when first read, so read it only to store it. */
  status?: ClusterJobStatus;
  /** The status holds something that no child remembers, so no action may be taken until it is stored. */
  storeFirst: boolean;
  /** It makes the plan, which would miss a node for good if the snapshot's nodes are behind. */
  plans?: boolean;
  actions: Action[];
  /** When to decide again if nothing happens. Infinity means never. */
  wakeAt: number;
}

export function wakeBy(decision: Decision, time = Infinity): void {
  decision.wakeAt = Math.min(decision.wakeAt, time);
}
