// The promises of maintenance, judged by the nodes and their pods: "drained", "limited" and "explained".
import assert from "node:assert/strict";
import { LEFT_CORDONED_ANNOTATION } from "../../../src/api/names.js";
import { claimOf, hasEnded, isChild, isDeleting, isLeftCordoned, sideRoleOf } from "../cluster/store.js";
import { isBlocker, mustLeave } from "../cluster/workloads.js";
import { MAX_LAG, REACTION_TIME } from "../controller/watch.js";
import { identityOf, isClaimFor, isFinal, podsOf } from "../history.js";
import { checkGuards, checkTakingOut } from "./availability.js";
import { hasLivePod, isRebootPending } from "./busy.js";
import { checkClaim } from "./start.js";

/** The nodes that a run has out: under a cordon that it has yet to answer for, running its task, or rebooting. */
function nodesOut(run, world) {
  const { store, history } = world;
  const { status, metadata, spec } = store.get("ClusterJob", run) ?? {};
  const awaitsReboot = (start) =>
    spec?.maintenance.awaitReboot &&
    !metadata.deletionTimestamp &&
    start.attempt === status.attempt &&
    start.ranAt &&
    !start.rebootedAt &&
    !isFinal(history.storedResult(start));
  return store.list("Node").flatMap((node) => {
    const start = history.startsOf({ run, node: node.metadata.name }).at(-1);
    const isCordoned = history.cordonedBy.get(node.metadata.uid) === run && !isLeftCordoned(node);
    return start && (isCordoned || hasLivePod(start, world) || awaitsReboot(start)) ? start : [];
  });
}

function checkLimit(start, world) {
  const out = [...new Set([start, ...nodesOut(start.run, world)])];
  // Lowering maxParallel does not call back the nodes that have begun.
  const limit = Math.max(...out.map(({ limit }) => limit));
  assert.ok(out.length <= limit, `limited: ${out.map(({ node }) => node)} are out, and the limit is ${limit}`);
  if (out.length > 1 && out.length === limit) world.count("as many nodes out as the limit");
}

/** Checked when a task's container is about to start. */
export function checkTaskStart(pod, node, world) {
  const { history } = world;
  const [start] = history.startsOf(identityOf(pod));
  const { maintenance } = history.specs.get(start.run);
  if (!maintenance) return;
  const cordons = maintenance.cordon || maintenance.drain;
  // A Job and a kubelet start a pod without asking us. We can only delete it, and we leave a running try to end first.
  const ends = podsOf(start.task).flatMap(({ metadata }) => history.podEnds.get(metadata.name) ?? []);
  const hadNoTimeAfter = (at) => at < Infinity && world.now <= Math.max(at, ...ends) + REACTION_TIME;
  if (node.metadata.uid !== start.nodeUid) {
    const isTooQuick = hadNoTimeAfter(history.firstTime(start.node, "deleted", start.at - MAX_LAG));
    return assert.ok(isTooQuick, `drained: the task does not start on a new node named ${start.node}`);
  }
  const cordonedAt = start.steps.Draining ?? start.steps.RunningTask;
  if (cordons && hadNoTimeAfter(history.firstTime(start.node, "uncordoned", cordonedAt))) return;
  if (cordons) {
    assert.ok(node.spec.unschedulable, `drained: ${start.node} is cordoned when its task starts`);
    if (!history.cordonedBy.has(node.metadata.uid)) world.count("task under an administrator's cordon");
  }
  if (maintenance.drain) {
    const others = history.podsOn(start.node).filter((other) => !isChild(other) || identityOf(other).run !== start.run);
    const left = others.filter((other) => mustLeave(other) && !hasEnded(other)).map(({ metadata }) => metadata.name);
    assert.ok(left.length === 0, `drained: ${left} left ${start.node} before its task started`);
    if (history.podsOn(start.node, start.at).length > history.podsOn(start.node).length)
      world.count("task after a drain");
    if (!others.every(mustLeave)) world.count("task beside a pod that stays");
  }
  checkLimit(start, world);
}

export function checkEviction(pod, { store, history, now }) {
  const { nodeName } = pod.spec;
  if (["deleted", "uncordoned"].some((what) => history.nodeWas(nodeName, what, now - REACTION_TIME))) return;
  const node = store.get("Node", nodeName);
  const { drain } = history.specs.get(claimOf(node)?.run)?.maintenance ?? {};
  assert.ok(drain && node.spec.unschedulable, "drained: pods are evicted only from a claimed and cordoned node");
  assert.ok(mustLeave(pod) && !isBlocker(pod, drain), `drained: ${pod.metadata.name} may be evicted`);
  assert.ok(
    !isChild(pod) || sideRoleOf(pod) || hasEnded(pod),
    "drained: the task of a run in the same namespace is left to end",
  );
}

