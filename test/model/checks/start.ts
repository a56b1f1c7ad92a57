// The promises "once" and "bounded", checked whenever a child or a claim is about to come into being.
import assert from "node:assert/strict";
import { SECOND } from "../../../src/time/instants.js";
import { resultsByNode } from "../../support/status-invariants.js";
import { bootIdOf, claimOf, isCheck, isRunning, isVerify, sideRoleOf, taskRunOf } from "../cluster/store.js";
import { MAX_LAG } from "../controller/watch.js";
import {
  allPodsOf,
  exitedWith,
  exitsOf,
  failedTries,
  hasSucceeded,
  identityOf,
  isClaimFor,
  isFinal,
  partOf,
} from "../history.js";
import { isBusy, isRebootPending } from "./busy.js";
import { checkPlace } from "./health.js";
import { checkHookPod } from "./hooks.js";

const amountOf = (amount, whole, round) =>
  typeof amount === "string" ? round((Number.parseInt(amount, 10) * whole) / 100) : amount;

function isOpen({ start, end }, now) {
  const time = new Date(now).toISOString().slice(11, 16);
  return start < end ? start <= time && time < end : start <= time || time < end;
}

function checkOnce(identity, world) {
  const { history, store } = world;
  assert.ok(!isFinal(history.storedResult(identity)), "once: a node that has ended does not start in that attempt");
  assert.ok(!world.succeeded.has(`${identity.run}/${identity.node}`), "once: a node that Succeeded never starts again");
  const earlier = history.startsOf({ run: identity.run, node: identity.node }).flatMap(allPodsOf);
  const bootId = bootIdOf(store.get("Node", identity.node));
  const runs = (pod) => isRunning(pod) && taskRunOf(pod).bootId === bootId && store.get("Pod", pod.metadata.name);
  assert.ok(!earlier.some(runs), "once: no pod starts beside an earlier one");
}

function checkAnotherTry(manifest, part, spec, world) {
  world.count("another try");
  assert.ok(!part.children.has(manifest.metadata.name), "once: a child is created once");
  assert.equal(spec.executor, "Pod", "once: a node gets one Job");
  assert.ok(!isCheck(manifest) && !spec.maintenance?.awaitReboot, "once: a check or a reboot gets one try");
  assert.ok(!hasSucceeded(part), "once: no try follows a success");
  assert.ok(failedTries(part) <= spec.jobTemplate.spec.backoffLimit, "once: tries stay within backoffLimit");
}

function checkVerifyPod(manifest, start, spec, world) {
  assert.ok(
    spec.maintenance?.awaitReboot ? start.rebootedAt : exitedWith(start.task, 0),
    "verified: verify follows the task, and its reboot",
  );
  assert.ok(!start.verify.children.has(manifest.metadata.name), "once: a verify pod is created once");
  if (start.verify.at) world.count("verify tried again");
}

function checkGroup({ run, groups, index, limit, starts, results }, world) {
  const busy = starts.filter((start) => isBusy(start, world));
  for (const node of groups.slice(0, index).flatMap(({ nodes }) => nodes)) {
    assert.ok(isFinal(results.get(node)), "bounded: earlier groups have had their turn");
  }
  assert.ok(
    busy.every(({ node }) => groups[index].nodes.includes(node)),
    "bounded: one group runs at a time",
  );
  assert.ok(busy.length < limit, `bounded: at most maxParallel nodes of ${run} run`);
  if (limit > 1 && busy.length === limit - 1) world.count("maxParallel reached");
}

function checkStops({ run, spec, stored, groups, index, starts, results, now }, world) {
  assert.ok(!spec.cancel, "bounded: no start after cancel");
  const isMisplaced = (start) => world.history.storedResult(start)?.reason === "Misplaced";
  assert.ok(!starts.some(isMisplaced), "bounded: no start after a misplacement");
  const namespace = world.store.get("Namespace", "default");
  const isDoomed = now > Date.parse(namespace?.metadata.creationTimestamp) + MAX_LAG + SECOND;
  assert.ok(!isDoomed, "bounded: no start in a namespace that is being deleted");
  assert.ok(!stored.progress.stop && !stored.completionTime, "bounded: no start after a stop");
  const deadline = Math.min(...starts.map(({ at }) => at)) + (spec.activeDeadlineSeconds ?? Infinity) * SECOND;
  assert.ok(now < deadline + SECOND, "bounded: no start after the deadline");

  const statesIn = (some) => some.flatMap(({ nodes }) => nodes).map((node) => results.get(node).state);
  const failedIn = (some) => statesIn(some).filter((state) => state === "Failed").length;
  const isLimited = (spec.strategy.maxParallel ?? spec.maintenance?.maxUnavailable) !== undefined;
  // Without a limit, a group that has begun starts all its nodes.
  const begun = stored.progress.begunGroups > index || starts.some(({ node }) => groups[index].nodes.includes(node));
  if (spec.failureStrategy === "exit" && (isLimited || !begun)) {
    const failed = failedIn(isLimited ? groups : groups.slice(0, index));
    const budget = amountOf(spec.maxFailures ?? 0, statesIn(groups).length, Math.floor);
    assert.ok(failed <= budget, "bounded: no start beyond maxFailures");
    if (failed > 0) world.count("start within the failure budget");
  }
  if (spec.strategy.canaryNodes > 0 && index > 0) {
    const hasPassed = ({ task, verify }) => exitedWith(spec.verify ? verify : task, 0);
    const hasTried = (node) =>
      world.succeeded.has(`${run}/${node}`) || starts.some((start) => start.node === node && hasPassed(start));
    assert.ok(groups[0].nodes.some(hasTried), "bounded: no other node starts before a canary has succeeded");
    const canary = statesIn(groups.slice(0, 1));
    assert.ok(canary.includes("Succeeded") && !canary.includes("Failed"), "bounded: no start after a failed canary");
    world.count("start after a canary");
  }
}

