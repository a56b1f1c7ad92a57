// Policies that rewrite a run's pods: one moves them to other nodes, and one adds containers.
import { sideRoleOf } from "./store.js";

export const INIT = "mesh-init";
export const PROXY = "mesh-proxy";

/** `replaces` says how many of the controller's pins the policy takes away. */
export function randomPolicies(dice) {
  const move = {
    replaces: dice.pick(["affinity", "affinity and nodeSelector", "every pin"]),
    zone: dice.pick(["x", "y"]),
    nodeName: dice.pick(["a", "b"]),
    share: dice.pick([0.3, 1]),
  };
  return { move: dice.maybe(0.15, move), inject: dice.maybe(0.4, [INIT], [PROXY], [PROXY], [INIT, PROXY]) ?? [] };
}

function moved(spec, { replaces, zone, nodeName }) {
  if (replaces === "every pin") return { ...spec, affinity: undefined, nodeSelector: undefined, nodeName };
  const nodeSelectorTerms = [{ matchExpressions: [{ key: "zone", operator: "In", values: [zone] }] }];
  const affinity = { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } } };
  return { ...spec, affinity, nodeSelector: replaces === "affinity" ? spec.nodeSelector : undefined };
}

/** The pod as the API server stores it. `wasMoved` is the model's own, and the controller does not read it. */
export function admit(pod, { policies: { move, inject }, dice }) {
  // The API server refuses a pod that has both a node and a scheduling gate.
  const isPossible = move?.replaces !== "every pin" || !pod.spec.schedulingGates;
  const wasMoved = move !== undefined && isPossible && !sideRoleOf(pod) && dice.chance(move.share);
  const spec = wasMoved ? moved(pod.spec, move) : { ...pod.spec };
  if (inject.includes(INIT)) spec.initContainers = [{ name: INIT }];
  if (inject.includes(PROXY)) spec.containers = spec.containers.toSpliced(dice.between(0, 1), 0, { name: PROXY });
  return { ...pod, spec, wasMoved };
}

/** Whether the pod's selector and affinity allow the node. The scheduler and the kubelet both ask. */
export function fits({ spec }, { metadata: { name, labels } }) {
  const [term] = spec.affinity?.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms ?? [];
  return (
    Object.entries(spec.nodeSelector ?? {}).every(([key, value]) => labels[key] === value) &&
    (term?.matchFields ?? []).every(({ values }) => values.includes(name)) &&
    (term?.matchExpressions ?? []).every(({ key, values }) => values.includes(labels[key]))
  );
}
