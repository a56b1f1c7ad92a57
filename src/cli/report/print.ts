import { ClusterJob } from "../../api/cluster-job.js";
import { SETUP_LABEL } from "../../api/names.js";
import { NodeSetup } from "../../api/node-setup.js";
import { type Client, controllerOf, isForbidden, isNotFound, UserError } from "../../kit/index.js";
import { readRecord } from "../../run/controller/records/pages.js";
import { listNames } from "../../run/status/messages.js";
import { purposeOf, viewSetupRun } from "../../setup/state/run-view.js";
import { runsOf } from "../lookup/cron-jobs.js";
import { objectNamed } from "../lookup/named.js";
import { warn } from "../view/warnings.js";
import { NOT_PERMITTED, renderPage } from "./page.js";

export async function printPage(client: Client, name: string): Promise<void> {
  const run = await runNamed(client, name);
  if (run.metadata.name !== name) console.error(`Reporting on the run ${run.metadata.name}.`);
  // The record is read after the run, so it has an entry for every result in status.
  const record = await readRecord(client, run).catch((error: unknown) => {
    // An installation from before records has no such kind.
    if (isNotFound(error)) return { entries: new Map(), outputs: new Map() };
    if (!isForbidden(error)) throw error;
    warn(NOT_PERMITTED);
    return undefined;
  });
  console.log(renderPage(run, record, Date.now()));
}

async function runNamed(client: Client, name: string): Promise<ClusterJob> {
  const { run, cronJob, setup } = await objectNamed(client, name);
  if (run) return run;
  if (setup) return latestRollout(client, setup);
  const latest = (await runsOf(client, cronJob)).at(-1);
  if (latest) return latest;
  throw new UserError(
    `ClusterCronJob ${name} has no run to report on.\nStart one with \`clusterjob trigger ${name}\`.`,
  );
}

async function latestRollout(client: Client, { metadata }: NodeSetup): Promise<ClusterJob> {
  const selection = { namespace: metadata.namespace, labelSelector: `${SETUP_LABEL}=${metadata.name}` };
  const newestFirst = (await client.list(ClusterJob, selection))
    .filter((run) => controllerOf(run, NodeSetup)?.uid === metadata.uid)
    .sort((a, b) => viewSetupRun(b).sequence - viewSetupRun(a).sequence);
  const rollout = newestFirst.find((run) => purposeOf(run)?.lane === "rollout");
  if (rollout) return rollout;
  const names = newestFirst.map((run) => run.metadata.name);
  const next = names.length > 0 ? `Name one of its other runs: ${listNames(names)}.` : "It has no other run either.";
  throw new UserError(`NodeSetup ${metadata.name} has no rollout to report on.\n${next}`);
}
