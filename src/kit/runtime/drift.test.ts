import fc from "fast-check";
import { expect, test } from "vitest";
import { asJson } from "../core/json.js";
import { hasDrifted, hasExtraItems } from "./drift.js";

const wanted = { spec: { replicas: 2, env: [], ports: [{ port: 80 }] } };

test.each([
  ["defaults and other fields", { replicas: 2, paused: false, ports: [{ port: 80, protocol: "TCP" }] }, false],
  ["a changed value", { replicas: 3, ports: [{ port: 80 }] }, true],
  ["a missing value", { ports: [{ port: 80 }] }, true],
  ["an added item", { replicas: 2, ports: [{ port: 80 }, { port: 81 }] }, true],
  ["an item in an empty list", { replicas: 2, env: [{ name: "A" }], ports: [{ port: 80 }] }, true],
  ["a missing list", { replicas: 2 }, true],
])("judges %s", (_case, spec, drifted) => expect(hasDrifted(wanted, { spec })).toBe(drifted));

test("an object with more fields has not drifted, and one with another value has", () => {
  fc.assert(
    fc.property(fc.jsonValue().map(asJson), (value) => {
      expect(hasDrifted({ value }, { value, more: 1 })).toBe(false);
      expect(hasDrifted({ value }, { value: `not ${JSON.stringify(value)}` })).toBe(true);
    }),
    { seed: 1 },
  );
});

test("tells an added item, at any depth, from a value in other words", () => {
  const pod = { containers: [{ cpu: "1000m", env: [{ name: "A" }] }] };
  expect(hasExtraItems(pod, { containers: [{ cpu: "1", env: [{ name: "A" }], args: ["x"] }] })).toBe(false);
  expect(hasExtraItems(pod, { containers: [{ cpu: "1", env: [{ name: "A" }, { name: "B" }] }] })).toBe(true);
});

test("counts a key that is added to a selector", () => {
  expect(hasDrifted({ selector: { a: "1" } }, { selector: { a: "1", b: "2" } })).toBe(true);
  expect(hasDrifted({ labels: { a: "1" } }, { labels: { a: "1", b: "2" } })).toBe(false);
});
