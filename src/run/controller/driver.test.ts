import { expect, test, vi } from "vitest";
import { nodeView, snapshotOf } from "../../../test/support/snapshots.js";
import { RunDriver } from "./driver.js";
import { nodeSource } from "./sources.js";

test("other runs make way for a new run, and no longer once its start has failed", async () => {
  const { run: planned } = snapshotOf();
  const run = { ...planned, status: undefined };
  const node = nodeView("a");
  const cache = (source) => ({
    get: () => (source === nodeSource ? node : undefined),
    values: () => (source === nodeSource ? [node] : []),
    indexed: () => [],
  });
  const context = { cache, setFinalizer: vi.fn().mockRejectedValue(new Error("refused")) };
  const calls = [];
  const sender = { noteStarting: () => calls.push("starting"), noteStarted: () => calls.push("over") };
  const driver = new RunDriver(run, context, { catchUp: async () => {} }, sender);

  await expect(driver.reconcile(run, () => ({ rivals: [], leaving: new Set() }), context)).rejects.toThrow("refused");
  expect(calls).toEqual(["starting", "over"]);
});
