import { existsSync } from "node:fs";
import { join, resolve } from "node:path";
import { UserError } from "../../kit/core/errors.js";
import { cacheFolder, fillCache } from "./cache.js";
import { findCondaTool, installWithConda } from "./conda.js";
import type { FetchOptions, FetchRequest, Program } from "./fetch-request.js";
import { downloadReleases } from "./releases.js";
import { isExecutable } from "./tool.js";

export type KubernetesPrograms = Record<Exclude<Program, "kubelet">, string> & { kubelet?: string };

const DEFAULT_VERSION = "1.34.3";
const CONTROL_PLANE: Program[] = ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl"];

/**
 * Gives the path of each program: from the folder in CLUSTERJOB_PROGRAMS, else from the user's cache. What the cache
 * lacks is fetched into it from conda-forge if a conda tool is on PATH, and otherwise from the projects' own releases.
 */
export async function findKubernetesPrograms({
  kubelet,
  ...options
}: FetchOptions & { kubelet: boolean }): Promise<KubernetesPrograms> {
  const version = wantedVersion();
  const own = ownFolder();
  const cache = join(cacheFolder(), `kubernetes-${version}-${process.platform}-${process.arch}`);
  const pathOf = (program: Program) => join(own && isExecutable(join(own, program)) ? own : cache, program);

  const wanted: Program[] = kubelet ? [...CONTROL_PLANE, "kubelet"] : CONTROL_PLANE;
  const programs = wanted.filter((program) => !isExecutable(pathOf(program)));
  if (programs.length > 0) {
    await fillCache(cache, (folders) => fetchPrograms({ ...options, ...folders, programs, version }));
  }
  return {
    etcd: pathOf("etcd"),
    "kube-apiserver": pathOf("kube-apiserver"),
    "kube-controller-manager": pathOf("kube-controller-manager"),
    "kube-scheduler": pathOf("kube-scheduler"),
    kubectl: pathOf("kubectl"),
    ...(kubelet && { kubelet: pathOf("kubelet") }),
  };
}

function wantedVersion(): string {
  const text = process.env.CLUSTERJOB_KUBERNETES_VERSION || DEFAULT_VERSION;
  const version = /^v?(1\.\d+(?:\.\d+)?)$/.exec(text)?.[1];
  if (!version) {
    throw new UserError(
      `CLUSTERJOB_KUBERNETES_VERSION is "${text}". Use a version such as 1.30 or ${DEFAULT_VERSION}.`,
    );
  }
  return DEFAULT_VERSION.startsWith(`${version}.`) ? DEFAULT_VERSION : version;
}

function ownFolder(): string | undefined {
  const folder = process.env.CLUSTERJOB_PROGRAMS;
  if (!folder) return undefined;
  if (!existsSync(`${folder}/`)) {
    throw new UserError(`CLUSTERJOB_PROGRAMS is "${folder}", which is not a folder. Correct it or unset it.`);
  }
  return resolve(folder);
}

async function fetchPrograms(request: FetchRequest): Promise<void> {
  const conda = findCondaTool();
  const sources = conda ? [() => installWithConda(conda, request)] : [];
  sources.push(() => downloadReleases(request));

  const causes: string[] = [];
  for (const source of sources) {
    try {
      return await source();
    } catch (error) {
      request.signal?.throwIfAborted();
      if (!(error instanceof UserError)) throw error;
      causes.push(error.message);
    }
  }
  throw new UserError(
    `Cannot fetch Kubernetes ${request.version}: ${causes.join("; ")}.\n` +
      `${process.platform === "linux" ? "Try again" : "Run this in a Linux virtual machine, a container or WSL"}, ` +
      `or set CLUSTERJOB_PROGRAMS to a folder that holds ${request.programs.join(", ")}.`,
  );
}
