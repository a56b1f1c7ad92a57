import { setTimeout as sleep } from "node:timers/promises";
import { ClusterJob } from "../../api/cluster-job.js";
import { type Client, UserError } from "../../kit/index.js";
import { attemptHasEnded } from "../../run/status/conditions.js";
import { listNames } from "../../run/status/messages.js";
import { readResults } from "../../run/status/results.js";
import { followLogs } from "./follow.js";
import { printLogs } from "./print.js";
import { logSaver } from "./save.js";
import { type NodeFilter, startedNodes } from "./selection.js";

const SHORTEST_PAUSE_MS = 500;

interface ShowOptions extends NodeFilter {
  follow?: boolean;
  dedupe?: boolean;
  outputDir?: string;
  signal: AbortSignal;
}

/** Prints, follows or saves logs. Resolves to false if one could not be fetched. */
export async function showLogs(client: Client, run: ClusterJob, options: ShowOptions): Promise<boolean> {
  const { follow, outputDir, nodes = [], failed, signal } = options;
  const results = readResults(run.status?.results);
  const unknown = nodes.filter((node) => !results.has(node));
  if (results.size > 0 && unknown.length > 0) {
    throw new UserError(`The run has no node ${listNames(unknown)}. Choose from ${listNames([...results.keys()])}.`);
  }
  if ((!follow || attemptHasEnded(run)) && startedNodes(run, options).size === 0) {
    console.error(`No ${nodes.length > 0 ? "such " : ""}node has ${failed ? "failed" : "started"}.`);
    return true;
  }
  const versions = follow ? versionsOf(client, run, signal) : undefined;
  if (outputDir === undefined) {
    return versions ? followLogs(client, versions, options) : printLogs(client, run, options);
  }
  const saver = await logSaver(client, outputDir, { ...options, unfinished: !follow });
  for await (const version of versions ?? [run]) saver.save(version);
  await saver.done();
  return true;
}

/** Polls the run and yields each reading, until its attempt has ended. */
async function* versionsOf(client: Client, first: ClusterJob, signal: AbortSignal): AsyncGenerator<ClusterJob> {
  for (let run = first; ; ) {
    const began = Date.now();
    yield run;
    if (attemptHasEnded(run)) return;
    // Pause in proportion to the time that the round took, so that a large run does not overload the API server.
    const pause = Math.max(SHORTEST_PAUSE_MS, 3 * (Date.now() - began));
    await sleep(pause, undefined, { signal }).catch(() => signal.throwIfAborted());
    const next = await client.find(ClusterJob, first.metadata);
    if (next?.metadata.uid !== first.metadata.uid) throw new UserError("The run was deleted, and its logs with it.");
    run = next;
  }
}
