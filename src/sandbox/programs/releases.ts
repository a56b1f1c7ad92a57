import { chmod } from "node:fs/promises";
import { join } from "node:path";
import { extract } from "tar";
import { UserError } from "../../kit/core/errors.js";
import { downloadFile, downloadText } from "./download.js";
import type { FetchRequest } from "./fetch-request.js";

const KUBERNETES_RELEASES = "https://dl.k8s.io/release";
const ETCD_RELEASES = "https://github.com/etcd-io/etcd/releases/download";
const ETCD_VERSION = "v3.5.21";
const ARCHITECTURES: Record<string, string> = { x64: "amd64", arm64: "arm64", ppc64: "ppc64le", s390x: "s390x" };

/**
 * Downloads the programs from the Kubernetes and etcd projects, or from the mirrors in CLUSTERJOB_KUBERNETES_MIRROR
 * and CLUSTERJOB_ETCD_MIRROR, and checks each against its published SHA-256.
 */
export async function downloadReleases(request: FetchRequest): Promise<void> {
  const architecture = ARCHITECTURES[process.arch];
  if (process.platform !== "linux" || !architecture) {
    throw new UserError(`its servers are not released for ${process.platform} on ${process.arch}`);
  }
  await downloadKubernetes(architecture, request);
  if (request.programs.includes("etcd")) await downloadEtcd(architecture, request);
}

async function downloadKubernetes(architecture: string, request: FetchRequest): Promise<void> {
  const base = baseUrl(process.env.CLUSTERJOB_KUBERNETES_MIRROR || KUBERNETES_RELEASES);
  let release: string | undefined;
  for (const program of request.programs.filter((program) => program !== "etcd")) {
    release ??= await releaseOf(base, request);
    const url = `${base}/${release}/bin/linux/${architecture}/${program}`;
    const path = join(request.output, program);
    await downloadFile(url, path, await downloadText(`${url}.sha256`, request.signal), request);
    await chmod(path, 0o755);
  }
}

async function releaseOf(base: string, { version, signal }: FetchRequest): Promise<string> {
  if (version.split(".").length === 3) return `v${version}`;
  const url = `${base}/stable-${version}.txt`;
  const release = await downloadText(url, signal);
  if (!/^v\d+\.\d+\.\d+$/.test(release)) throw new UserError(`${url} does not name a release`);
  return release;
}

async function downloadEtcd(architecture: string, request: FetchRequest): Promise<void> {
  const base = `${baseUrl(process.env.CLUSTERJOB_ETCD_MIRROR || ETCD_RELEASES)}/${ETCD_VERSION}`;
  const name = `etcd-${ETCD_VERSION}-linux-${architecture}`;
  const archive = `${name}.tar.gz`;
  const sums = await downloadText(`${base}/SHA256SUMS`, request.signal);
  const sum = sums.split("\n").find((line) => line.trim().endsWith(archive)) ?? "";
  const file = join(request.scratch, archive);
  await downloadFile(`${base}/${archive}`, file, sum, request);
  await extract({ file, cwd: request.output, strip: 1, preserveOwner: false }, [`${name}/etcd`]);
  await chmod(join(request.output, "etcd"), 0o755).catch(() => {
    throw new UserError(`${base}/${archive} holds no etcd`);
  });
}

function baseUrl(url: string): string {
  return url.replace(/\/+$/, "");
}
