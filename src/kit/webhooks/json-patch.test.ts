import fc from "fast-check";
import { expect, test } from "vitest";
import { jsonPatch } from "./json-patch.js";

function applied(value, patch) {
  const root = { "": structuredClone(value) };
  for (const { op, path, value } of patch) {
    const keys = path.split("/").map((key) => key.replaceAll("~1", "/").replaceAll("~0", "~"));
    const last = keys.pop();
    const parent = keys.reduce((each, key) => each[key], root);
    expect(Object.hasOwn(parent, last)).toBe(op !== "add");
    if (op === "remove") delete parent[last];
    else parent[last] = value;
  }
  return root[""];
}

const key = fc.constantFrom("a", "", "a/b", "~", "~1", "constructor", "0");
const { json } = fc.letrec((tie) => ({
  json: fc.oneof(
    { maxDepth: 3 },
    fc.constantFrom(null, 0, 1, "", "a", false),
    fc.array(tie("json"), { maxLength: 2 }),
    fc.dictionary(key, tie("json"), { maxKeys: 4 }),
  ),
}));

test("a patch turns the one value into the other, and is empty for equal values", () => {
  const property = fc.property(json, json, (before, after) => {
    expect(jsonPatch(applied(before, jsonPatch(before, after)), after)).toEqual([]);
    expect(JSON.stringify(applied(before, jsonPatch(before, after))).length).toBe(JSON.stringify(after).length);
    expect(jsonPatch(before, structuredClone(before))).toEqual([]);
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});

test("only what changed is in the patch", () => {
  const before = { labels: { a: "1" }, containers: [{ name: "x" }, { name: "y", image: "old" }] };
  const after = { labels: { a: "1", "b.io/c": "2" }, containers: [{ name: "x" }, { name: "y" }] };
  expect(jsonPatch(before, after)).toEqual([
    { op: "add", path: "/labels/b.io~1c", value: "2" },
    { op: "remove", path: "/containers/1/image" },
  ]);
});
