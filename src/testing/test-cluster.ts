import type { Client } from "../kit/client/client.js";
import { install } from "../kit/install/install.js";
import { serviceAccountOf } from "../kit/install/objects.js";
import type { Operator } from "../kit/runtime/operator.js";
import { crdOf } from "../kit/schema/crd.js";
import { startSandbox } from "../sandbox/sandbox.js";
import type { SimulatedNodes } from "../sandbox/simulated/simulated-nodes.js";
import { OperatorUnderTest } from "./operator-under-test.js";

export interface TestClusterOptions {
  /** Installed, and run in this process with only the rights that its manifests grant. */
  operator?: Operator;
  /** How many simulated nodes to start. Default: 1. */
  nodes?: number;
}

export interface TestCluster {
  /** An administrator's client, whose namespace is `default`. */
  client: Client;
  /** The paths of an administrator's kubeconfig, and of a kubectl. */
  kubeconfig: string;
  kubectl: string;
  nodes: SimulatedNodes;
  /** Each request of the operator other than a GET, such as "PUT /apis/…/status". */
  writes: readonly string[];
  /** The message of each reconcile that failed. */
  errors: readonly string[];
  /** Restarts the operator, and resolves once it has reconciled every object and has nothing left to do. */
  reconcileAll(): Promise<void>;
  /** Leaves no process or file. */
  stop(): Promise<void>;
}

/** Starts etcd, an API server, a controller manager and a scheduler on loopback. The first call fetches them. */
export async function startTestCluster({ operator, nodes = 1 }: TestClusterOptions = {}): Promise<TestCluster> {
  const sandbox = await startSandbox({ nodes, simulate: true, crds: operator?.resources.map(crdOf) });
  const { client, kubeconfig, kubectl, simulated } = sandbox;
  let running: OperatorUnderTest | undefined;
  async function stop(): Promise<void> {
    await running?.stop();
    await sandbox.stop();
  }
  try {
    if (!simulated) throw new Error("The sandbox has no simulated nodes.");
    if (operator) {
      await install(client, operator, { withoutDeployment: true });
      running = new OperatorUnderTest(operator, await sandbox.kubeconfigFor(serviceAccountOf(operator)));
      await running.start();
    }
    const { writes = [], errors = [] } = running ?? {};
    const reconcileAll = async (): Promise<void> => running?.reconcileAll();
    return { client, kubeconfig, kubectl, nodes: simulated, writes, errors, reconcileAll, stop };
  } catch (error) {
    await stop();
    throw error;
  }
}
