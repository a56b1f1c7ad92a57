import type { ClusterJobStatus, NodeCounts, Result, ResultEntry } from "../../api/cluster-job-status.js";
import type { FailureReason, SkipReason } from "../../api/reasons.js";
import { cutMessage } from "./messages.js";
import { storedBytes } from "./size.js";

/** The latest result of every selected node, by name. */
export type Results = ReadonlyMap<string, Result>;

export type StateCounts = Record<Result["state"], number>;

export const WAITING: Result = { state: "Waiting" };
export const RUNNING: Result = { state: "Running" };

// The order of entries in status. When messages do not all fit, those of earlier states are kept.
const STATE_ORDER: Result["state"][] = ["Failed", "Running", "Waiting", "Skipped", "Succeeded"];

export const failed = (reason: FailureReason, message: string): Result => ({ state: "Failed", reason, message });
export const skipped = (reason: SkipReason, message: string): Result => ({ state: "Skipped", reason, message });

/** What a failed node becomes when it gets another go. */
export function waitingAfter({ reason, exitCode }: Pick<Result, "reason" | "exitCode">): Result {
  return { state: "Waiting", earlierFailure: { reason: (reason ?? "TaskFailed") as FailureReason, exitCode } };
}

/** `before` is the node's last result, which may be a failure or remember one. */
export function skippedByUser(before: Result | undefined): Result {
  const failure = before?.state === "Failed" ? before : before?.earlierFailure;
  if (!failure) return skipped("SkippedByUser", "The node is in skipNodes.");
  const exit = failure.exitCode === undefined ? "" : `, exit code ${failure.exitCode}`;
  const said = (before?.state === "Failed" && before.message) || "";
  return skipped("SkippedByUser", `The node is in skipNodes. It had failed (${failure.reason}${exit}). ${said}`);
}

export function isFinal(result: Result | undefined): boolean {
  return result !== undefined && result.state !== "Waiting" && result.state !== "Running";
}

export function readResults(entries: readonly ResultEntry[] = []): Results {
  const results = new Map<string, Result>();
  for (const { nodes, ...result } of entries) for (const node of nodes) results.set(node, result);
  return results;
}

const parsed = new WeakMap<readonly ResultEntry[], Results>();

/** A cached `readResults`, since many decisions are made for each version of a status. */
export function storedResults(status: ClusterJobStatus | undefined): Results {
  if (!status?.results) return new Map();
  const results = parsed.get(status.results) ?? readResults(status.results);
  parsed.set(status.results, results);
  return results;
}

function mergeEqual(entries: Iterable<ResultEntry>): ResultEntry[] {
  const merged = new Map<string, ResultEntry>();
  for (const entry of entries) {
    const key = JSON.stringify([
      entry.state,
      entry.reason,
      entry.exitCode,
      entry.message,
      entry.earlierFailure,
      entry.nothingRan,
    ]);
    const first = merged.get(key);
    if (first) for (const node of entry.nodes) first.nodes.push(node);
    else merged.set(key, entry);
  }
  return [...merged.values()];
}

/** One entry for each distinct result. Messages that do not fit in `messageBytes` are dropped, those of failures last. */
export function writeResults(results: Results, messageBytes: number): ResultEntry[] {
  const byIdentity = new Map<Result, ResultEntry>();
  for (const [node, result] of results) {
    const entry = byIdentity.get(result);
    if (entry) entry.nodes.push(node);
    else byIdentity.set(result, { ...result, message: cutMessage(result.message), nodes: [node] });
  }
  const entries = mergeEqual(byIdentity.values());
  entries.sort((a, b) => STATE_ORDER.indexOf(a.state) - STATE_ORDER.indexOf(b.state));

  let room = messageBytes;
  for (const entry of entries) {
    if (entry.message === undefined) continue;
    if (room >= 0) room -= storedBytes({ ...entry, nodes: [] }) + 1;
    if (room < 0) entry.message = undefined;
  }
  return room < 0 ? mergeEqual(entries) : entries;
}

export function countStates(results: Results): StateCounts {
  const counts = { Waiting: 0, Running: 0, Succeeded: 0, Failed: 0, Skipped: 0 };
  for (const { state } of results.values()) counts[state]++;
  return counts;
}

export function countNodes(results: Results): NodeCounts {
  const { Waiting, Running, Succeeded, Failed, Skipped } = countStates(results);
  return {
    total: results.size,
    waiting: Waiting,
    running: Running,
    succeeded: Succeeded,
    failed: Failed,
    skipped: Skipped,
  };
}

export function nodesIn(results: Results, state: Result["state"]): string[] {
  const nodes: string[] = [];
  for (const [node, result] of results) if (result.state === state) nodes.push(node);
  return nodes;
}
