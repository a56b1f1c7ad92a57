import type { Readable } from "node:stream";
import { sanitizeForTerminal, sanitizeLine } from "../../kit/commands/sanitize.js";

// A longer line is passed on in pieces.
const LONGEST_HELD_LINE = 65_536;

/** The log whose line standard output is in the middle of. */
let midLine: Readable | undefined;

/** Resolves once the reader has taken the text. A failed write is for the stream's error listener to judge. */
export async function write(text: string, signal: AbortSignal): Promise<void> {
  signal.throwIfAborted();
  await new Promise<void>((resolve) => {
    const settle = () => {
      signal.removeEventListener("abort", settle);
      resolve();
    };
    signal.addEventListener("abort", settle);
    process.stdout.write(text, settle);
  });
  signal.throwIfAborted();
}

/** Copies a log to standard output as "label | line". Logs may be copied at the same time, and never share a line. */
export async function printLines(log: Readable, label: string, signal: AbortSignal): Promise<void> {
  const prefix = `${sanitizeLine(label)} | `;
  const print = (piece: string) => {
    const start = midLine === log ? "" : `${midLine ? "\n" : ""}${prefix}`;
    midLine = piece.endsWith("\n") ? undefined : log;
    const lines = sanitizeForTerminal(piece).replace(/\n(?!$)/g, () => `\n${prefix}`);
    return write(start + lines, signal);
  };
  let held = "";
  try {
    for await (const chunk of log.setEncoding("utf8")) {
      held += chunk;
      const end = held.lastIndexOf("\n") + 1 || (held.length > LONGEST_HELD_LINE ? held.length : 0);
      const piece = held.slice(0, end);
      held = held.slice(end);
      if (piece) await print(piece);
    }
  } finally {
    if (held || midLine === log) await print(`${held}\n`);
  }
}
