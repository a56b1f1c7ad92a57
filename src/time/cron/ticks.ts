import { DAY, MINUTE } from "../instants.js";
import { firstReaching, offsetAt } from "../zones.js";
import type { Calendar } from "./parse.js";

/** The ticks in the 24 hours from a UTC midnight, in no order and perhaps repeated. */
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
  const readings = [...hour.values].flatMap((hours) => minutes.map((past) => date + (hours * 60 + past) * MINUTE));
  const before = offsetAt(timeZone, date - DAY);
  const after = offsetAt(timeZone, date + 2 * DAY);
  if (before === after) return readings.map((reading) => reading - before);
  if (hour.values.size < 24) return readings.map((reading) => firstReaching(timeZone, reading));
  // A schedule for every hour is a rhythm, not a time of day: it fires whenever the clocks show a match.
  return [before, after].flatMap((offset) =>
    readings.map((reading) => reading - offset).filter((tick) => offsetAt(timeZone, tick) === offset),
  );
}
