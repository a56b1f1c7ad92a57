import type { ClusterJob } from "../../../api/cluster-job.js";
import { type ClaimedNode, isClaimedBy, type NodeView } from "../../../nodes/view.js";
import type { DrainProgress } from "../../maintenance/facts.js";
import { storedResults } from "../../status/results.js";
import type { Child, PodView } from "../../task/child-view.js";
import type { Finding } from "../../task/polls.js";
import type { Refusal, TaskFacts } from "../../task/task.js";

export interface Nodes {
  get(name: string): NodeView | undefined;
  values(): Iterable<NodeView>;
}

/** All that a decision may depend on. Times are in milliseconds since the epoch. */
export interface Snapshot extends Pick<TaskFacts, "warningAbout" | "lastPodEndAt" | "now"> {
  /** Never older than the controller's last write to it. */
  run: ClusterJob;
  /** Never older than this run's last write to one of them. */
  nodes: Nodes;
  /**
   * The run's Jobs and pods of every attempt, including new ones that no watch has shown yet.
   * Those that `urgencyIn` does not rate "now" may be missing.
   */
  children: readonly Child[];
  /** The pods of its probes and hooks, which are not among `children`. */
  sidePods: readonly PodView[];
  /** By node name or subject, where the last create in this attempt was refused. */
  createRefusals: ReadonlyMap<string, Refusal>;
  /** By node name, where the last write to the node was refused. */
  patchRefusals: ReadonlyMap<string, Refusal>;
  /** By node name, once the node's pods have been listed in this attempt. */
  drains: ReadonlyMap<string, DrainProgress>;
  /** The answers to the polls that the last decision asked for. */
  findings: ReadonlyMap<string, Finding>;
  /** Nodes that other runs are taking out of service, although `nodes` may not show that yet. */
  leaving: ReadonlySet<string>;
  isNamespaceDeleted: boolean;
  /** The other runs in the namespace that name the same lock. Each is as fresh as `run`. */
  rivals: readonly ClusterJob[];
}

/**
 * Whether the stored status shows that a stop has put this node back to Waiting, or kept it there. If the node has a
 * claim, that is only left to be released.
 */
export function isWithdrawn(node: string, { spec, status }: ClusterJob): boolean {
  const hasStopped = status?.attempt === spec.attempt && status.progress?.stop !== undefined;
  return spec.maintenance !== undefined && hasStopped && storedResults(status).get(node)?.state === "Waiting";
}

export function nodesClaimedBy({ run, nodes }: Snapshot): ClaimedNode[] {
  if (!run.spec.maintenance) return [];
  return [...nodes.values()].filter((node) => isClaimedBy(node, run.metadata.uid));
}
