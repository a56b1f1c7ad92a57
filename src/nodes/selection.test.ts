import { expect, test } from "vitest";
import { snapshotOf } from "../../test/support/snapshots.js";
import { queriesFor } from "./selection.js";

const pod = (spec) => ({ jobTemplate: { spec: { template: { spec: { containers: [{ name: "task" }], ...spec } } } } });
const anyOf = (...nodeSelectorTerms) => ({
  affinity: { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } } },
});
const has = (key, operator, ...values) => ({ key, operator, values });
const gpu = { nodeLabelSelector: { matchLabels: { gpu: "" } } };
const manyNames = Array.from({ length: 51 }, (_, index) => `n${index}`);

test.for([
  ["every node", {}, [undefined]],
  ["a few names", { nodeNames: ["a", "b", "a"], ...gpu }, ["metadata.name=a", "metadata.name=b"]],
  ["many names", { nodeNames: manyNames, ...gpu }, ["gpu in ()"]],
  ["both selectors", { ...gpu, ...pod({ nodeSelector: { os: "linux" } }) }, ["gpu in (),os in (linux)"]],
  [
    "each affinity term",
    {
      ...gpu,
      ...pod(
        anyOf(
          { matchExpressions: [has("zone", "NotIn", "x", "y"), has("cores", "Gt", "4")] },
          { matchFields: [has("metadata.name", "In", "a")] },
        ),
      ),
    },
    ["gpu in (),zone notin (x,y)", "metadata.name=a"],
  ],
  [
    "a value with a selector's syntax",
    pod(anyOf({ matchExpressions: [has("k", "In", "a", "b),c in (d")] })),
    [undefined],
  ],
])("the lists for %s", ([, spec, selectors]) => {
  const queries = queriesFor(snapshotOf({ spec }).run.spec);
  expect(queries.map(({ labelSelector, fieldSelector }) => labelSelector ?? fieldSelector)).toEqual(selectors);
});
