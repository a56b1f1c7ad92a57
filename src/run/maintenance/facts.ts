import type { Maintenance } from "../../api/fields/maintenance.js";
import type { NodeChange } from "../../nodes/claim.js";
import type { NodePod } from "../../nodes/drain-rules.js";
import type { ClaimedNode, NodeView } from "../../nodes/view.js";
import type { Role } from "../task/child-identity.js";
import type { Child } from "../task/child-view.js";
import type { NodeUpdate, Refusal, TaskFacts, TaskSpec } from "../task/task.js";

/** What is left of the pods that were on a node when its drain began. */
export interface DrainProgress {
  /** Absent until a list has succeeded. */
  pods?: readonly NodePod[];
  /** Why the last eviction of a pod was refused, by the pod's UID. */
  refused: ReadonlyMap<string, { message: string; permanent: boolean }>;
  listedAt: number;
  /** Why the last list failed. */
  error?: string;
}

/** What a run asks for, and what is known about one of its nodes. `children` has those of every role. */
export interface MaintenanceFacts extends TaskFacts {
  task: TaskSpec;
  maintenance: Maintenance;
  /** Set if the last write to the node was refused. */
  patchRefusal?: Refusal;
  drain?: DrainProgress;
  /** The run's Jobs and pods on all nodes and of all attempts. A drain does not evict them. */
  runChildren: readonly Child[];
}

/** The facts that a step gets. The node bears this run's claim. */
export interface StepFacts extends MaintenanceFacts {
  node: ClaimedNode;
}

export function factsOfRole(role: Role, facts: TaskFacts): TaskFacts {
  return { ...facts, children: facts.children.filter((child) => child.role === role) };
}

/** Asks for a write to the node, unless the API server has just refused one. */
export function requestPatch(
  node: NodeView,
  change: NodeChange,
  { patchRefusal, now }: Pick<MaintenanceFacts, "patchRefusal" | "now">,
): Pick<NodeUpdate, "actions" | "wakeAt"> {
  if (patchRefusal && now < patchRefusal.retryAt) return { wakeAt: patchRefusal.retryAt };
  return { actions: [{ type: "patchNode", node, change }] };
}
