import type { Writable } from "node:stream";
import { cyan, gray, green, red, yellow } from "yoctocolors";
import type { Result } from "../../api/cluster-job-status.js";

export type State = Result["state"];

export const WORST_FIRST: readonly State[] = ["Failed", "Running", "Waiting", "Skipped", "Succeeded"];

export const MARKS: Record<State, string> = { Succeeded: "✓", Failed: "✗", Running: "●", Waiting: "·", Skipped: "-" };

/** Colours text according to a node's state. */
export type Paint = (state: State, text: string) => string;

const COLOURS: Record<State, (text: string) => string> = {
  Succeeded: green,
  Failed: red,
  Running: cyan,
  Waiting: gray,
  Skipped: yellow,
};

export const coloured: Paint = (state, text) => text && COLOURS[state](text);
export const plain: Paint = (_, text) => text;

/** Colour is only for a terminal. */
export function paintFor(stream: Writable & { isTTY?: boolean }): Paint {
  return stream.isTTY && !process.env.NO_COLOR ? coloured : plain;
}

export function worstOf(states: readonly State[]): State {
  return WORST_FIRST.find((state) => states.includes(state)) ?? "Waiting";
}
