export interface Backoff {
  firstMs: number;
  longestMs: number;
}

/** The wait after so many failures in a row. It doubles, less up to a fifth so that many retries do not align. */
export function delayAfter(failures: number, { firstMs, longestMs }: Backoff): number {
  return Math.min(firstMs * 2 ** (failures - 1), longestMs) * (1 - Math.random() / 5);
}