/** Whether nobody can tell that the task did not run: its node was silent, or someone deleted its Job or pod. */
function mayHaveRun({ node, task, tamperedWith }, { history }) {
  return task.at && (tamperedWith || history.nodeWas(node, "unready", task.at - MAX_LAG));
}

/** The end of a claim decides what becomes of the run's cordon. */
function checkRelease(start, before, after, world) {
  const { history, store } = world;
  const result = history.storedResult(start);
  const run = store.get("ClusterJob", start.run);
  const isDeleted = !run || isDeleting(run);
  start.isWithdrawn = result?.state === "Waiting" && run.status.progress.stop && !start.task.at;
  assert.ok(
    isFinal(result) || start.isWithdrawn || isDeleted,
    "truthful: a node is released only once its result is stored",
  );
  if (isRebootPending(start, world)) world.count("released before its reboot");
  start.lastWorkTick = history.tick();
  start.mayHaveRun = start.ranAt || mayHaveRun(start, world);
  if (start.isWithdrawn) world.count("put back after a stop");
  else if (result?.reason === "Cancelled" || !isFinal(result)) {
    const step = (start.ended?.from ?? result?.reason) === "Rebooting" ? "Rebooting" : claimOf(before).step;
    world.count(`${isFinal(result) ? "cancelled" : "deleted"} at ${step}`);
  }
  if (history.cordonedBy.get(before.metadata.uid) !== start.run) {
    if (claimOf(before).ownsCordon && after.spec.unschedulable) world.count("an administrator's later cordon stays");
    return;
  }

  const tries = history.startsOf({ run: start.run, node: start.node });
  if (after.spec.unschedulable) {
    assert.notEqual(result?.state, "Succeeded", "explained: a node that succeeded is uncordoned");
    assert.ok(
      tries.some(({ mayHaveRun }) => mayHaveRun),
      "explained: a cordon stays only if the task ran or may have",
    );
    world.count("left cordoned");
  } else if (result?.state === "Succeeded") {
    world.count(isLeftCordoned(before) ? "uncordoned by a retry" : "uncordoned after a success");
  } else {
    assert.ok(
      !start.ranAt && !isLeftCordoned(before),
      "explained: a node whose task ran and did not succeed stays cordoned",
    );
    if (podsOf(start.task).length > 0) world.count("uncordoned after a pod that never started");
    world.count("uncordoned with no task run");
  }
}

const reasonOn = ({ metadata }) => metadata.annotations?.[LEFT_CORDONED_ANNOTATION];

/** Returns the start whose claim the write sets, changes or ends. A write that only removes old marks has none. */
function checkClaimWrite(before, after, world) {
  const [held, claim] = [claimOf(before), claimOf(after)];
  if (!held && !claim) return undefined;
  const { run, attempt } = held ?? claim;
  const identity = { run, node: after.metadata.name, attempt };
  if (!held) checkClaim(identity, world);
  const [start] = world.history.startsOf(identity);
  assert.ok(!claim || isClaimFor(start, claim), "limited: no run takes over another's claim");
  if (!claim) checkRelease(start, before, after, world);
  return start;
}

/** Checked for each of the controller's writes to a node. */
export function checkNodeWrite(before, after, world) {
  const { cordonedBy } = world.history;
  const { name, uid } = after.metadata;
  const start = checkClaimWrite(before, after, world);
  checkTakingOut(start, before, after, world);
  checkGuards(after, world);
  if (after.spec.unschedulable && !before.spec.unschedulable) {
    assert.ok(start, "limited: a run cordons only a node that it claims");
    cordonedBy.set(uid, start.run);
    checkLimit(start, world);
  } else if (before.spec.unschedulable && !after.spec.unschedulable) {
    assert.ok(start && cordonedBy.get(uid) === start.run, "explained: a run lifts only its own cordon");
    cordonedBy.delete(uid);
  }
  if (cordonedBy.has(uid)) {
    assert.ok(claimOf(after) || isLeftCordoned(after), `explained: the cordon of ${name} has a claim or a reason`);
  } else
    assert.ok([undefined, reasonOn(before)].includes(reasonOn(after)), "explained: only a run's cordon gets a reason");
}
