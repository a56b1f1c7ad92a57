import { setTimeout as sleep } from "node:timers/promises";
import { ClusterJob } from "../../api/cluster-job.js";
import { type Client, UserError } from "../../kit/index.js";
import { attemptHasEnded } from "../../run/status/conditions.js";
import { listNames } from "../../run/status/messages.js";
import { readResults } from "../../run/status/results.js";
import { followLogs } from "./follow.js";
import { printTaskLogs } from "./print.js";
import { logSaver } from "./save.js";
import { type NodeFilter, startedNodes, type Tasks } from "./selection.js";

const SHORTEST_PAUSE_MS = 500;

export interface ShowOptions extends NodeFilter {
  follow?: boolean;
  dedupe?: boolean;
  outputDir?: string;
  signal: AbortSignal;
}

/** One look at a run or a NodeSetup. */
export interface Reading {
  tasks: Tasks;
  /** Takes the next look. It is absent once there is nothing more to follow. */
  next?(): Promise<Reading>;
}

/** Prints, follows or saves a run's logs. Resolves to false if one could not be fetched. */
export async function showLogs(client: Client, run: ClusterJob, options: ShowOptions): Promise<boolean> {
  const results = readResults(run.status?.results);
  const unknown = options.nodes?.filter((node) => !results.has(node)) ?? [];
  if (results.size > 0 && unknown.length > 0) {
    throw new UserError(`The run has no node ${listNames(unknown)}. Choose from ${listNames([...results.keys()])}.`);
  }
  return showReadings(client, readingOf(client, run, options), options);
}

function readingOf(client: Client, run: ClusterJob, filter: NodeFilter): Reading {
  async function next(): Promise<Reading> {
    const found = await client.find(ClusterJob, run.metadata);
    if (found?.metadata.uid !== run.metadata.uid) throw new UserError("The run was deleted, and its logs with it.");
    return readingOf(client, found, filter);
  }
  return { tasks: startedNodes(run, filter), next: attemptHasEnded(run) ? undefined : next };
}

/** Resolves to false if a log could not be fetched. */
export async function showReadings(client: Client, first: Reading, options: ShowOptions): Promise<boolean> {
  const { follow, outputDir, nodes = [], failed, signal } = options;
  if (!(follow && first.next) && first.tasks.size === 0) {
    console.error(`No ${nodes.length > 0 ? "such " : ""}node has ${failed ? "failed" : "started"}.`);
    return true;
  }
  const versions = follow ? versionsOf(first, signal) : undefined;
  if (outputDir === undefined) {
    return versions ? followLogs(client, versions, signal) : printTaskLogs(client, first.tasks, options);
  }
  const saver = await logSaver(client, outputDir, { signal, unfinished: !follow });
  for await (const tasks of versions ?? [first.tasks]) saver.save(tasks);
  await saver.done();
  return true;
}

/** Polls, and yields the tasks of each reading. */
async function* versionsOf(first: Reading, signal: AbortSignal): AsyncGenerator<Tasks> {
  for (let reading = first, began = Date.now(); ; ) {
    yield reading.tasks;
    if (!reading.next) return;
    // Pause in proportion to the time that the round took, so that a large run does not overload the API server.
    const pause = Math.max(SHORTEST_PAUSE_MS, 3 * (Date.now() - began));
    await sleep(pause, undefined, { signal }).catch(() => signal.throwIfAborted());
    began = Date.now();
    reading = await reading.next();
  }
}
