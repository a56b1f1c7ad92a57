import { formatTime, SECOND } from "../../src/time/instants.js";
import { hasEnded, isDeleting, isReady } from "./store.js";

const fates = new WeakMap();

/** What will become of a pod if nobody interferes. The list of owners is the key, since all versions of a pod share it. */
function fateOf({ metadata }, { dice, failureRate }) {
  if (!fates.has(metadata.ownerReferences)) {
    fates.set(metadata.ownerReferences, {
      imageMissing: dice.chance(0.04),
      exitCode: dice.chance(failureRate) ? dice.between(1, 3) : 0,
      runsFor: dice.pick([0, 0, 1, 1, 5, 5, 20, 20, 90, 3000]) * SECOND,
      stopsAfter: dice.pick([0, 0, 5, 30, 30, 100, 3000]) * SECOND,
      exitCodeOnStop: dice.pick([143, 143, 137, 0]),
    });
  }
  return fates.get(metadata.ownerReferences);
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

function* runPod(pod, node, world) {
  const { store, now } = world;
  const fate = fateOf(pod, world);
  const state = pod.status?.containerStatuses?.[0].state;
  const report = (status) => () => store.update(pod, { status });
  const exit = (exitCode) => () => {
    const terminated = { exitCode, startedAt: state.running.startedAt, finishedAt: formatTime(world.now) };
    store.update(pod, { status: inState(exitCode === 0 ? "Succeeded" : "Failed", { terminated }) });
  };

  if (state?.running && fate.nodeUid !== node.metadata.uid) yield { act: report({ phase: "Failed" }) };
  else if (state?.running) {
    yield { at: Date.parse(state.running.startedAt) + fate.runsFor, act: exit(fate.exitCode) };
    if (isDeleting(pod)) {
      const askedAt = Date.parse(pod.metadata.deletionTimestamp) - pod.metadata.deletionGracePeriodSeconds * SECOND;
      yield { at: askedAt + fate.stopsAfter, act: exit(fate.exitCodeOnStop) };
    }
  } else if (isDeleting(pod)) yield { act: report({ phase: "Failed" }) };
  else if (!fate.imageMissing) {
    fate.nodeUid = node.metadata.uid;
    yield { act: report(inState("Running", { running: { startedAt: formatTime(now) } })) };
  } else if (!state) {
    yield { act: report(inState("Pending", { waiting: { reason: "ImagePullBackOff", message: "no such image" } })) };
  }
}

/** The scheduler, the kubelets, and the collector of pods whose node is gone. A node that is not Ready is silent. */
export function* kubelets(world) {
  const { store } = world;
  for (const pod of store.list("Pod")) {
    const node = store.get("Node", pod.spec.nodeName);
    const remove = () => store.delete(pod, { force: true });
    if (hasEnded(pod)) {
      if (pod.metadata.deletionGracePeriodSeconds > 0) yield { act: remove };
    } else if (!pod.spec.nodeName) yield* schedule(pod, world);
    else if (!node) yield { act: () => [store.update(pod, { status: { phase: "Failed" } }), remove()] };
    else if (isReady(node)) yield* runPod(pod, node, world);
  }
}
