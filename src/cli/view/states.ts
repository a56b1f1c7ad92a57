import type { Result } from "../../api/cluster-job-status.js";

export type State = Result["state"];

export const WORST_FIRST: readonly State[] = ["Failed", "Running", "Waiting", "Skipped", "Succeeded"];

export const MARKS: Record<State, string> = { Succeeded: "✓", Failed: "✗", Running: "●", Waiting: "·", Skipped: "-" };

/** Colours text according to a node's state. */
export type Paint = (state: State, text: string) => string;

const COLOURS: Record<State, number> = { Succeeded: 32, Failed: 31, Running: 36, Waiting: 90, Skipped: 33 };

export const coloured: Paint = (state, text) => text && `\x1b[${COLOURS[state]}m${text}\x1b[39m`;
export const plain: Paint = (_, text) => text;

export function worstOf(states: readonly State[]): State {
  return WORST_FIRST.find((state) => states.includes(state)) ?? "Waiting";
}
