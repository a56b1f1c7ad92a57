import { appOf } from "./cluster/application.js";
import { nodeStatus } from "./cluster/machines.js";
import { CHECK_COMMAND, TASK, VERIFY_COMMAND } from "./cluster/store.js";

export const NODE_NAMES = ["a", "b", "c", "d", "e", "f", "g"];

export const MAX_PARALLELS = [1, 1, 2, 3, "34%", "50%"];

// The clock starts at noon. The first window soon closes, and the second soon opens.
export const WINDOWS = [
  [{ start: "11:00", end: "12:01", timeZone: "UTC" }],
  [{ start: "12:02", end: "03:00", timeZone: "UTC" }],
];

export const RESERVED = [{ key: "reserved", effect: "NoSchedule" }];

export const GUARD_KEYS = ["karpenter.sh/do-not-disrupt", "cluster-autoscaler.kubernetes.io/scale-down-disabled"];

const SIDE_POD = { image: "side", command: ["side"] };

export function randomLabels(name, dice) {
  // A hostname need not be the node's name, and a node need not have the label.
  const hostname = name !== "c" && { "kubernetes.io/hostname": `host-${name}` };
  return {
    ...hostname,
    "kubernetes.io/os": "linux",
    pool: dice.chance(0.9) ? "main" : "spare",
    ...dice.maybe(0.85, { zone: "x" }, { zone: "y" }),
  };
}

export function randomNode(name, { dice, now, maintenance, machines }) {
  const bootId = machines.boot();
  const adminKeys = GUARD_KEYS.filter(() => dice.chance(0.1));
  const annotations = Object.fromEntries(adminKeys.map((key) => [key, "true"]));
  return {
    kind: "Node",
    adminKeys,
    metadata: { name, labels: randomLabels(name, dice), annotations },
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

/** Each check is named after its kind. The times are short, since a check that waits polls every second. */
function randomHealthChecks(run, dice) {
  const kinds = { workloads: { namespace: appOf(run) }, probe: SIDE_POD };
  const names = dice.maybe(0.3, ["workloads"], ["workloads"], ["probe"], ["probe"], ["workloads", "probe"]);
  return names?.map((name) => ({
    name,
    [name]: kinds[name],
    holdSeconds: dice.pick([0, 0, 2]),
    timeoutSeconds: dice.pick([10, 60]),
  }));
}

function randomHooks(dice) {
  const all = { name: "all", events: ["Completed", "Failed", "AwaitingApproval"], pod: SIDE_POD };
  return dice.maybe(0.25, [all], [all], [all, { name: "pager", events: ["Failed"], pod: SIDE_POD }]);
}

function randomMaintenance(dice, hasRival) {
  const drain = { timeoutSeconds: dice.pick([10, 30]), force: dice.chance(0.5), deleteEmptyDirData: dice.chance(0.5) };
  const steps = {
    check: dice.maybe(0.5, { command: [CHECK_COMMAND] }),
    drain: dice.maybe(0.75, drain),
    awaitReboot: dice.maybe(0.5, { timeoutSeconds: 30 }, { timeoutSeconds: 300 }),
  };
  return {
    ...steps,
    cordon: dice.chance(0.5) || !Object.values(steps).some(Boolean),
    maxUnavailable: dice.maybe(hasRival ? 0.85 : 0.15, 1, 2, 2),
  };
}

/** The API server refuses maintenance with no limit on how many nodes are out. */
export const isValid = ({ maintenance, strategy }) =>
  !maintenance || strategy.type === "batch" || strategy.maxParallel !== undefined;

/** A run as the API server stores it, with its defaults filled in. */
export function randomRun(name, lockName, { dice, maintenance, isRace, runNames }) {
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
    maintenance: maintenance ? randomMaintenance(dice, runNames.length > 1 && !lockName) : undefined,
    verify: dice.maybe(0.25, { command: [VERIFY_COMMAND], timeoutSeconds: dice.pick([5, 60]) }),
    healthChecks: randomHealthChecks(name, dice),
    hooks: randomHooks(dice),
    skipNodes: dice.maybe(0.1, ["a"], ["b", "c"]),
  };
  // Two checks go one node at a time. Beside a long task, a probe that is stuck would keep the other polling for hours.
  if (spec.healthChecks && (spec.healthChecks.length > 1 || dice.chance(0.5))) spec.strategy.maxParallel = 1;
  if (spec.healthChecks && dice.chance(0.5)) spec.strategy.batch.size = 3;
  if (isRace) spec.maintenance.maxUnavailable = 1;
  // Rivals that begin at once, and with different nodes, race for the same room.
  if (spec.maintenance?.maxUnavailable && runNames.length > 1 && !lockName && (isRace || dice.chance(0.7))) {
    Object.assign(spec, { healthChecks: undefined, windows: undefined, suspend: false });
    Object.assign(spec.strategy, { type: "batch", batch: { size: 2, order: "random" }, approval: "None" });
    spec.maintenance.check = undefined;
    spec.maintenance.cordon = true;
  }
  if (!isValid(spec)) spec.strategy.maxParallel = dice.pick(MAX_PARALLELS);
  return { kind: "ClusterJob", metadata: { name, namespace: "default", generation: 1 }, spec };
}
