import type { RebootNote, Result } from "../../api/cluster-job-status.js";
import type { Maintenance } from "../../api/fields/maintenance.js";
import type { StepName } from "../../api/reasons.js";
import type { Claim, NodeChange } from "../../nodes/claim.js";
import type { NodePod } from "../../nodes/drain-rules.js";
import { type ClaimedNode, hasOwnCordon, isClaimed, type NodeView, wasLeftCordonedBy } from "../../nodes/view.js";
import { failed } from "../status/results.js";
import type { Child } from "../task/child-view.js";
import type { NodeUpdate, Refusal, TaskFacts, TaskSpec } from "../task/task.js";

/** The volume behind a PersistentVolumeClaim. */
export interface Volume {
  /** False if it is of a type that never shows in a node's `volumesInUse`. */
  attachable: boolean;
  /** Its name there, if we know it. */
  name?: string;
}

/** What the last round of a node's drain found. */
export interface DrainProgress {
  /** From the action that asked for the round. */
  id: string;
  /** The pods on the node. Absent until a list has succeeded. */
  pods?: readonly NodePod[];
  /** The controller's own pods on all nodes, if one is on this node. */
  operatorPods?: readonly NodePod[];
  /** What came of the last eviction of each pod, by its UID. */
  answers: ReadonlyMap<string, string>;
  /** By the claim's "namespace/name". */
  volumes: ReadonlyMap<string, Volume>;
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
  /** From status. */
  rebootNote?: RebootNote;
  /** The run's Jobs and pods on all nodes and of all attempts. A drain does not evict them. */
  runChildren: readonly Child[];
}

/** The facts that a step gets. The node bears this run's claim. */
export interface StepFacts extends MaintenanceFacts {
  node: ClaimedNode;
}

export function wantsCordon({ cordon, drain }: Maintenance): boolean {
  return cordon || drain !== undefined;
}

/** Someone has uncordoned the node, if only for a while, so workloads may have landed on it. */
export function hasLostCordon(node: ClaimedNode): boolean {
  return !node.unschedulable || node.claim.lostCordon === true || (node.claim.ownsCordon && !hasOwnCordon(node));
}

export const UNCORDONED = failed("Uncordoned", "Someone uncordoned the node before its task started.");

export const REBOOTING: Result = { state: "Running", reason: "Rebooting" };

/** The write that stores a claim for this step. With `mayCordon` it also cordons the node, if the run asks for that. */
export function claimFor(
  step: StepName,
  node: NodeView,
  { task, maintenance, now }: MaintenanceFacts,
  mayCordon: boolean,
): NodeChange & { claim: Claim } {
  const { namespace = "", name: run, uid: runUid, parentUid, lockName } = task.owner;
  const cordons = mayCordon && wantsCordon(maintenance) && !node.unschedulable;
  const failedBefore = wasLeftCordonedBy(node, runUid) || wasLeftCordonedBy(node, parentUid);
  const ownsCordon = cordons || failedBefore || (isClaimed(node) && hasOwnCordon(node));
  const holder = { namespace, run, runUid, parentUid, lockName, attempt: task.attempt };
  return {
    claim: {
      ...holder,
      step,
      claimedAt: node.claim ? node.claim.claimedAt : now,
      since: now,
      ownsCordon,
      failedBefore,
    },
    unschedulable: cordons || undefined,
  };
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
