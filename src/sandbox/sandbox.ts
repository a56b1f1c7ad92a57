import { randomUUID } from "node:crypto";
import { join } from "node:path";
import type { Client } from "../kit/client/client.js";
import type { CustomResourceDefinition } from "../kit/core/builtins.js";
import { UserError } from "../kit/core/errors.js";
import type { ObjectRef } from "../kit/core/kind.js";
import { type ApiServer, startApiServer, startApiServerOnLoopback, startEtcd } from "./control-plane/api-server.js";
import { completeControlPlane } from "./control-plane/control-plane.js";
import { createAuthority } from "./host/certificates.js";
import { writeKubeconfig } from "./host/kubeconfig-file.js";
import { MAX_REAL_NODES, startPrivateNetwork } from "./host/private-network.js";
import { Processes } from "./host/processes.js";
import { describeNode, type Registration } from "./host/registration.js";
import type { Progress } from "./programs/fetch-request.js";
import { findKubernetesPrograms } from "./programs/kubernetes.js";
import { findNodePrograms } from "./programs/node-programs.js";
import { nodeEnvironment, type RealNodes, realNodesUnavailable, startRealNodes } from "./real/real-nodes.js";
import { type SimulatedNodes, startSimulatedNodes } from "./simulated/simulated-nodes.js";
import { provideStorage, type StorageOptions } from "./storage.js";

export { realNodesUnavailable };

const TOKEN_SECONDS = 24 * 60 * 60;

export interface SandboxOptions {
  /** How many nodes to start, named node-1, node-2, … and spread over three zones. May be 0. */
  nodes: number;
  /** Default: only when real nodes are unavailable. */
  simulate?: boolean;
  /** Lets simulated nodes serve the `log` of their outcomes. Real nodes always serve logs. */
  logs?: boolean;
  /** Installed before the controller manager starts, so that garbage collection covers them at once. */
  crds?: CustomResourceDefinition[];
  /** Gives the cluster a default StorageClass that binds claims. */
  storage?: StorageOptions;
  /** Keeps the default request limits of the controller manager and the scheduler. */
  stockLimits?: boolean;
  apiServerFlags?: string[];
  controllerManagerFlags?: string[];
  /** The data folder of an etcd that has stopped. The cluster starts with a copy of its objects. */
  etcdData?: string;
  progress?: Progress;
  /** Cancels the start. It has no effect on a sandbox that has started. */
  signal?: AbortSignal;
}

export interface Sandbox {
  kubeconfig: string;
  kubectl: string;
  client: Client;
  directory: string;
  /** Set exactly when nodes are simulated. */
  simulated?: SimulatedNodes;
  /** Set exactly when nodes are real. */
  real?: RealNodes;
  /** Lets the next node join, with the images that the others have. Resolves to its name when it is Ready. */
  addNode(registration: Registration, signal?: AbortSignal): Promise<string>;
  /** Cuts a node's power and boots it again. Resolves when it is Ready. */
  restartNode(name: string, signal?: AbortSignal): Promise<void>;
  /** Writes a kubeconfig that holds only this account's token, and returns its path. */
  kubeconfigFor(serviceAccount: ObjectRef): Promise<string>;
  /** Kills the API server, and resolves when a new one is ready at the same address. */
  restartApiServer(): Promise<void>;
  /** Leaves no process, mount or file. May be called more than once. */
  stop(): Promise<void>;
}

/** Starts a local cluster and resolves when its nodes can run pods. A failed or cancelled start leaves nothing. */
export async function startSandbox(options: SandboxOptions): Promise<Sandbox> {
  const { progress, signal, apiServerFlags = [] } = options;
  const simulate = decideSimulation(options);
  const nodes = Array.from({ length: options.nodes }, (_, index) => describeNode(index));
  signal?.throwIfAborted();
  const programs = await findKubernetesPrograms({ kubelet: !simulate, progress, signal });
  const { kubectl, kubelet } = programs;
  const nodePrograms = kubelet ? { ...(await findNodePrograms({ progress, signal })), kubelet } : undefined;
  const authority = await createAuthority();

  const processes = await Processes.create();
  let api: ApiServer | undefined;
  let simulated: SimulatedNodes | undefined;
  let stopStorage: (() => void) | undefined;
  let stopping: Promise<void> | undefined;
  const stop = () => {
    stopStorage?.();
    stopping ??= Promise.resolve(simulated?.stop()).finally(() => {
      api?.client.close();
      return processes.stop();
    });
    return stopping;
  };

  try {
    progress?.("Starting the control plane");
    const setup = { processes, programs, authority, simulate, signal };
    await startEtcd(setup, options.etcdData);
    let real: RealNodes | undefined;
    if (nodePrograms) {
      const env = nodeEnvironment(nodePrograms);
      const network = await startPrivateNetwork(processes, env, signal);
      api = await startApiServer(setup, network, apiServerFlags);
      await completeControlPlane(setup, api, options);
      progress?.("Starting the nodes");
      const host = { processes, network, authority, client: api.client, programs: nodePrograms, env };
      real = await startRealNodes(host, nodes, signal);
    } else {
      api = await startApiServerOnLoopback(setup, apiServerFlags);
      await completeControlPlane(setup, api, options);
      simulated = await startSimulatedNodes(api.client, options.logs ? authority : undefined);
      await simulated.add(nodes);
    }
    if (options.storage) stopStorage = await provideStorage(api.client, real, options.storage);
    signal?.throwIfAborted();

    const { client, kubeconfig, network, restart } = api;
    const { directory } = processes;
    const kubeconfigFor = async (account: ObjectRef) =>
      writeKubeconfig(join(directory, `${randomUUID()}.kubeconfig`), {
        server: network.url,
        authority,
        user: { token: await requestToken(client, account) },
      });
    let nextIndex = nodes.length;
    return {
      kubeconfig,
      kubectl,
      client,
      directory,
      simulated,
      real,
      kubeconfigFor,
      stop,
      restartApiServer: restart,
      async addNode(registration, signal) {
        const node = describeNode(nextIndex++, registration);
        await (real ? real.add(node, signal) : simulated?.add([node]));
        return node.name;
      },
      restartNode: async (name, signal) => (real ? real.restart(name, signal) : simulated?.reboot(name)),
    };
  } catch (error) {
    await stop();
    throw error;
  }
}

function decideSimulation({ nodes, simulate }: SandboxOptions): boolean {
  if (!Number.isInteger(nodes) || nodes < 0) {
    throw new UserError(`The number of nodes must be a whole number, 0 or more, not ${nodes}.`);
  }
  if (simulate) return true;
  const obstacle = realNodesUnavailable();
  if (obstacle && simulate === false)
    throw new UserError(`Cannot start real nodes: ${obstacle}. Simulate them instead.`);
  if (!obstacle && nodes > MAX_REAL_NODES) {
    throw new UserError(`A sandbox holds at most ${MAX_REAL_NODES} real nodes. Simulate them to have more.`);
  }
  return obstacle !== undefined;
}

async function requestToken(client: Client, { namespace = "default", name }: ObjectRef): Promise<string> {
  const { status } = await client.request<{ status: { token: string } }>({
    method: "POST",
    path: `/api/v1/namespaces/${namespace}/serviceaccounts/${name}/token`,
    body: { apiVersion: "authentication.k8s.io/v1", kind: "TokenRequest", spec: { expirationSeconds: TOKEN_SECONDS } },
  });
  return status.token;
}
