import { ClusterJob } from "../../api/cluster-job.js";
import type { Client } from "../../kit/index.js";
import { getOrExplain } from "./errors.js";

export function getRun(client: Client, name: string): Promise<ClusterJob> {
  return getOrExplain(client, ClusterJob, name);
}

/** The nodes of all the run's groups, in order. */
export function plannedNodes({ status }: ClusterJob): string[] {
  return status?.nodeGroups?.flatMap(({ nodes }) => nodes) ?? [];
}

/** The names of the hooks that have a call under way. */
export function pendingHooks({ status }: ClusterJob): string[] {
  return [...new Set(status?.hooks?.flatMap(({ name, state }) => (state === "Pending" ? name : [])))];
}
