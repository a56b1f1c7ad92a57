import { nodeStatus } from "./cluster/machines.js";
import { CHECK_COMMAND, TASK } from "./cluster/store.js";

export const NODE_NAMES = ["a", "b", "c", "d", "e", "f", "g"];

export const MAX_PARALLELS = [1, 1, 2, 3, "34%", "50%"];

// The clock starts at noon. The first window soon closes, and the second soon opens.
export const WINDOWS = [
  [{ start: "11:00", end: "12:01", timeZone: "UTC" }],
  [{ start: "12:02", end: "03:00", timeZone: "UTC" }],
];

export const RESERVED = [{ key: "reserved", effect: "NoSchedule" }];

export function randomLabels(name, dice) {
  // A hostname need not be the node's name, and a node need not have the label.
  const hostname = name !== "c" && { "kubernetes.io/hostname": `host-${name}` };
  return { ...hostname, pool: dice.chance(0.9) ? "main" : "spare", ...dice.maybe(0.85, { zone: "x" }, { zone: "y" }) };
}

export function randomNode(name, { dice, now, maintenance, machines }) {
  const bootId = machines.boot();
  return {
    kind: "Node",
    metadata: { name, labels: randomLabels(name, dice) },
    spec: { taints: dice.maybe(0.05, RESERVED), unschedulable: dice.maybe(maintenance ? 0.15 : 0, true) },
    status: dice.chance(0.93)
      ? nodeStatus("True", bootId, now + machines.skewOf(bootId))
      : nodeStatus("Unknown", bootId, now),
  };
}

function randomStrategy(dice) {
  const canaryNodes = dice.maybe(0.3, 1, 2) ?? 0;
  return {
    type: dice.pick(["all", "batch", "perNodeGroup"]),
    batch: { size: dice.pick([1, 2, 3, "50%"]), order: dice.pick(["random", "alphabetical"]) },
    perNodeGroup: { groupLabel: "zone", ignoreNull: dice.chance(0.3), firstValues: dice.maybe(0.3, ["y"]) },
    canaryNodes,
    maxParallel: dice.maybe(0.6, ...MAX_PARALLELS),
    soakSeconds: dice.maybe(0.35, 10, 200) ?? 0,
    approval: dice.maybe(0.25, "EveryGroup", canaryNodes > 0 ? "AfterCanary" : "None") ?? "None",
  };
}

function randomMaintenance(dice) {
  const drain = { timeoutSeconds: dice.pick([10, 30]), force: dice.chance(0.5), deleteEmptyDirData: dice.chance(0.5) };
  const steps = {
    check: dice.maybe(0.5, { command: [CHECK_COMMAND] }),
    drain: dice.maybe(0.75, drain),
    awaitReboot: dice.maybe(0.5, { timeoutSeconds: 30 }, { timeoutSeconds: 300 }),
  };
  return { ...steps, cordon: dice.chance(0.5) || !Object.values(steps).some(Boolean) };
}

/** The API server refuses maintenance with no limit on how many nodes are out. */
export const isValid = ({ maintenance, strategy }) =>
  !maintenance || strategy.type === "batch" || strategy.maxParallel !== undefined;

/** A run as the API server stores it, with its defaults filled in. */
export function randomRun(name, lockName, { dice, maintenance }) {
  const failureStrategy = maintenance ? "exit" : dice.pick(["keepgoing", "exit"]);
  const spec = {
    jobTemplate: {
      spec: {
        backoffLimit: dice.pick([0, 0, 1, 2]),
        activeDeadlineSeconds: dice.maybe(0.15, 15, 120),
        ttlSecondsAfterFinished: dice.maybe(0.3, 0, 100),
        template: { spec: { containers: [{ name: TASK, image: "task" }] } },
      },
    },
    strategy: randomStrategy(dice),
    executor: dice.pick(["Job", "Pod"]),
    failureStrategy,
    maxFailures: failureStrategy === "exit" ? dice.maybe(0.5, 1, 2, "30%") : undefined,
    nodeLabelSelector: dice.maybe(0.2, { matchLabels: { pool: "main" } }),
    nodeNames: dice.maybe(0.1, ["a", "b", "c", "g"]),
    unreadyNodePolicy: dice.pick(["Fail", "Skip"]),
    deletedNodePolicy: dice.pick(["Fail", "Skip"]),
    startTimeoutSeconds: dice.pick([40, 600]),
    unreachableTimeoutSeconds: dice.pick([20, 600]),
    activeDeadlineSeconds: dice.maybe(0.1, 30, 300),
    ttlSecondsAfterFinished: dice.maybe(0.15, 0, 200),
    suspend: dice.chance(0.1),
    cancel: false,
    attempt: 1,
    windows: dice.maybe(0.15, ...WINDOWS),
    lockName,
    maintenance: maintenance ? randomMaintenance(dice) : undefined,
  };
  if (!isValid(spec)) spec.strategy.maxParallel = dice.pick(MAX_PARALLELS);
  return { kind: "ClusterJob", metadata: { name, namespace: "default", generation: 1 }, spec };
}
