import { z } from "zod";
import type { Client } from "../kit/client/client.js";
import { Namespace } from "../kit/core/builtins.js";
import { UserError } from "../kit/core/errors.js";
import { install } from "../kit/install/install.js";
import { serviceAccountOf } from "../kit/install/objects.js";
import { configSchemaOf } from "../kit/runtime/definitions/config.js";
import type { Operator } from "../kit/runtime/definitions/operator.js";
import { startSandbox } from "../sandbox/sandbox.js";
import type { SimulatedNodes } from "../sandbox/simulated/simulated-nodes.js";
import { type CrdSource, crdsFrom } from "./crds.js";
import { OperatorUnderTest } from "./operator-under-test.js";

export interface TestClusterOptions {
  /** Installed, and run in this process with only the rights that its manifests grant. Its webhooks are in force. */
  operator?: Operator;
  /** How many simulated nodes to start. Default: 1. */
  nodes?: number;
  /** Other people's CRDs, which are installed before the operator starts. */
  crds?: CrdSource[];
  /** The operator's settings, by their names in its `config` schemas. Defaults are filled in. */
  config?: Record<string, unknown>;
  /** As `--watch-namespace`: the operator works only in these, with Roles. They are created. */
  watchNamespaces?: string[];
}

export interface TestCluster {
  /** An administrator's client, whose namespace is `default`. */
  client: Client;
  /** The paths of an administrator's kubeconfig, and of a kubectl. */
  kubeconfig: string;
  kubectl: string;
  nodes: SimulatedNodes;
  /** Each request of the controllers other than a GET, such as "PUT /apis/…/status". */
  writes: readonly string[];
  /** The message of each reconcile that failed, and of each error that a webhook threw. */
  errors: readonly string[];
  /** What the operator's /metrics would answer, without the metrics of the process. */
  metrics(): Promise<string>;
  /**
   * Restarts the controllers, and resolves once they have reconciled every object and have nothing left to do. The
   * kit's metrics start again from zero. Webhooks keep serving.
   */
  reconcileAll(): Promise<void>;
  /** Leaves no process or file. */
  stop(): Promise<void>;
}

/**
 * Starts etcd, an API server, a controller manager and a scheduler on loopback. The first call fetches them. It resolves
 * once the operator is at work, and leaves nothing behind if it rejects.
 *
 * Volume claims are bound by a default StorageClass. If a test reserves a PersistentVolume of its own for a claim, all
 * claims of that namespace are left to the test.
 *
 * @example
 * import { ConfigMap, type Operator } from "clusterjob/kit";
 * import { startTestCluster } from "clusterjob/testing";
 * declare const operator: Operator;
 *
 * const cluster = await startTestCluster({ operator, crds: ["test/certificates.yaml"], config: { region: "north" } });
 * await cluster.reconcileAll();
 * console.log(await cluster.client.list(ConfigMap), await cluster.metrics());
 * await cluster.stop();
 */
export async function startTestCluster(options: TestClusterOptions = {}): Promise<TestCluster> {
  const { operator, nodes = 1, watchNamespaces } = options;
  const config = operator && parseConfig(operator, options.config);
  const crds = (await Promise.all([...(options.crds ?? []), ...(operator?.resources ?? [])].map(crdsFrom))).flat();
  const sandbox = await startSandbox({ nodes, simulate: true, crds, storage: { yieldToOwnVolumes: true } });
  const { client, kubeconfig, kubectl, simulated } = sandbox;
  let running: OperatorUnderTest | undefined;
  async function stop(): Promise<void> {
    try {
      await running?.stop();
    } finally {
      await sandbox.stop();
    }
  }
  try {
    if (!simulated) throw new Error("The sandbox has no simulated nodes.");
    for (const name of watchNamespaces ?? []) {
      await client.apply(Namespace, { metadata: { name } }, { fieldManager: "test-cluster" });
    }
    if (operator) {
      await install(client, operator, { withoutDeployment: true, watchNamespaces });
      const account = await sandbox.kubeconfigFor(serviceAccountOf(operator));
      running = new OperatorUnderTest(operator, account, { config, namespaces: watchNamespaces });
      await running.start();
    }
    const { writes = [], errors = [] } = running ?? {};
    const reconcileAll = async (): Promise<void> => running?.reconcileAll();
    const metrics = async (): Promise<string> => running?.metrics() ?? "";
    return { client, kubeconfig, kubectl, nodes: simulated, writes, errors, metrics, reconcileAll, stop };
  } catch (error) {
    await stop();
    throw error;
  }
}

function parseConfig(operator: Operator, config: unknown = {}): Record<string, unknown> {
  const { data, error } = configSchemaOf(operator).strict().safeParse(config);
  if (error) throw new UserError(`The config does not suit ${operator.name}:\n${z.prettifyError(error)}`);
  return data;
}
