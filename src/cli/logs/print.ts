import { setMaxListeners } from "node:events";
import type { Readable } from "node:stream";
import type { ClusterJob } from "../../api/cluster-job.js";
import type { Client } from "../../kit/index.js";
import { printDistinct } from "./distinct.js";
import { printLines } from "./lines.js";
import { MissingLogs } from "./missing.js";
import { type NodeFilter, startedNodes, type Tasks } from "./selection.js";
import { CONCURRENT_LOGS, captionOf, findSources, type LogSource, openLog } from "./sources.js";

interface PrintOptions {
  dedupe?: boolean;
  signal: AbortSignal;
}

/**
 * Prints the nodes' logs in plan order, and lists the nodes without a log on standard error. Resolves to false if a log
 * could not be fetched. A log that no longer exists is not a failure.
 */
export function printLogs(client: Client, run: ClusterJob, options: NodeFilter & PrintOptions): Promise<boolean> {
  return printTaskLogs(client, startedNodes(run, options), options);
}

/** Like `printLogs`, for nodes that may be in different runs. */
export async function printTaskLogs(client: Client, tasks: Tasks, { dedupe, signal }: PrintOptions): Promise<boolean> {
  setMaxListeners(0, signal);
  const missing = new MissingLogs();
  const sources = missing.sourcesFor(await findSources(client, tasks, signal), tasks.keys());
  await (dedupe ? printDistinct : printInOrder)(client, sources, missing, signal);
  missing.print();
  return !missing.failed;
}

async function printInOrder(
  client: Client,
  sources: LogSource[],
  missing: MissingLogs,
  signal: AbortSignal,
): Promise<void> {
  // The next few logs are opened early to save time. They are not read before their turn, so memory stays small.
  const opened: { source: LogSource; log: Promise<Readable> }[] = [];
  const printNext = async () => {
    const next = opened.shift();
    if (!next) return;
    try {
      await printLines(await next.log, captionOf(next.source), signal);
    } catch (error) {
      signal.throwIfAborted();
      missing.addError(next.source, error);
    }
  };
  for (const source of sources) {
    const log = openLog(client, source, { signal });
    // Avoid an unhandled rejection. `printNext` reports the error when it gets to this log.
    log.catch(() => {});
    if (opened.push({ source, log }) === CONCURRENT_LOGS) await printNext();
  }
  while (opened.length > 0) await printNext();
}
