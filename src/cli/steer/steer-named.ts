// Finds out which kind a name stands for, makes the edit, and with --watch follows what comes of it.

import type { Command } from "commander";
import { ClusterCronJob } from "../../api/cluster-cron-job.js";
import type { ClusterJob } from "../../api/cluster-job.js";
import type { NodeSetup } from "../../api/node-setup.js";
import { sanitizeLine } from "../../kit/commands/sanitize.js";
import { withClient } from "../../kit/commands/with-client.js";
import { type Client, UserError } from "../../kit/index.js";
import * as setups from "../edit/node-setup.js";
import { patchWithNote, userOf } from "../edit/notes.js";
import * as runs from "../edit/run.js";
import { type Draft, draftFromFile } from "../input/file/manifest-file.js";
import { runsOf } from "../lookup/cron-jobs.js";
import { objectNamed } from "../lookup/named.js";
import { nextCommand } from "../lookup/next-command.js";
import { withKindInName } from "../lookup/node-setups.js";
import { checkStandalone } from "../standalone/drive.js";
import { showNamed } from "../status/show.js";
import { fetchesFiles } from "../task/fetch-step.js";

export type Verb = "pause" | "resume" | "approve" | "cancel" | "retry";

export interface SteerFlags {
  all?: boolean;
  filename?: string;
  dropFlags?: boolean;
  watch?: boolean;
  standalone?: boolean;
}

interface Request extends SteerFlags {
  program: Command;
  client: Client;
  verb: Verb;
  file?: Draft;
}

const RUN_EDITS: Record<Verb, (run: ClusterJob, request: Request) => runs.Edit> = {
  pause: runs.pause,
  resume: runs.resume,
  approve: (run, { all = false }) => runs.approve(run, all),
  cancel: runs.cancel,
  retry(run, { program, file, dropFlags }) {
    setups.refuseOwnedRun(program, run);
    if (!fetchesFiles(run) && !(file && fetchesFiles(file))) return runs.retry(run, file, dropFlags);
    throw new UserError(
      "The task waits for its files to be fetched, and after a retry nobody would collect them.\n" +
        `Use: ${nextCommand(program, run, "rerun", "--failed", "--waiting", "--output-dir", "DIR")}`,
    );
  },
};

/** Each resolves with what to tell the user. */
const SETUP_EDITS: Record<Verb, (setup: NodeSetup, request: Request) => Promise<string>> = {
  pause: (setup, { client }) => setups.pause(client, setup),
  resume: (setup, { client }) => setups.resume(client, setup),
  approve: (setup, { client, all = false }) => setups.approve(client, setup, all),
  cancel: (setup, { program, client }) => setups.refuseCancel(program, client, setup),
  retry: (setup, { client, file, watch }) => setups.retry(client, setup, { hasFile: file !== undefined, watch }),
};

export async function steerNamed(program: Command, verb: Verb, name: string, flags: SteerFlags): Promise<void> {
  const { filename, dropFlags, watch, standalone } = flags;
  if (dropFlags && filename === undefined) throw new UserError("--drop-flags needs -f. Give the file to use.");
  if (standalone && !watch)
    throw new UserError("--standalone needs --watch, since the run moves only while it is followed.");
  const file = filename === undefined ? undefined : await draftFromFile(filename, program);
  await withClient(program, async (client) => {
    void userOf(client);
    const request = { ...flags, program, client, verb, file };
    const { run, cronJob, setup } = await objectNamed(client, name);
    if (cronJob) return steerCronJob(cronJob, request);
    const { subject, message } = await (setup ? steerSetup(setup, request) : steerRun(run, request));
    console.error(`${subject.metadata.name} ${message}.`);
    if (watch) await showNamed(program, client, subject.metadata.name, flags);
    else console.error(`Next: ${nextCommand(program, subject, "status", "--watch")}`);
  });
}

async function steerRun(found: ClusterJob, request: Request) {
  const { client, verb, standalone } = request;
  const edit = RUN_EDITS[verb](found, request);
  if (standalone) await checkStandalone(client, found);
  const { run, message } = await runs.applyEdit(client, found, verb, edit);
  return { subject: run, message };
}

async function steerSetup(setup: NodeSetup, request: Request) {
  const subject = withKindInName(setup.metadata);
  if (request.standalone) {
    throw new UserError(`${subject.metadata.name} is a NodeSetup, which needs the operator. Leave out --standalone.`);
  }
  return { subject, message: await SETUP_EDITS[request.verb](setup, request) };
}

async function steerCronJob(cronJob: ClusterCronJob, { program, client, verb, watch }: Request): Promise<void> {
  const { name } = cronJob.metadata;
  if (verb !== "pause" && verb !== "resume") {
    const latest = (await runsOf(client, cronJob)).at(-1);
    const next = latest ? `For its latest: ${sanitizeLine(nextCommand(program, latest, verb))}` : "It has none.";
    throw new UserError(`${name} is a ClusterCronJob, and ${verb} takes one of its runs.\n${next}`);
  }
  if (watch) {
    const trigger = nextCommand(program, cronJob, "trigger", "--watch");
    throw new UserError(
      `${name} is a ClusterCronJob, and --watch takes a run.\nLeave it out, or start one: ${trigger}`,
    );
  }
  const patch = [{ op: "add", path: "/spec/suspend", value: verb === "pause" }];
  await patchWithNote(client, ClusterCronJob, cronJob, { action: verb, patch });
  const outcome =
    verb === "pause"
      ? "is paused. No tick starts a run, and active runs go on"
      : "is resumed. A tick that it has missed may start a run now";
  console.error(`${name} ${outcome}.\nNext: ${nextCommand(program, cronJob, "status")}`);
}
