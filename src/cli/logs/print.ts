import { createReadStream } from "node:fs";
import { rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Writable } from "node:stream";
import type { ClusterJob } from "../../api/cluster-job.js";
import type { Client } from "../../kit/index.js";
import { DistinctLogs, printEachOnce } from "./distinct.js";
import { printLines, write } from "./lines.js";
import { reportLosses } from "./read/loss.js";
import { type NodeOutput, OutputReader } from "./read/reader.js";
import { type NodeFilter, startedNodes } from "./read/selection.js";
import { captionOf } from "./read/sources.js";
import { type LogCollector, openSpool, type Spooled } from "./spool.js";

export interface PrintOptions {
  follow?: boolean;
  dedupe?: boolean;
  diff?: boolean;
  output?: "json";
  /** Default: standard output. */
  to?: Writable;
  signal: AbortSignal;
}

export async function printLogs(client: Client, run: ClusterJob, options: NodeFilter & PrintOptions): Promise<boolean> {
  const printer = await logPrinter(client, options);
  return printer.finish(startedNodes(run, options)).finally(printer.close);
}

/**
 * Prints the nodes' logs in plan order, or with `follow` as their lines come. A log that could not be fetched is an
 * error. One that no longer exists is only reported.
 */
export async function logPrinter(client: Client, options: PrintOptions): Promise<LogCollector> {
  const { follow, dedupe, diff, output: format, to, signal } = options;
  const spool = follow ? undefined : await openSpool(join(tmpdir(), "clusterjob-logs-"));
  const reader = new OutputReader<Spooled | undefined>(client, signal, async (name, log) => {
    if (spool) return spool.sink(name, log);
    await printLines(log, captionOf(name), signal);
    return undefined;
  });
  return {
    follow: (tasks) => reader.follow(tasks),
    close: () => reader.close().then(spool?.remove),
    async finish(tasks) {
      const outputs: NodeOutput<unknown>[] = [];
      const distinct = dedupe || diff ? new DistinctLogs() : undefined;
      for await (const output of reader.finish(tasks)) {
        outputs.push(output);
        if (distinct) {
          await distinct.add(output);
          continue;
        }
        if (format) await printJson(output, signal);
        for (const { stored, ...name } of output.parts) {
          if (!stored) continue;
          if (!format) await printLines(createReadStream(stored.file), captionOf(name), signal, to);
          await rm(stored.file);
        }
      }
      if (distinct && diff) await (await import("./diff.js")).printDiffs(distinct.variants, outputs.length, signal, to);
      else if (distinct) await printEachOnce(distinct.variants, signal, to);
      reportLosses(outputs);
      return outputs.every(({ loss }) => loss?.kind !== "failure");
    },
  };
}

/** One line, written in pieces because a log may not fit in memory. */
async function printJson({ node, attempt, parts, loss }: NodeOutput<Spooled | undefined>, signal: AbortSignal) {
  // JSON leaves these control characters as they are, and a terminal may act on them.
  const quote = (text: string) =>
    JSON.stringify(text).replace(/\p{Cc}/gu, (c) => `\\u00${c.charCodeAt(0).toString(16)}`);
  await write(`{"node":${quote(node)},"attempt":${attempt},"output":"`, signal);
  for (const { stored } of parts) {
    if (stored)
      for await (const text of createReadStream(stored.file, "utf8")) await write(quote(text).slice(1, -1), signal);
  }
  await write(`","complete":${!loss}}\n`, signal);
}
