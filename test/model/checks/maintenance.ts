// The promises of maintenance, judged by the nodes and their pods: "drained", "limited" and "explained".
import assert from "node:assert/strict";
import { SECOND } from "../../../src/time/instants.js";
import { claimOf, hasEnded, isChild, isDeleting, isLeftCordoned } from "../cluster/store.js";
import { isBlocker, mustLeave } from "../cluster/workloads.js";
import { MAX_LAG } from "../controller/watch.js";
import { identityOf, isClaimFor, isFinal } from "../history.js";
import { hasLivePod } from "./busy.js";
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
  if (maintenance.cordon || maintenance.drain) {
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

export function checkEviction(pod, { store, history }) {
  const node = store.get("Node", pod.spec.nodeName);
  if (!node) return;
  const { drain } = history.specs.get(claimOf(node)?.run)?.maintenance ?? {};
  assert.ok(drain && node.spec.unschedulable, "drained: pods are evicted only from a claimed and cordoned node");
  assert.ok(mustLeave(pod) && !isBlocker(pod, drain), `drained: ${pod.metadata.name} may be evicted`);
}

/** The end of a claim decides what becomes of the run's cordon. */
function checkRelease(start, before, after, world) {
  const { history, store } = world;
  const result = history.storedResult(start);
  const run = store.get("ClusterJob", start.run);
  assert.ok(isFinal(result) || !run || isDeleting(run), "truthful: a node is released only once its result is stored");
  if (result?.reason === "Cancelled" || !isFinal(result)) {
    const step = (start.ended?.from ?? result?.reason) === "Rebooting" ? "Rebooting" : claimOf(before).step;
    world.count(`${isFinal(result) ? "cancelled" : "deleted"} at ${step}`);
  }
  if (history.cordonedBy.get(before.metadata.uid) !== start.run) return;

  const tries = history.startsOf({ run: start.run, node: start.node });
  if (after.spec.unschedulable) {
    assert.notEqual(result?.state, "Succeeded", "explained: a node that succeeded is uncordoned");
    assert.ok(
      tries.some(({ steps }) => steps.RunningTask),
      "explained: a cordon stays only if the task had begun",
    );
    world.count("left cordoned");
  } else if (result?.state === "Succeeded") {
    world.count(isLeftCordoned(before) ? "uncordoned by a retry" : "uncordoned after a success");
  } else {
    // A task that starts just as the run gives up on it can go unseen.
    const ran = start.ranAt < (start.ended?.at ?? world.now) - MAX_LAG - SECOND;
    assert.ok(!ran && !isLeftCordoned(before), "explained: a node whose task ran and did not succeed stays cordoned");
    world.count("uncordoned with no task run");
  }
}

/** Checked for each of the controller's writes to a node. */
export function checkNodeWrite(before, after, world) {
  const { history } = world;
  const { name, uid } = after.metadata;
  const [held, claim] = [claimOf(before), claimOf(after)];
  assert.ok(held || claim, "limited: a run writes only to a node that it claims");
  const { run, attempt } = held ?? claim;
  if (!held) checkClaim({ run, node: name, attempt }, world);
  const [start] = history.startsOf({ run, node: name, attempt });
  assert.ok(!claim || isClaimFor(start, claim), "limited: no run takes over another's claim");
  if (!claim) checkRelease(start, before, after, world);

  if (after.spec.unschedulable && !before.spec.unschedulable) {
    history.cordonedBy.set(uid, run);
    checkLimit(start, world);
  } else if (before.spec.unschedulable && !after.spec.unschedulable) {
    assert.equal(history.cordonedBy.get(uid), run, "explained: a run lifts only its own cordon");
    history.cordonedBy.delete(uid);
  }
  if (history.cordonedBy.has(uid)) {
    assert.ok(claim || isLeftCordoned(after), `explained: the cordon of ${name} has a claim or a reason`);
  } else assert.ok(!isLeftCordoned(after), "explained: only a run's cordon bears its reason");
}
