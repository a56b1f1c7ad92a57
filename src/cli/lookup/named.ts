import { ClusterCronJob } from "../../api/cluster-cron-job.js";
import { ClusterJob } from "../../api/cluster-job.js";
import { NodeSetup } from "../../api/node-setup.js";
import type { Client } from "../../kit/index.js";
import { getOrExplain, ignoreUnavailable } from "./errors.js";
import { getRun } from "./runs.js";

type Named =
  | { run: ClusterJob; cronJob?: never; setup?: never }
  | { run?: never; cronJob: ClusterCronJob; setup?: never }
  | { run?: never; cronJob?: never; setup: NodeSetup };

const SETUP_PREFIX = /^(nsu|nodesetups?)\//i;

/**
 * The object that a command's argument names. `nsu/NAME` is a NodeSetup. A bare name is a run's or, if there is none, a
 * cron job's, or else a NodeSetup's. Throws if it is nobody's.
 */
export async function objectNamed(client: Client, argument: string): Promise<Named> {
  const name = argument.replace(SETUP_PREFIX, "");
  if (name !== argument) return { setup: await getOrExplain(client, NodeSetup, name) };
  const [cronJob, setup] = await Promise.all([
    client.get(ClusterCronJob, { name }).catch(ignoreUnavailable),
    client.get(NodeSetup, { name }).catch(ignoreUnavailable),
  ]);
  const other = cronJob ? { cronJob } : setup && { setup };
  if (other && !(await client.find(ClusterJob, { name }))) return other;
  return { run: await getRun(client, name) };
}
