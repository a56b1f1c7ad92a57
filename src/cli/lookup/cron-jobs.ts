import type { ClusterCronJob } from "../../api/cluster-cron-job.js";
import { ClusterJob } from "../../api/cluster-job.js";
import { CRON_LABEL } from "../../api/names.js";
import { sanitizeLine } from "../../kit/commands/sanitize.js";
import type { Client } from "../../kit/index.js";

/** The runs of a cron job that still exist, oldest first. */
export async function runsOf(client: Client, { metadata }: ClusterCronJob): Promise<ClusterJob[]> {
  const selection = { namespace: metadata.namespace, labelSelector: `${CRON_LABEL}=${metadata.name}` };
  return (await client.list(ClusterJob, selection))
    .filter((run) => run.metadata.ownerReferences?.some(({ uid }) => uid === metadata.uid))
    .sort((a, b) => a.metadata.creationTimestamp.localeCompare(b.metadata.creationTimestamp));
}

/** Why the cron job cannot start runs, if it cannot. */
export function stallOf({ status }: ClusterCronJob): { reason: string; cause: string } | undefined {
  const stalled = status?.conditions?.find((condition) => condition.type === "Stalled" && condition.status === "True");
  if (!stalled) return undefined;
  return { reason: sanitizeLine(stalled.reason), cause: sanitizeLine(`${stalled.reason}: ${stalled.message}`) };
}
