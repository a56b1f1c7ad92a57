import type { Toleration } from "../../api/fields/template-parts.js";
import type { NodeSetup } from "../../api/node-setup.js";
import type { ObjectRef } from "../../kit/index.js";
import type { Nodes } from "../../run/rollout/state/snapshot.js";
import type { Lane, SetupRun } from "./run-view.js";

/** What a look at a node's pods showed. */
export interface Usage {
  /** A pod runs there that does not tolerate the startup taint. */
  inUse: boolean;
  at: number;
}

/** All that a decision about a NodeSetup may depend on. Times are in milliseconds since the epoch. */
export interface SetupSnapshot {
  ref: ObjectRef;
  /** Undefined once it is gone. Its runs may still have results to record. */
  setup?: NodeSetup;
  /** Every NodeSetup in the cluster that has a startup taint, this one included. */
  withTaints: readonly NodeSetup[];
  nodes: Nodes;
  /** Every run made under this name. None may be missing, though their versions may lag. */
  runs: readonly SetupRun[];
  /** By node UID. */
  usage: ReadonlyMap<string, Usage>;
  /** The tolerations of each of the controller's own pods. */
  operatorTolerations: readonly Toleration[][];
  /** The last request that the API server refused, until one of its kind succeeds. */
  refusal?: { reason: "CannotPatchNode" | "FailedCreate" | "FailedUpdate"; message: string };
  /** The lane of the last run that we tried to create, if that failed. */
  refusedLane?: Lane;
  now: number;
}
