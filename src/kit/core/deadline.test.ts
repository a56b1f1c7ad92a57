import { expect, onTestFinished, test, vi } from "vitest";
import { Deadline } from "./deadline.js";

test.each(["Date", "performance"])("a deadline passes when only %s moves on", (clock) => {
  vi.useFakeTimers({ toFake: [clock] });
  onTestFinished(() => void vi.useRealTimers());
  const deadline = new Deadline(3_600_000);
  expect(deadline.hasPassed()).toBe(false);
  vi.advanceTimersByTime(3_600_000);
  expect(deadline.hasPassed()).toBe(true);
});
