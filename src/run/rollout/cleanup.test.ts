import { expect, it } from "vitest";
import { urgencyIn } from "./cleanup.js";

const runIn = (phase) => ({
  metadata: {},
  spec: { strategy: {} },
  status: { phase, attempt: 1, results: [{ state: "Succeeded", nodes: ["a"] }] },
});
const finished = { node: "a", attempt: 1, finished: true, hasResultFinalizer: true };

it.each([
  ["only its finalizer is left", "Running", {}, "later"],
  ["the run has ended", "Completed", {}, "now"],
  ["it is being deleted", "Running", { deleteBy: 1 }, "now"],
  ["it has a TTL", "Running", { ttlSeconds: 30 }, "now"],
  ["its result is not stored", "Running", { node: "b", hasResultFinalizer: false }, "now"],
  ["its finalizer is gone", "Running", { hasResultFinalizer: false }, "never"],
])("rates a finished child when %s", (_case, phase, change, urgency) => {
  expect(urgencyIn(runIn(phase))({ ...finished, ...change })).toBe(urgency);
});
