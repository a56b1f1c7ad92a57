import { createHash } from "node:crypto";
import { writeFile } from "node:fs/promises";
import { basename } from "node:path";
import type { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { fetchUrl } from "../../kit/client/connection/agent.js";
import { messageOf, UserError } from "../../kit/core/errors.js";
import type { FetchOptions } from "./fetch-request.js";

const PROGRESS_INTERVAL_MS = 3000;

export function downloadText(url: string, signal?: AbortSignal): Promise<string> {
  return download(url, signal, async (response) => (await text(response)).trim());
}

/** Saves `url` as `path`, and rejects unless it matches `checksum`, which is a line as sha256sum prints it. */
export async function downloadFile(
  url: string,
  path: string,
  checksum: string,
  { progress, signal }: FetchOptions,
): Promise<void> {
  const expected = /^[0-9a-f]{64}\b/.exec(checksum)?.[0];
  if (!expected) throw new UserError(`no SHA-256 is published for ${url}`);
  const hash = createHash("sha256");
  let bytes = 0;
  async function* hashed(body: Readable) {
    for await (const chunk of body) {
      hash.update(chunk);
      bytes += chunk.length;
      yield chunk;
    }
  }

  const message = `Downloading ${basename(path)}`;
  progress?.(message);
  const ticker = setInterval(() => progress?.(`${message}: ${Math.round(bytes / 1e6)} MB`), PROGRESS_INTERVAL_MS);
  try {
    await download(url, signal, (response) => writeFile(path, hashed(response)));
  } finally {
    clearInterval(ticker);
  }
  if (hash.digest("hex") !== expected) throw new UserError(`${url} does not match its published SHA-256`);
}

async function download<T>(url: string, signal: AbortSignal | undefined, read: (response: Readable) => Promise<T>) {
  try {
    const response = await fetchUrl(url, { signal });
    if (response.statusCode === 200) return await read(response);
    response.destroy();
    throw new Error(`HTTP ${response.statusCode}`);
  } catch (error) {
    signal?.throwIfAborted();
    throw new UserError(`the download of ${url} failed (${messageOf(error)})`);
  }
}
