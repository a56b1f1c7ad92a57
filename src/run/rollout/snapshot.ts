import type { ClusterJob } from "../../api/cluster-job.js";
import type { Cause } from "../../api/cluster-job-status.js";
import type { NodeView } from "../../nodes/view.js";
import type { DrainProgress } from "../maintenance/drain.js";
import type { Child } from "../task/child-view.js";

export interface Nodes {
  get(name: string): NodeView | undefined;
  values(): Iterable<NodeView>;
}

/** The API server's answer to a write that it did not carry out. */
export interface Refusal {
  message: string;
  /** Asking again cannot help. */
  permanent: boolean;
  retryAt: number;
}

/** All that a decision may depend on. Times are in milliseconds since the epoch. */
export interface Snapshot {
  /** Never older than the controller's last write to it. */
  run: ClusterJob;
  /** Never older than this run's last write to one of them. */
  nodes: Nodes;
  /** The run's Jobs and pods of every attempt, with those just created that no watch has shown yet. */
  children: readonly Child[];
  /** Of creates, by node name, for the current attempt. */
  refusals: ReadonlyMap<string, Refusal>;
  /** The answers to the last writes to nodes that were refused, by node name. */
  nodeRefusals: ReadonlyMap<string, Refusal>;
  /** By node name, once its drain has been looked at in the current attempt. */
  drains: ReadonlyMap<string, DrainProgress>;
  /** The other runs in the namespace that name the same lock, each as fresh as `run`. */
  rivals: readonly ClusterJob[];
  /** The latest warning Event about a child: the only record of some causes. */
  warningAbout(child: Child): Cause | undefined;
  /** Until then tasks count as starting or ending in quick succession, and work that can wait does. */
  busyUntil: number;
  now: number;
}
