// Questions go to standard error, and are answered at the keyboard.

import { openSync } from "node:fs";
import { createInterface } from "node:readline";
import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import { ReadStream } from "node:tty";
import { UserError } from "../../kit/index.js";

const DISCARD_MS = 150;

/** "closed" means that the input has ended, and "withdrawn" that the signal has aborted. */
export type Answer = "yes" | "no" | "other" | "interrupted" | "closed" | "withdrawn";

/** After `-f -` or `--script -`, standard input is used up and says nothing about who is there. */
export function isInteractive(): boolean {
  return Boolean(process.stderr.isTTY && (process.stdin.isTTY || process.stdin.readableEnded));
}

function openKeyboard(): ReadStream {
  if (!process.stdin.readableEnded) return process.stdin;
  try {
    return new ReadStream(openSync(process.platform === "win32" ? "\\\\.\\CONIN$" : "/dev/tty", "r"));
  } catch {
    throw new UserError("Standard input is used up, and there is no terminal to read an answer from.");
  }
}

/** Resolves to whether Ctrl-C was among the keys. Raw mode also hands over a line that has no Enter yet. */
async function discardTypedKeys(input: ReadStream): Promise<boolean> {
  let keys = "";
  const collect = (chunk: Buffer) => (keys += chunk);
  input.setRawMode(true).on("data", collect).resume();
  await sleep(DISCARD_MS);
  // On a busy machine the timer can fire before the input has been read.
  await nextTurn();
  input.off("data", collect);
  return keys.includes("\x03");
}

function readAnswer(input: ReadStream, question: string, signal?: AbortSignal): Promise<Answer> {
  return new Promise((resolve) => {
    const prompt = createInterface({ input, output: process.stderr, prompt: question });
    let answer: Answer | undefined;
    const end = (how: Answer) => {
      answer ??= how;
      prompt.close();
    };
    const withdraw = () => end("withdrawn");
    signal?.addEventListener("abort", withdraw);
    prompt.on("SIGINT", () => end("interrupted"));
    prompt.on("line", (line) => end(/^\s*y(es)?\s*$/i.test(line) ? "yes" : /^\s*no?\s*$/i.test(line) ? "no" : "other"));
    prompt.once("close", () => {
      signal?.removeEventListener("abort", withdraw);
      if (answer !== "yes" && answer !== "no" && answer !== "other") process.stderr.write("\n");
      resolve(answer ?? "closed");
    });
    prompt.prompt();
  });
}

/** With `discardsEarlierKeys`, only what is typed once the question shows can answer it. */
export async function ask(
  question: string,
  { signal, discardsEarlierKeys }: { signal?: AbortSignal; discardsEarlierKeys?: boolean } = {},
): Promise<Answer> {
  const input = openKeyboard();
  try {
    if (discardsEarlierKeys && (await discardTypedKeys(input))) return "interrupted";
    if (signal?.aborted) return "withdrawn";
    return input.readableEnded ? "closed" : await readAnswer(input, question, signal);
  } finally {
    if (!input.destroyed) input.setRawMode(false).pause();
    if (input !== process.stdin) input.destroy();
  }
}
