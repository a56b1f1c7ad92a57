import { createHash } from "node:crypto";
import { mkdir, rename } from "node:fs/promises";
import { join } from "node:path";
import { type Client, messageOf, UserError } from "../../kit/index.js";
import { plural } from "../view/wording.js";
import { reportLosses } from "./read/loss.js";
import { type NodeOutput, OutputReader } from "./read/reader.js";
import type { LogName } from "./read/sources.js";
import { type LogCollector, openSpool } from "./spool.js";

const LONGEST_STEM = 240;

/** Saves raw logs as NODE.log, those of further containers as NODE_CONTAINER.log, and verify's as NODE__verify.log. */
export async function logSaver(client: Client, directory: string, signal: AbortSignal): Promise<LogCollector> {
  // A log is renamed into place once it has been read, so nothing is ever written through a symlink.
  const spool = await mkdir(directory, { recursive: true })
    .then(() => openSpool(join(directory, ".partial-")))
    .catch((error) => {
      throw new UserError(`Cannot write to ${directory}: ${messageOf(error)}\nChoose another --output-dir.`);
    });
  const reader = new OutputReader(client, signal, spool.sink, async ({ parts }) => {
    for (const part of parts) await rename(part.stored.file, join(directory, fileNameOf(part)));
  });
  return {
    follow: (tasks) => reader.follow(tasks),
    close: () => reader.close().then(spool.remove),
    async finish(tasks) {
      const outputs: NodeOutput<unknown>[] = [];
      for await (const output of reader.finish(tasks)) outputs.push(output);
      console.error(`Saved ${plural(outputs.flatMap(({ parts }) => parts).length, "log")} in ${directory}`);
      reportLosses(outputs, "saved from");
      return outputs.every(({ loss }) => !loss || loss.kind === "nothing");
    },
  };
}

/** A file name with no slash in it, short enough for any file system. */
function fileNameOf({ node, container, main, isVerify }: LogName): string {
  // No container's name begins with an underscore.
  const suffix = isVerify ? "__verify" : main ? "" : `_${container}`;
  const stem = encodeURIComponent(node + suffix);
  if (stem.length <= LONGEST_STEM) return `${stem}.log`;
  return `${stem.slice(0, LONGEST_STEM)}~${createHash("sha256").update(stem).digest("hex").slice(0, 10)}.log`;
}
