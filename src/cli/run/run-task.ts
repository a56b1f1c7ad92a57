import { setTimeout as sleep } from "node:timers/promises";
import type { Command } from "commander";
import { ClusterJob } from "../../api/cluster-job.js";
import type { ConnectOptions } from "../../kit/client/kubeconfig.js";
import { interruption } from "../../kit/commands/interruption.js";
import { sanitizeForTerminal } from "../../kit/commands/sanitize.js";
import { withClient } from "../../kit/commands/with-client.js";
import { serializeOne } from "../../kit/core/serialize.js";
import {
  ApiError,
  type Client,
  isAlreadyExists,
  isNotFound,
  isOutcomeUnknown,
  messageOf,
  UserError,
} from "../../kit/index.js";
import { attemptHasEnded } from "../../run/status/conditions.js";
import { hooksAwaitedUntil } from "../../run/status/hooks.js";
import { listNames } from "../../run/status/messages.js";
import { manifestFrom, type RunManifest } from "../input/manifest.js";
import { logPrinter } from "../logs/print.js";
import { logSaver } from "../logs/save.js";
import { startedNodes, type Tasks } from "../logs/selection.js";
import type { LogCollector } from "../logs/spool.js";
import { explainMissingCrd, nextCommand } from "../lookup/runs.js";
import { checkExcludedNodes } from "../plan/excluded-nodes.js";
import { checkGroupLabel } from "../plan/group-label.js";
import { userOf, withCreationNote } from "../steer/notes.js";
import { followRun } from "../view/follow.js";
import { healthLines } from "../view/health.js";
import { printReport, recordOf } from "../view/history.js";
import { paragraphs } from "../view/layout.js";
import type { Format } from "../view/report.js";
import { headlineOf, resultLines, summaryOf } from "../view/summary.js";
import { duration } from "../view/wording.js";
import { confirmRun } from "./confirm.js";

const HOOK_POLL_MS = 500;

interface Flags {
  filename?: string[];
  by?: string;
  exclude?: string[];
  detach?: boolean;
  dryRun?: boolean;
  output?: Format;
  outputDir?: string;
  failOnSkip?: boolean;
  rm?: boolean;
  yes?: boolean;
}

async function create(client: Client, manifest: RunManifest): Promise<ClusterJob> {
  const { name, namespace } = manifest.metadata;
  try {
    const noted = await withCreationNote(client, manifest);
    return await client.create(ClusterJob, noted).catch((error) => explainMissingCrd(error, client));
  } catch (error) {
    if (isAlreadyExists(error)) {
      throw new UserError(
        `A ClusterJob "${name}" exists in namespace ${namespace}.\nChoose another name, or retry or delete that one.`,
      );
    }
    if (isNotFound(error)) throw new UserError(`${messageOf(error)}.\nCreate it, or choose another with -n.`);
    if (!isOutcomeUnknown(error) || (!(error instanceof ApiError) && /ECONNREFUSED|ENOTFOUND/.test(messageOf(error))))
      throw error;
    // The create may have succeeded, and then repeating the command would run the task twice on every node.
    throw new UserError(
      `${messageOf(error)}\nThe run may exist all the same: check \`clusterjob status\` before you try again.`,
    );
  }
}

async function runToEnd(client: Client, manifest: RunManifest, flags: Flags, program: Command): Promise<void> {
  const signal = interruption();
  // This checks that the folder can be written before anything runs.
  const logs = await collectorFor(client, flags, signal);
  await followToEnd(client, manifest, flags, program, { logs, signal }).finally(logs?.close);
}

async function collectorFor(client: Client, flags: Flags, signal: AbortSignal): Promise<LogCollector | undefined> {
  if (flags.outputDir !== undefined) return logSaver(client, flags.outputDir, signal);
  if (!flags.output) return logPrinter(client, { signal });
  // Standard output is for the results, and after --rm there is no other way to learn why a node failed.
  return flags.rm ? logPrinter(client, { signal, to: process.stderr }) : undefined;
}

