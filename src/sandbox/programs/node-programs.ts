import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { UserError } from "../../kit/core/errors.js";
import { hostDistribution, unpackPackages } from "./apt.js";
import { cacheFolder, fillCache } from "./cache.js";
import type { FetchOptions } from "./fetch-request.js";

export interface NodePrograms {
  /** The folder that holds everything below. */
  root: string;
  /** Folders for PATH, with containerd, ctr, runc and ip. */
  path: string[];
  /** Folders for LD_LIBRARY_PATH, with the libraries that the host lacks. */
  libraryPath: string[];
  /** The folder of the CNI plugins. */
  cni: string;
  /** A statically linked busybox. */
  busybox: string;
}

const PACKAGES = ["containerd", "runc", "containernetworking-plugins", "busybox-static", "iproute2"];

/** Finds the programs that a real node needs besides the kubelet. The first call unpacks them into the cache. */
export async function findNodePrograms({ progress, signal }: FetchOptions = {}): Promise<NodePrograms> {
  try {
    const distribution = hostDistribution();
    const name = `node-${distribution.id}-${distribution.codename}-${process.arch}`;
    const root = join(cacheFolder(), name);
    if (!existsSync(root)) {
      progress?.(`Fetching containerd, runc and network plugins from ${distribution.name} (first run only)`);
      await fillCache(cacheFolder(), async ({ output, scratch }) => {
        await unpackPackages(PACKAGES, { distribution, root: join(output, name), scratch, signal });
        // This throws if a program is missing, so that an incomplete set is never cached.
        programsIn(join(output, name));
      });
    }
    return programsIn(root);
  } catch (error) {
    if (!(error instanceof UserError)) throw error;
    throw new UserError(
      `Cannot get the programs for real nodes: ${error.message.replace(/\.$/, "")}.\nSimulated nodes (--simulate) do not need them.`,
    );
  }
}

function programsIn(root: string): NodePrograms {
  const existing = (paths: string[]) => paths.map((path) => join(root, path)).filter((path) => existsSync(path));
  const locate = (folders: string[], program: string) => {
    const folder = folders.find((folder) => existsSync(join(folder, program)));
    if (!folder) throw new UserError(`${program} is missing from ${root}`);
    return folder;
  };

  const path = existing(["usr/bin", "bin", "usr/sbin", "sbin"]);
  for (const program of ["containerd", "ctr", "runc", "ip"]) locate(path, program);
  const libraryPath = existing(["usr/lib", "lib"]).flatMap((folder) =>
    readdirSync(folder)
      .filter((entry) => entry.includes("-linux-gnu"))
      .map((entry) => join(folder, entry)),
  );
  const cni = locate(existing(["usr/lib/cni", "opt/cni/bin"]), "bridge");
  return { root, path, libraryPath, cni, busybox: join(locate(path, "busybox"), "busybox") };
}
