import { join } from "node:path";
import { destination, pino } from "pino";
import { connect } from "../../kit/client/kubeconfig.js";
import { UserError } from "../../kit/index.js";
import { install } from "../../kit/install/install.js";
import { serviceAccountOf } from "../../kit/install/objects.js";
import { runOperator } from "../../kit/process/run-operator.js";
import { crdOf } from "../../kit/schema/crd.js";
import { operator } from "../../operator.js";
import { realNodesUnavailable, type Sandbox, startSandbox } from "../../sandbox/sandbox.js";

// A very long Lease, so that it does not expire while a laptop sleeps. The sandbox has no standby to take over.
const LEASE_SECONDS = 30 * 24 * 3600;

interface LocalClusterOptions {
  nodes: number;
  simulate?: boolean;
  images?: string[];
  signal: AbortSignal;
}

/** `ended` aborts on Ctrl-C or when the controller fails. Its reason says which. */
type Use<T> = (sandbox: Sandbox, ended: AbortSignal) => Promise<T>;

export function controllerLogOf(sandbox: Sandbox): string {
  return join(sandbox.directory, "controller.log");
}

/** Calls `use` with a sandbox in which the operator runs, and always removes the sandbox afterwards. */
export async function withLocalCluster<T>(options: LocalClusterOptions, use: Use<T>): Promise<T> {
  const { nodes, images = [], signal } = options;
  const whySimulated = options.simulate ? "--simulate was given" : realNodesUnavailable();
  if (whySimulated && images.length > 0) {
    throw new UserError(`--load-image needs real nodes: ${whySimulated}.\nLeave it out to use simulated ones.`);
  }
  if (whySimulated) console.error(`The nodes are simulated, so no container runs: ${whySimulated}.`);

  let sandbox: Sandbox | undefined;
  try {
    signal.throwIfAborted();
    const crds = operator.resources.map(crdOf);
    const simulate = Boolean(whySimulated);
    sandbox = await startSandbox({ nodes, simulate, crds, storage: {}, progress: console.error, signal });
    for (const image of images) {
      signal.throwIfAborted();
      console.error(`Loading ${image}`);
      await sandbox.real?.loadImage(image);
    }
    return await withOperator(sandbox, signal, use);
  } catch (error) {
    // After Ctrl-C, other errors are only side effects, so report the interruption.
    throw signal.aborted ? signal.reason : error;
  } finally {
    if (sandbox) console.error("Removing the sandbox");
    await sandbox?.stop();
  }
}

/** The controller runs in this process, with only the rights of its service account. */
async function withOperator<T>(sandbox: Sandbox, interrupted: AbortSignal, use: Use<T>): Promise<T> {
  await install(sandbox.client, operator, { withoutDeployment: true });
  const client = connect({ kubeconfig: await sandbox.kubeconfigFor(serviceAccountOf(operator)) });
  const log = pino(destination({ dest: controllerLogOf(sandbox), sync: true }));
  const stop = new AbortController();
  const signal = AbortSignal.any([interrupted, stop.signal]);
  const election = { durationSeconds: LEASE_SECONDS };
  const running = runOperator(operator, { client, log, signal, election }).catch((error) => stop.abort(error));
  try {
    signal.throwIfAborted();
    return await use(sandbox, signal);
  } finally {
    stop.abort();
    await running;
    client.close();
  }
}
