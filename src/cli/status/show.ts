import type { Command } from "commander";
import { ClusterCronJob } from "../../api/cluster-cron-job.js";
import { ClusterJob } from "../../api/cluster-job.js";
import { interruption } from "../../kit/commands/interruption.js";
import { type Client, hasCode, UserError } from "../../kit/index.js";
import { runsOf } from "../lookup/cron-jobs.js";
import { explainMissingCrd, getRun } from "../lookup/runs.js";
import { followRun } from "../view/follow.js";
import { type Format, printReport, reportOf, serializeReport } from "../view/report.js";
import { summaryOf } from "../view/summary.js";
import { detailOf, tableOfRuns } from "../view/tables.js";
import { detailOfCronJob, tableOfCronJobs } from "./cron-jobs.js";

export interface StatusFlags {
  allNamespaces?: boolean;
  output?: Format;
  watch?: boolean;
}

/** `status` still shows runs if the user may not read cron jobs, or if their CRD is not installed. */
function ignoreUnavailable(error: unknown): undefined {
  if (!hasCode(error, 403, 404)) throw error;
}

export async function showAll(client: Client, { allNamespaces = false, output }: StatusFlags): Promise<void> {
  const selection = allNamespaces ? {} : { namespace: client.namespace };
  const runs = await client.list(ClusterJob, selection).catch((error) => explainMissingCrd(error, client));
  if (output) return console.log(serializeReport(runs.map(reportOf), output));
  const cronJobs = (await client.list(ClusterCronJob, selection).catch(ignoreUnavailable)) ?? [];
  const tables = [];
  if (runs.length > 0) tables.push(tableOfRuns(runs, allNamespaces, Date.now()));
  if (cronJobs.length > 0) tables.push(tableOfCronJobs(cronJobs, allNamespaces, Date.now()));
  if (tables.length > 0) console.log(tables.join("\n\n"));
  else if (allNamespaces) console.error("There are no runs in any namespace.");
  else console.error(`There are no runs in namespace ${client.namespace}. Add -A to look in all namespaces.`);
}

/** Shows the run of that name or, if there is none, the cron job. */
export async function showNamed(program: Command, client: Client, name: string, flags: StatusFlags): Promise<void> {
  const cronJob = await client.get(ClusterCronJob, { name }).catch(ignoreUnavailable);
  if (!cronJob || (await client.find(ClusterJob, { name }))) return showRun(program, client, name, flags);
  if (flags.watch || flags.output) {
    throw new UserError(
      `${name} is a ClusterCronJob, and --watch and -o take a run.\nLeave them out to list its runs.`,
    );
  }
  console.log(detailOfCronJob(cronJob, await runsOf(client, cronJob), Date.now()));
}

async function showRun(program: Command, client: Client, name: string, flags: StatusFlags): Promise<void> {
  let run = await getRun(client, name);
  if (flags.watch) {
    run = await followRun(client, run, { signal: interruption() });
    if (run.status?.phase === "Failed") process.exitCode = 1;
  }
  if (flags.output) printReport(run, flags.output);
  else console.log(flags.watch ? summaryOf(run, program) : detailOf(run, program));
}
