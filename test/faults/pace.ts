import { setTimeout as sleep } from "node:timers/promises";
import { latch } from "../support/cluster.js";

/** Ties the end of tasks to the faults, so that runs move under every fault and outlast the last, on any machine. */
export function createPace(stepCount) {
  const steps = Array.from({ length: stepCount + 1 }, latch);
  let taken = 0;
  return {
    step: () => steps[taken++].open(),
    /** Resolves once this share of the steps is taken. A share of 1 waits for `finish`. */
    reached: (share) => steps[Math.floor(share * stepCount)].opened,
    finish() {
      for (const step of steps) step.open();
    },
  };
}

/** Spreads the ends of `count` tasks over the faults. Only the last must wait for them all. */
export function endsOf(count, { dice, pace }) {
  return Array.from({ length: count }, (_, index) => {
    const share = index === count - 1 ? 1 : (index + dice.between(0, 99) / 100) / count;
    const delay = dice.between(0, 300);
    return () => pace.reached(share).then(() => sleep(delay));
  });
}
