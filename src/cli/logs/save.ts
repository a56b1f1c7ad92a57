import { createHash, randomUUID } from "node:crypto";
import { createWriteStream } from "node:fs";
import { access, constants, mkdir, rename, rm } from "node:fs/promises";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import pLimit from "p-limit";
import { type Client, messageOf, UserError } from "../../kit/index.js";
import { isFinal } from "../../run/status/results.js";
import { plural } from "../view/wording.js";
import { MissingLogs } from "./missing.js";
import type { Tasks } from "./selection.js";
import { CONCURRENT_LOGS, findSources, type LogSource, openLog } from "./sources.js";

const LONGEST_STEM = 240;

export interface LogSaver {
  /** Starts to save the logs of the nodes that have ended since the last call. */
  save(tasks: Tasks): void;
  /** Waits for all downloads and reports on standard error. Rejects if a log could not be fetched or written. */
  done(): Promise<void>;
}

interface SaveOptions {
  /** Also save what nodes that are still running have printed so far. */
  unfinished?: boolean;
  signal?: AbortSignal;
}

/** Saves raw logs as NODE.log, those of further containers as NODE_CONTAINER.log, and verify's as NODE__verify.log. */
export async function logSaver(client: Client, directory: string, options: SaveOptions = {}): Promise<LogSaver> {
  const { unfinished, signal } = options;
  try {
    await mkdir(directory, { recursive: true });
    await access(directory, constants.W_OK);
  } catch (error) {
    throw new UserError(`Cannot write to ${directory}: ${messageOf(error)}\nChoose another --output-dir.`);
  }
  const missing = new MissingLogs();
  const limit = pLimit(CONCURRENT_LOGS);
  /** By node, the UID of the run whose log was fetched last. */
  const handled = new Map<string, string>();
  let saved = 0;
  let latest: Tasks = new Map();
  let work = Promise.resolve();

  async function saveOne(source: LogSource): Promise<void> {
    // Write to a temporary file and rename it. That never leaves half a log, and never writes through a symlink.
    const partial = join(directory, `.${randomUUID()}.partial`);
    try {
      await pipeline(await openLog(client, source, { signal }), createWriteStream(partial, { flags: "wx" }));
      await rename(partial, join(directory, fileNameOf(source)));
      saved++;
    } catch (error) {
      missing.addError(source, error);
      await rm(partial, { force: true });
    }
  }

  async function catchUp(): Promise<void> {
    const due = new Map(
      [...latest].filter(
        ([node, { run, result }]) => handled.get(node) !== run.metadata.uid && (unfinished || isFinal(result)),
      ),
    );
    const sources = missing.sourcesFor(await findSources(client, due, signal), due.keys());
    for (const [node, { run }] of due) handled.set(node, run.metadata.uid);
    await Promise.all(sources.map((source) => limit(saveOne, source)));
  }

  let queued = false;
  return {
    save(tasks) {
      latest = tasks;
      if (queued) return;
      queued = true;
      work = work.then(() => {
        queued = false;
        // If the pods cannot be listed now, the next `save` or `done` tries these nodes again.
        return catchUp().catch(() => {});
      });
    },
    async done() {
      await work;
      await catchUp();
      signal?.throwIfAborted();
      console.error(`Saved ${plural(saved, "log")} in ${directory}`);
      missing.print("No log saved from");
      if (missing.failed)
        throw new UserError("Some logs were not saved. Mend the cause, then use `logs --output-dir`.");
    },
  };
}

/** A file name with no slash in it, short enough for any file system. */
function fileNameOf({ node, container, main, isVerify }: LogSource): string {
  // No container's name begins with an underscore.
  const suffix = isVerify ? "__verify" : main ? "" : `_${container}`;
  const stem = encodeURIComponent(node + suffix);
  if (stem.length <= LONGEST_STEM) return `${stem}.log`;
  return `${stem.slice(0, LONGEST_STEM)}~${createHash("sha256").update(stem).digest("hex").slice(0, 10)}.log`;
}
