import { expect, it } from "vitest";
import { GUARDS_ANNOTATION } from "../api/names.js";
import { guardPatch } from "./guards.js";

const KARPENTER = "karpenter.sh/do-not-disrupt";
const AUTOSCALER = "cluster-autoscaler.kubernetes.io/scale-down-disabled";
const BALANCERS = "node.kubernetes.io/exclude-from-external-load-balancers";

const run = { namespace: "ns", run: "run" };
const claim = { ...run, step: "Draining" };
const both = { [KARPENTER]: "true", [AUTOSCALER]: "true" };
const own = { ...run, keys: [KARPENTER, AUTOSCALER] };
const guarded = (present = both) => ({ claim, guards: { present, own } });
const recording = (...keys) => ({ [GUARDS_ANNOTATION]: JSON.stringify({ ...run, keys }) });
const removing = (...keys) => Object.fromEntries([...keys, GUARDS_ANNOTATION].map((key) => [key, null]));

it.each([
  ["a claim", {}, { claim }, { ...both, ...recording(KARPENTER, AUTOSCALER) }],
  [
    "a claim on a node with an administrator's key",
    { guards: { present: { [KARPENTER]: "false" } } },
    { claim },
    { [AUTOSCALER]: "true", ...recording(AUTOSCALER) },
  ],
  [
    "the step that leaves the load balancers",
    guarded(),
    { claim: { ...claim, step: "LeavingLoadBalancers" } },
    { [BALANCERS]: "clusterjob", ...recording(KARPENTER, AUTOSCALER, BALANCERS) },
  ],
  ["the next step, after a person removed a key", guarded({ [KARPENTER]: "true" }), { claim }, undefined],
  ["a release", guarded(), { claim: null }, removing(KARPENTER, AUTOSCALER)],
  [
    "a release, after a person changed a key",
    guarded({ ...both, [KARPENTER]: "1h" }),
    { claim: null },
    removing(AUTOSCALER),
  ],
  ["a release that leaves a cordon", guarded(), { claim: null, leftCordoned: "Why." }, undefined],
  ["an uninstall", guarded(), { claim: null, leftCordoned: "Why.", guards: null }, removing(KARPENTER, AUTOSCALER)],
  ["a node that no run has touched", { guards: { present: both } }, {}, undefined],
])("the keys to write for %s", (_case, node, change, expected) => {
  const patch = guardPatch(node, change);
  expect(patch && { ...patch.labels, ...patch.annotations }).toEqual(expected);
});
