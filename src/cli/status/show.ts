import type { Command } from "commander";
import { ClusterCronJob } from "../../api/cluster-cron-job.js";
import { ClusterJob } from "../../api/cluster-job.js";
import { NodeSetup } from "../../api/node-setup.js";
import { interruption } from "../../kit/commands/interruption.js";
import { sanitizeLine } from "../../kit/commands/sanitize.js";
import { type Client, UserError } from "../../kit/index.js";
import { holdsLock } from "../../run/rollout/lock.js";
import { runsOf } from "../lookup/cron-jobs.js";
import { explainMissingCrd, ignoreUnavailable } from "../lookup/errors.js";
import { objectNamed } from "../lookup/named.js";
import { activeRollout, stateOfSetup } from "../lookup/node-setups.js";
import { followAndAsk } from "../run/watch.js";
import { whileDriving } from "../standalone/drive.js";
import { printReport, recordOf, reportWithHistory } from "../view/history.js";
import { chunks } from "../view/layout.js";
import { type Format, serializeReport } from "../view/report.js";
import { summaryOf } from "../view/summary.js";
import { detailOf, tableOfRuns } from "../view/tables.js";
import { detailOfCronJob, tableOfCronJobs } from "./cron-jobs.js";
import { followSetup } from "./follow-setup.js";
import { detailOfSetup, reportOfSetup, tableOfSetups } from "./node-setups.js";

const RECORDS_AT_ONCE = 8;

export interface StatusFlags {
  allNamespaces?: boolean;
  output?: Format;
  watch?: boolean;
  standalone?: boolean;
}

export async function showAll(client: Client, { allNamespaces = false, output }: StatusFlags): Promise<void> {
  const selection = allNamespaces ? {} : { namespace: client.namespace };
  const runs = await client.list(ClusterJob, selection).catch((error) => explainMissingCrd(error, client));
  if (output) {
    const reports = [];
    // A few at a time, because each record can hold megabytes of output.
    for (const some of chunks(runs, RECORDS_AT_ONCE)) {
      reports.push(
        ...(await Promise.all(some.map(async (run) => reportWithHistory(run, await recordOf(client, run))))),
      );
    }
    return console.log(serializeReport(reports, output));
  }
  const cronJobs = (await client.list(ClusterCronJob, selection).catch(ignoreUnavailable)) ?? [];
  const setups = (await client.list(NodeSetup, selection).catch(ignoreUnavailable)) ?? [];
  const tables = [];
  if (runs.length > 0) tables.push(tableOfRuns(runs, allNamespaces, Date.now()));
  if (cronJobs.length > 0) tables.push(tableOfCronJobs(cronJobs, allNamespaces, Date.now()));
  if (setups.length > 0) tables.push(tableOfSetups(setups, allNamespaces, Date.now()));
  if (tables.length > 0) console.log(tables.join("\n\n"));
  else if (allNamespaces) console.error("There are no runs in any namespace.");
  else console.error(`There are no runs in namespace ${client.namespace}. Add -A to look in all namespaces.`);
}

export async function showNamed(program: Command, client: Client, name: string, flags: StatusFlags): Promise<void> {
  const { setup, cronJob, run } = await objectNamed(client, name);
  if (setup) return showSetup(program, client, setup, flags);
  if (run) return showRun(program, client, run, flags);
  if (flags.watch || flags.output) {
    throw new UserError(
      `${name} is a ClusterCronJob, and --watch and -o take a run.\nLeave them out to list its runs.`,
    );
  }
  console.log(detailOfCronJob(cronJob, await runsOf(client, cronJob), Date.now()));
}

async function showSetup(program: Command, client: Client, found: NodeSetup, flags: StatusFlags): Promise<void> {
  if (flags.standalone) {
    throw new UserError(
      `${found.metadata.name} is a NodeSetup, and --standalone drives one ClusterJob.\nInstall the operator: \`${program.name()} install\`.`,
    );
  }
  const setup = flags.watch ? await followSetup(program, client, found, interruption()) : found;
  if (flags.watch && stateOfSetup(setup) === "Stalled") process.exitCode = 1;
  const rollout = await activeRollout(client, setup).catch(ignoreUnavailable);
  if (flags.output) console.log(serializeReport(reportOfSetup(setup, rollout), flags.output));
  else console.log(detailOfSetup(setup, rollout, program));
}

/** A waiting run's status names only a run that is ahead of it. */
async function holderLine(client: Client, run: ClusterJob): Promise<string | undefined> {
  if (run.status?.progress?.behind === undefined) return undefined;
  const runs = await client.list(ClusterJob, { namespace: run.metadata.namespace }).catch(ignoreUnavailable);
  const holder = runs?.find((other) => other.spec.lockName === run.spec.lockName && holdsLock(other));
  return holder && sanitizeLine(`${holder.metadata.name} holds the lock.`);
}

async function showRun(program: Command, client: Client, found: ClusterJob, flags: StatusFlags): Promise<void> {
  const { watch, standalone, output } = flags;
  async function print(run: ClusterJob): Promise<void> {
    if (output) printReport(run, output, await recordOf(client, run));
    else console.log(watch ? summaryOf(run, program, standalone) : detailOf(run, program, await recordOf(client, run)));
  }
  if (!watch) {
    await print(found);
    const holder = output ? undefined : await holderLine(client, found);
    if (holder) console.log(`\n${holder}`);
    return;
  }
  await whileDriving(client, found, { standalone, program, signal: interruption() }, async (signal) => {
    const run = await followAndAsk(client, found, { standalone, program, signal });
    if (run.status?.phase === "Failed") process.exitCode = 1;
    await print(run);
  });
}
