// etcd stores the whole object again on every write, so the pause after one grows with its size.

/** The last write of a run's status, and how many there have been since one was urgent. */
interface LastWrite {
  bytes: number;
  inARow: number;
}

const URGENT_BYTES_PER_MS = 2000;
const MOST_ROUTINE_BYTES_PER_MS = 50;
const STEADY_BYTES_PER_MS = 4;
const FIRST_PAUSE_MS = 200;
const LONGEST_STEADY_PAUSE_MS = 5000;

/** Before a write that actions wait for, or that answers an edit. In milliseconds. */
export function urgentPause({ bytes }: LastWrite): number {
  return Math.floor(bytes / URGENT_BYTES_PER_MS);
}

/** Before a write that only reports progress. Reports come quickly at first, and slow down to a steady pace. */
export function routinePause({ bytes, inARow }: LastWrite): number {
  const steady = Math.min(bytes / STEADY_BYTES_PER_MS, LONGEST_STEADY_PAUSE_MS);
  const slowing = Math.min(FIRST_PAUSE_MS * 2 ** inARow, steady);
  return Math.floor(Math.max(FIRST_PAUSE_MS, slowing, bytes / MOST_ROUTINE_BYTES_PER_MS));
}
