import { DAY, MINUTE } from "./instants.js";

// Creating a format is slow, so they are cached. Keys are lower-case, so that each zone has only one entry.
const formats = new Map<string, Intl.DateTimeFormat>();

function formatOf(timeZone: string): Intl.DateTimeFormat {
  const key = timeZone.toLowerCase();
  const format = formats.get(key) ?? new Intl.DateTimeFormat("en-US", { timeZone, timeZoneName: "longOffset" });
  formats.set(key, format);
  return format;
}

export function isKnownZone(timeZone: string): boolean {
  try {
    formatOf(timeZone);
    return true;
  } catch {
    return false;
  }
}

const MAX_OFFSETS = 10_000;
const offsets = new Map<string, number>();

/** How far the zone's clocks are ahead of UTC at an instant, in milliseconds. */
export function offsetAt(timeZone: string, time: number): number {
  const key = `${timeZone} ${time}`;
  const known = offsets.get(key);
  if (known !== undefined) return known;
  if (offsets.size >= MAX_OFFSETS) offsets.clear();
  const offset = lookUpOffset(timeZone, time);
  offsets.set(key, offset);
  return offset;
}

function lookUpOffset(timeZone: string, time: number): number {
  const [, sign, hours = 0, minutes = 0] = /GMT([+-])(\d+):(\d+)/.exec(formatOf(timeZone).format(time)) ?? [];
  return (sign === "-" ? -1 : 1) * (Number(hours) * 60 + Number(minutes)) * MINUTE;
}

/** The zone's local date and time at an instant, encoded as epoch milliseconds as if it were UTC. */
export function localTimeAt(timeZone: string, time: number): number {
  return time + offsetAt(timeZone, time);
}

/**
 * Converts a local time in whole minutes, as from `localTimeAt`, to an instant. A time that a clock change repeats
 * gives its first occurrence. A time that it skips gives the end of the gap.
 */
export function instantOf(timeZone: string, localTime: number): number {
  const before = offsetAt(timeZone, localTime - DAY);
  const after = offsetAt(timeZone, localTime + DAY);
  let early = localTime - Math.max(before, after);
  if (before === after || localTimeAt(timeZone, early) >= localTime) return early;
  let late = localTime - Math.min(before, after);
  while (late - early > MINUTE) {
    const middle = early + Math.ceil((late - early) / MINUTE / 2) * MINUTE;
    if (localTimeAt(timeZone, middle) < localTime) early = middle;
    else late = middle;
  }
  return late;
}
