// The controller caches only its own pods and Jobs. It polls for other people's objects, while a decision asks for them.

import type { LabelSelector } from "../../api/fields/node-selection.js";
import { SECOND } from "../../time/instants.js";

export type Query =
  /** Finds a sentence for each matching workload that lacks a replica, or one that says that none matches. */
  | { about: "workloads"; namespace: string; labelSelector?: LabelSelector }
  /** Finds the name of a matching pod that has not ended, by node. */
  | { about: "pods"; labelSelector: LabelSelector };

/** The answer to the latest poll. */
export interface Finding {
  /** When the poll was sent. */
  at: number;
  found: ReadonlyMap<string, string>;
  error?: string;
  /** Since when every poll has succeeded and found nothing. */
  clearSince?: number;
}

/** An answer that is older than this says nothing about the present. */
const LONGEST_GAP = 10 * SECOND;

export function nextFinding(previous: Finding | undefined, answer: Omit<Finding, "clearSince">, now: number): Finding {
  // Two slow answers in a row would be too far apart, and the wait would have neither a cause nor an end.
  if (now - answer.at > LONGEST_GAP / 2 - SECOND) return { error: "the API server answers too slowly", ...answer };
  if (answer.error !== undefined || answer.found.size > 0) return answer;
  return { ...answer, clearSince: ifRecent(previous, answer.at)?.clearSince ?? answer.at };
}

export function ifRecent(finding: Finding | undefined, now: number): Finding | undefined {
  return finding && now - finding.at <= LONGEST_GAP ? finding : undefined;
}
