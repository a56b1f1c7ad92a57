import { expect, it } from "vitest";
import { spentTest } from "./cleanup.js";

const runIn = (phase) => ({
  metadata: {},
  spec: { strategy: {} },
  status: { phase, attempt: 1, results: [{ state: "Succeeded", nodes: ["a"] }] },
});
const hasResultFinalizer = { node: "a", attempt: 1, finished: true, hasResultFinalizer: true };

it.each([
  ["a busy run puts its release off", "Running", true, {}, true],
  ["a quiet run releases it", "Running", false, {}, false],
  ["an ended run releases it", "Completed", true, {}, false],
  ["it is being deleted", "Running", true, { deleteBy: 1 }, false],
  ["it has a TTL", "Running", true, { ttlSeconds: 30 }, false],
  ["its result is not stored", "Running", true, { node: "b", hasResultFinalizer: false }, false],
  ["it has been released", "Running", false, { hasResultFinalizer: false }, true],
])("judges a finished child when %s", (_case, phase, isBusy, change, spent) => {
  expect(spentTest(runIn(phase), isBusy)({ ...hasResultFinalizer, ...change })).toBe(spent);
});
