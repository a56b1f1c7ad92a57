import { DAY } from "../instants.js";
import { isKnownZone } from "../zones.js";
import { type Calendar, parseSyntax } from "./parse.js";
import { ticksOfDay } from "./ticks.js";

export interface Schedule {
  /** The first tick (scheduled time) strictly after `time`, or undefined if there is none. */
  next(time: number): number | undefined;
  /** The last tick in (after, upTo]. It stays fast however many ticks were missed. */
  latest(after: number, upTo: number): number | undefined;
}

// No date is rarer than February 29, which skips from 2096 to 2104.
const LONGEST_GAP = 8 * 366 * DAY;

/**
 * `@every` counts from `anchor`, the object's creation time in epoch milliseconds. The anchor itself is not a tick.
 * Returns an error message if the syntax is bad, the zone is unknown, or the schedule never fires.
 */
export function parseSchedule(text: string, timeZone: string, anchor: number): Schedule | string {
  const syntax = parseSyntax(text);
  if (typeof syntax === "string") return syntax;
  if (!isKnownZone(timeZone)) return `unknown time zone "${timeZone}": use an IANA name such as Europe/Berlin`;
  if ("interval" in syntax) return intervalSchedule(syntax.interval, anchor);
  const schedule = calendarSchedule(syntax, timeZone);
  return schedule.next(anchor) === undefined
    ? `"${text}" never fires: no date and time match all its fields`
    : schedule;
}

function intervalSchedule(interval: number, anchor: number): Schedule {
  const ticksUpTo = (time: number) => Math.max(0, Math.floor((time - anchor) / interval));
  return {
    next: (time) => anchor + (ticksUpTo(time) + 1) * interval,
    latest: (after, upTo) => (ticksUpTo(upTo) > ticksUpTo(after) ? anchor + ticksUpTo(upTo) * interval : undefined),
  };
}

function calendarSchedule(calendar: Calendar, timeZone: string): Schedule {
  const midnightBefore = (time: number) => Math.floor(time / DAY) * DAY;
  return {
    next(time) {
      for (let day = midnightBefore(time); day <= time + LONGEST_GAP; day += DAY) {
        const ticks = ticksOfDay(calendar, timeZone, day).filter((tick) => tick > time);
        if (ticks.length > 0) return Math.min(...ticks);
      }
      return undefined;
    },
    latest(after, upTo) {
      for (let day = midnightBefore(upTo); day + DAY > after; day -= DAY) {
        const ticks = ticksOfDay(calendar, timeZone, day).filter((tick) => after < tick && tick <= upTo);
        if (ticks.length > 0) return Math.max(...ticks);
      }
      return undefined;
    },
  };
}
