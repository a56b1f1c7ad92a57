import { expect, it } from "vitest";
import { at, nodeView, rolloutOf } from "../../../test/support/snapshots.js";
import { replaceSkippedCanaries, skipListedNodes } from "./skips.js";

it("skips only the listed nodes that are Waiting", () => {
  const rollout = rolloutOf({ spec: { skipNodes: [..."abcdz"] }, groups: "abcde", states: "wrsfw" });
  skipListedNodes(rollout);
  expect([...rollout.updates]).toMatchObject([["a", { result: { state: "Skipped", reason: "SkippedByUser" } }]]);
});

const bIsDown = [nodeView("a"), nodeView("b", { notReadySince: at(-5) }), nodeView("c")];

it.each([
  ["the canary is listed", "a", { groups: "a bc", states: "kww" }, "ab c"],
  ["the next group has one node", "a", { groups: "a b c", states: "kww" }, "ab c"],
  ["the next node is not Ready", "a", { groups: "a bc", states: "kww", nodes: bIsDown }, "ac b"],
  ["the next node is listed too", "ab", { groups: "a bc", states: "kkw" }, "ac b"],
  ["another canary is left", "a", { groups: "ab c", states: "kww" }, "ab c"],
  ["the canary was skipped for another reason", "c", { groups: "a bc", states: "kwk" }, "a bc"],
  ["no node is left", "abc", { groups: "a bc", states: "kkk" }, "a bc"],
])("plans the canaries when %s", (_case, listed, options, groups) => {
  const rollout = rolloutOf({ spec: { skipNodes: [...listed], strategy: { canaryNodes: 1 } }, ...options });
  replaceSkippedCanaries(rollout);
  expect(rollout.groups.map(({ nodes }) => nodes.join("")).join(" ")).toBe(groups);
});
