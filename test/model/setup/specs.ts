import { NodeSetup } from "../../../src/api/node-setup.js";
import { nodeStatus } from "../cluster/machines.js";
import { TASK } from "../cluster/store.js";

export const NODE_NAMES = ["a", "b", "c", "d", "e", "f"];
export const TAINTS = ["example.com/not-set-up", "example.com/no-driver"];
export const MAX_AGE_SECONDS = 120;

/** A script is named by its image, so a node can tell which it runs. The one named "bad" always fails. */
export const scriptOf = (podSpec) => podSpec.containers[0].image;
export const scriptOfRun = ({ jobTemplate }) => scriptOf(jobTemplate.spec.template.spec);
export const currentScript = ({ spec }) => scriptOfRun(spec.clusterJobTemplate.spec);

export function jobTemplateOf(script) {
  return { spec: { backoffLimit: 0, template: { spec: { containers: [{ name: TASK, image: script }] } } } };
}

/** Every template has a lock, so a run without one has left the template's gates behind. */
export const isGated = ({ spec }) => spec.lockName !== undefined;

export const hasTaint = (node, key) => node.spec.taints.some((taint) => taint.key === key);

export const skips = ({ spec }, { metadata }) => spec.clusterJobTemplate.spec.skipNodes?.includes(metadata.name);

export function selects({ spec }, { metadata }) {
  const pool = spec.clusterJobTemplate.spec.nodeLabelSelector?.matchLabels.pool;
  return pool === undefined || pool === metadata.labels.pool;
}

export function randomNode(name, taints, { dice, machines, now }) {
  return {
    kind: "Node",
    metadata: { name, labels: { "kubernetes.io/hostname": name, pool: dice.chance(0.8) ? "main" : "spare" } },
    spec: { taints: taints.map((key) => ({ key, effect: "NoSchedule" })) },
    status: nodeStatus(dice.chance(0.9) ? "True" : "Unknown", machines.boot(), now),
  };
}

/** The spec as the API server stores it, with its defaults filled in. */
export function randomSpec(name, startupTaint, dice) {
  const maintenance = dice.maybe(0.15, { cordon: true });
  const canaryNodes = dice.pick([0, 1, 1]);
  const run = {
    jobTemplate: jobTemplateOf("first"),
    strategy: {
      type: "batch",
      batch: { size: dice.pick([1, 2, "100%"]) },
      canaryNodes,
      soakSeconds: dice.maybe(0.2, 20),
      approval: dice.maybe(0.25, canaryNodes > 0 ? "AfterCanary" : "EveryGroup"),
    },
    executor: dice.pick(["Job", "Pod", "Pod"]),
    failureStrategy: maintenance ? "exit" : dice.pick(["keepgoing", "exit"]),
    nodeLabelSelector: dice.maybe(0.25, { matchLabels: { pool: "main" } }),
    unreadyNodePolicy: dice.pick(["Fail", "Skip"]),
    deletedNodePolicy: dice.pick(["Fail", "Skip"]),
    startTimeoutSeconds: dice.pick([40, 600]),
    unreachableTimeoutSeconds: dice.pick([20, 600]),
    lockName: name,
    maintenance,
  };
  const spec = NodeSetup.definition.spec.parse({
    clusterJobTemplate: { spec: run },
    startupTaint,
    rerunOnBoot: !maintenance && dice.chance(0.7),
    newNodes: { maxAgeSeconds: MAX_AGE_SECONDS, maxParallel: dice.pick([1, 100]) },
    historyLimit: dice.pick([0, 0, 2]),
  });
  return JSON.parse(JSON.stringify(spec));
}

export function setupOf(name, spec) {
  return { kind: "NodeSetup", metadata: { name, namespace: "default", generation: 1 }, spec };
}
