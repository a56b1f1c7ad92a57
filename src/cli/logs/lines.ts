import type { Readable, Writable } from "node:stream";
import { sanitizeForTerminal, sanitizeLine } from "../../kit/commands/sanitize.js";

// A longer line is printed in pieces instead of being buffered whole.
const LONGEST_BUFFERED_LINE = 65_536;

/** The log that printed last, if its line is not finished yet. */
let midLine: Readable | undefined;

/** Resolves once the text is written, so a slow reader slows us down. stdout's error listener handles a failure. */
export async function write(text: string, signal: AbortSignal, to: Writable = process.stdout): Promise<void> {
  signal.throwIfAborted();
  await new Promise<void>((resolve) => {
    const finish = () => {
      signal.removeEventListener("abort", finish);
      resolve();
    };
    signal.addEventListener("abort", finish);
    to.write(text, finish);
  });
  signal.throwIfAborted();
}

/** Copies a log to standard output, or to `to`, as "label | line". Logs that are copied at the same time never mix on one line. */
export async function printLines(log: Readable, label: string, signal: AbortSignal, to?: Writable): Promise<void> {
  const prefix = `${sanitizeLine(label)} | `;
  const print = (piece: string) => {
    const start = midLine === log ? "" : `${midLine ? "\n" : ""}${prefix}`;
    midLine = piece.endsWith("\n") ? undefined : log;
    const lines = sanitizeForTerminal(piece).replace(/\n(?!$)/g, () => `\n${prefix}`);
    return write(start + lines, signal, to);
  };
  let buffered = "";
  try {
    for await (const chunk of log.setEncoding("utf8")) {
      buffered += chunk;
      const end = buffered.lastIndexOf("\n") + 1 || (buffered.length > LONGEST_BUFFERED_LINE ? buffered.length : 0);
      const piece = buffered.slice(0, end);
      buffered = buffered.slice(end);
      if (piece) await print(piece);
    }
  } finally {
    if (buffered || midLine === log) await print(`${buffered}\n`);
  }
}
