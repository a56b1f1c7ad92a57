import { execFile, spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";
import { extract } from "tar";
import { cacheFolder, fillCache } from "../../src/sandbox/programs/cache.js";

export const RELEASED_COMMIT = "7a8b1cd953b71bb518afd8edae85fec3db79482a";

export interface Release {
  /** The released source, with its own node_modules/ and dist/. It is shared, so do not write to it. */
  folder: string;
  /** The released `clusterjob`, to be run with Node.js. */
  program: string;
}

const run = promisify(execFile);

/** Why the release cannot be built from the repository in the working directory, or undefined if it can. */
export function releaseUnavailable(): string | undefined {
  const { error, status } = spawnSync("git", ["cat-file", "-e", `${RELEASED_COMMIT}^{commit}`]);
  if (error) return `git cannot be run (${error.message})`;
  if (status === 0) return undefined;
  return `git history lacks the released commit ${RELEASED_COMMIT.slice(0, 7)} (in a shallow clone, run \`git fetch --unshallow\`)`;
}

export const buildRelease = () => buildCommit(RELEASED_COMMIT);

/** Builds a commit, given by its full hash, with the dependencies of its own lock file. The user's cache keeps the build. */
export async function buildCommit(commit: string): Promise<Release> {
  const releases = join(cacheFolder(), `releases-${process.platform}-${process.arch}`);
  const folder = join(releases, commit);
  if (!existsSync(folder)) {
    await fillCache(releases, async ({ output, scratch }) => {
      const archive = join(scratch, "source.tar");
      const cwd = join(output, commit);
      await run("git", ["archive", `--output=${archive}`, commit]);
      await mkdir(cwd);
      await extract({ file: archive, cwd, preserveOwner: false });
      // Its prebuild script runs `npm ci`.
      await run("npm", ["run", "build", "--ignore-scripts=false"], { cwd });
    });
  }
  return { folder, program: join(folder, "dist", "clusterjob.js") };
}
