import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import type { Command } from "commander";
import { ClusterCronJob } from "../../api/cluster-cron-job.js";
import { TRIGGER_ANNOTATION } from "../../api/names.js";
import { type Client, isNotFound, UserError } from "../../kit/index.js";
import { patchWithNote, userOf } from "../edit/notes.js";
import { runsOf } from "../lookup/cron-jobs.js";
import { explainMissingCrd } from "../lookup/errors.js";
import { nextCommand } from "../lookup/next-command.js";
import { showNamed } from "../status/show.js";

const TIMEOUT_MS = 5000;
const POLL_MS = 200;

/** Asks the controller for one run and reports the outcome. If a run starts, its name goes to standard output. */
export async function trigger(program: Command, client: Client, name: string, watch: boolean): Promise<void> {
  const value = randomUUID();
  let cronJob = await annotate(client, name, value);
  async function awaitHandling(withinMs: number): Promise<void> {
    for (const deadline = Date.now() + withinMs; isPending(cronJob) && Date.now() < deadline; ) {
      await sleep(POLL_MS);
      cronJob = await client.get(ClusterCronJob, { name });
    }
  }
  const pending = () => `The trigger of ${name} is still pending: ${describeDelay(cronJob)}.`;
  await awaitHandling(TIMEOUT_MS);
  if (watch && isPending(cronJob)) {
    console.error(`${pending()} Waiting for it.`);
    await awaitHandling(Infinity);
  }

  const run = (await runsOf(client, cronJob)).find(
    ({ metadata }) => metadata.annotations?.[TRIGGER_ANNOTATION] === value,
  );
  const next = `Next: ${nextCommand(program, cronJob, "status")}`;
  if (run) {
    console.log(run.metadata.name);
    console.error(`${name} started ${run.metadata.name}.`);
    if (watch) await showNamed(program, client, run.metadata.name, { watch });
    else console.error(`Next: ${nextCommand(program, run, "status", "--watch")}`);
  } else if (wasDropped(cronJob, value)) {
    throw new UserError(
      `The trigger was dropped: ${name} had an active run, and its concurrencyPolicy is Forbid.\n` +
        "Wait for that run or cancel it, and trigger again.",
    );
  } else if (cronJob.status?.lastHandledTrigger === value) {
    console.error(`${name} handled the trigger, but has no run for it now. Its Events say why.\n${next}`);
    // Nobody has seen the run succeed.
    if (watch) process.exitCode = 2;
  } else if (requestedTrigger(cronJob) === value) {
    console.error(`${pending()}\n${next}`);
  } else {
    throw new UserError(`Someone replaced or removed the trigger, and ${name} has no run for it.\n${next}`);
  }
}

const requestedTrigger = ({ metadata }: ClusterCronJob) => metadata.annotations?.[TRIGGER_ANNOTATION];

/** Also true while a later trigger than ours is pending, because the controller may still be serving ours. */
const isPending = (cronJob: ClusterCronJob): boolean =>
  requestedTrigger(cronJob) !== undefined && cronJob.status?.lastHandledTrigger !== requestedTrigger(cronJob);

function wasDropped({ spec, status }: ClusterCronJob, value: string): boolean {
  if (status?.lastDroppedTrigger === value) return true;
  // An older controller does not write lastDroppedTrigger.
  return status?.lastHandledTrigger === value && spec.concurrencyPolicy === "Forbid" && !!status.active?.length;
}

async function annotate(client: Client, name: string, value: string): Promise<ClusterCronJob> {
  void userOf(client);
  const annotations = { [TRIGGER_ANNOTATION]: value };
  try {
    const cronJob = await client
      .get(ClusterCronJob, { name })
      .catch((error) => explainMissingCrd(error, client, ClusterCronJob));
    return await patchWithNote(client, ClusterCronJob, cronJob, { action: "trigger", annotations });
  } catch (error) {
    if (!isNotFound(error)) throw error;
    throw new UserError(
      `There is no ClusterCronJob "${name}" in namespace ${client.namespace}.\nList them with \`clusterjob status -A\`.`,
    );
  }
}

function describeDelay(cronJob: ClusterCronJob): string {
  const replaces = cronJob.spec.concurrencyPolicy === "Replace" && cronJob.status?.active?.length;
  return replaces
    ? "the run that it replaces must end first"
    : "check that a controller is running, and look for a FailedCreate Event";
}
