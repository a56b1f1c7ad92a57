// The promise "never stuck in silence".
import assert from "node:assert/strict";
import { REBOOT_PENDING_ANNOTATION, RESULT_FINALIZER, RUN_FINALIZER } from "../../../src/api/names.js";
import { checkStatus } from "../../support/status-invariants.js";
import {
  claimOf,
  exitOf,
  holds,
  isDeleting,
  isFinished,
  isLeftCordoned,
  isNamespaceDeleted,
  isReady,
  sideRoleOf,
} from "../cluster/store.js";
import { REACTION_TIME } from "../controller/watch.js";
import { identityOf } from "../history.js";
import { checkGuards, waitsForRoom } from "./availability.js";
import { checkCallsAtEnd } from "./hooks.js";

export function checkDecision({ children, now }, { status, storeFirst, actions, wakeAt }) {
  assert.ok(wakeAt > now, "never stuck: wakeAt lies ahead");
  if (!status) return;
  checkStatus(status);
  const shown = status.reason || status.results.some(({ state, reason }) => state === "Running" && reason);
  // Storing a status starts the next pass.
  const working = storeFirst || actions.length > 0 || children.some(({ finished }) => !finished);
  assert.ok(shown || working || wakeAt < Infinity, "never stuck: a wait has a timeout or a shown cause");
}

/** An actor that fails the history if our finalizer keeps a dead pod, since `kubectl drain` would wait for that pod. */
export function* heldPods({ store, history }) {
  for (const pod of store.children("Pod")) {
    const { name, deletionTimestamp, deletionGracePeriodSeconds } = pod.metadata;
    if (deletionGracePeriodSeconds !== 0 || !isFinished(pod) || !holds(pod, RESULT_FINALIZER)) continue;
    // A limit of the promises: a hook's latest pod is the only count of its tries, so it stays while the next is refused.
    if (sideRoleOf(pod) && history.nodeWas(identityOf(pod).node, "refused", Date.parse(deletionTimestamp))) continue;
    const at = Date.parse(deletionTimestamp) + REACTION_TIME;
    yield { at, act: () => assert.fail(`never stuck: the deleted pod ${name} is let go`) };
  }
}

/** A suspended run keeps its claim on a node that it has checked but not yet taken out. */
function waitsForPausedRun({ status }, { store }) {
  const nodesWith = (status, wanted) =>
    status?.results.flatMap(({ reason, nodes }) => (reason === wanted ? nodes : []));
  const paused = store.list("ClusterJob").flatMap((other) => nodesWith(other.status, "Paused") ?? []);
  return nodesWith(status, "Claimed")?.some((node) => paused.includes(node));
}

/** Once nothing more will happen by itself, a run has ended or says that it waits for a person. */
export function checkStandstill(world) {
  for (const run of world.store.list("ClusterJob")) {
    const { spec, status } = run;
    if (waitsForRoom(run, world) || waitsForPausedRun(run, world)) continue;
    const ended = status?.completionTime && status.attempt === spec.attempt;
    const gated = ["Suspended", "AwaitingApproval", "WaitingForLock"].includes(status?.reason);
    const isAtWork = ({ state, reason }) => state === "Running" && reason !== "Paused";
    assert.ok(ended || (gated && !status.results.some(isAtWork)), "never stuck: only a gate holds a run for ever");
  }
}

export function checkEnd(world) {
  const { store, history } = world;
  checkCallsAtEnd(world);
  const waitsForKubelet = store.children("Pod").some((pod) => !isFinished(pod));
  assert.ok(
    !isNamespaceDeleted(store) || store.list("ClusterJob").length === 0 || waitsForKubelet,
    "never stuck: a deleted namespace goes",
  );
  // Its task has ended and the pod was told to end, but its node never came back to report that.
  const lingers = (pod) =>
    pod.spec.activeDeadlineSeconds === 1 &&
    exitOf(pod) &&
    !isFinished(pod) &&
    !isReady(store.get("Node", pod.spec.nodeName));
  const hasLingeringPod = store.children("Pod").some(lingers);
  for (const run of store.list("ClusterJob")) {
    assert.ok(run.status.completionTime, "never stuck: with its gates open, a run ends");
    assert.ok(!holds(run, RUN_FINALIZER) || hasLingeringPod, "never stuck: an ended run can be deleted");
    assert.equal(run.spec.ttlSecondsAfterFinished, undefined, "never stuck: a run goes after its TTL");
  }
  for (const node of store.list("Node")) {
    checkGuards(node, world);
    assert.ok(!claimOf(node), "never stuck: no claim remains");
    assert.ok(!node.metadata.annotations?.[REBOOT_PENDING_ANNOTATION], "never stuck: no reboot stays pending");
    assert.equal(
      isLeftCordoned(node),
      history.cordonedBy.has(node.metadata.uid),
      "explained: only a run's cordon bears a reason",
    );
  }
  for (const child of [...store.list("Job"), ...store.children("Pod")]) {
    assert.ok(!holds(child, RESULT_FINALIZER), "never stuck: every child is let go");
    assert.ok(isFinished(child) || isDeleting(child) || lingers(child), "never stuck: no child can start later");
  }
}
