// What will become of a run's pod if nobody interferes.
import { SECOND } from "../../../src/time/instants.js";
import { identityOf } from "../history.js";
import { INIT, PROXY } from "./admission.js";
import { isCheck, isVerify, sideRoleOf, TASK } from "./store.js";

const fates = new WeakMap();

function randomTask(pod, { dice, failureRate, history }) {
  const task = {
    pullsFor: (dice.maybe(0.04, Infinity) ?? dice.maybe(0.08, 5, 100) ?? 0) * SECOND,
    exitCode: dice.chance(failureRate) ? dice.between(1, 3) : 0,
    runsFor: dice.pick([0, 0, 1, 1, 5, 5, 20, 20, 90, 3000]) * SECOND,
    stopsAfter: dice.pick([0, 0, 5, 30, 30, 100, 3000]) * SECOND,
    exitCodeOnStop: dice.pick([143, 143, 137, 0, 1]),
  };
  if (sideRoleOf(pod) || isVerify(pod)) {
    const failsAt = sideRoleOf(pod) === "probe" ? 0.05 : 0.35;
    return { ...task, runsFor: dice.pick([0, 0, 1, 1, 1, 4, 4, 25]) * SECOND, exitCode: dice.maybe(failsAt, 1) ?? 0 };
  }
  if (isCheck(pod)) return { ...task, exitCode: dice.pick([0, 0, 0, 0, 0, 1, 1, 1, task.exitCode]) };
  if (!history.specs.get(identityOf(pod).run).maintenance?.awaitReboot || task.exitCode !== 0) return task;
  const reboot = dice.maybe(0.9, "kills the task", "follows the task");
  return { ...task, reboot, rebootsAfter: reboot === "kills the task" ? 0 : dice.pick([0, 2, 15]) * SECOND };
}

function randomContainers(pod, world) {
  const { dice } = world;
  const added = { pullsFor: 0, stopsAfter: dice.pick([0, 5]) * SECOND, exitCodeOnStop: dice.pick([0, 143]) };
  return {
    [sideRoleOf(pod) ?? TASK]: randomTask(pod, world),
    [INIT]: { ...added, runsFor: dice.maybe(0.15, Infinity) ?? SECOND, exitCode: dice.maybe(0.2, 1) ?? 0 },
    [PROXY]: { ...added, runsFor: dice.pick([0, 3, 30, Infinity, Infinity]) * SECOND, exitCode: dice.pick([0, 1, 1]) },
  };
}

/** By container name. The list of owners is the key, since all versions of a pod share it. */
export function fateOf(pod, world) {
  const key = pod.metadata.ownerReferences;
  if (!fates.has(key)) fates.set(key, randomContainers(pod, world));
  return fates.get(key);
}
