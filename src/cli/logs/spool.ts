import { createHash, randomUUID } from "node:crypto";
import { createWriteStream } from "node:fs";
import { mkdtemp, rm } from "node:fs/promises";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import type { Sink } from "./read/reader.js";
import type { Tasks } from "./read/selection.js";

/** Prints or saves nodes' output. */
export interface LogCollector {
  /** Call it with each version of a run that is under way. */
  follow(tasks: Tasks): void;
  /** Reads the rest, and names the nodes whose output is not whole. Resolves to false if that is an error. */
  finish(tasks: Tasks): Promise<boolean>;
  /** Always call it, to remove temporary files. */
  close(): Promise<void>;
}

export interface Spooled {
  file: string;
  hash: string;
}

/** A temporary folder for logs, so that memory does not grow with them. */
export async function openSpool(prefix: string): Promise<{ sink: Sink<Spooled>; remove(): Promise<void> }> {
  const directory = await mkdtemp(prefix);
  return {
    async sink(_, log) {
      const file = join(directory, randomUUID());
      const hash = createHash("sha256");
      log.on("data", (chunk) => hash.update(chunk));
      await pipeline(log, createWriteStream(file));
      return { file, hash: hash.digest("hex") };
    },
    remove: () => rm(directory, { recursive: true, force: true }),
  };
}
