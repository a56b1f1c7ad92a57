// The promises "once" and "bounded", checked whenever a child is about to come into being.
import assert from "node:assert/strict";
import { SECOND } from "../../src/time/instants.js";
import { resultsByNode } from "../support/status-invariants.js";
import { MAX_LAG } from "./cache.js";
import { exitOf, failedTries, hasSucceeded, identityOf, isFinal, podsOf } from "./history.js";
import { hasEnded, isAbandoned, isDeleting, isFinished } from "./store.js";

const amountOf = (amount, whole, round) =>
  typeof amount === "string" ? round((Number.parseInt(amount, 10) * whole) / 100) : amount;

function isOpen({ start, end }, now) {
  const time = new Date(now).toISOString().slice(11, 16);
  return start < end ? start <= time && time < end : start <= time || time < end;
}

/** Whether a task is running or about to, and the controller has no licence to write it off. */
function isBusy(start, { store, history, now }) {
  const spec = history.specs.get(start.run);
  const live = podsOf(start).filter(
    (pod) => !hasEnded(pod) && !isAbandoned(pod) && store.get("Pod", pod.metadata.name),
  );
  const troubled = ["unready", "deleted"].some((what) => history.nodeWas(start.node, what, start.at - MAX_LAG));
  const overdue = (pod) => now >= Date.parse(pod.metadata.deletionTimestamp) + spec.startTimeoutSeconds * SECOND;
  const mayRun = (pod) => (isDeleting(pod) ? pod.status?.phase === "Running" && !overdue(pod) : true);
  if (live.some(mayRun) && !troubled) return true;

  const run = store.get("ClusterJob", start.run);
  if (!run || isDeleting(run) || run.status?.attempt !== start.attempt) return false;
  if (isFinal(history.storedResult(start))) return false;
  if (live.length > 0) return true;
  const job = [...start.children.values()].find(({ kind }) => kind === "Job");
  if (hasSucceeded(start) || (job && (isFinished(job) || isDeleting(job)))) return false;
  return failedTries(start) <= spec.jobTemplate.spec.backoffLimit;
}

function checkOnce(manifest, { run }, world) {
  const { history } = world;
  const identity = identityOf(manifest);
  const [start] = history.startsOf(identity);
  assert.ok(!start?.children.has(manifest.metadata.name), "once: a child is created once");
  assert.ok(!isFinal(history.storedResult(identity)), "once: a node that has ended does not start in that attempt");
  assert.ok(!world.succeeded.has(`${identity.run}/${identity.node}`), "once: a node that Succeeded never starts again");
  const earlier = history.startsOf({ run: identity.run, node: identity.node }).flatMap(podsOf);
  const runs = (pod) => pod.status?.phase === "Running" && world.store.get("Pod", pod.metadata.name);
  assert.ok(!earlier.some(runs), "once: no pod starts beside an earlier one");
  if (!start) return;
  world.count("another try");
  assert.equal(run.spec.executor, "Pod", "once: a node gets one Job");
  assert.ok(!hasSucceeded(start), "once: no try follows a success");
  assert.ok(failedTries(start) <= run.spec.jobTemplate.spec.backoffLimit, "once: tries stay within backoffLimit");
}

function checkGroup({ run, spec, groups, index, starts, results }, world) {
  assert.ok(index >= 0, "bounded: the node is in the stored plan");
  const busy = starts.filter((start) => isBusy(start, world));
  for (const node of groups.slice(0, index).flatMap(({ nodes }) => nodes)) {
    assert.ok(isFinal(results.get(node)), "bounded: earlier groups have had their turn");
  }
  assert.ok(
    busy.every(({ node }) => groups[index].nodes.includes(node)),
    "bounded: one group runs at a time",
  );
  const limit = amountOf(spec.strategy.maxParallel, groups[index].nodes.length, Math.ceil) ?? Infinity;
  assert.ok(busy.length < limit, `bounded: at most maxParallel nodes of ${run} run`);
  if (limit > 1 && busy.length === limit - 1) world.count("maxParallel reached");
}

