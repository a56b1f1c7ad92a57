import type { ClusterJob } from "../../api/cluster-job.js";
import type { Result } from "../../api/cluster-job-status.js";
import { readResults } from "../../run/status/results.js";

export interface NodeFilter {
  /** Default: every node. */
  nodes?: string[];
  failed?: boolean;
}

/** The nodes that match the filter and have started, in plan order. */
export function startedNodes({ status }: ClusterJob, { nodes, failed }: NodeFilter = {}): Map<string, Result> {
  const results = readResults(status?.results);
  const named = nodes && new Set(nodes);
  const states = failed ? ["Failed"] : ["Running", "Succeeded", "Failed"];
  const started = new Map<string, Result>();
  for (const node of status?.nodeGroups?.flatMap((group) => group.nodes) ?? []) {
    const result = results.get(node);
    if (result && states.includes(result.state) && (!named || named.has(node))) started.set(node, result);
  }
  return started;
}
