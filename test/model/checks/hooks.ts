// The promise "told": a hook is called for each of its occasions, and succeeds at most once for it.
import assert from "node:assert/strict";
import { exitOf } from "../cluster/store.js";
import { identityOf } from "../history.js";

const TRIES = 3;

const hasDelivered = (pod) => exitOf(pod)?.exitCode === 0 && exitOf(pod).byItself;

/** Notes the calls that a stored status makes due. It goes by the phase and reason, and not by `status.hooks`. */
export function noteOccasion({ metadata: { name: run, deletionTimestamp }, spec, status }, { history }) {
  const event = status.completionTime ? status.phase : status.reason;
  const group = event === "AwaitingApproval" ? status.progress.endedGroups : "";
  for (const { name, events } of (!deletionTimestamp && spec.hooks) || []) {
    const subject = `hook:${name}:${event}:${status.attempt}:${group}`;
    if (events.includes(event) && !history.callOf({ run, node: subject }))
      history.calls.push({ run, subject, event, pods: new Map() });
  }
}

export function checkHookPod(manifest, world) {
  const call = world.history.callOf(identityOf(manifest));
  assert.ok(call, "told: a hook is called only for an occasion that is stored");
  const { value } = manifest.spec.containers[0].env.find(({ name }) => name === "CLUSTERJOB_EVENT");
  assert.equal(value, call.event, "told: a hook gets its event");
  assert.ok(!call.pods.has(manifest.metadata.name), "told: a hook's pod is created once");
  assert.ok(![...call.pods.values()].some(hasDelivered), "told: no try follows a hook's success");
  assert.ok(call.pods.size < TRIES, "told: a hook is tried three times");
  if (call.pods.size > 0) world.count("hook tried again");
}

export function checkCallsAtEnd(world) {
  const { history, store } = world;
  for (const { run, subject, event, pods: byName } of history.calls) {
    const pods = [...byName.values()];
    const delivered = pods.filter(hasDelivered).length;
    assert.ok(delivered <= 1, `told: ${subject} succeeds at most once`);
    if (delivered === 1) world.count(`hook told of ${event}`);
    if (history.deletedRuns.has(run) || ["refused", "rejected"].some((what) => history.nodeWas(subject, what)))
      continue;
    assert.ok(pods.length > 0, `told: ${subject} is called`);
    const isLastWord = exitOf(pods.at(-1))?.exitCode === 0 || !exitOf(pods.at(-1))?.byItself;
    const hasExpired = !store.get("ClusterJob", run);
    assert.ok(isLastWord || pods.length === TRIES || hasExpired, `told: ${subject} is tried again after it fails`);
  }
}
