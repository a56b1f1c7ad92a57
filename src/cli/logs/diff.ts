import { isUtf8 } from "node:buffer";
import { createReadStream } from "node:fs";
import { stat } from "node:fs/promises";
import type { Writable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { structuredPatch } from "diff";
import { sanitizeLine } from "../../kit/commands/sanitize.js";
import { listNames } from "../../run/status/messages.js";
import { type Paint, paintFor } from "../view/states.js";
import { plural } from "../view/wording.js";
import type { Variant } from "./distinct.js";
import { printLines, write } from "./lines.js";
import { captionOf, type LogName } from "./read/sources.js";

// These three bound the time and memory that comparing takes.
const MOST_BYTES = 2 * 2 ** 20;
const MOST_CHANGED_LINES = 1000;
const MOST_DIFFS = 100;

const ALWAYS_READABLE_LINES = 10;
const CONTEXT_LINES = 1;
const MOST_NAMES = 3;

interface Content {
  size: number;
  isBinary: boolean;
  /** Latin-1, so that every byte that differs counts. Absent if it is binary or too large to compare. */
  text?: string;
}

interface Screen {
  to: Writable;
  signal: AbortSignal;
  paint: Paint;
}

/** Prints the commonest log, and the others as diffs against it. Each container, and verify, is compared by itself. */
export async function printDiffs(
  variants: Variant[],
  nodeCount: number,
  signal: AbortSignal,
  to: Writable = process.stdout,
): Promise<void> {
  const screen = { to, signal, paint: paintFor(to) };
  const sourceOf = ({ main, container, isVerify }: LogName) => `${isVerify} ${main ? "" : container}`;
  const sources = new Set(variants.flatMap(({ logs }) => logs.map(sourceOf)));
  for (const [index, source] of [...sources].sort().entries()) {
    const ranked = variants
      .map((variant) => ({ ...variant, logs: variant.logs.filter((log) => sourceOf(log) === source) }))
      .filter(({ logs }) => logs.length > 0)
      .sort((a, b) => Number(b.isWhole) - Number(a.isWhole) || b.logs.length - a.logs.length);
    if (index > 0) await write("\n", signal, to);
    await printRanked(ranked, nodeCount, screen);
  }
}

async function printRanked([commonest, ...others]: Variant[], nodeCount: number, screen: Screen): Promise<void> {
  if (!commonest) return;
  const { to, signal, paint } = screen;
  const headingOf = ({ logs, isWhole }: Variant, verdict: string) => {
    const count = `${logs.length} of ${nodeCount}${isWhole ? "" : ", incomplete"}`;
    return sanitizeLine(`${listNames(logs.map(captionOf), MOST_NAMES)} (${count})${verdict}`);
  };
  const base = await contentOf(commonest);
  const isTied = others[0]?.logs.length === commonest.logs.length && others[0].isWhole === commonest.isWhole;
  await write(`${headingOf(commonest, isTied ? ", tied for commonest:" : ":")}\n`, signal, to);
  await printWhole(commonest, base, screen);

  for (const variant of others.slice(0, MOST_DIFFS)) {
    const content = await contentOf(variant);
    const isEqual = variant.hash === commonest.hash;
    const lines = isEqual ? [] : diffLines(base, content, paint);
    const verdict = isEqual ? ", the same as far as it goes" : lines ? ", different:" : ", different altogether:";
    const isTooLarge = content.size > MOST_BYTES || base.size > MOST_BYTES;
    const heading = headingOf(variant, !lines && isTooLarge ? ", different, and too large to compare:" : verdict);
    await write(`\n${[paint("Skipped", heading), ...(lines ?? [])].join("\n")}\n`, signal, to);
    if (content.size > MOST_BYTES && !isEqual) await write(describe("output", variant, content), signal, to);
    else if (!lines) await printWhole(variant, content, screen);
  }

  const rest = others.slice(MOST_DIFFS);
  if (rest.length === 0) return;
  const names = sanitizeLine(
    listNames(
      rest.flatMap(({ logs }) => logs.map(captionOf)),
      MOST_NAMES,
    ),
  );
  await write(
    `\nNot shown: ${plural(rest.length, "more output")}, of ${names}. --dedupe prints them all.\n`,
    signal,
    to,
  );
}

async function contentOf({ file }: Variant): Promise<Content> {
  const { size } = await stat(file);
  const start = await buffer(createReadStream(file, { end: MOST_BYTES }));
  const isBinary = start.includes(0);
  return { size, isBinary, text: isBinary || size > MOST_BYTES ? undefined : start.toString("latin1") };
}

function describe(what: string, { hash }: Variant, { size }: Content): string {
  return `  (${plural(size, "byte")} of ${what}, SHA-256 ${hash.slice(0, 12)}…; --output-dir saves it)\n`;
}

function printWhole(variant: Variant, content: Content, { to, signal }: Screen): Promise<void> {
  if (content.size === 0) return write("  (no output)\n", signal, to);
  if (content.isBinary) return write(describe("binary output", variant, content), signal, to);
  return printLines(createReadStream(variant.file), "", signal, to);
}

/** Undefined if the two cannot be compared, or if the diff would be longer than the text itself. */
function diffLines(base: Content, { text }: Content, paint: Paint): string[] | undefined {
  if (base.text === undefined || !text) return undefined;
  const maxEditLength = Math.min(MOST_CHANGED_LINES, ALWAYS_READABLE_LINES + text.split("\n").length);
  const patch = structuredPatch("", "", base.text, text, "", "", { context: CONTEXT_LINES, maxEditLength });
  return patch?.hunks.flatMap(({ oldStart, lines }) => [
    // Without this, the reader would take the lines for the start of the output.
    ...(oldStart > 1 ? [paint("Waiting", `@@ line ${oldStart}`)] : []),
    ...lines.map((line) => {
      const shown = `${line[0]}  ${visible(line.slice(1))}`;
      if (line.startsWith("\\")) return "   (no final newline)";
      return line.startsWith(" ") ? shown : paint(line.startsWith("+") ? "Succeeded" : "Failed", shown);
    }),
  ]);
}

/** Spells out what a terminal would hide or act on, since that may be the whole difference. */
function visible(latin1: string): string {
  const bytes = Buffer.from(latin1, "latin1");
  const spelled = (character: string) => {
    const code = (character.codePointAt(0) ?? 0).toString(16);
    return code.length > 2 ? `\\u{${code}}` : `\\x${code.padStart(2, "0")}`;
  };
  return isUtf8(bytes)
    ? bytes.toString().replace(/[^\P{Cc}\t]|\p{Cf}/gu, spelled)
    : latin1.replace(/[^\t -~]/g, spelled);
}
