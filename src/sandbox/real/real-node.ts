import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import { createReadStream, readFileSync } from "node:fs";
import { mkdir, rm, statfs } from "node:fs/promises";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { promisify } from "node:util";
import type { Client } from "../../kit/client/client.js";
import { Node } from "../../kit/core/builtins.js";
import { UserError } from "../../kit/core/errors.js";
import type { Authority } from "../host/certificates.js";
import { addressesOf, type PrivateNetwork } from "../host/private-network.js";
import type { Component, Processes } from "../host/processes.js";
import type { NodeDescription } from "../host/registration.js";
import { REMOVE_CONTAINER_CGROUPS } from "./container-cgroups.js";
import { BOOT_SCRIPT, type BootEnvironment } from "./node-boot.js";
import { writeNodeRoot } from "./node-root.js";

const run = promisify(execFile);

const OVERLAY_FILE_SYSTEM = 0x794c7630;
const UNSHARE = ["unshare", "--mount", "--uts", "--net", "--ipc", "--pid", "--fork", "--kill-child"];

/** What all the real nodes of a sandbox share. */
export interface NodeHost {
  processes: Processes;
  network: PrivateNetwork;
  authority: Authority;
  client: Client;
  programs: { root: string; cni: string; busybox: string; kubelet: string };
  /** PATH and LD_LIBRARY_PATH for the node programs. */
  env: Record<string, string>;
  baseImages: string;
  /** A folder of further archives, which a node imports in the order of their names when it boots. */
  loadedImages: string;
}

/** A kubelet and a containerd, with a root folder and namespaces of their own. */
export class RealNode {
  readonly root: string;
  private readonly pidFile: string;
  private snapshotter = "overlayfs";
  private running?: Component;

  constructor(
    private readonly host: NodeHost,
    private readonly description: NodeDescription,
    private readonly index: number,
  ) {
    this.root = join(host.processes.directory, "nodes", description.name);
    this.pidFile = `${this.root}.pid`;
  }

  async create(): Promise<void> {
    const { network, authority, programs } = this.host;
    await mkdir(this.root, { recursive: true });
    // An overlay cannot be stacked on another, which is what a container's disk usually is.
    if ((await statfs(this.root)).type === OVERLAY_FILE_SYSTEM) this.snapshotter = "native";
    await writeNodeRoot(this.root, {
      ...addressesOf(this.index),
      name: this.description.name,
      taints: this.description.taints,
      server: `https://${network.address}:${network.port}`,
      authority,
      cniFolder: programs.cni,
      snapshotter: this.snapshotter,
    });
  }

  /** Cuts the power if the node is on, then boots it. Resolves when it is Ready with a new boot ID. */
  async boot(signal?: AbortSignal): Promise<void> {
    const { processes, network, programs, env, baseImages, loadedImages } = this.host;
    const { name, labels } = this.description;
    await this.powerOff();
    await rm(this.pidFile, { force: true });

    const { address, mac, podRange } = addressesOf(this.index);
    const boot: BootEnvironment = {
      NODE: name,
      LABELS: Object.entries(labels)
        .map(([key, value]) => `${key}=${value}`)
        .join(","),
      ADDRESS: address,
      MAC: mac,
      POD_RANGE: podRange,
      NETWORK: network.namespace,
      ROOT: this.root,
      PID_FILE: this.pidFile,
      BOOT_ID: randomUUID(),
      PROGRAMS: programs.root,
      KUBELET: programs.kubelet,
      IMAGES: baseImages,
      LOADED_IMAGES: loadedImages,
      SNAPSHOTTER: this.snapshotter,
    };
    this.running = processes.start(name, [...UNSHARE, "/bin/sh", "-c", BOOT_SCRIPT], {
      env: { ...env, ...boot },
      kill: (killGroup) => this.killInit(killGroup),
    });
    await processes.waitFor(name, () => this.isReady(boot.BOOT_ID), signal);
  }

  async powerOff(): Promise<void> {
    if (!this.running) return;
    await this.running.stop();
    await run("/bin/sh", ["-c", REMOVE_CONTAINER_CGROUPS, "sh", this.root]);
  }

  async loadImage(tar: string): Promise<void> {
    const ctr = ["ctr", "--namespace=k8s.io", "images", "import", `--snapshotter=${this.snapshotter}`, "-"];
    const enter = [`--target=${this.initPid()}`, "--mount", "--pid"];
    const loading = run("nsenter", [...enter, ...ctr], { env: this.host.env });
    const { stdin } = loading.child;
    const [loaded] = await Promise.allSettled([loading, stdin && pipeline(createReadStream(tar), stdin)]);
    if (loaded.status === "rejected") {
      const cause = String(loaded.reason.stderr ?? loaded.reason).trim();
      throw new UserError(`Cannot load ${tar}: ${cause}\nGive an uncompressed archive, as from "docker save".`);
    }
  }

  private async isReady(bootId: string): Promise<boolean> {
    const { spec, status } = await this.host.client.get(Node, this.description);
    return (
      status?.nodeInfo?.bootID === bootId &&
      (status.conditions ?? []).some(({ type, status }) => type === "Ready" && status === "True") &&
      !spec?.taints?.some(({ key }) => key === "node.kubernetes.io/not-ready")
    );
  }

  /** Kills the node's process 1 instead of `unshare`. Then `unshare` exits only after all the node's processes have. */
  private killInit(killGroup: () => void): void {
    try {
      process.kill(this.initPid(), "SIGKILL");
    } catch {
      killGroup();
    }
  }

  private initPid(): number {
    const { exitCode, signalCode } = this.running?.child ?? {};
    const pid = Number(readFileSync(this.pidFile, "utf8"));
    if (!(pid > 1) || exitCode !== null || signalCode !== null) throw new Error(`${this.description.name} is down.`);
    return pid;
  }
}
