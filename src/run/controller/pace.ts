// How often one run may decide, write its status and do work that can wait. Pacing delays work, but never changes a node's result.

import type { Child } from "../task/child-view.js";

const BUSY_MS = 1000;

// A large run always has news, and would decide without a break. So it rests this many times as long as it decided.
const REST_FACTOR = 8;
const LONGEST_REST_MS = 250;

// etcd stores the whole object again on every write, so the pause after a status write grows with its size.
const URGENT_BYTES_PER_MS = 2000;
const MOST_ROUTINE_BYTES_PER_MS = 50;
const STEADY_BYTES_PER_MS = 4;
const FIRST_PAUSE_MS = 200;
const LONGEST_STEADY_PAUSE_MS = 5000;

/** The size of the last status write, and how many writes there have been since the last urgent one. */
interface LastWrite {
  bytes: number;
  inARow: number;
}

/** The pause, in milliseconds, before a write that actions wait for, or that answers an edit. */
export function urgentPause({ bytes }: LastWrite): number {
  return Math.floor(bytes / URGENT_BYTES_PER_MS);
}

/** The pause before a write that only reports progress. Reports come quickly at first, then slow to a steady rate. */
export function routinePause({ bytes, inARow }: LastWrite): number {
  const steady = Math.min(bytes / STEADY_BYTES_PER_MS, LONGEST_STEADY_PAUSE_MS);
  const slowing = Math.min(FIRST_PAUSE_MS * 2 ** inARow, steady);
  return Math.floor(Math.max(FIRST_PAUSE_MS, slowing, bytes / MOST_ROUTINE_BYTES_PER_MS));
}

export class Pace {
  /** Until then, finalizer removals are put off: each costs the API server about as much as starting a node. */
  busyUntil = 0;
  /** No decision is made before then. */
  restUntil = 0;

  readonly #unfinished = new Set<string>();

  get isBusy(): boolean {
    return Date.now() < this.busyUntil;
  }

  observe(next: Child | undefined, previous: Child | undefined): void {
    if (next?.finished && !previous?.finished) this.noteTaskStartOrEnd(next.seenAt);
    if (next && !next.finished) this.#unfinished.add(next.uid);
    // When the last task has ended, no more news is coming, and the next group waits for the decision.
    else if (previous && this.#unfinished.delete(previous.uid) && this.#unfinished.size === 0) this.restUntil = 0;
  }

  noteTaskStartOrEnd(at: number): void {
    this.busyUntil = Math.max(this.busyUntil, at + BUSY_MS);
  }

  restAfter<T>(work: () => T): T {
    const began = performance.now();
    const result = work();
    this.restUntil = Date.now() + Math.min(Math.floor((performance.now() - began) * REST_FACTOR), LONGEST_REST_MS);
    return result;
  }
}
