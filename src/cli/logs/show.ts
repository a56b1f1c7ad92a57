import type { ClusterCronJob } from "../../api/cluster-cron-job.js";
import { ClusterJob } from "../../api/cluster-job.js";
import { sanitizeLine } from "../../kit/commands/sanitize.js";
import { type Client, UserError } from "../../kit/index.js";
import { attemptHasEnded } from "../../run/status/conditions.js";
import { listNames } from "../../run/status/messages.js";
import { readResults } from "../../run/status/results.js";
import { runsOf } from "../lookup/cron-jobs.js";
import { plannedNodes } from "../lookup/runs.js";
import { logPrinter, type PrintOptions } from "./print.js";
import { pauseAfter, retryDuringOutage } from "./read/reader.js";
import { cachedRecordOf } from "./read/recorded.js";
import { type NodeFilter, startedNodes, type Tasks } from "./read/selection.js";
import { logSaver } from "./save.js";

export interface ShowOptions extends NodeFilter, PrintOptions {
  attempt?: number;
  outputDir?: string;
}

/** One look at a run or a NodeSetup. */
export interface Reading {
  tasks: Tasks;
  /** Takes the next look. It is absent once there is nothing more to follow. */
  next?: () => Promise<Reading>;
}

/** Says on standard error which run that is. */
export async function latestRunOf(client: Client, cronJob: ClusterCronJob): Promise<ClusterJob> {
  const { name } = cronJob.metadata;
  const run = (await runsOf(client, cronJob)).at(-1);
  if (!run) throw new UserError(`ClusterCronJob ${name} has no runs.\nStart one with \`clusterjob trigger\`.`);
  console.error(`The latest run of ${name} is ${run.metadata.name}.`);
  return run;
}

/** Prints, follows or saves a run's logs. Resolves to false if one could not be fetched. */
export async function showLogs(client: Client, run: ClusterJob, options: ShowOptions): Promise<boolean> {
  const results = readResults(run.status?.results);
  const unknown = options.nodes?.filter((node) => !results.has(node)) ?? [];
  if (results.size > 0 && unknown.length > 0) {
    throw new UserError(`The run has no node ${listNames(unknown)}. Choose from ${listNames([...results.keys()])}.`);
  }
  const { attempt } = options;
  const first =
    attempt !== undefined
      ? { tasks: await tasksOfAttempt(client, run, attempt, options) }
      : readingOf(client, run, options);
  return showReadings(client, first, options);
}

/** The nodes that ran in this attempt. Status has only each node's latest result, so most come from the record. */
async function tasksOfAttempt(client: Client, run: ClusterJob, attempt: number, filter: NodeFilter): Promise<Tasks> {
  if (attempt < 1 || attempt > run.spec.attempt) {
    throw new UserError(`The run has no attempt ${attempt}. Its latest is ${run.spec.attempt}.`);
  }
  const record = await cachedRecordOf(client, run);
  const entries = typeof record === "string" ? undefined : record.entries;
  if (!entries) console.error(sanitizeLine(`Only pods are read, because ${record}.`));
  const started = startedNodes(run);
  const tasks: Tasks = new Map();
  for (const node of new Set([...plannedNodes(run), ...(entries?.keys() ?? [])])) {
    const latest = started.get(node);
    const isCurrent = latest?.attempt === attempt || !entries?.size;
    const result = isCurrent ? latest?.result : entries.get(node)?.find((entry) => entry.attempt === attempt);
    if (!result || result.state === "Skipped" || (filter.failed && result.state !== "Failed")) continue;
    if (filter.nodes?.includes(node) ?? true) tasks.set(node, { run, result, attempt });
  }
  return tasks;
}

function readingOf(client: Client, run: ClusterJob, filter: NodeFilter): Reading {
  async function next(): Promise<Reading> {
    const found = await client.find(ClusterJob, run.metadata);
    if (found?.metadata.uid !== run.metadata.uid) throw new UserError("The run was deleted, and its logs with it.");
    return readingOf(client, found, filter);
  }
  return { tasks: startedNodes(run, filter), next: attemptHasEnded(run) ? undefined : next };
}

/** Resolves to false if a log could not be fetched, or was not saved whole. */
export async function showReadings(client: Client, first: Reading, options: ShowOptions): Promise<boolean> {
  const { follow, outputDir, nodes = [], failed, signal } = options;
  if (!(follow && first.next) && first.tasks.size === 0) {
    console.error(`No ${nodes.length > 0 ? "such " : ""}node has ${failed ? "failed" : "started"}.`);
    return true;
  }
  const collector = await (outputDir === undefined ? logPrinter(client, options) : logSaver(client, outputDir, signal));
  try {
    let reading = first;
    for (let began = Date.now(); follow && reading.next; ) {
      collector.follow(reading.tasks);
      await pauseAfter(began, signal);
      signal.throwIfAborted();
      const { next } = reading;
      reading = await retryDuringOutage(() => {
        began = Date.now();
        return next();
      }, signal);
    }
    return await collector.finish(reading.tasks);
  } finally {
    await collector.close();
  }
}
