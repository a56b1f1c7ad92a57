import { setTimeout as sleep } from "node:timers/promises";
import { Informer } from "../src/kit/cache/informer.js";
import { defineSource } from "../src/kit/cache/source.js";
import { install } from "../src/kit/install/install.js";
import { crdOf } from "../src/kit/schema/crd.js";
import { operator } from "../src/operator.js";
import { startSandbox } from "../src/sandbox/sandbox.js";

export const NAMESPACE = "default";
const PATIENCE_MINUTES = 15;

/** Every measurement gets a new control plane, which is far quicker than deleting thousands of pods. */
export async function withCluster({ nodes: count, nameLength = 0, scale, crds }, measure) {
  const starting = startSandbox({
    nodes: 0,
    simulate: true,
    stockLimits: true,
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
    const scaled = (number) => Math.max(1, Math.round(number * scale));
    const nodes = Array.from({ length: scaled(count) }, (_, index) => `node-${index + 1}`.padEnd(nameLength, "x"));
    await install(sandbox.client, operator, { withoutDeployment: true });
    await sandbox.simulated.add(nodes.map((name) => ({ name })));
    return await new Promise((fulfil, fail) => {
      sleep(PATIENCE_MINUTES * 60_000, undefined, { signal }).then(
        () => fail(new Error(`Not done after ${PATIENCE_MINUTES} minutes.`)),
        () => {},
      );
      measure({ ...sandbox, nodes, scaled, signal, fail }).then(fulfil, fail);
    });
  } finally {
    await stop().finally(() => process.off("SIGINT", interrupt).off("SIGTERM", interrupt));
  }
}

/** Watches a kind. The result takes a name, and resolves once that object's status satisfies `hasEnded`. */
export async function watchEnds({ client, signal }, kind, hasEnded, selection = {}) {
  const ends = new Map();
  const endOf = (name) => {
    if (!ends.has(name)) {
      const end = {};
      end.reached = new Promise((resolve) => Object.assign(end, { resolve }));
      ends.set(name, end);
    }
    return ends.get(name);
  };
  const project = ({ metadata, status = {} }) => (hasEnded(status) ? { name: metadata.name, status } : undefined);
  const informer = new Informer(client, defineSource(kind, { namespace: NAMESPACE, ...selection, project }));
  informer.onChange((next) => next && endOf(next.name).resolve(next.status));
  await informer.start(signal);
  return (name) => endOf(name).reached;
}

export const hasCompletionTime = (status) => status.completionTime;

/** Checks the nodes' own record. */
export function assertRanOnce(executions, nodes) {
  const ran = new Set(executions.map(({ node }) => node));
  if (executions.length !== nodes.length || !nodes.every((node) => ran.has(node))) {
    throw new Error(`Expected one task on each of ${nodes.length} nodes, but ${executions.length} ran on ${ran.size}.`);
  }
}

/** Resolves once a tenth of the nodes have run. */
export async function underWay({ simulated, nodes }) {
  while (simulated.executions.length < nodes.length / 10) await sleep(100);
}

export async function secondsOf(work) {
  const began = performance.now();
  await work();
  return (performance.now() - began) / 1000;
}
