import { expect, it } from "vitest";
import { outlookLines } from "./confirm.js";

const batch = { type: "batch", batch: { size: 5, order: "alphabetical" } };

function outlook(spec, groupCount = 2) {
  const nodeGroups = Array.from({ length: groupCount }, (_, at) => ({ name: `g${at}`, nodes: [`a${at}`, `b${at}`] }));
  return outlookLines({ spec }, { spec, status: { nodeGroups, nodeCounts: { waiting: 2 * groupCount } } });
}

it.each([
  [{ strategy: batch }, 2, "A failure does not stop the run."],
  [{ strategy: batch, failureStrategy: "exit" }, 2, "The first failure stops the run."],
  [{ strategy: batch, failureStrategy: "exit", maxFailures: "10%" }, 2, "The first failure stops the run."],
  [{ strategy: batch, failureStrategy: "exit", maxFailures: "50%" }, 2, "The run stops once more than 2 of"],
  [{ strategy: { ...batch, canaryNodes: 1 } }, 2, "A failed canary stops the run. After that, a failure does not."],
  [{ strategy: { type: "all" }, failureStrategy: "exit" }, 1, "all start at once, so a failure stops none"],
  [{ strategy: { type: "all", maxParallel: 1 }, failureStrategy: "exit" }, 1, "The first failure stops the run."],
])("says whether a failure stops %j", (spec, groupCount, expected) => {
  expect(outlook(spec, groupCount).at(-1)).toContain(expected);
});

it("names a group's nodes, unless the run will shuffle them", () => {
  expect(outlook({ strategy: batch })[1]).toBe("  g0  2 nodes: a0, b0");
  expect(outlook({ strategy: { type: "batch", batch: { size: 2, order: "random" } } })[1]).toBe("  g0  2 nodes");
});

it("needs no preview to say what a failure does", () => {
  expect(outlookLines({ spec: { strategy: batch, failureStrategy: "exit", maxFailures: "5%" } }, undefined)).toEqual([
    "The run stops once more than 5% of the nodes have failed.",
  ]);
});
