import { DAY, MINUTE } from "../instants.js";
import { instantOf, offsetAt } from "../zones.js";
import type { Calendar } from "./parse.js";

/** The scheduled times in the 24 hours after a UTC midnight. They are unsorted, and may contain duplicates. */
export function ticksOfDay(calendar: Calendar, timeZone: string, midnight: number): number[] {
  return [midnight - DAY, midnight, midnight + DAY]
    .filter((date) => matchesDate(calendar, new Date(date)))
    .flatMap((date) => ticksOfLocalDate(calendar, timeZone, date))
    .filter((tick) => midnight <= tick && tick < midnight + DAY);
}

function matchesDate({ dayOfMonth, month, dayOfWeek }: Calendar, date: Date): boolean {
  if (!month.values.has(date.getUTCMonth() + 1)) return false;
  const byMonth = dayOfMonth.values.has(date.getUTCDate());
  const byWeek = dayOfWeek.values.has(date.getUTCDay());
  return dayOfMonth.star || dayOfWeek.star ? byMonth && byWeek : byMonth || byWeek;
}

function ticksOfLocalDate({ minute, hour }: Calendar, timeZone: string, date: number): number[] {
  const minutes = [...minute.values];
  const localTimes = [...hour.values].flatMap((hours) => minutes.map((past) => date + (hours * 60 + past) * MINUTE));
  const before = offsetAt(timeZone, date - DAY);
  const after = offsetAt(timeZone, date + 2 * DAY);
  if (before === after) return localTimes.map((localTime) => localTime - before);
  if (hour.values.size < 24) return localTimes.map((localTime) => instantOf(timeZone, localTime));
  // An hourly schedule keeps its pace through a clock change: it fires in both repeated hours, and not in a skipped
  // one.
  return [before, after].flatMap((offset) =>
    localTimes.map((localTime) => localTime - offset).filter((tick) => offsetAt(timeZone, tick) === offset),
  );
}
