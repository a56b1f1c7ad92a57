import { ClusterCronJob } from "../../api/cluster-cron-job.js";
import { ClusterJob } from "../../api/cluster-job.js";
import type { NodeSetup } from "../../api/node-setup.js";
import type { Client } from "../../kit/index.js";
import { ignoreUnavailable } from "./errors.js";
import { setupNamed } from "./node-setups.js";
import { getRun } from "./runs.js";

export type Named =
  | { run: ClusterJob; cronJob?: never; setup?: never }
  | { run?: never; cronJob: ClusterCronJob; setup?: never }
  | { run?: never; cronJob?: never; setup: NodeSetup };

/** A bare name is a run's or, if there is none, a cron job's, or else a NodeSetup's. Throws if it is nobody's. */
export async function objectNamed(client: Client, name: string): Promise<Named> {
  const setup = await setupNamed(client, name);
  if (setup) return { setup };
  const cronJob = await client.get(ClusterCronJob, { name }).catch(ignoreUnavailable);
  if (cronJob && !(await client.find(ClusterJob, { name }))) return { cronJob };
  return { run: await getRun(client, name) };
}
