import { expect, it } from "vitest";
import { formatSelector } from "./labels.js";

const requiring = (operator, values) => ({ matchExpressions: [{ key: "a", operator, values }] });

it.each([
  [undefined, undefined],
  [{ matchLabels: {}, matchExpressions: [] }, undefined],
  [{ matchLabels: { a: "b", c: "" } }, "a=b,c="],
  [requiring("In", ["x", "y"]), "a in (x,y)"],
  [requiring("NotIn", ["x"]), "a notin (x)"],
  [requiring("Exists"), "a"],
  [{ matchLabels: { b: "c" }, ...requiring("DoesNotExist") }, "b=c,!a"],
])("formats the selector %j as %s", (selector, text) => {
  expect(formatSelector(selector)).toBe(text);
});
