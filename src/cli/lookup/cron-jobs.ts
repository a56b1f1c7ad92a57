import type { ClusterCronJob } from "../../api/cluster-cron-job.js";
import { ClusterJob } from "../../api/cluster-job.js";
import { oldestFirst, viewRun } from "../../cron/run-view.js";
import { sanitizeLine } from "../../kit/commands/sanitize.js";
import type { Client } from "../../kit/index.js";

/** The runs of a cron job that still exist, oldest first. */
export async function runsOf(client: Client, { metadata }: ClusterCronJob): Promise<ClusterJob[]> {
  return (await client.list(ClusterJob, { namespace: metadata.namespace }))
    .filter((run) => viewRun(run).ownerUid === metadata.uid)
    .sort((a, b) => oldestFirst(viewRun(a), viewRun(b)));
}

/** Why the cron job cannot start runs, if it cannot. */
export function stallOf({ status }: ClusterCronJob): { reason: string; cause: string } | undefined {
  const stalled = status?.conditions?.find((condition) => condition.type === "Stalled" && condition.status === "True");
  if (!stalled) return undefined;
  return { reason: sanitizeLine(stalled.reason), cause: sanitizeLine(`${stalled.reason}: ${stalled.message}`) };
}
