import fc from "fast-check";
import { expect, it } from "vitest";
import { MAX_OBJECT_BYTES } from "../status/size.js";
import { Pace, routinePause, urgentPause } from "./pace.js";

const lastWrite = fc.record({ bytes: fc.nat(MAX_OBJECT_BYTES), inARow: fc.nat(5000) });

it("reports progress within 30 s, at no more than 50 KB a second, and never before an urgent write could go", () => {
  fc.assert(
    fc.property(lastWrite, (last) => {
      expect(routinePause(last)).toBeLessThan(30_000);
      expect(routinePause(last) + 1).toBeGreaterThan(last.bytes / 50);
      expect(urgentPause(last)).toBeLessThan(Math.min(routinePause(last), 1000));
    }),
    { seed: 1 },
  );
});

it("slows the reports of a large run down, and keeps those of a small run quick", () => {
  const pauses = (bytes) => [1, 2, 3, 4, 5, 6].map((inARow) => routinePause({ bytes, inARow }));
  expect(pauses(25_000)).toEqual([500, 800, 1600, 3200, 5000, 5000]);
  expect(pauses(1000)).toEqual([250, 250, 250, 250, 250, 250]);
});

it.for([
  ["ends", (child) => ({ ...child, finished: true })],
  ["is deleted", () => undefined],
])("stops resting when the last task %s, and not before", ([, end]) => {
  const pace = new Pace();
  const [a, b] = ["a", "b"].map((uid) => ({ uid, finished: false, seenAt: 0 }));
  for (const child of [a, b]) pace.observe(child, undefined);
  pace.restUntil = 100;
  pace.observe(end(a), a);
  expect(pace.restUntil).toBe(100);
  pace.observe(end(b), b);
  expect(pace.restUntil).toBe(0);
});
