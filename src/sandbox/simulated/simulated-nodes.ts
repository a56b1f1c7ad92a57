import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import pLimit from "p-limit";
import type { Client } from "../../kit/client/client.js";
import { Node } from "../../kit/core/builtins.js";
import { isConflict, UserError } from "../../kit/core/errors.js";
import type { Authority } from "../host/certificates.js";
import { Kubelet } from "./kubelet.js";
import { startLogServer } from "./log-server.js";
import { type NodeOptions, nodeObject, readyCondition, taintsWhen } from "./node-object.js";
import type { Execution, LogScript, StartScript, StopScript, TaskScript } from "./scripts.js";

export type { Execution, Outcome } from "./scripts.js";

/** Nodes that run nothing: their pods start and end as scripted. The rest of the cluster is real. */
export interface SimulatedNodes {
  add(nodes: NodeOptions[]): Promise<void>;
  /**
   * Deletes the Node and kills its tasks. Their pods' status is not updated unless a node of that name is added again.
   */
  remove(name: string): Promise<void>;
  /** Sets the Ready condition and the not-ready taints. A node that is not Ready touches no pod until it is again. */
  setReady(name: string, ready: boolean): Promise<void>;
  /**
   * Kills the node's running pods, which exit 137 and never restart. The node is not Ready until `downtime` resolves.
   * Then it has a new boot ID, is Ready, and reports those pods.
   */
  reboot(name: string, downtime?: Promise<unknown>): Promise<void>;
  /** Sets how far the node's clock is ahead. It dates the node's Ready condition and the status of its pods. */
  setClockOffset(name: string, milliseconds: number): void;
  /** A pod is Running until `task` ends. By default it exits 0 at once. Pods with restartPolicy Always run no task. */
  script(namespace: string, task: TaskScript): void;
  /**
   * Gives containers and init containers of this name a script of their own, which runs once. The task is the first
   * container without one. A pod runs until all have ended, and fails if one does. When it is stopped, they exit 143.
   */
  scriptContainer(namespace: string, container: string, script: TaskScript): void;
  /** A pod stays Pending, with its containers waiting, for as long as `obstacle` returns one. */
  scriptStart(namespace: string, obstacle: StartScript): void;
  /** How a running pod ends when it is deleted; by default it exits 143 at once. */
  scriptStop(namespace: string, stop: StopScript): void;
  /** Takes over requests for the logs of pods that exist, to count, stall or break them. Needs `logs: true`. */
  scriptLogs(namespace: string, script: LogScript): void;
  /** What the nodes actually ran: an entry for each start of a task, including container restarts. */
  readonly executions: Execution[];
  stop(): Promise<void>;
}

const CONCURRENT_CREATES = 16;
const TIMER_SLACK_MS = 10;

/** With `logAuthority`, which the API server must trust, the nodes serve logs. */
export async function startSimulatedNodes(client: Client, logAuthority?: Authority): Promise<SimulatedNodes> {
  const { gitVersion } = await client.request<{ gitVersion: string }>({ method: "GET", path: "/version" });
  const kubelet = new Kubelet(client);
  await kubelet.start();
  const logServer = logAuthority && (await startLogServer(kubelet, logAuthority));
  const limit = pLimit(CONCURRENT_CREATES);
  const requireNode = (name: string) => {
    if (!kubelet.hasNode(name)) throw new UserError(`There is no simulated node "${name}". Add it first.`);
  };
  const setReady = (name: string, ready: boolean) => {
    kubelet.setNode(name, ready);
    return writeReadiness(client, name, ready, kubelet.timeOn(name));
  };

  return {
    async add(nodes) {
      const addOne = async (node: NodeOptions) => {
        await client.create(Node, nodeObject(node, gitVersion, logServer?.port));
        kubelet.clockOffsets.set(node.name, node.clockOffsetMs ?? 0);
        kubelet.setNode(node.name, node.ready ?? true);
      };
      await Promise.all(nodes.map((node) => limit(addOne, node)));
    },
    async remove(name) {
      kubelet.removeNode(name);
      await client.delete(Node, { name });
    },
    async setReady(name, ready) {
      requireNode(name);
      await setReady(name, ready);
    },
    async reboot(name, downtime) {
      requireNode(name);
      kubelet.removeNode(name);
      await setReady(name, false);
      // Wait for the next second. Timestamps have whole seconds, and the boot must look later than the last pod's
      // start.
      await Promise.all([downtime, sleep(1000 - (Date.now() % 1000) + TIMER_SLACK_MS)]);
      await client.patch(Node, { name }, { status: { nodeInfo: { bootID: randomUUID() } } }, { subresource: "status" });
      await setReady(name, true);
    },
    setClockOffset(name, milliseconds) {
      requireNode(name);
      kubelet.clockOffsets.set(name, milliseconds);
    },
    scriptContainer(namespace, container, script) {
      const { containers } = kubelet.scripts;
      containers.set(namespace, new Map(containers.get(namespace)).set(container, script));
    },
    script: (namespace, task) => void kubelet.scripts.task.set(namespace, task),
    scriptStart: (namespace, obstacle) => void kubelet.scripts.start.set(namespace, obstacle),
    scriptStop: (namespace, stop) => void kubelet.scripts.stop.set(namespace, stop),
    scriptLogs(namespace, script) {
      if (!logServer) throw new UserError("These nodes serve no logs. Start the sandbox with `logs: true`.");
      kubelet.scripts.logs.set(namespace, script);
    },
    executions: kubelet.executions,
    stop() {
      logServer?.stop();
      return kubelet.stop();
    },
  };
}

async function writeReadiness(client: Client, name: string, ready: boolean, nodeTime: number): Promise<void> {
  let node = await client.get(Node, { name });
  const condition = readyCondition(ready, nodeTime);
  if (node.status?.conditions?.find(({ type }) => type === "Ready")?.status !== condition.status) {
    const patch = { status: { conditions: [condition] } };
    node = await client.patch(Node, { name }, patch, { type: "strategic", subresource: "status" });
  }
  try {
    await client.replace(Node, { ...node, spec: { ...node.spec, taints: taintsWhen(ready, node.spec?.taints) } });
  } catch (error) {
    if (!isConflict(error)) throw error;
    await writeReadiness(client, name, ready, nodeTime);
  }
}
