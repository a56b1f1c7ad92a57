import { createReadStream } from "node:fs";
import { rm } from "node:fs/promises";
import type { Writable } from "node:stream";
import { sanitizeLine } from "../../kit/commands/sanitize.js";
import { printLines, write } from "./lines.js";
import type { NodeOutput } from "./read/reader.js";
import { captionOf, type LogName } from "./read/sources.js";
import type { Spooled } from "./spool.js";

/** One text, and the logs that have it. */
export interface Variant extends Spooled {
  logs: LogName[];
  /** If not, the logs may differ in what is missing. They never share a variant with whole ones. */
  isWhole: boolean;
}

/** Sorts logs by their text, and keeps one file of each. */
export class DistinctLogs {
  readonly #variants = new Map<string, Variant>();

  async add({ parts, loss }: NodeOutput<Spooled | undefined>): Promise<void> {
    for (const { stored, ...name } of parts) {
      if (!stored) continue;
      const key = `${stored.hash} ${!loss}`;
      const variant = this.#variants.get(key) ?? { ...stored, logs: [], isWhole: !loss };
      this.#variants.set(key, variant);
      variant.logs.push(name);
      if (variant.file !== stored.file) await rm(stored.file);
    }
  }

  /** In the order in which they first came. */
  get variants(): Variant[] {
    return [...this.#variants.values()];
  }
}

export async function printEachOnce(variants: Variant[], signal: AbortSignal, to?: Writable): Promise<void> {
  for (const { file, logs, isWhole } of variants) {
    const names = sanitizeLine(logs.map(captionOf).join(", "));
    await write(`${names} (${logs.length}${isWhole ? "" : ", incomplete"})\n`, signal, to);
    await printLines(createReadStream(file), "", signal, to);
  }
}
