import { setTimeout as sleep } from "node:timers/promises";

export interface Backoff {
  firstMs: number;
  longestMs: number;
}

/**
 * The delay in milliseconds after this many failures in a row, counted from 1. It doubles each time up to `longestMs`,
 * minus up to 20% at random to spread retries.
 *
 * @example
 * delayAfter(3, { firstMs: 1000, longestMs: 60_000 }); // between 3200 and 4000
 */
export function delayAfter(failures: number, { firstMs, longestMs }: Backoff): number {
  return Math.min(firstMs * 2 ** (failures - 1), longestMs) * (1 - Math.random() / 5);
}

/** Waits, but ends early and without an error when `signal` aborts. */
export async function pause(ms: number, signal: AbortSignal): Promise<void> {
  await sleep(Math.max(ms, 0), undefined, { signal }).catch(() => {});
}
