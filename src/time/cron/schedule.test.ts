import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { DAY, MINUTE } from "../instants.js";
import { parseSchedule } from "./schedule.js";

const at = (time) => Date.parse(`${time}Z`);
const ANCHOR = at("2026-01-01T00:00");
const BERLIN = "Europe/Berlin";
const LORD_HOWE = "Australia/Lord_Howe";

describe("ticks", () => {
  // Each row has a start and the ticks that follow it, in UTC.
  it.each([
    ["30 2 * * *", BERLIN, "2026-03-28T01:30 2026-03-29T01:00 2026-03-30T00:30"],
    ["30 2 * * *", BERLIN, "2026-10-24T00:30 2026-10-25T00:30 2026-10-26T01:30"],
    ["*/15 * * * *", BERLIN, "2026-10-25T00:30 2026-10-25T00:45 2026-10-25T01:00 2026-10-25T01:15"],
    ["30 * * * *", BERLIN, "2026-03-29T00:30 2026-03-29T01:30"],
    ["15 2 * * *", LORD_HOWE, "2026-10-02T15:45 2026-10-03T15:30 2026-10-04T15:15"],
    ["45 1 * * *", LORD_HOWE, "2026-04-03T14:45 2026-04-04T14:45 2026-04-05T15:15"],
    ["0 0 29 2 *", "UTC", "2026-01-01T00:00 2028-02-29T00:00 2032-02-29T00:00"],
    ["0 0 29 2 *", BERLIN, "2096-02-28T23:00 2104-02-28T23:00"],
    ["50/5 0 * * *", "UTC", "2026-01-01T00:00 2026-01-01T00:50 2026-01-01T00:55 2026-01-02T00:50"],
    ["0 0 5 * FRI", "UTC", "2026-01-01T00:00 2026-01-02T00:00 2026-01-05T00:00 2026-01-09T00:00"],
    ["0 0 */10 * fri", "UTC", "2026-01-02T00:00 2026-01-09T00:00 2026-01-11T00:00"],
    ["0 0 1-31 * fri", "UTC", "2026-01-02T00:00 2026-01-03T00:00"],
    ["0 0 5,*/1 * fri", "UTC", "2026-01-02T00:00 2026-01-09T00:00"],
    ["0 0 5 mar ?", "UTC", "2026-01-01T00:00 2026-03-05T00:00 2027-03-05T00:00"],
    ["@yearly", "UTC", "2026-01-01T00:00 2027-01-01T00:00"],
    ["@monthly", "UTC", "2026-01-01T00:00 2026-02-01T00:00"],
    ["@weekly", "UTC", "2026-01-01T00:00 2026-01-04T00:00"],
    ["@daily", "Asia/Kathmandu", "2026-01-01T00:00 2026-01-01T18:15"],
    ["@hourly", "UTC", "2026-01-01T00:00 2026-01-01T01:00"],
    ["@every 1h.5h", BERLIN, "2025-06-01T00:00 2026-01-01T01:30 2026-01-01T03:00"],
    ["@every 2999ms", "UTC", "2026-01-01T00:00 2026-01-01T00:00:02"],
    ["@every 1ns", "UTC", "2026-01-01T00:00 2026-01-01T00:00:01"],
    ["@every -1h", "UTC", "2026-01-01T00:00 2026-01-01T00:00:01"],
  ])("%s in %s: %s", (text, zone, times) => {
    const schedule = parseSchedule(text, zone, ANCHOR);
    const [start, ...ticks] = times.split(" ").map(at);
    let previous = start;
    for (const tick of ticks) {
      expect(schedule.next(previous)).toBe(tick);
      expect(schedule.latest(start, tick)).toBe(tick);
      expect(schedule.latest(previous, tick - 1)).toBeUndefined();
      previous = tick;
    }
  });

  // Walking through the ticks of 200,000 years would never end.
  it.each([365, 200_000 * 365])("finds the last of %d days of missed one-minute ticks", (days) => {
    const last = ANCHOR + days * DAY;
    for (const text of ["* * * * *", "@every 1m"]) {
      expect(parseSchedule(text, BERLIN, ANCHOR).latest(ANCHOR, last + 59_999)).toBe(last);
    }
  });
});

it.each([
  ["60 * * * *", "UTC", 'minute "60": use 0-59'],
  ["* * * * 1,7", "UTC", 'day of week "7": use 0-6 or sun-sat'],
  ["* */0 * * *", "UTC", 'hour "*/0"'],
  ["* * * *", "UTC", "needs 5 fields"],
  ["@every 1d", "UTC", 'duration "1d"'],
  ["@reboot", "UTC", 'unknown schedule "@reboot"'],
  ["TZ=UTC * * * * *", "UTC", "set timeZone"],
  ["@every 1h", "Mars/Olympus", 'unknown time zone "Mars/Olympus"'],
  ["0 0 30 2 *", "UTC", "never fires"],
  [", * * * *", BERLIN, "never fires"],
])("explains why %s in %s cannot be used", (text, zone, reason) => {
  expect(parseSchedule(text, zone, ANCHOR)).toContain(reason);
});

describe.each([
  [BERLIN, "2026-03-29T01:00"],
  [BERLIN, "2026-10-25T01:00"],
  [LORD_HOWE, "2026-04-04T15:00"],
  [LORD_HOWE, "2026-10-03T15:30"],
  ["America/Santiago", "2026-04-05T03:00"],
  ["America/Santiago", "2026-09-06T04:00"],
  ["Pacific/Apia", "2011-12-30T10:00"],
])("around the clock change in %s at %s", (timeZone, change) => {
  it("agrees with watching the clock minute by minute", () => {
    const format = new Intl.DateTimeFormat("sv-SE", { timeZone, dateStyle: "short", timeStyle: "short" });
    const clock = Array.from({ length: 2880 }, (_, index) => at(change) - DAY + index * MINUTE).map((time) => ({
      time,
      reading: at(format.format(time).replace(" ", "T")),
    }));
    const field = (values) => fc.oneof(fc.constant(undefined), fc.subarray(values, { minLength: 1 }));
    const fields = fc.tuple(field([0, 15, 30, 59]), field([0, 1, 2, 3, 23]), field([0, 5, 6]));
    const instant = fc.integer({ min: 0, max: 2879 }).map((index) => clock[index].time);

    const property = fc.property(fields, fc.array(instant), ([minutes, hours, weekdays], instants) => {
      const matches = (reading) => {
        const date = new Date(reading);
        const shown = [date.getUTCMinutes(), date.getUTCHours(), date.getUTCDay()];
        return [minutes, hours, weekdays].every((values, index) => values?.includes(shown[index]) ?? true);
      };
      const ticks = [];
      let unseen = clock[0].reading;
      for (const { time, reading } of clock) {
        let due = !hours && matches(reading);
        for (; hours && unseen <= reading; unseen += MINUTE) due ||= matches(unseen);
        if (due) ticks.push(time);
      }
      const schedule = parseSchedule(`${minutes ?? "*"} ${hours ?? "*"} * * ${weekdays ?? "*"}`, timeZone, ANCHOR);
      for (const time of [...instants, at(change) - 1, at(change)]) {
        const next = ticks.find((tick) => tick > time);
        if (next) expect(schedule.next(time)).toBe(next);
        else expect(schedule.next(time)).toBeGreaterThan(clock.at(-1).time);
        expect(schedule.latest(clock[0].time - 1, time)).toBe(ticks.findLast((tick) => tick <= time));
      }
    });
    fc.assert(property, { seed: 1, numRuns: 20 });
  });
});
