import { DAY, MINUTE } from "./instants.js";

// Making a format costs far more than using it. Zone names ignore case, so lower-case keys bound the map.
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

/** What the zone's clocks read at an instant, as the epoch milliseconds at which UTC clocks read the same. */
export function readingAt(timeZone: string, time: number): number {
  return time + offsetAt(timeZone, time);
}

/** The first instant at which the zone's clocks reach or pass a reading of whole minutes. */
export function firstReaching(timeZone: string, reading: number): number {
  const before = offsetAt(timeZone, reading - DAY);
  const after = offsetAt(timeZone, reading + DAY);
  let early = reading - Math.max(before, after);
  if (before === after || readingAt(timeZone, early) >= reading) return early;
  let late = reading - Math.min(before, after);
  while (late - early > MINUTE) {
    const middle = early + Math.ceil((late - early) / MINUTE / 2) * MINUTE;
    if (readingAt(timeZone, middle) < reading) early = middle;
    else late = middle;
  }
  return late;
}
