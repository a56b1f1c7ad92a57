import * as z from "zod";
import { withRules } from "../../kit/index.js";

export const DAYS = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"] as const;

const timeOfDay = withRules(z.string().max(64), {
  rule: "self.matches('^([01][0-9]|2[0-3]):[0-5][0-9]$')",
  message: "use HH:MM, from 00:00 to 23:59",
});

const days = withRules(z.array(z.enum(DAYS)).max(7), {
  rule: "size(self) > 0",
  message: "name a day, or remove the field to open every day",
});

const window = z.object({
  days: days.optional().describe("The days on which the window opens. Without it, every day."),
  start: timeOfDay.describe(
    "When it opens, as HH:MM. At a clock change, a skipped start or end takes effect right after the gap, and a repeated one the first time.",
  ),
  end: timeOfDay.describe("When it closes, as HH:MM. An end at or before the start is on the next day."),
  timeZone: z
    .string()
    .min(1)
    .max(64)
    .default("UTC")
    .describe("An IANA time zone, such as Europe/Berlin. An unknown one fails the run with InvalidSpec."),
});

export const windows = withRules(z.array(window).max(64), {
  rule: "size(self) > 0",
  message: "add a window, or remove the field to run at any time",
});

export type Window = z.output<typeof window>;
