import { spawnSync } from "node:child_process";
import { constants, copyFile, mkdir, stat } from "node:fs/promises";
import { join } from "node:path";
import { Node } from "../../kit/core/builtins.js";
import { UserError } from "../../kit/core/errors.js";
import { MAX_REAL_NODES } from "../host/private-network.js";
import type { NodeDescription } from "../host/registration.js";
import { buildBaseImages } from "./base-images.js";
import { REMOVE_CONTAINER_CGROUPS } from "./container-cgroups.js";
import { type NodeHost, RealNode } from "./real-node.js";

const SYSTEM_PATH = ["/usr/sbin", "/usr/bin", "/sbin", "/bin"];

export interface RealNodes {
  /** Where the node's own root folder is on this machine. */
  rootOf(node: string): string;
  /** Loads an archive from `docker save` into every node, also those that are added after it has resolved. */
  loadImage(tar: string): Promise<void>;
  /** Cuts the node's power and boots it again: files stay, the boot ID changes. Resolves when it is Ready. */
  restart(node: string, signal?: AbortSignal): Promise<void>;
  /** Boots one more node, and resolves when it is Ready. If that fails, the node is removed again. */
  add(node: NodeDescription, signal?: AbortSignal): Promise<void>;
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
  host: Omit<NodeHost, "baseImages" | "loadedImages">,
  descriptions: NodeDescription[],
  signal?: AbortSignal,
): Promise<RealNodes> {
  const baseImages = join(host.processes.directory, "images.tar");
  await buildBaseImages(host.programs.busybox, baseImages);
  const loadedImages = join(host.processes.directory, "loaded-images");
  await mkdir(loadedImages);
  let nodeCount = 0;
  let imageCount = 0;
  const nextNode = (node: NodeDescription) => new RealNode({ ...host, baseImages, loadedImages }, node, nodeCount++);
  const nodes = new Map(descriptions.map((node) => [node.name, nextNode(node)]));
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
    restart: async (name, signal) => named(name).boot(signal),
    async add(description, signal) {
      if (nodeCount >= MAX_REAL_NODES) throw new UserError(`A sandbox holds at most ${MAX_REAL_NODES} real nodes.`);
      const node = nextNode(description);
      try {
        await node.create();
        await node.boot(signal);
      } catch (error) {
        await node.powerOff();
        // The node may never have registered, and the first error is the one to report.
        await host.client.delete(Node, description).catch(() => {});
        throw error;
      }
      nodes.set(description.name, node);
    },
    async loadImage(tar) {
      const file = await stat(tar).catch(() => undefined);
      if (!file?.isFile()) throw new UserError(`Cannot load ${tar}: no such file. Create it with "docker save".`);
      await Promise.all([...nodes.values()].map((node) => node.loadImage(tar)));
      // Keep a copy, since the user's file may be gone by the time that another node joins.
      const copy = join(loadedImages, `${String(imageCount++).padStart(6, "0")}.tar`);
      await copyFile(tar, copy, constants.COPYFILE_FICLONE);
    },
  };
}
