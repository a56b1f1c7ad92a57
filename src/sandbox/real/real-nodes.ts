import { spawnSync } from "node:child_process";
import { stat } from "node:fs/promises";
import { join } from "node:path";
import { UserError } from "../../kit/core/errors.js";
import { buildBaseImages } from "./base-images.js";
import { REMOVE_CONTAINER_CGROUPS } from "./container-cgroups.js";
import { type NodeDescription, type NodeHost, RealNode } from "./real-node.js";

const SYSTEM_PATH = ["/usr/sbin", "/usr/bin", "/sbin", "/bin"];

export interface RealNodes {
  /** Where the node's own root folder is on this machine. */
  rootOf(node: string): string;
  /** Loads an archive from `docker save` into every node. */
  loadImage(tar: string): Promise<void>;
  /** Cuts the node's power and boots it again: files stay, the boot ID changes. Resolves when it is Ready. */
  restart(node: string): Promise<void>;
}

/** Why this machine cannot run real nodes, as a clause, or undefined if it can. */
export function realNodesUnavailable(): string | undefined {
  if (process.platform !== "linux") return "real nodes need Linux";
  if (process.getuid?.() !== 0) return "real nodes need root";
  const env = { PATH: SYSTEM_PATH.join(":") };
  const succeeds = (script: string) => spawnSync("/bin/sh", ["-c", script], { env, stdio: "ignore" }).status === 0;
  const missing = ["unshare", "nsenter", "pivot_root", "apt-get", "dpkg"].find(
    (tool) => !succeeds(`command -v ${tool}`),
  );
  if (missing) return `real nodes need the program ${missing}`;
  if (!succeeds("unshare --mount --uts --net --ipc --pid --fork --mount-proc true")) {
    return "real nodes need the right to create namespaces, which an unprivileged container lacks";
  }
  return undefined;
}

/** The environment in which unpacked node programs run. */
export function nodeEnvironment({ path, libraryPath }: { path: string[]; libraryPath: string[] }) {
  return { PATH: [...path, ...SYSTEM_PATH].join(":"), LD_LIBRARY_PATH: libraryPath.join(":") };
}

/** Boots the nodes and resolves when all are Ready. `host.processes.stop()` stops them. */
export async function startRealNodes(
  host: Omit<NodeHost, "baseImages">,
  descriptions: NodeDescription[],
  signal?: AbortSignal,
): Promise<RealNodes> {
  const baseImages = join(host.processes.directory, "images.tar");
  await buildBaseImages(host.programs.busybox, baseImages);
  const nodes = new Map(descriptions.map((node, i) => [node.name, new RealNode({ ...host, baseImages }, node, i)]));
  host.processes.beforeRemoval(`set -- nodes/*; ${REMOVE_CONTAINER_CGROUPS}`);
  for (const node of nodes.values()) await node.create();
  await Promise.all([...nodes.values()].map((node) => node.boot(signal)));

  const named = (name: string) => {
    const node = nodes.get(name);
    if (!node)
      throw new UserError(`The sandbox has no node "${name}". Its nodes are: ${[...nodes.keys()].join(", ")}.`);
    return node;
  };
  return {
    rootOf: (name) => named(name).root,
    restart: async (name) => named(name).boot(),
    async loadImage(tar) {
      const file = await stat(tar).catch(() => undefined);
      if (!file?.isFile()) throw new UserError(`Cannot load ${tar}: no such file. Create it with "docker save".`);
      await Promise.all([...nodes.values()].map((node) => node.loadImage(tar)));
    },
  };
}
