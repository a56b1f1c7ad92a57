import { DAYS, type Window } from "../api/fields/window.js";
import { DAY, MINUTE } from "./instants.js";
import { instantOf, isKnownZone, localTimeAt } from "./zones.js";

// Look ahead over two weeks, because a clock change can skip one week's opening or closing.
const HORIZON_DAYS = 15;

interface Span {
  opens: number;
  closes: number;
}

/** Why the windows cannot be used, in a sentence for the user. */
export function faultInWindows(windows: Window[] | undefined): string | undefined {
  for (const [index, { timeZone }] of (windows ?? []).entries()) {
    if (isKnownZone(timeZone)) continue;
    return `spec.windows[${index}].timeZone: "${timeZone}" is not a known time zone. Use an IANA name, such as Europe/Berlin.`;
  }
  return undefined;
}

/**
 * Whether any window is open, and when that next changes, in epoch milliseconds or Infinity. Without windows it is
 * always open, and with an invalid one it is always closed. `instantOf` says what happens to a start or end that a
 * clock change skips or repeats.
 *
 * Windows in different zones may cover every hour now, and leave a gap after a later clock change. In that case
 * `changesAt` is only a time to check again.
 */
export function windowAt(windows: Window[] | undefined, now: number): { open: boolean; changesAt: number } {
  if (!windows) return { open: true, changesAt: Infinity };
  if (faultInWindows(windows)) return { open: false, changesAt: Infinity };
  const spans = windows
    .flatMap((window) => spansAround(window, now))
    .filter(({ opens, closes }) => closes > Math.max(opens, now))
    .sort((a, b) => a.opens - b.opens);
  const opens = spans[0]?.opens ?? Infinity;
  if (opens > now) return { open: false, changesAt: opens };

  const closes = spans.reduce((end, span) => (span.opens <= end ? Math.max(end, span.closes) : end), now);
  const horizon = now + HORIZON_DAYS * DAY;
  if (closes < horizon) return { open: true, changesAt: closes };
  const zones = new Set(windows.map(({ timeZone }) => timeZone));
  return { open: true, changesAt: zones.size > 1 ? horizon : Infinity };
}

/** The window's openings from yesterday until past the horizon. */
function spansAround({ days, start, end, timeZone }: Window, now: number): Span[] {
  const today = Math.floor(localTimeAt(timeZone, now) / DAY) * DAY;
  const from = sinceMidnight(start);
  const until = sinceMidnight(end) + (end <= start ? DAY : 0);
  return Array.from({ length: HORIZON_DAYS + 3 }, (_, index) => today + (index - 1) * DAY)
    .filter((midnight) => !days || days.some((day) => (DAYS.indexOf(day) + 1) % 7 === new Date(midnight).getUTCDay()))
    .map((midnight) => ({
      opens: instantOf(timeZone, midnight + from),
      closes: instantOf(timeZone, midnight + until),
    }));
}

function sinceMidnight(timeOfDay: string): number {
  return (Number(timeOfDay.slice(0, 2)) * 60 + Number(timeOfDay.slice(3))) * MINUTE;
}
