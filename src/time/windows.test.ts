import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { DAYS } from "../api/fields/window.js";
import { faultInWindows, windowAt } from "./windows.js";

const MINUTE = 60_000;
const DAY = 1440;

const window = (start, end, more = {}) => ({ start, end, timeZone: "UTC", ...more });
const berlin = (start, end, more = {}) => window(start, end, { timeZone: "Europe/Berlin", ...more });
const utc = (time) => (time === "never" ? Infinity : Date.parse(`2026-${time}Z`));

describe("windowAt", () => {
  const saturdayNight = [window("22:00", "04:00", { days: ["Sat"] })];
  const everySunday = { days: ["Sun"] };
  // Berlin's clocks change on 29 March and 25 October, both Sundays, at 01:00 UTC.
  it.each([
    ["no windows", undefined, "01-03T12:00", true, "never"],
    ["just before the start", saturdayNight, "01-03T21:59:59.999", false, "01-03T22:00"],
    ["at the start", saturdayNight, "01-03T22:00", true, "01-04T04:00"],
    ["past midnight", saturdayNight, "01-04T03:00", true, "01-04T04:00"],
    ["at the end", saturdayNight, "01-04T04:00", false, "01-10T22:00"],
    ["a whole day", [window("06:00", "06:00", everySunday)], "01-04T06:00", true, "01-05T06:00"],
    ["every whole day", [berlin("02:30", "02:30")], "03-28T06:00", true, "never"],
    ["touching windows", [window("03:00", "05:00"), window("01:00", "03:00")], "01-03T01:00", true, "01-03T05:00"],
    ["nested windows", [window("01:00", "05:00"), window("02:00", "03:00")], "01-03T02:00", true, "01-03T05:00"],
    ["a half-hour zone", [window("09:00", "10:00", { timeZone: "Asia/Kolkata" })], "01-03T00:00", false, "01-03T03:30"],
    ["a skipped start", [berlin("02:30", "04:00")], "03-29T00:00", false, "03-29T01:00"],
    ["a skipped end", [berlin("01:00", "02:30")], "03-29T00:00", true, "03-29T01:00"],
    ["a window inside the gap", [berlin("02:10", "02:40", everySunday)], "03-22T02:00", false, "04-05T00:10"],
    ["a repeated start", [berlin("02:30", "04:00")], "10-25T00:00", false, "10-25T00:30"],
    ["open through the repeat", [berlin("02:30", "04:00")], "10-25T01:10", true, "10-25T03:00"],
    ["closed through the repeat", [berlin("01:00", "02:30")], "10-25T01:10", false, "10-26T00:00"],
    [
      "zones that cover the day",
      [window("00:00", "12:00"), berlin("13:00", "01:00")],
      "01-01T00:00",
      true,
      "01-16T00:00",
    ],
    ["an unknown zone", [window("00:00", "00:00", { timeZone: "Mars/Olympus" })], "01-03T00:00", false, "never"],
  ])("%s", (_, windows, now, open, changesAt) => {
    expect(windowAt(windows, utc(now))).toEqual({ open, changesAt: utc(changesAt) });
  });

  it.each([
    ["Europe/Berlin", "03-29"],
    ["Europe/Berlin", "10-25"],
    ["America/Santiago", "04-05"],
    ["America/Santiago", "09-06"],
    ["America/St_Johns", "03-08"],
    ["Australia/Lord_Howe", "04-05"],
    ["Australia/Lord_Howe", "10-04"],
  ])("agrees with watching the clock in %s around its change on %s", (timeZone, date) => {
    const first = utc(`${date}T00:00`) - 2 * DAY * MINUTE;
    const clock = watchClock(timeZone, first, 18 * DAY);
    const minute = fc.oneof(
      fc.integer({ min: 0, max: DAY - 1 }),
      fc.nat(16).map((step) => (DAY - 60 + step * 15) % DAY),
    );
    const days = fc.option(fc.subarray([...DAYS], { minLength: 1 }), { nil: undefined });
    const spans = fc.array(fc.record({ start: minute, end: minute, days }), { minLength: 1, maxLength: 3 });
    const text = (minutes) => new Date(minutes * MINUTE).toISOString().slice(11, 16);

    fc.assert(
      fc.property(spans, fc.integer({ min: DAY, max: 3 * DAY }), fc.nat(MINUTE - 1), (spans, index, ms) => {
        const isOpen = (reading) => spans.some((span) => covers(span, reading));
        const open = isOpen(clock[index]);
        const change = clock.findIndex((reading, at) => at > index && isOpen(reading) !== open);
        const windows = spans.map(({ start, end, days }) => ({ start: text(start), end: text(end), days, timeZone }));
        expect(windowAt(windows, first + index * MINUTE + ms)).toEqual({
          open,
          changesAt: change < 0 ? Infinity : first + change * MINUTE,
        });
      }),
      { seed: 1, numRuns: 300 },
    );
  });
});

/** For each minute, the furthest that the zone's clock has come, in minutes since 1970. */
function watchClock(timeZone, first, minutes) {
  const format = new Intl.DateTimeFormat("sv-SE", { timeZone, dateStyle: "short", timeStyle: "short" });
  let furthest = 0;
  return Array.from({ length: minutes }, (_, index) => {
    furthest = Math.max(furthest, Date.parse(`${format.format(first + index * MINUTE).replace(" ", "T")}Z`) / MINUTE);
    return furthest;
  });
}

function covers({ start, end, days = DAYS }, reading) {
  const minute = reading % DAY;
  const opens = (daysAgo) => days.includes(DAYS[(Math.floor(reading / DAY) + 3 - daysAgo) % 7]);
  if (start < end) return opens(0) && minute >= start && minute < end;
  return (opens(0) && minute >= start) || (opens(1) && minute < end);
}

describe("faultInWindows", () => {
  it("finds none in known zones", () => {
    expect(faultInWindows(undefined)).toBeUndefined();
    expect(faultInWindows([berlin("01:00", "02:00")])).toBeUndefined();
  });

  it("names the field and the zone", () => {
    const windows = [berlin("01:00", "02:00"), window("01:00", "02:00", { timeZone: "Berlin" })];
    expect(faultInWindows(windows)).toMatch(/^spec\.windows\[1\]\.timeZone: "Berlin" is not a known time zone/);
  });
});
