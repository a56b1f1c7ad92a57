import { expect, test } from "vitest";
import { untoleratedTaints } from "./taints.js";

test.each([
  ["Gt", "900", "950", true],
  ["Gt", "900", "1000", true],
  ["Gt", "900", "900", false],
  ["Gt", "900", "850", false],
  ["Lt", "900", "850", true],
  ["Lt", "900", "900", false],
  ["Lt", "0", "-1", true],
  ["Gt", "9007199254740992", "9007199254740993", true],
  ["Gt", "0", "9223372036854775808", false],
  ["Gt", "1", "02", false],
  ["Gt", "1", "2.5", false],
  ["Lt", "1", undefined, false],
  ["Lt", "high", "high", false],
  ["Equal", "1", "1", true],
  [undefined, undefined, undefined, true],
  ["Unheard", "1", "1", false],
])("the toleration %s %s, for a taint with the value %s: %s", (operator, limit, value, tolerated) => {
  const node = { taints: [{ key: "sla", value, effect: "NoSchedule" }] };
  const tolerations = [{ key: "sla", operator, value: limit }];
  expect(untoleratedTaints(node, { tolerations }) === undefined).toBe(tolerated);
});
