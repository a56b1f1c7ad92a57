import fc from "fast-check";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { BulkSender } from "./bulk-sender.js";

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

/** Sends one request for each of the latencies, in milliseconds. */
function sendWith(sender, latencies) {
  const seen = { order: [], inFlight: 0 };
  const done = sender.send([...latencies.entries()], async ([index, latency]) => {
    seen.order.push(index);
    seen.inFlight++;
    await new Promise((answer) => setTimeout(answer, latency));
    seen.inFlight--;
  });
  const inFlightAfter = (milliseconds) => vi.advanceTimersByTimeAsync(milliseconds).then(() => seen.inFlight);
  return { seen, done, inFlightAfter };
}

const MANY = Array(5000).fill(10);

test("sends each item once and in order, and resolves only when none is in flight", async () => {
  const latencies = fc.array(fc.nat(400), { maxLength: 100, size: "max" });
  await fc.assert(
    fc.asyncProperty(latencies, fc.boolean(), async (latencies, isRunStarting) => {
      const sender = new BulkSender();
      if (isRunStarting) sender.noteStarting("new");
      const { seen, done } = sendWith(sender, latencies);
      const atEnd = done.then((sent) => ({ sent, inFlight: seen.inFlight }));
      await vi.runAllTimersAsync();
      const { sent, inFlight } = await atEnd;
      expect(inFlight).toBe(0);
      expect(seen.order).toEqual([...latencies.keys()].slice(0, sent));
      expect(sent).toBeGreaterThanOrEqual(Math.min(latencies.length, 16));
    }),
    { seed: 1 },
  );
});

test("sends 16 together, then 8 at a time, and nothing more after a second", async () => {
  const { inFlightAfter, done } = sendWith(new BulkSender(), MANY);
  expect([await inFlightAfter(5), await inFlightAfter(10), await inFlightAfter(1000)]).toEqual([16, 8, 0]);
  expect(await done).toBe(16 + 99 * 8);
});

test("goes on with one request at a time until every new run has started", async () => {
  const sender = new BulkSender();
  const { inFlightAfter } = sendWith(sender, MANY);
  for (const run of ["a", "b"]) sender.noteStarting(run);
  expect(await inFlightAfter(15)).toBe(1);
  sender.noteStarted("a");
  expect(await inFlightAfter(10)).toBe(1);
  sender.noteStarted("b");
  expect(await inFlightAfter(10)).toBe(8);
});

test("stops making way for a start that hangs", async () => {
  const sender = new BulkSender();
  sender.noteStarting("stuck");
  await vi.advanceTimersByTimeAsync(1900);
  const { inFlightAfter } = sendWith(sender, MANY);
  expect([await inFlightAfter(55), await inFlightAfter(100)]).toEqual([1, 8]);
});
