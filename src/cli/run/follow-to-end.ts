import { setTimeout as sleep } from "node:timers/promises";
import type { Command } from "commander";
import { ClusterJob } from "../../api/cluster-job.js";
import { type Client, isNotFound } from "../../kit/index.js";
import { attemptHasEnded } from "../../run/status/conditions.js";
import { hooksAwaitedUntil } from "../../run/status/hooks.js";
import { listNames } from "../../run/status/messages.js";
import type { Fetcher } from "../fetch/fetcher.js";
import type { FollowFlags } from "../input/follow-flags.js";
import { logPrinter } from "../logs/print.js";
import { startedNodes, type Tasks } from "../logs/read/selection.js";
import { logSaver } from "../logs/save.js";
import type { LogCollector } from "../logs/spool.js";
import { pendingHooks } from "../lookup/runs.js";
import { healthLines } from "../view/health.js";
import { printReport, recordOf } from "../view/history.js";
import { paragraphs } from "../view/layout.js";
import { headlineOf, resultLines, summaryOf } from "../view/summary.js";
import { reportError } from "../view/warnings.js";
import { duration } from "../view/wording.js";
import { followAndAsk } from "./watch.js";

const HOOK_POLL_MS = 500;

interface Following {
  program: Command;
  flags: FollowFlags;
  signal: AbortSignal;
  logs?: LogCollector;
  files?: Fetcher;
}

/** It checks that --output-dir can be written, so call it before anything runs. */
export async function collectorFor(
  client: Client,
  flags: FollowFlags,
  signal: AbortSignal,
): Promise<LogCollector | undefined> {
  const { outputDir, output, dedupe, diff, rm } = flags;
  if (outputDir !== undefined) return logSaver(client, outputDir, signal);
  if (!output) return logPrinter(client, { signal, dedupe, diff });
  // Standard output is for the results, and after --rm there is no other way to learn why a node failed.
  return rm ? logPrinter(client, { signal, to: process.stderr }) : undefined;
}

/** Follows the run, collects its output and files, prints its results, and sets the exit code. */
export async function followToEnd(client: Client, started: ClusterJob, following: Following): Promise<void> {
  const { program, flags, signal, logs, files } = following;
  const isSaving = flags.outputDir !== undefined;
  const tasksOf = (run: ClusterJob) => startedNodes(run, { failed: flags.output && !isSaving });
  const run = await followAndAsk(client, started, {
    ...flags,
    program,
    signal,
    onChange(run) {
      logs?.follow(tasksOf(run));
      files?.follow(run);
    },
  });

  const hasUnwantedSkips = flags.failOnSkip && (run.status?.nodeCounts?.skipped ?? 0) > 0;
  if (run.status?.phase !== "Completed" || hasUnwantedSkips) process.exitCode = 1;
  if (files && !(await files.finish(run))) process.exitCode = 2;

  const collected = !logs || (await (isSaving ? finishSaving(logs, tasksOf(run)) : logs.finish(tasksOf(run))));
  const last = flags.rm && collected ? await awaitHooks(client, run, signal) : run;
  const cause = whyKept(last, collected, signal);
  const isKept = !flags.rm || cause !== undefined;
  // Without a blank line, the results would read as part of the last diff.
  if (flags.diff) console.log();
  if (flags.output) printReport(last, flags.output, await recordOf(client, last));
  else if (isKept) console.log(summaryOf(last, program, flags.standalone));
  else console.log(paragraphs(headlineOf(last), resultLines(last), healthLines(last)));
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
  const longest = duration(hooksAwaitedUntil(ended) - Date.now());
  console.error(`Waiting up to ${longest} for hooks before the run is deleted: ${listNames(pendingHooks(ended))}.`);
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
    reportError(error);
    return false;
  });
  if (!isWhole) process.exitCode = 2;
  return isWhole;
}
