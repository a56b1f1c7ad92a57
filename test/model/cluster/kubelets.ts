// A pod's `runs` say what each container really did, by the true time. Its status shows that by the node's clock.
import assert from "node:assert/strict";
import { formatTime, SECOND } from "../../../src/time/instants.js";
import { identityOf, isMisplaced } from "../history.js";
import { fits } from "./admission.js";
import { appOf, isHealthy } from "./application.js";
import { fateOf } from "./fates.js";
import { bootIdOf, deletedAt, hasEnded, isCheck, isDeleting, isReady, isVerify, sideRoleOf, TASK } from "./store.js";

const LOST_IN_REBOOT = { exitCode: 255, reason: "Unknown" };
const PULL_FAILS = { reason: "ImagePullBackOff", message: "no such image" };
const PAST_DEADLINE = { phase: "Failed", reason: "DeadlineExceeded", message: "active longer than the deadline" };
const REJECTED = { phase: "Failed", reason: "NodeAffinity", message: "Pod was rejected: NodeAffinity failed" };

// A task tolerates a node that is not Ready. Other pods are evicted after the default toleration.
const TOLERATION = 300 * SECOND;

const namesOf = (containers = []) => containers.map(({ name }) => name);
const markFailed = (pod, store) => store.update(pod, { status: { ...pod.status, phase: "Failed" } });

function* schedule(pod, { store, dice }) {
  const isTolerated = ({ spec }) => !sideRoleOf(pod) || !(spec.unschedulable || spec.taints);
  const nodes = store.list("Node").filter((node) => isReady(node) && isTolerated(node) && fits(pod, node));
  const bind = ({ metadata }) =>
    store.update(pod, { spec: { ...pod.spec, nodeName: metadata.name }, status: { phase: "Pending" } });
  if (isDeleting(pod)) yield { act: () => markFailed(pod, store) };
  else if (pod.spec.schedulingGates?.length > 0) return;
  else if (nodes.length > 0) yield { act: () => bind(dice.pick(nodes)) };
  else if (!pod.status?.conditions) {
    const conditions = [{ type: "PodScheduled", status: "False", reason: "Unschedulable", message: "no node fits" }];
    yield { act: () => store.update(pod, { status: { phase: "Pending", conditions } }) };
  }
}

function phaseOf({ spec }, runs) {
  if (namesOf(spec.initContainers).some((name) => runs[name]?.exit?.exitCode)) return "Failed";
  const main = namesOf(spec.containers).map((name) => runs[name]);
  if (!main.every((run) => run?.at)) return "Pending";
  if (!main.every(({ exit }) => exit)) return "Running";
  return main.every(({ exit }) => exit.exitCode === 0) ? "Succeeded" : "Failed";
}

function report(pod, changes, { store }, verdict) {
  const runs = { ...pod.runs, ...changes };
  const statusesOf = (containers) =>
    namesOf(containers).map((name) => ({
      name,
      state: runs[name]?.state ?? { waiting: { reason: "PodInitializing" } },
    }));
  const initContainerStatuses = statusesOf(pod.spec.initContainers);
  const containerStatuses = statusesOf(pod.spec.containers);
  store.update(pod, {
    runs,
    status: { phase: phaseOf(pod, runs), initContainerStatuses, containerStatuses, ...verdict },
  });
}

function startContainer(name, pod, node, world) {
  assert.ok(!pod.isExcess, "once: a pod that the Job controller made in excess never runs");
  if (name === TASK && isMisplaced(pod)) world.count("pod runs on another node");
  else if (name === TASK && !isCheck(pod) && !isVerify(pod)) world.checks.taskStart(pod, node, world);
  const state = { running: { startedAt: formatTime(world.machines.clockOf(node)) } };
  report(pod, { [name]: { at: world.now, nodeUid: node.metadata.uid, bootId: bootIdOf(node), state } }, world);
}

/** `byItself` says that the container was neither asked to stop nor lost in a reboot. */
function exited(run, { exitCode, reason, byItself }, node, { machines, now }) {
  const terminated = { exitCode, reason, ...run.state.running, finishedAt: formatTime(machines.clockOf(node)) };
  return { ...run, exit: { exitCode, byItself, at: now }, state: { terminated } };
}

function finishWork(name, pod, node, world) {
  const fate = fateOf(pod, world)[name];
  if (name === "probe" && !isHealthy(world.store.get("Deployment", appOf(identityOf(pod).run)))) fate.exitCode = 1;
  if (fate.reboot) {
    world.count(`reboot ${fate.reboot}`);
    world.machines.reboot(node, fate.rebootsAfter, pod);
  }
  if (fate.reboot === "kills the task") fate.runsFor = Infinity;
  else
    report(
      pod,
      { [name]: exited(pod.runs[name], { exitCode: fate.exitCode, byItself: !isDeleting(pod) }, node, world) },
      world,
    );
}

function* startContainers(pod, node, world) {
  const { spec, runs = {} } = pod;
  const fate = fateOf(pod, world);
  const init = namesOf(spec.initContainers).find((name) => !runs[name]?.exit);
  for (const name of init ? [init] : namesOf(spec.containers)) {
    if (runs[name]?.at) continue;
    yield { at: fate.acceptedAt + fate[name].pullsFor, act: () => startContainer(name, pod, node, world) };
    // A short pull shows no error.
    if (!runs[name] && fate[name].pullsFor > 5 * SECOND) {
      yield { act: () => report(pod, { [name]: { state: { waiting: PULL_FAILS } } }, world) };
    }
  }
}

function* runPod(pod, node, world) {
  const { store, now } = world;
  const fate = fateOf(pod, world);
  if (!fate.acceptedAt && !fits(pod, node)) return yield { act: () => store.update(pod, { status: REJECTED }) };
  fate.acceptedAt ??= now;
  const started = Object.entries(pod.runs ?? {}).filter(([, run]) => run.at);
  const running = started.filter(([, run]) => !run.exit);
  const onStop = (name) => ({ exitCode: fate[name].exitCodeOnStop });
  const end = (some, exitOf, verdict) => () => {
    const changes = some.map(([name, run]) => [name, exited(run, exitOf(name), node, world)]);
    report(pod, Object.fromEntries(changes), world, verdict);
  };

  if (started.some(([, run]) => run.nodeUid !== node.metadata.uid)) return yield { act: () => markFailed(pod, store) };
  if (running.some(([, run]) => run.bootId !== bootIdOf(node)))
    return yield { act: end(running, () => LOST_IN_REBOOT) };
  const deadline = fate.acceptedAt + (pod.spec.activeDeadlineSeconds ?? Infinity) * SECOND;
  yield { at: deadline, act: end(running, onStop, PAST_DEADLINE) };
  for (const [name, run] of running) {
    yield { at: run.at + fate[name].runsFor, act: () => finishWork(name, pod, node, world) };
    if (isDeleting(pod)) yield { at: deletedAt(pod) + fate[name].stopsAfter, act: end([[name, run]], onStop) };
  }
  if (!isDeleting(pod)) yield* startContainers(pod, node, world);
  else if (running.length === 0) yield { act: () => markFailed(pod, store) };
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
    else if (!node) yield { act: () => [markFailed(pod, store), remove()] };
    else if (isReady(node)) yield* runPod(pod, node, world);
    else if (sideRoleOf(pod) && !isDeleting(pod)) {
      const [{ from }] = world.history.outagesOf(node.metadata.name, Infinity);
      yield { at: from + TOLERATION, act: () => store.delete(pod) };
    }
  }
}