async function followToEnd(
  client: Client,
  manifest: RunManifest,
  flags: Flags,
  program: Command,
  { logs, signal }: { logs?: LogCollector; signal: AbortSignal },
): Promise<void> {
  const isSaving = flags.outputDir !== undefined;
  const tasksOf = (run: ClusterJob) => startedNodes(run, { failed: flags.output && !isSaving });
  const created = await create(client, manifest);
  console.error(`Created ClusterJob ${created.metadata.name} in namespace ${created.metadata.namespace}.`);
  const run = await followRun(client, created, { signal, onChange: (run) => logs?.follow(tasksOf(run)) }).catch(
    (error) => {
      if (!signal.aborted) throw error;
      throw new UserError(`Detached. The run goes on.\nTo end it: ${nextCommand(program, created, "cancel")}`);
    },
  );

  const hasUnwantedSkips = flags.failOnSkip && (run.status?.nodeCounts?.skipped ?? 0) > 0;
  if (run.status?.phase !== "Completed" || hasUnwantedSkips) process.exitCode = 1;

  const collected = !logs || (await (isSaving ? finishSaving(logs, tasksOf(run)) : logs.finish(tasksOf(run))));
  const last = flags.rm && collected ? await awaitHooks(client, run, signal) : run;
  const cause = whyKept(last, collected, signal);
  const isKept = !flags.rm || cause !== undefined;
  if (flags.output) printReport(last, flags.output, await recordOf(client, last));
  else
    console.log(isKept ? summaryOf(last, program) : paragraphs(headlineOf(last), resultLines(last), healthLines(last)));
  if (!isKept) await client.delete(ClusterJob, run.metadata, { uid: run.metadata.uid }).catch(ignoreNotFound);
  else if (flags.rm) console.error(`The run is kept, because ${cause}.`);
  if (signal.aborted) process.exitCode = 2;
}

/** Its TTL may have deleted the run while we waited for its hooks. */
function ignoreNotFound(error: unknown): void {
  if (!isNotFound(error)) throw error;
}

function whyKept(run: ClusterJob, collected: boolean, signal: AbortSignal): string | undefined {
  if (!collected) return "some of its logs could not be collected";
  if (!attemptHasEnded(run)) return "someone has retried it";
  return signal.aborted ? "this command was interrupted" : undefined;
}

/** Deleting a run would end its hooks. Resolves with the run as last seen, also after an interruption. */
async function awaitHooks(client: Client, ended: ClusterJob, signal: AbortSignal): Promise<ClusterJob> {
  const isAwaited = (run: ClusterJob) => hooksAwaitedUntil(run) > Date.now() && attemptHasEnded(run) && !signal.aborted;
  if (!isAwaited(ended)) return ended;
  const names = new Set(ended.status?.hooks?.flatMap(({ name, state }) => (state === "Pending" ? name : [])));
  const longest = duration(hooksAwaitedUntil(ended) - Date.now());
  console.error(`Waiting up to ${longest} for hooks before the run is deleted: ${listNames([...names])}.`);
  let run = ended;
  while (isAwaited(run)) {
    await sleep(HOOK_POLL_MS);
    const found = await client.find(ClusterJob, run.metadata);
    if (found?.metadata.uid !== run.metadata.uid) break;
    run = found;
  }
  return run;
}

/** Reports an error instead of throwing it, so that the results are still printed. */
async function finishSaving(saver: LogCollector, tasks: Tasks): Promise<boolean> {
  const isWhole = await saver.finish(tasks).catch((error) => {
    console.error(`error: ${sanitizeForTerminal(messageOf(error))}`);
    return false;
  });
  if (!isWhole) process.exitCode = 2;
  return isWhole;
}

export async function runTask(program: Command, command: Command): Promise<void> {
  const flags = command.opts<Flags>();
  if (flags.dryRun) {
    const manifest = await manifestFrom(command, program.opts<ConnectOptions>().namespace);
    process.stdout.write(serializeOne(manifest, flags.output ?? "yaml"));
    return;
  }
  await withClient(program, async (client) => {
    void userOf(client);
    const manifest = await manifestFrom(command, client.namespace);
    await checkGroupLabel(client, manifest, flags);
    await checkExcludedNodes(client, flags);
    if (!flags.yes) await confirmRun(client, manifest, flags.filename?.[0] === "-");
    if (!flags.detach) return runToEnd(client, manifest, flags, program);

    const run = await create(client, manifest);
    if (flags.output) printReport(run, flags.output);
    else console.log(run.metadata.name);
    console.error(`Next: ${nextCommand(program, run, "status", "--watch")}`);
  });
}
