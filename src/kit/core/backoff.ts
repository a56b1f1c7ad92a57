export interface Backoff {
  firstMs: number;
  longestMs: number;
}

/** The delay after this many failures in a row. It doubles each time, minus up to 20% at random to spread retries. */
export function delayAfter(failures: number, { firstMs, longestMs }: Backoff): number {
  return Math.min(firstMs * 2 ** (failures - 1), longestMs) * (1 - Math.random() / 5);
}