function checkGates({ spec, groups, index, starts, now }, world) {
  const { approval, soakSeconds } = spec.strategy;
  assert.ok(!spec.suspend, "bounded: no start while suspended");
  assert.ok(spec.windows?.some((window) => isOpen(window, now)) ?? true, "bounded: no start outside a window");
  if (approval === "EveryGroup" || (approval === "AfterCanary" && index === 1 && groups[0].name.endsWith("-canary"))) {
    assert.ok(spec.approvedGroupCount > index, "bounded: no start without approval");
    world.count("start after approval");
  }
  const before = starts.filter((start) => groups[index - 1]?.nodes.includes(start.node));
  for (const start of before.filter(({ run, node }) => world.succeeded.has(`${run}/${node}`))) {
    const exit = exitsOf(start.task).find(({ exitCode }) => exitCode === 0) ?? exitsOf(start.check)[0];
    const endedAt = spec.maintenance?.awaitReboot && start.ranAt ? start.rebootedAt : exit.at;
    assert.ok(now >= endedAt + soakSeconds * SECOND, "bounded: no start during a soak");
    if (soakSeconds > 0) world.count("start after a soak");
  }
}

function checkLock({ run, spec }, world) {
  if (!spec.lockName) return;
  const others = world.history.starts.filter((start) => start.run !== run);
  assert.ok(!others.some((start) => isBusy(start, world)), "bounded: one run holds the lock");
  assert.ok(!others.some((start) => isRebootPending(start, world)), "bounded: the lock waits for a pending reboot");
  if (others.length > 0) world.count("lock handed over");
}

/** Edits count from when the controller saw them. All else is judged by what is true. */
function checkTurn(identity, world) {
  const { run, node, attempt } = identity;
  const { history, store } = world;
  const { snapshot, decision } = history.decisions.get(run);
  const { spec } = snapshot.run;
  const stored = store.get("ClusterJob", run).status;
  assert.equal(stored?.attempt, attempt, "bounded: the attempt is stored before it starts a node");
  const groups = stored.nodeGroups ?? [];
  const index = groups.findIndex(({ nodes }) => nodes.includes(node));
  assert.ok(index >= 0, "bounded: the node is in the stored plan");
  assert.ok(!spec.skipNodes?.includes(node), "bounded: a node in skipNodes does not start");
  const size = groups[index].nodes.length;
  const limit = amountOf(spec.strategy.maxParallel, size, Math.ceil) ?? Infinity;
  const starts = history.startsOf({ run, attempt });
  const results = resultsByNode(decision.status);
  const turn = { run, spec, stored, groups, index, limit, starts, results, now: snapshot.now };
  for (const check of [checkGroup, checkStops, checkGates, checkLock, checkPlace]) check(turn, world);
  world.count(`start by ${spec.executor}`);
  if (attempt > 1) world.count("start in a retry");
  history.begin(identity, { limit: Math.min(limit, size) });
}

/** With maintenance, a node starts by being claimed. */
export function checkClaim(identity, world) {
  const { history, store } = world;
  const [earlier] = history.startsOf(identity);
  if (earlier) {
    // A claim goes with its node, so the next node of that name may start afresh.
    const isNewNode = earlier.nodeUid !== store.get("Node", identity.node).metadata.uid;
    assert.ok(isNewNode && !earlier.task.at && !earlier.check.at, "once: a node is claimed once in an attempt");
    history.starts.splice(history.starts.indexOf(earlier), 1);
  }
  checkOnce(identity, world);
  checkTurn(identity, world);
}

export function checkCreate(manifest, world) {
  if (sideRoleOf(manifest) === "hook") checkHookPod(manifest, world);
  if (sideRoleOf(manifest)) return;
  const identity = identityOf(manifest);
  const [start] = world.history.startsOf(identity);
  const spec = world.history.specs.get(identity.run);
  checkOnce(identity, world);
  if (spec.maintenance) {
    const node = world.store.get("Node", identity.node);
    const mayLookClaimed = world.history.nodeWas(identity.node, "deleted", world.now - MAX_LAG);
    assert.ok(start && (mayLookClaimed || isClaimFor(start, claimOf(node))), "bounded: a child needs its run's claim");
    const { stop } = world.store.get("ClusterJob", identity.run).status.progress;
    assert.ok(!stop || start.task.at, "bounded: no task begins after a stop");
    const isNeeded = !spec.maintenance.check || exitedWith(start.check, 0);
    assert.ok(isCheck(manifest) ? !start.task.at : isNeeded, "once: a task follows a check that exited 0");
  }
  if (isVerify(manifest)) return checkVerifyPod(manifest, start, spec, world);
  if (!start) return checkTurn(identity, world);
  assert.ok(!start.verify.at, "once: no task follows verify");
  const part = partOf(manifest, start);
  if (part.children.size > 0) checkAnotherTry(manifest, part, spec, world);
}
