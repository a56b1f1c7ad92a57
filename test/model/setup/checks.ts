// The promises of a NodeSetup. A cache may be behind by LAG, so a change binds the controller only after that time.
import assert from "node:assert/strict";
import { SETUP_LABEL } from "../../../src/api/names.js";
import { recordKeysOf } from "../../../src/setup/state/record.js";
import { revisionOf } from "../../../src/setup/state/revision.js";
import { SECOND } from "../../../src/time/instants.js";
import { bootIdOf, isDeleting, isRunning, taskRunOf } from "../cluster/store.js";
import { MAX_LAG } from "../controller/watch.js";
import { identityOf } from "../history.js";
import { isForNode } from "./history.js";
import {
  currentScript,
  hasTaint,
  isGated,
  jobTemplateOf,
  MAX_AGE_SECONDS,
  scriptOfRun,
  selects,
  skips,
} from "./specs.js";

const LAG = MAX_LAG + SECOND;

const labelOf = (node, name) => node.metadata.labels[recordKeysOf({ name, namespace: "default" }).label];
const revisionOfScript = (script) => revisionOf({ jobTemplate: jobTemplateOf(script) });

function hasBootedSince({ run }, node, { history, manifests }) {
  const { boots } = history.nodes.get(node.metadata.uid);
  return manifests.get(run.setup).spec.rerunOnBoot && boots.some((at) => at >= run.createdAt - LAG);
}

function checkRepeat(run, node, world) {
  const { history } = world;
  const visits = history.visitsTo(node, run.setup).filter((visit) => visit.run !== run);
  const last = visits.at(-1);
  if (last?.run.script !== run.script) {
    if (visits.some((visit) => visit.run.script === run.script)) world.count("runs again after a revert");
    return;
  }
  const wasRetried = last.failed && history.requestsSince(last.run.createdAt - LAG, run.setup, "retry").length > 0;
  assert.ok(wasRetried || hasBootedSince(last, node, world), "no node runs a revision twice unasked");
  world.count(wasRetried ? "runs again after a retry" : "runs again after a boot");
}

function checkGates(run, node, world) {
  const { history, manifests } = world;
  const { startupTaint, clusterJobTemplate } = manifests.get(run.setup).spec;
  const { joinedAt, inUseSince = Infinity, untaintedAt } = history.nodes.get(node.metadata.uid);
  const visits = history.visitsTo(node, run.setup);
  const success = visits.findLast(({ succeeded, failed }) => succeeded && !failed);
  if (run.isGated) return world.count(inUseSince < Infinity ? "rollout on a node in use" : "rollout on an empty node");
  if (success) {
    const isRerun = success.run.script === run.script && hasBootedSince(success, node, world);
    return assert.ok(isRerun, "a node that has been set up passes no gate, except to repeat its revision after a boot");
  }
  const seenAt = run.createdAt - LAG;
  const wasTainted = hasTaint(node, startupTaint) || untaintedAt[startupTaint] >= seenAt;
  const isYoung = !clusterJobTemplate.spec.maintenance && run.createdAt <= joinedAt + MAX_AGE_SECONDS * SECOND;
  // Without a startup taint, workloads may land on a young node at any time. Its user has accepted that.
  const wasEmpty = !startupTaint || inUseSince >= seenAt;
  assert.ok((wasTainted || isYoung) && wasEmpty, "no node that may hold workloads passes a gate");
  world.count(wasTainted ? "new by its taint" : "new by its age");
  if (run.script !== currentScript(manifests.get(run.setup))) world.count("new node gets the stable revision");
}

export function checkTaskStart(pod, node, world) {
  const { history } = world;
  if (!isForNode(pod, node.metadata.uid)) return;
  const run = history.runs.get(identityOf(pod).run);
  const tasks = history.tasksOn(node, run.setup);
  assert.ok(!tasks.some((task) => task.run === run), "a run starts one task on a node");
  const isBusy = ({ pod }) => isRunning(pod) && !isDeleting(pod) && taskRunOf(pod).bootId === bootIdOf(node);
  assert.ok(!tasks.some(isBusy), "a node is never in two runs at once");
  const isListSettled = history.requestsSince(run.createdAt - LAG, run.setup, "change").length === 0;
  assert.ok(!(isListSettled && skips(world.manifests.get(run.setup), node)), "a node in skipNodes runs in no lane");
  checkRepeat(run, node, world);
  checkGates(run, node, world);
}

export function checkCreate(object, { history }) {
  if (object.kind !== "ClusterJob" || !isGated(object)) return;
  const setup = object.metadata.labels[SETUP_LABEL];
  const last = [...history.runs.values()].findLast((run) => run.setup === setup && run.isGated);
  if (last?.stoppedAt === undefined || last.script !== scriptOfRun(object.spec)) return;
  const requests = history.requestsSince(last.createdAt - LAG, setup, "retry", "edit", "create");
  assert.ok(requests.length > 0, "a rollout that stopped stays stopped");
}

