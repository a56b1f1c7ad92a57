import { expect, it } from "vitest";
import { spentTest } from "./cleanup.js";

const runIn = (phase) => ({
  metadata: {},
  spec: { strategy: {} },
  status: { phase, attempt: 1, results: [{ state: "Succeeded", nodes: ["a"] }] },
});
const held = { node: "a", attempt: 1, finished: true, held: true };

it.each([
  ["a busy run puts its release off", "Running", true, {}, true],
  ["a quiet run releases it", "Running", false, {}, false],
  ["an ended run releases it", "Completed", true, {}, false],
  ["it is being deleted", "Running", true, { deleteBy: 1 }, false],
  ["it has a TTL", "Running", true, { ttlSeconds: 30 }, false],
  ["its result is not stored", "Running", true, { node: "b", held: false }, false],
  ["it has been released", "Running", false, { held: false }, true],
])("judges a finished child when %s", (_case, phase, isBusy, change, spent) => {
  expect(spentTest(runIn(phase), isBusy)({ ...held, ...change })).toBe(spent);
});
