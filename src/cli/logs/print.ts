import { setMaxListeners } from "node:events";
import type { Readable } from "node:stream";
import type { ClusterJob } from "../../api/cluster-job.js";
import type { Client } from "../../kit/index.js";
import { printDistinct } from "./distinct.js";
import { Gaps } from "./gaps.js";
import { printLines } from "./lines.js";
import { begunNodes, type NodeFilter } from "./selection.js";
import { CONCURRENT_LOGS, findSources, type LogSource, labelOf, openLog } from "./sources.js";

/**
 * Prints the nodes' logs in plan order, and on standard error the nodes that gave none.
 * Resolves to false if a log could not be fetched, and true if all were printed or are gone.
 */
export async function printLogs(
  client: Client,
  run: ClusterJob,
  { dedupe, signal, ...filter }: NodeFilter & { dedupe?: boolean; signal: AbortSignal },
): Promise<boolean> {
  setMaxListeners(0, signal);
  const gaps = new Gaps();
  const sources = gaps.among(await findSources(client, run, signal), begunNodes(run, filter).keys());
  await (dedupe ? printDistinct : printInOrder)(client, sources, gaps, signal);
  gaps.print();
  return !gaps.failed;
}

async function printInOrder(client: Client, sources: LogSource[], gaps: Gaps, signal: AbortSignal): Promise<void> {
  // Logs that are opened ahead of their turn wait unread, in the network's buffers.
  const opened: { source: LogSource; log: Promise<Readable> }[] = [];
  const printNext = async () => {
    const next = opened.shift();
    if (!next) return;
    try {
      await printLines(await next.log, labelOf(next.source), signal);
    } catch (error) {
      signal.throwIfAborted();
      gaps.addError(next.source, error);
    }
  };
  for (const source of sources) {
    const log = openLog(client, source, { signal });
    // A failure is reported at its turn.
    log.catch(() => {});
    if (opened.push({ source, log }) === CONCURRENT_LOGS) await printNext();
  }
  while (opened.length > 0) await printNext();
}
