import { type Backoff, delayAfter } from "../core/backoff.js";

// Timers overflow past 2^31 ms and ignore changes of the clock, so a long wait is made of short ones.
const LONGEST_TIMER_MS = 60_000;

interface QueueOptions {
  /**
   * Processes one key. Each call is a "pass". If it throws, the key is tried again after a back-off. After `freeSlot`
   * the pass no longer counts against `concurrency`, but its key still gets no other pass until it ends.
   */
  work(key: string, freeSlot: () => void): Promise<void>;
  onError(error: unknown, key: string): void;
  concurrency?: number;
  backoff?: Backoff;
}

/** Works on keys in the order they came, several at once, but never on one key twice at once. */
export class WorkQueue {
  readonly #waiting = new Set<string>();
  readonly #active = new Map<string, Promise<void>>();
  readonly #holdingSlots = new Set<string>();
  readonly #failures = new Map<string, number>();
  readonly #backingOff = new Map<string, NodeJS.Timeout>();
  readonly #wakeUps = new Map<string, NodeJS.Timeout>();
  #dispatch?: NodeJS.Immediate;
  #stopped = false;

  constructor(private readonly options: QueueOptions) {}

  /** How many keys wait for a pass, not counting those that are backing off. */
  get depth(): number {
    return this.#waiting.size;
  }

  get isIdle(): boolean {
    return this.#waiting.size === 0 && this.#active.size === 0;
  }

  /** Asks for a pass that starts after this call. A key that is backing off gets it when its wait is over. */
  add(key: string): void {
    if (this.#stopped || this.#backingOff.has(key)) return;
    this.#waiting.add(key);
    this.#schedule();
  }

  /** Like `add`, but forgets earlier failures: for a change that may have removed their cause. */
  addWithoutBackoff(key: string): void {
    this.#failures.delete(key);
    cancel(this.#backingOff, key);
    this.add(key);
  }

  /** Adds the key at a time in epoch milliseconds. Replaces the key's earlier wake-up; undefined only cancels it. */
  wakeAt(key: string, time: number | undefined): void {
    if (Number.isNaN(time)) throw new RangeError("wakeAt is NaN. Give a time in epoch milliseconds, or none.");
    cancel(this.#wakeUps, key);
    if (time === undefined || time === Infinity || this.#stopped) return;
    const onTimer = () => {
      if (Date.now() < time) return this.wakeAt(key, time);
      this.#wakeUps.delete(key);
      this.add(key);
    };
    this.#wakeUps.set(key, setTimeout(onTimer, Math.max(0, Math.min(time - Date.now(), LONGEST_TIMER_MS))));
  }

  /** Starts no more passes, and resolves when those under way have ended. */
  async stop(): Promise<void> {
    this.#stopped = true;
    this.#waiting.clear();
    for (const timer of [...this.#backingOff.values(), ...this.#wakeUps.values()]) clearTimeout(timer);
    await Promise.all(this.#active.values());
  }

  /** Passes start on the next turn of the event loop, so that a burst of events for one key causes only one pass. */
  #schedule(): void {
    this.#dispatch ??= setImmediate(() => {
      this.#dispatch = undefined;
      const { concurrency = 16 } = this.options;
      for (const key of [...this.#waiting]) {
        if (this.#holdingSlots.size >= concurrency) return;
        if (this.#active.has(key) || !this.#waiting.delete(key)) continue;
        this.#holdingSlots.add(key);
        const pass = this.#run(key).finally(() => {
          this.#active.delete(key);
          this.#freeSlot(key);
        });
        this.#active.set(key, pass);
      }
    });
  }

  #freeSlot(key: string): void {
    this.#holdingSlots.delete(key);
    this.#schedule();
  }

  async #run(key: string): Promise<void> {
    try {
      await this.options.work(key, () => this.#freeSlot(key));
      this.#failures.delete(key);
    } catch (error) {
      if (this.#stopped) return;
      this.#backOff(key);
      this.options.onError(error, key);
    }
  }

  #backOff(key: string): void {
    const { backoff = { firstMs: 50, longestMs: 30_000 } } = this.options;
    const failures = (this.#failures.get(key) ?? 0) + 1;
    const retry = () => {
      this.#backingOff.delete(key);
      this.add(key);
    };
    this.#failures.set(key, failures);
    this.#waiting.delete(key);
    this.#backingOff.set(key, setTimeout(retry, delayAfter(failures, backoff)));
  }
}

function cancel(timers: Map<string, NodeJS.Timeout>, key: string): void {
  clearTimeout(timers.get(key));
  timers.delete(key);
}
