import { formatTime, SECOND } from "../../../src/time/instants.js";
import { checkTaskStart } from "../checks/maintenance.js";
import { identityOf } from "../history.js";
import { bootIdOf, deletedAt, hasEnded, isCheck, isDeleting, isReady } from "./store.js";

const fates = new WeakMap();

// What a runtime reports for a container that it lost in a reboot.
const LOST_IN_REBOOT = 255;

function randomFate(pod, { dice, failureRate, history }) {
  const fate = {
    imageMissing: dice.chance(0.04),
    exitCode: dice.chance(failureRate) ? dice.between(1, 3) : 0,
    runsFor: dice.pick([0, 0, 1, 1, 5, 5, 20, 20, 90, 3000]) * SECOND,
    stopsAfter: dice.pick([0, 0, 5, 30, 30, 100, 3000]) * SECOND,
    exitCodeOnStop: dice.pick([143, 143, 137, 0]),
  };
  if (isCheck(pod)) return { ...fate, exitCode: dice.pick([0, 0, 0, 0, 0, 1, 1, fate.exitCode]) };
  if (!history.specs.get(identityOf(pod).run).maintenance?.awaitReboot || fate.exitCode !== 0) return fate;
  const reboot = dice.maybe(0.9, "kills the task", "follows the task");
  if (reboot === "kills the task") return { ...fate, reboot, rebootsAfter: fate.runsFor, runsFor: 5000 * SECOND };
  return { ...fate, reboot, rebootsAfter: fate.runsFor + dice.pick([0, 2, 15]) * SECOND };
}

/** What will become of a pod if nobody interferes. The list of owners is the key, since all versions of a pod share it. */
function fateOf(pod, world) {
  const key = pod.metadata.ownerReferences;
  if (!fates.has(key)) fates.set(key, randomFate(pod, world));
  return fates.get(key);
}

const inState = (phase, state) => ({ phase, containerStatuses: [{ name: "task", state }] });

function* schedule(pod, { store }) {
  const [term] = pod.spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms;
  const [nodeName] = term.matchFields[0].values;
  if (isDeleting(pod)) yield { act: () => store.update(pod, { status: { phase: "Failed" } }) };
  else if (isReady(store.get("Node", nodeName))) {
    yield { act: () => store.update(pod, { spec: { ...pod.spec, nodeName }, status: { phase: "Pending" } }) };
  } else if (!pod.status?.conditions) {
    const conditions = [{ type: "PodScheduled", status: "False", reason: "Unschedulable", message: "no node fits" }];
    yield { act: () => store.update(pod, { status: { phase: "Pending", conditions } }) };
  }
}

function startPod(pod, node, world) {
  const fate = fateOf(pod, world);
  if (!isCheck(pod)) checkTaskStart(pod, node, world);
  Object.assign(fate, { nodeUid: node.metadata.uid, bootId: bootIdOf(node) });
  world.store.update(pod, { status: inState("Running", { running: { startedAt: formatTime(world.now) } }) });
  if (!fate.reboot) return;
  world.count(`reboot ${fate.reboot}`);
  world.machines.reboot(node, fate.rebootsAfter);
}

function* runPod(pod, node, world) {
  const { store } = world;
  const fate = fateOf(pod, world);
  const state = pod.status?.containerStatuses?.[0].state;
  const report = (status) => () => store.update(pod, { status });
  const exit = (exitCode) => () => {
    const terminated = { exitCode, startedAt: state.running.startedAt, finishedAt: formatTime(world.now) };
    store.update(pod, { status: inState(exitCode === 0 ? "Succeeded" : "Failed", { terminated }) });
  };

  if (state?.running && fate.nodeUid !== node.metadata.uid) yield { act: report({ phase: "Failed" }) };
  else if (state?.running && fate.bootId !== bootIdOf(node)) yield { act: exit(LOST_IN_REBOOT) };
  else if (state?.running) {
    yield { at: Date.parse(state.running.startedAt) + fate.runsFor, act: exit(fate.exitCode) };
    if (isDeleting(pod)) yield { at: deletedAt(pod) + fate.stopsAfter, act: exit(fate.exitCodeOnStop) };
  } else if (isDeleting(pod)) yield { act: report({ phase: "Failed" }) };
  else if (!fate.imageMissing) yield { act: () => startPod(pod, node, world) };
  else if (!state) {
    yield { act: report(inState("Pending", { waiting: { reason: "ImagePullBackOff", message: "no such image" } })) };
  }
}

/** The scheduler, the kubelets, and the collector of pods whose node is gone. A node that is not Ready is silent. */
export function* kubelets(world) {
  const { store } = world;
  for (const pod of store.children("Pod")) {
    const node = store.get("Node", pod.spec.nodeName);
    const remove = () => store.delete(pod, { force: true });
    if (hasEnded(pod)) {
      if (pod.metadata.deletionGracePeriodSeconds > 0) yield { act: remove };
    } else if (!pod.spec.nodeName) yield* schedule(pod, world);
    else if (!node) yield { act: () => [store.update(pod, { status: { phase: "Failed" } }), remove()] };
    else if (isReady(node)) yield* runPod(pod, node, world);
  }
}
