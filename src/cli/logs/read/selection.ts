import type { ClusterJob } from "../../../api/cluster-job.js";
import type { Result } from "../../../api/cluster-job-status.js";
import { readResults } from "../../../run/status/results.js";
import { plannedNodes } from "../../lookup/runs.js";

export interface NodeFilter {
  /** Default: every node. */
  nodes?: string[];
  failed?: boolean;
}

/** The run whose log is wanted, and the node's result in it. */
export interface Task {
  run: ClusterJob;
  result: Pick<Result, "state" | "reason" | "exitCode">;
  /** Default: the latest in which the node ran. */
  attempt?: number;
}

/** By node name. */
export type Tasks = Map<string, Task>;

/** The nodes that match the filter and have started, in plan order. */
export function startedNodes(run: ClusterJob, { nodes, failed }: NodeFilter = {}): Tasks {
  const { status } = run;
  const results = readResults(status?.results);
  const named = nodes && new Set(nodes);
  const states = failed ? ["Failed"] : ["Running", "Succeeded", "Failed"];
  const started: Tasks = new Map();
  for (const node of plannedNodes(run)) {
    const result = results.get(node);
    if (result && states.includes(result.state) && (!named || named.has(node))) {
      started.set(node, { run, result, attempt: result.state === "Running" ? status?.attempt : undefined });
    }
  }
  return started;
}