function checkStops({ spec, stored, groups, index, starts, results }, world) {
  assert.ok(!spec.cancel, "bounded: no start after cancel");
  assert.ok(!stored.progress.stop && !stored.completionTime, "bounded: no start after a stop");
  const deadline = Math.min(...starts.map(({ at }) => at)) + (spec.activeDeadlineSeconds ?? Infinity) * SECOND;
  assert.ok(world.now < deadline + SECOND, "bounded: no start after the deadline");

  const statesIn = (some) => some.flatMap(({ nodes }) => nodes).map((node) => results.get(node).state);
  const failedIn = (some) => statesIn(some).filter((state) => state === "Failed").length;
  // Without maxParallel, a group that has begun starts all its nodes.
  const begun = stored.progress.begunGroups > index || starts.some(({ node }) => groups[index].nodes.includes(node));
  if (spec.failureStrategy === "exit" && (spec.strategy.maxParallel !== undefined || !begun)) {
    const failed = failedIn(spec.strategy.maxParallel === undefined ? groups.slice(0, index) : groups);
    const budget = amountOf(spec.maxFailures ?? 0, statesIn(groups).length, Math.floor);
    assert.ok(failed <= budget, "bounded: no start beyond maxFailures");
    if (failed > 0) world.count("start within the failure budget");
  }
  if (groups[0].name.endsWith("-canary") && index > 0) {
    const canary = statesIn(groups.slice(0, 1));
    assert.ok(canary.includes("Succeeded") && !canary.includes("Failed"), "bounded: no start after a failed canary");
    world.count("start after a canary");
  }
}

function checkGates({ spec, groups, index, starts }, world) {
  const { approval, soakSeconds } = spec.strategy;
  assert.ok(!spec.suspend, "bounded: no start while suspended");
  assert.ok(spec.windows?.some((window) => isOpen(window, world.now)) ?? true, "bounded: no start outside a window");
  if (approval === "EveryGroup" || (approval === "AfterCanary" && index === 1 && groups[0].name.endsWith("-canary"))) {
    assert.ok(spec.approvedGroupCount > index, "bounded: no start without approval");
    world.count("start after approval");
  }
  const before = starts.filter((start) => groups[index - 1]?.nodes.includes(start.node));
  for (const start of before.filter(({ run, node }) => world.succeeded.has(`${run}/${node}`))) {
    const { finishedAt } = podsOf(start)
      .map(exitOf)
      .find((exit) => exit?.exitCode === 0);
    assert.ok(world.now >= Date.parse(finishedAt) + soakSeconds * SECOND, "bounded: no start during a soak");
    if (soakSeconds > 0) world.count("start after a soak");
  }
}

function checkLock({ run, spec }, world) {
  if (!spec.lockName) return;
  const others = world.history.starts.filter((start) => start.run !== run);
  assert.ok(!others.some((start) => isBusy(start, world)), "bounded: one run holds the lock");
  if (others.length > 0) world.count("lock handed over");
}

/** Edits count from when the controller saw them. All else is judged by what is true. */
export function checkCreate(manifest, snapshot, decision, world) {
  checkOnce(manifest, snapshot, world);
  const { run, node, attempt } = identityOf(manifest);
  const starts = world.history.startsOf({ run, attempt });
  if (starts.some((start) => start.node === node)) return;

  const stored = decision.storeFirst ? decision.status : snapshot.run.status;
  assert.equal(stored?.attempt, attempt, "bounded: the attempt is stored before it starts a node");
  const groups = stored.nodeGroups ?? [];
  const index = groups.findIndex(({ nodes }) => nodes.includes(node));
  const turn = { run, spec: snapshot.run.spec, stored, groups, index, starts, results: resultsByNode(decision.status) };
  for (const check of [checkGroup, checkStops, checkGates, checkLock]) check(turn, world);
  world.count(`start by ${manifest.kind}`);
  if (attempt > 1) world.count("start in a retry");
}
