import { createHash } from "node:crypto";
import { writeFile } from "node:fs/promises";
import { basename } from "node:path";
import { UserError } from "../../kit/core/errors.js";
import type { FetchOptions } from "./fetch-request.js";

const PROGRESS_INTERVAL_MS = 3000;

export function downloadText(url: string, signal?: AbortSignal): Promise<string> {
  return download(url, signal, async (response) => (await response.text()).trim());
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
  async function* hashed({ body }: Response) {
    for await (const chunk of body ?? []) {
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

async function download<T>(url: string, signal: AbortSignal | undefined, read: (response: Response) => Promise<T>) {
  try {
    const response = await fetch(url, { signal });
    if (response.ok) return await read(response);
    await response.body?.cancel();
    throw new Error(`HTTP ${response.status}`);
  } catch (error) {
    signal?.throwIfAborted();
    throw new UserError(`the download of ${url} failed (${rootCause(error)})`);
  }
}

function rootCause(error: unknown): string {
  if (!(error instanceof Error)) return String(error);
  return (error.cause ? rootCause(error.cause) : "") || error.message;
}
