import fc from "fast-check";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { WorkQueue } from "./queue.js";

beforeEach(() => vi.useFakeTimers({ now: 0 }));
afterEach(() => vi.useRealTimers());

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

function queueOf(work = async () => {}) {
  const passes = [];
  const queue = new WorkQueue({
    work(key, freeSlot) {
      passes.push(key);
      return work(key, freeSlot);
    },
    onError() {},
    concurrency: 2,
    backoff: { firstMs: 100, longestMs: 10_000 },
  });
  return { queue, passes };
}

test("merges a burst into one pass for each key", async () => {
  const { queue, passes } = queueOf();
  for (const key of "abaab") {
    queue.add(key);
    await Promise.resolve();
  }
  await vi.runAllTimersAsync();
  expect(passes).toEqual(["a", "b"]);
});

test("keeps backing off however often the key is added, until the back-off is reset", async () => {
  const { queue, passes } = queueOf(() => Promise.reject(new Error("failed")));
  for (let ms = 0; ms < 2000; ms += 10) {
    queue.add("a");
    await vi.advanceTimersByTimeAsync(10);
  }
  expect(passes).toHaveLength(5);
  queue.addWithoutBackoff("a");
  await vi.advanceTimersByTimeAsync(110);
  expect(passes).toHaveLength(7);
});

test("wakes once, at the time last asked for, even past 2^31 ms", async () => {
  const { queue, passes } = queueOf();
  queue.wakeAt("far", 1000);
  queue.wakeAt("far", 2 ** 31 + 5000);
  queue.wakeAt("cancelled", 1000);
  queue.wakeAt("cancelled", undefined);
  vi.advanceTimersByTime(2 ** 31 + 4999);
  expect(passes).toEqual([]);
  await vi.advanceTimersByTimeAsync(5);
  expect(passes).toEqual(["far"]);
  expect(() => queue.wakeAt("a", Number.NaN)).toThrow("epoch milliseconds");
});

test("gives a freed slot to another key, and never to the key that freed it", async () => {
  const { queue, passes } = queueOf(async (key, freeSlot) => {
    await sleep(100);
    if (key !== "c") freeSlot();
    await sleep(900);
  });
  for (const key of "abc") queue.add(key);
  await vi.advanceTimersByTimeAsync(50);
  queue.add("a");
  expect(passes).toEqual(["a", "b"]);
  await vi.advanceTimersByTimeAsync(900);
  expect(passes).toEqual(["a", "b", "c"]);
  await vi.advanceTimersByTimeAsync(100);
  expect(passes).toEqual(["a", "b", "c", "a"]);
});

test("stops after the passes under way, and leaves no timer", async () => {
  const { queue, passes } = queueOf(() => sleep(100));
  for (const key of "abc") queue.add(key);
  queue.wakeAt("d", 5000);
  await vi.advanceTimersByTimeAsync(10);
  const stoppedAt = queue.stop().then(() => Date.now());
  await vi.advanceTimersByTimeAsync(200);
  expect(await stoppedAt).toBe(100);
  expect(passes).toEqual(["a", "b"]);
  expect(vi.getTimerCount()).toBe(0);
});

test("follows every add with a successful pass, within the bound and never twice at once for a key", async () => {
  const adds = fc.array(fc.tuple(fc.constantFrom(..."abcd"), fc.nat(30), fc.boolean()));
  await fc.assert(
    fc.asyncProperty(adds, fc.array(fc.tuple(fc.nat(50), fc.boolean())), async (steps, outcomes) => {
      const script = [...outcomes];
      const owed = new Set();
      const active = new Set();
      let overlaps = 0;
      const { queue } = queueOf(async (key) => {
        if (active.has(key) || active.size === 2) overlaps++;
        const [duration, fails] = script.pop() ?? [0, false];
        active.add(key);
        if (fails) owed.add(key);
        else owed.delete(key);
        await sleep(duration);
        active.delete(key);
        if (fails) throw new Error("failed");
      });
      for (const [key, pause, resetsBackoff] of steps) {
        owed.add(key);
        queue[resetsBackoff ? "addWithoutBackoff" : "add"](key);
        await vi.advanceTimersByTimeAsync(pause);
      }
      await vi.runAllTimersAsync();
      expect({ overlaps, owed: [...owed] }).toEqual({ overlaps: 0, owed: [] });
    }),
    { seed: 1 },
  );
});
