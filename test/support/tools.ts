import { realpath, rename } from "node:fs/promises";
import { join } from "node:path";
import { UserError } from "../../src/kit/core/errors.js";
import { hostDistribution, unpackPackages } from "../../src/sandbox/programs/apt.js";
import { cacheFolder, fillCache, type Staging } from "../../src/sandbox/programs/cache.js";
import { findCondaTool, takeFromConda } from "../../src/sandbox/programs/conda.js";
import { findOnPath, isExecutable } from "../../src/sandbox/programs/tool.js";

const SOURCES = {
  helm: (staging: Staging) => fromConda("kubernetes-helm", "helm", staging),
  kustomize: (staging: Staging) => fromConda("kustomize", "kustomize", staging),
  prometheus: (staging: Staging) => fromApt("prometheus", "prometheus", staging),
  promtool: promtoolFromApt,
};

/**
 * The path of a tool: from PATH, else from the user's cache, into which it is fetched once.
 * One that cannot be had gives a notice and `undefined`, so that its tests can skip; if CI is set, it rejects.
 */
export async function findTool(name: keyof typeof SOURCES): Promise<string | undefined> {
  const folder = join(cacheFolder(), `tools-${process.platform}-${process.arch}`);
  const path = findOnPath(name) ?? join(folder, name);
  try {
    if (!isExecutable(path)) await fillCache(folder, SOURCES[name]);
    return path;
  } catch (error) {
    if (process.env.CI || !(error instanceof UserError)) throw error;
    console.warn(`Skipping the tests that need ${name}, which is not on PATH and cannot be fetched: ${error.message}`);
    return undefined;
  }
}

async function fromConda(name: string, program: string, staging: Staging) {
  const conda = findCondaTool();
  if (!conda) throw new UserError("none of micromamba, mamba and conda is on PATH");
  await takeFromConda(conda, [name], { ...staging, programs: [program] });
}

async function fromApt(name: string, program: string, { output, scratch }: Staging) {
  const root = join(scratch, "root");
  await unpackPackages([name], { distribution: hostDistribution(), root, scratch });
  await rename(await realpath(join(root, "usr/bin", program)), join(output, program));
}

function promtoolFromApt(staging: Staging) {
  // Older releases ship it with the server.
  const isOlder = ["bullseye", "bookworm", "focal", "jammy"].includes(hostDistribution().codename);
  return fromApt(isOlder ? "prometheus" : "promtool", "promtool", staging);
}