function checkLift(key, node, world) {
  const { history, store, manifests, now } = world;
  const hasSucceeded = ({ metadata }) => history.tasksOn(node, metadata.name).some(({ succeeded }) => succeeded);
  const namesKey = ({ spec }) => spec.startupTaint === key;
  assert.ok([...manifests.values()].filter(namesKey).some(hasSucceeded), "no taint lifts before a success");
  const isSettled = ({ metadata }) => history.requestsSince(now - LAG, metadata.name, "create", "change").length === 0;
  const concerned = store
    .list("NodeSetup")
    .filter((each) => namesKey(each) && !isDeleting(each) && selects(each, node));
  assert.ok(concerned.filter(isSettled).every(hasSucceeded), "no taint lifts before every NodeSetup's success");
  world.count(concerned.length > 1 ? "shared taint lifted" : "taint lifted");
}

function checkLabel(node, setup, { history }) {
  const label = labelOf(node, setup);
  const last = history.tasksOn(node, setup).at(-1);
  const isTrue = last?.succeeded && revisionOfScript(last.run.script) === label;
  assert.ok(
    label === undefined || isTrue,
    `a label names the last task, which succeeded (${setup} on ${node.metadata.name})`,
  );
}

export function checkNodeWrite(before, after, world) {
  for (const { key } of before.spec.taints) if (!hasTaint(after, key)) checkLift(key, before, world);
  for (const setup of world.manifests.keys()) {
    if (labelOf(before, setup) === labelOf(after, setup)) continue;
    checkLabel(after, setup, world);
    if (labelOf(after, setup) === undefined) world.count("label taken off");
  }
}

/** Nothing moves any more, every node is Ready, and every gate is open. */
export function checkRest(world) {
  const { store, history, manifests } = world;
  const [nodes, setups] = [store.list("Node"), store.list("NodeSetup")];
  for (const run of store.list("ClusterJob")) {
    assert.ok(run.status?.completionTime && !run.metadata.finalizers?.length, "at rest, every run has ended");
  }
  assert.ok(!setups.some(isDeleting), "at rest, a deleted NodeSetup is gone");
  for (const node of nodes) for (const name of manifests.keys()) checkLabel(node, name, world);
  // A node in skipNodes keeps its label through a boot, but is behind until it has run again.
  const mayOweRerun = (setup, node) =>
    skips(setup, node) && setup.spec.rerunOnBoot && history.nodes.get(node.metadata.uid).boots.length > 0;
  for (const setup of setups) {
    const { metadata, spec, status } = setup;
    const selected = nodes.filter((node) => selects(setup, node));
    const isDone = (node) => labelOf(node, metadata.name) === revisionOfScript(currentScript(setup));
    assert.equal(status.nodeCounts.total, selected.length, "at rest, status counts the selected nodes");
    const done = selected.filter(isDone);
    const uncounted = done.length - status.nodeCounts.upToDate;
    const mostUncounted = done.filter((node) => mayOweRerun(setup, node)).length;
    assert.ok(uncounted >= 0 && uncounted <= mostUncounted, "at rest, status counts the labels");
    assert.match(
      status.reason,
      /^(UpToDate|UpToDateWithSkips|NoMatchingNodes|NodesFailed|RolloutStopped)$/,
      `at rest, nothing is pending (${status.reason})`,
    );
    world.count(`rests as ${status.reason}`);
    for (const node of selected) {
      const hasFailed = history.visitsTo(node, metadata.name).at(-1)?.failed;
      const mayLoop = spec.rerunOnBoot && history.nodes.get(node.metadata.uid).boots.length >= 3;
      assert.ok(
        isDone(node) || hasFailed || mayLoop || status.stopped || skips(setup, node),
        "at rest, no node is forgotten",
      );
      const sharing = setups.filter((each) => each.spec.startupTaint === spec.startupTaint && selects(each, node));
      const isSetUp = sharing.every((each) => labelOf(node, each.metadata.name) && !mayOweRerun(each, node));
      assert.ok(!(isSetUp && hasTaint(node, spec.startupTaint)), "at rest, a node that is set up has no taint");
      if (hasTaint(node, spec.startupTaint)) world.count("stranded node");
    }
  }
}

/** After a retry in a cluster in which nothing fails any more. */
export function checkAllSetUp({ store, history, mendedAt }) {
  for (const setup of store.list("NodeSetup")) {
    for (const node of store.list("Node").filter((node) => selects(setup, node))) {
      const last = history.tasksOn(node, setup.metadata.name).at(-1);
      const isSetUp = last?.succeeded && last.run.script === currentScript(setup);
      assert.ok(isSetUp && !hasTaint(node, setup.spec.startupTaint), "in the end, every node is set up");
      if (last.run.isGated && last.run.createdAt > mendedAt) {
        assert.equal(
          setup.status.stableRevision,
          setup.status.revision,
          "a rollout that passes makes its revision stable",
        );
      }
    }
  }
}
