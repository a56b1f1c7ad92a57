import { type Field, parseField } from "./parse-field.js";
import { parseInterval } from "./parse-interval.js";

export type Calendar = Record<"minute" | "hour" | "dayOfMonth" | "month" | "dayOfWeek", Field>;

const EVERY = "@every ";
const MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
const WEEKDAYS = ["sun", "mon", "tue", "wed", "thu", "fri", "sat"];
const SHORTHANDS = new Map([
  ["@yearly", "0 0 1 1 *"],
  ["@annually", "0 0 1 1 *"],
  ["@monthly", "0 0 1 * *"],
  ["@weekly", "0 0 * * 0"],
  ["@daily", "0 0 * * *"],
  ["@midnight", "0 0 * * *"],
  ["@hourly", "0 * * * *"],
]);

/**
 * Accepts the same schedules as a Kubernetes CronJob, even ones that never fire. Otherwise returns an error message.
 */
export function parseSyntax(text: string): Calendar | { interval: number } | string {
  if (text.includes("TZ")) return "the schedule cannot hold TZ or CRON_TZ: set timeZone instead";
  if (text.startsWith(EVERY)) {
    const duration = text.slice(EVERY.length);
    const interval = parseInterval(duration);
    if (interval !== undefined) return { interval };
    return `invalid @every duration "${duration}": use the units h, m and s, as in 1h30m, up to 292 years`;
  }
  const fields = text.startsWith("@") ? SHORTHANDS.get(text) : text;
  if (fields !== undefined) return parseCalendar(fields);
  return `unknown schedule "${text}": use ${[...SHORTHANDS.keys()].join(", ")} or @every with a duration`;
}

function parseCalendar(text: string): Calendar | string {
  const words = text.match(/\P{White_Space}+/gu) ?? [];
  if (words.length !== 5) {
    return `"${text}" needs 5 fields (minute, hour, day of month, month, day of week), but has ${words.length}`;
  }
  const [minutes = "", hours = "", days = "", months = "", weekdays = ""] = words;
  const minute = parseField(minutes, { label: "minute", min: 0, max: 59 });
  if (typeof minute === "string") return minute;
  const hour = parseField(hours, { label: "hour", min: 0, max: 23 });
  if (typeof hour === "string") return hour;
  const dayOfMonth = parseField(days, { label: "day of month", min: 1, max: 31 });
  if (typeof dayOfMonth === "string") return dayOfMonth;
  const month = parseField(months, { label: "month", min: 1, max: 12, names: MONTHS });
  if (typeof month === "string") return month;
  const dayOfWeek = parseField(weekdays, { label: "day of week", min: 0, max: 6, names: WEEKDAYS });
  if (typeof dayOfWeek === "string") return dayOfWeek;
  return { minute, hour, dayOfMonth, month, dayOfWeek };
}
