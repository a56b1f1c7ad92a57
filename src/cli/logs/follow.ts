import { setMaxListeners } from "node:events";
import pLimit from "p-limit";
import type { Client } from "../../kit/index.js";
import { printLines } from "./lines.js";
import { MissingLogs } from "./missing.js";
import type { Tasks } from "./selection.js";
import { captionOf, findSources, type LogSource, openLog } from "./sources.js";

// Following a log keeps a connection open until its task ends. Logs over the limit wait, and are then printed in full.
const CONCURRENT_FOLLOWS = 64;

/** Prints lines as the nodes write them, until `versions` ends. Resolves to false if a log could not be fetched. */
export async function followLogs(
  client: Client,
  versions: AsyncIterable<Tasks>,
  signal: AbortSignal,
): Promise<boolean> {
  setMaxListeners(0, signal);
  const missing = new MissingLogs();
  const limit = pLimit(CONCURRENT_FOLLOWS);
  const copies = new Map<string, { node: string; stop: AbortController; done: Promise<void> }>();
  const keyOf = ({ path, container, restarts }: LogSource) => `${path} ${container} ${restarts}`;
  let ended = false;

  async function copy(source: LogSource, stop: AbortSignal): Promise<void> {
    const follow = source.running && !ended;
    const until = follow ? AbortSignal.any([signal, stop]) : signal;
    try {
      await printLines(await openLog(client, source, { follow, signal: until }), captionOf(source), signal);
    } catch (error) {
      if (!until.aborted) missing.addError(source, error);
    }
  }

  let nodes: string[] = [];
  let sources = new Map<string, LogSource[]>();
  for await (const tasks of versions) {
    nodes = [...tasks.keys()];
    sources = await findSources(client, tasks, signal);
    for (const source of nodes.flatMap((node) => sources.get(node) ?? [])) {
      if (copies.has(keyOf(source))) continue;
      const stop = new AbortController();
      copies.set(keyOf(source), { node: source.node, stop, done: limit(copy, source, stop.signal) });
    }
  }
  ended = true;
  // A task on a lost node may still count as running after the run has ended, so stop following it.
  for (const source of [...sources.values()].flat()) if (source.running) copies.get(keyOf(source))?.stop.abort();
  await Promise.all([...copies.values()].map(({ done }) => done));
  signal.throwIfAborted();
  const followed = new Set([...copies.values()].map(({ node }) => node));
  missing.sourcesFor(
    sources,
    nodes.filter((node) => !followed.has(node)),
  );
  missing.print();
  return !missing.failed;
}
