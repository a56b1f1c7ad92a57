import { setTimeout as sleep } from "node:timers/promises";
import { Informer } from "../../src/kit/cache/informer.js";
import { defineSource } from "../../src/kit/cache/source.js";
import type { Client, Selection } from "../../src/kit/client/client.js";
import { type CustomResourceDefinition, Node } from "../../src/kit/core/builtins.js";
import type { Kind, KubeObject, Stored } from "../../src/kit/core/kind.js";
import { install } from "../../src/kit/install/install.js";
import { crdOf } from "../../src/kit/schema/crd.js";
import { operator } from "../../src/operator.js";
import { type Sandbox, startSandbox } from "../../src/sandbox/sandbox.js";
import type { Execution, SimulatedNodes } from "../../src/sandbox/simulated/simulated-nodes.js";
import { AUDIT_FLAGS } from "./audit.js";

export const NAMESPACE = "default";
const TIMEOUT_MINUTES = 15;
const CACHE_TIMES = [
  { upToNodes: 100, seconds: 0 },
  { upToNodes: 500, seconds: 15 },
  { upToNodes: 1000, seconds: 30 },
  { upToNodes: 2000, seconds: 60 },
  { upToNodes: Infinity, seconds: 300 },
];

export interface Cluster extends Sandbox {
  simulated: SimulatedNodes;
  nodes: string[];
  /** Applies --scale to a number of objects. */
  scaled(count: number): number;
  /** Aborts when the measurement has ended. */
  signal: AbortSignal;
  /** Ends the measurement with an error. */
  fail(error: Error): void;
}

export interface ClusterSize {
  nodes: number;
  /** Pads the names of the nodes to this length. */
  nameLength?: number;
  /** Whether the nodes serve logs. */
  logs?: boolean;
  /** Whether the API server logs the requests that audit-policy.yaml names. */
  audit?: boolean;
  /** Real kubelets, which need root. */
  real?: boolean;
}

/**
 * The controller manager annotates each node with a time that depends on the cluster's size. At its 20 requests a second
 * that would go on through the whole measurement, so it is done for it.
 */
async function annotateCacheTimes(client: Client, nodes: string[]): Promise<void> {
  const seconds = CACHE_TIMES.find(({ upToNodes }) => nodes.length <= upToNodes)?.seconds;
  const metadata = { annotations: { "node.alpha.kubernetes.io/ttl": String(seconds) } };
  await Promise.all(nodes.map(async (name) => void (await client.patch(Node, { name }, { metadata }))));
}

/** Every measurement gets a new control plane, which is far quicker than deleting thousands of pods. */
export async function withCluster<T>(
  {
    nodes: count,
    nameLength = 0,
    logs,
    audit,
    real = false,
    scale,
    crds,
  }: ClusterSize & { scale: number; crds: CustomResourceDefinition[] },
  measure: (cluster: Cluster) => Promise<T>,
): Promise<T> {
  const starting = startSandbox({
    nodes: real ? count : 0,
    simulate: !real,
    logs,
    stockLimits: true,
    apiServerFlags: audit ? AUDIT_FLAGS : [],
    crds: [...operator.resources.map(crdOf), ...crds],
  });
  const ending = new AbortController();
  const { signal } = ending;
  const stop = () => {
    ending.abort();
    return starting.then((sandbox) => sandbox.stop());
  };
  const interrupt = () => stop().finally(() => process.exit(130));
  process.on("SIGINT", interrupt).on("SIGTERM", interrupt);
  try {
    const sandbox = await starting;
    const scaled = (number: number) => (real ? number : Math.max(1, Math.round(number * scale)));
    const nodes = Array.from({ length: scaled(count) }, (_, index) => `node-${index + 1}`.padEnd(nameLength, "x"));
    await install(sandbox.client, operator, { withoutDeployment: true });
    await sandbox.simulated?.add(nodes.map((name) => ({ name })));
    if (!real) await annotateCacheTimes(sandbox.client, nodes);
    return await new Promise<T>((fulfil, fail) => {
      sleep(TIMEOUT_MINUTES * 60_000, undefined, { signal }).then(
        () => fail(new Error(`Not done after ${TIMEOUT_MINUTES} minutes.`)),
        () => {},
      );
      measure({
        ...sandbox,
        get simulated() {
          if (!sandbox.simulated) throw new Error("This subject needs simulated nodes.");
          return sandbox.simulated;
        },
        nodes,
        scaled,
        signal,
        fail,
      }).then(fulfil, fail);
    });
  } finally {
    await stop().finally(() => process.off("SIGINT", interrupt).off("SIGTERM", interrupt));
  }
}

/** Watches a kind. The returned function takes an object's name, and resolves with its status once that `hasEnded`. */
export async function watchEnds<T extends KubeObject & { status?: object }>(
  { client, signal }: { client: Client; signal: AbortSignal },
  kind: Kind<T, KubeObject>,
  hasEnded: (status: NonNullable<T["status"]>) => boolean,
  selection: Selection = {},
) {
  type Status = NonNullable<T["status"]>;
  const ends = new Map<string, { reached: Promise<Status>; resolve(status: Status): void }>();
  function endOf(name: string) {
    const known = ends.get(name);
    if (known) return known;
    let resolve = (_: Status) => {};
    const reached = new Promise<Status>((fulfil) => {
      resolve = fulfil;
    });
    const end = { reached, resolve };
    ends.set(name, end);
    return end;
  }
  const project = ({ metadata, status }: Stored<T>) =>
    status && hasEnded(status) ? { name: metadata.name, status } : undefined;
  const informer = new Informer(client, defineSource(kind, { namespace: NAMESPACE, ...selection, project }));
  informer.onChange((next) => next && endOf(next.name).resolve(next.status));
  await informer.start(signal);
  return (name: string) => endOf(name).reached;
}

export const hasCompletionTime = (status: { completionTime?: string }) => Boolean(status.completionTime);

/** Throws unless the nodes themselves recorded exactly one task each. */
export function assertRanOnce(executions: Execution[], nodes: string[]): void {
  const ran = new Set(executions.map(({ node }) => node));
  if (executions.length !== nodes.length || !nodes.every((node) => ran.has(node))) {
    throw new Error(`Expected one task on each of ${nodes.length} nodes, but ${executions.length} ran on ${ran.size}.`);
  }
}

/** For waits that are not timed. */
export async function until(isReached: () => boolean | Promise<boolean>): Promise<void> {
  while (!(await isReached())) await sleep(100);
}

/** Resolves once a task has run, and as many as this share of the nodes. */
export function underWay({ simulated, nodes }: Cluster, share: number): Promise<void> {
  return until(() => simulated.executions.length >= Math.max(1, nodes.length * share));
}

export async function secondsOf(work: () => Promise<unknown>): Promise<number> {
  const began = performance.now();
  await work();
  return (performance.now() - began) / 1000;
}
