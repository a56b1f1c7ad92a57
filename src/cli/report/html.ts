import { sanitizeForTerminal } from "../../kit/commands/sanitize.js";

/** Text that is already HTML. Everything else is escaped on its way into the page. */
export class Markup {
  constructor(readonly text: string) {}
}

type Part = Markup | string | number | false | undefined | Part[];

// Invisible marks that reorder the text around them in a browser.
const DIRECTION_MARKS = /\p{Bidi_Control}/gu;

function render(part: Part): string {
  if (part instanceof Markup) return part.text;
  if (Array.isArray(part)) return part.map(render).join("");
  if (part === false || part === undefined) return "";
  return sanitizeForTerminal(String(part))
    .replace(DIRECTION_MARKS, "\ufffd")
    .replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
}

/** A template tag that escapes its values, for elements and quoted attributes. `false` and `undefined` add nothing. */
export function html(strings: TemplateStringsArray, ...parts: Part[]): Markup {
  return new Markup(strings.map((text, index) => text + render(parts[index])).join(""));
}

/** Always in UTC, since the page is read in other time zones. A text that is no time is shown as it is. */
export function formatTime(time: number | string): string {
  const date = new Date(time);
  return Number.isNaN(date.getTime()) ? String(time) : `${date.toISOString().slice(0, 19).replace("T", " ")} UTC`;
}

export const formatCount = (count: number): string => count.toLocaleString("en-US");
