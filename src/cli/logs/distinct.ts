import { createHash } from "node:crypto";
import { createReadStream, createWriteStream } from "node:fs";
import { mkdtemp, rename, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import pLimit from "p-limit";
import { sanitizeLine } from "../../kit/commands/sanitize.js";
import type { Client } from "../../kit/index.js";
import { printLines, write } from "./lines.js";
import type { MissingLogs } from "./missing.js";
import { CONCURRENT_LOGS, captionOf, type LogSource, openLog } from "./sources.js";

/** Prints identical logs once, under the names of all the nodes that wrote them. */
export async function printDistinct(
  client: Client,
  sources: LogSource[],
  missing: MissingLogs,
  signal: AbortSignal,
): Promise<void> {
  const directory = await mkdtemp(join(tmpdir(), "clusterjob-logs-"));

  /** Downloads a log and returns the file's path. The file is named by its hash, so identical logs are stored once. */
  async function download(source: LogSource, index: number): Promise<string> {
    const hash = createHash("sha256");
    const partial = join(directory, String(index));
    const log = await openLog(client, source, { signal });
    log.on("data", (chunk) => hash.update(chunk));
    await pipeline(log, createWriteStream(partial));
    const file = join(directory, hash.digest("hex"));
    await rename(partial, file);
    return file;
  }

  try {
    const limit = pLimit(CONCURRENT_LOGS);
    const fetch = (source: LogSource, index: number) =>
      limit(download, source, index).catch((error) => missing.addError(source, error));
    const files = await Promise.all(sources.map(fetch));
    signal.throwIfAborted();
    const labelsByFile = new Map<string, string[]>();
    for (const [index, source] of sources.entries()) {
      const file = files[index];
      if (!file) continue;
      if (!labelsByFile.has(file)) labelsByFile.set(file, []);
      labelsByFile.get(file)?.push(captionOf(source));
    }
    for (const [file, labels] of labelsByFile) {
      await write(`${sanitizeLine(labels.join(", "))} (${labels.length})\n`, signal);
      await printLines(createReadStream(file), "", signal);
    }
  } finally {
    await rm(directory, { recursive: true, force: true });
  }
}
