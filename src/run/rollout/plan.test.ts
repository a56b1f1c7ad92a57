import fc from "fast-check";
import { expect, it } from "vitest";
import { makePlan } from "./plan.js";

const node = (name, labels = {}, taints = []) => ({
  name,
  uid: name,
  createdAt: 0,
  terminating: false,
  labels,
  taints,
});
const runWith = (strategy, pod = {}) => ({
  metadata: { name: "r", uid: "uid" },
  spec: { strategy, jobTemplate: { spec: { template: { spec: { containers: [], ...pod } } } } },
});
const byZone = (more = {}) => ({ type: "perNodeGroup", perNodeGroup: { groupLabel: "zone", ...more } });

const nodes = fc.uniqueArray(
  fc
    .tuple(fc.stringMatching(/^[a-z]{1,3}$/), fc.constantFrom(undefined, "", "x", "null-group", "null-group-2"))
    .map(([name, zone]) => node(name, zone === undefined ? {} : { zone })),
  { selector: ({ name }) => name, minLength: 1 },
);
const strategy = fc.oneof(
  fc.constantFrom({ type: "all" }, byZone()),
  fc
    .record({ size: fc.integer({ min: 1, max: 5 }), order: fc.constantFrom("random", "alphabetical") })
    .map((batch) => ({ type: "batch", batch })),
);

it("puts every node in exactly one group, with unique names, whatever order the nodes come in", () => {
  fc.assert(
    fc.property(nodes, strategy, (nodes, strategy) => {
      const { groups } = makePlan(runWith(strategy), nodes);
      expect(groups.flatMap((group) => group.nodes).sort()).toEqual(nodes.map(({ name }) => name).sort());
      expect(new Set(groups.map(({ name }) => name)).size).toBe(groups.length);
      expect(groups.every((group) => group.nodes.length > 0)).toBe(true);
      expect(makePlan(runWith(strategy), nodes.toReversed()).groups).toEqual(groups);
    }),
    { seed: 1 },
  );
});

it("leaves out unlabelled nodes with ignoreNull, even for a label named like a method", () => {
  const fleet = [node("a", { constructor: "x" }), node("b")];
  const { results } = makePlan(runWith(byZone({ groupLabel: "constructor", ignoreNull: true })), fleet);
  expect([...results.keys()]).toEqual(["a"]);
});

it.each([
  [{ key: "n", operator: "In", values: ["1"] }, ["a"]],
  [{ key: "n", operator: "NotIn", values: ["1"] }, ["b", "c"]],
  [{ key: "n", operator: "Exists" }, ["a", "b"]],
  [{ key: "n", operator: "DoesNotExist" }, ["c"]],
  [{ key: "n", operator: "Gt", values: ["9"] }, ["b"]],
  [{ key: "n", operator: "Lt", values: ["9"] }, ["a"]],
])("selects by the affinity %j", (expression, selected) => {
  const required = { nodeSelectorTerms: [{}, { matchExpressions: [expression] }] };
  const affinity = { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: required } };
  const fleet = [node("a", { n: "1" }), node("b", { n: "10" }), node("c")];
  expect([...makePlan(runWith({ type: "all" }, { affinity }), fleet).results.keys()]).toEqual(selected);
});

it.each([
  [[], "Skipped"],
  [[{ operator: "Exists" }], "Waiting"],
  [[{ key: "k", value: "v" }], "Waiting"],
  [[{ key: "k", value: "w" }], "Skipped"],
  [[{ key: "k", operator: "Exists", effect: "NoSchedule" }], "Skipped"],
])("with the tolerations %j, a node tainted k=v:NoExecute is %s", (tolerations, state) => {
  const fleet = [node("a", {}, [{ key: "k", value: "v", effect: "NoExecute" }])];
  expect(makePlan(runWith({ type: "all" }, { tolerations }), fleet).results.get("a").state).toBe(state);
});

it.each([
  [{ firstSizes: [1, 2], size: 4 }, 0, [1, 2, 4, 3]],
  [{ firstSizes: [1, "20%"], size: "50%" }, 2, [2, 1, 2, 5]],
  [{ firstSizes: [8, 8, 8], size: 1 }, 0, [8, 2]],
  [{ firstSizes: [], size: 5 }, 0, [5, 5]],
])("divides ten nodes by %j, after %i canaries, into %j", (batch, canaryNodes, sizes) => {
  const fleet = [..."abcdefghij"].map((name) => node(name));
  const { groups } = makePlan(runWith({ type: "batch", batch, canaryNodes }), fleet);
  expect(groups.map((group) => group.nodes.length)).toEqual(sizes);
});
