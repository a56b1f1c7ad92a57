import { setImmediate as untilIdle } from "node:timers/promises";
import { delayAfter, keyOf } from "../../../src/kit/index.js";

const BACKOFF = { firstMs: 50, longestMs: 30_000 };

/** The kit's work queue, with moves in place of timers. `work` resolves with the time to come back at, if any. */
export class Queue {
  #entries = new Map();
  #crash: unknown;

  constructor(
    private readonly world,
    private readonly work,
  ) {}

  /** With `afresh`, earlier failures are forgotten. */
  add({ namespace, name }, afresh = false) {
    const ref = { namespace, name };
    if (!this.#entries.has(keyOf(ref))) this.#entries.set(keyOf(ref), { ref, failures: 0 });
    const entry = this.#entries.get(keyOf(ref));
    if (afresh) entry.failures = 0;
    if (entry.failures === 0) entry.dueAt = 0;
  }

  *moves() {
    if (this.#crash) throw this.#crash;
    for (const entry of this.#entries.values()) {
      if (entry.active) continue;
      const act = () => {
        void this.#run(entry);
        return untilIdle();
      };
      yield { at: entry.dueAt, act };
    }
  }

  async #run(entry) {
    const { failures } = entry;
    Object.assign(entry, { active: true, dueAt: Infinity, failures: 0 });
    try {
      const wakeAt = (await this.work(entry.ref)) ?? Infinity;
      entry.dueAt = Math.min(entry.dueAt, Math.ceil(wakeAt));
    } catch (error) {
      // Only a request may fail a pass. Anything else is a bug or a broken promise.
      if (!this.world.controller.network.errorMessages.has(error.message)) this.#crash = error;
      this.world.count("pass failed");
      entry.failures = failures + 1;
      entry.dueAt = this.world.now + Math.ceil(delayAfter(entry.failures, BACKOFF));
    }
    entry.active = false;
  }
}
