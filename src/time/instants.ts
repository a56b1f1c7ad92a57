export { formatTime } from "../kit/core/time.js";

export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const DAY = 24 * 60 * MINUTE;

export function parseTime(timestamp: string): number;
export function parseTime(timestamp: string | undefined): number | undefined;
export function parseTime(timestamp: string | undefined): number | undefined {
  // Kubernetes writes null for a time that is not set.
  return timestamp ? Date.parse(timestamp) : undefined;
}

/** The end of a timeout. Kubernetes rounds its times down, so a second is added, and no timeout comes early. */
export function timeoutEnd(time: number, seconds: number): number {
  return time + (seconds + 1) * SECOND;
}

/** The earliest of the times that are set, or Infinity if none is. */
export function earliest(...times: (number | undefined)[]): number {
  return times.reduce<number>((first, time) => Math.min(first, time ?? Infinity), Infinity);
}
