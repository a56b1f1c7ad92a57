import { expect, test } from "vitest";
import { ConfigMap, Secret } from "../../core/builtins.js";
import { conditionFor } from "../../schema/conditions.js";
import { failureEvent, wakeTimeOf } from "../pass.js";
import { defineController, generationChanged } from "./controller.js";
import { references } from "./references.js";

test.each([
  ["concurrency", 0],
  ["concurrency", 1.5],
  ["concurrency", -Infinity],
  ["timeoutMs", 0],
  ["timeoutMs", Number.NaN],
  ["timeoutMs", 2 ** 31],
  ["name", "a/b"],
])("a controller with the %s %s is refused", (option, value) => {
  expect(() => defineController({ for: ConfigMap, [option]: value })).toThrow(`ConfigMap: ${option} must be`);
});

test.each(["concurrency", "timeoutMs"])("a controller's %s may be Infinity", (option) => {
  expect(defineController({ for: ConfigMap, [option]: Infinity })[option]).toBe(Infinity);
});

test("generationChanged lets every change through for a kind without a generation", () => {
  const at = (generation) => ({ metadata: { generation } });
  expect([generationChanged(at(2), at(1)), generationChanged(at(1), at(1))]).toEqual([true, false]);
  expect(generationChanged(at(undefined), at(undefined))).toBe(true);
});

test("a result may ask for a time, a delay or both, but not for a delay as a time", () => {
  const now = Date.now();
  for (const wakeAt of [undefined, 0, now - 5000, Infinity]) expect(wakeTimeOf({ wakeAt })).toBe(wakeAt);
  expect(wakeTimeOf({ requeueAfterMs: 30_000, wakeAt: Infinity })).toBeGreaterThanOrEqual(now + 30_000);
  expect(wakeTimeOf({ requeueAfterMs: 30_000, wakeAt: now })).toBe(now);
  for (const wrong of [{ wakeAt: 30_000 }, { wakeAt: now / 1000 }, { requeueAfter: 100 }, { requeueAfterMs: "5s" }]) {
    expect(() => wakeTimeOf(wrong)).toThrow("requeueAfterMs");
  }
});

test("an Event gives each cause of an error once", () => {
  const refused = new AggregateError([new Error("refused on ::1"), new Error("refused on 127.0.0.1")]);
  const failed = new TypeError("fetch failed", { cause: refused });
  expect(failureEvent(new Error("No sync: fetch failed.", { cause: failed })).message).toBe(
    "No sync: fetch failed: refused on ::1; refused on 127.0.0.1",
  );
  const circular = new Error("again");
  circular.cause = circular;
  expect(failureEvent(circular).message).toBe("again");
  expect(failureEvent(new Error("refused", { cause: { token: "secret" } })).message).toBe("refused");
});

test("references to one kind share a cache that holds only names", () => {
  const { source } = references(Secret, () => "a");
  expect(references(Secret, () => "b").source).toBe(source);
  const metadata = { name: "a", namespace: "b", annotations: { copy: "c2VjcmV0" } };
  expect(source.project({ metadata, data: { token: "c2VjcmV0" } })).toEqual({ name: "a", namespace: "b" });
});

test.each(["Not ready", "", "404"])("a condition with the reason %j is refused", (reason) => {
  expect(() => conditionFor({ metadata: {} }, { type: "Ready", status: "False", reason, message: "" })).toThrow(
    "The reason of the condition Ready",
  );
});
