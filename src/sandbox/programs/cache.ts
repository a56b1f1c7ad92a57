import { mkdir, mkdtemp, readdir, rename, rm, stat } from "node:fs/promises";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { messageOf, UserError } from "../../kit/core/errors.js";

export interface Staging {
  /** What is put here moves into the cache. */
  output: string;
  /** What is put here is thrown away. */
  scratch: string;
}

const STAGING_PREFIX = ".fetching-";
const ABANDONED_AFTER_MS = 6 * 60 * 60 * 1000;

export function cacheFolder(): string {
  return resolve(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "clusterjob");
}

/**
 * Runs `fill` in a temporary folder. If it succeeds, each entry of its output is renamed into `folder`. So the cache
 * never holds a partial entry, even after a crash or with several fetches at once.
 */
export async function fillCache(folder: string, fill: (staging: Staging) => Promise<void>): Promise<void> {
  const staging = await createStaging();
  const output = join(staging, "output");
  const scratch = join(staging, "scratch");
  try {
    await Promise.all([mkdir(output), mkdir(scratch)]);
    await fill({ output, scratch });
    await mkdir(folder, { recursive: true });
    for (const entry of await readdir(output)) {
      await rename(join(output, entry), join(folder, entry)).catch((error: NodeJS.ErrnoException) => {
        const anotherFetchWon = error.code === "ENOTEMPTY" || error.code === "EEXIST";
        if (!anotherFetchWon) throw error;
      });
    }
  } finally {
    await rm(staging, { recursive: true, force: true, maxRetries: 3 });
  }
}

async function createStaging(): Promise<string> {
  const cache = cacheFolder();
  try {
    await mkdir(cache, { recursive: true });
    await removeAbandoned(cache);
    return await mkdtemp(join(cache, STAGING_PREFIX));
  } catch (error) {
    throw new UserError(
      `Cannot write to ${cache}: ${messageOf(error)}.\nSet XDG_CACHE_HOME to a folder that you can write to.`,
    );
  }
}

/** Removes the staging folders of fetches that were killed. */
async function removeAbandoned(cache: string): Promise<void> {
  for (const entry of await readdir(cache)) {
    if (!entry.startsWith(STAGING_PREFIX)) continue;
    const path = join(cache, entry);
    const stats = await stat(path).catch(() => undefined);
    if (stats && Date.now() - stats.mtimeMs > ABANDONED_AFTER_MS) await rm(path, { recursive: true, force: true });
  }
}
