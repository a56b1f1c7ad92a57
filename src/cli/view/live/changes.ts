import type { ClusterJob } from "../../../api/cluster-job.js";
import { sanitizeLine } from "../../../kit/commands/sanitize.js";
import { listNames } from "../../../run/status/messages.js";
import { readResults } from "../../../run/status/results.js";
import { checkLines, hookLines } from "../health.js";
import { awaitsRetry, countsOf, describeResult, describeWait } from "../wording.js";

/** What changed between two versions of a run, as log lines. */
export function changesOf(run: ClusterJob, previous?: ClusterJob): string[] {
  if (awaitsRetry(run)) return [];
  const { done, total } = countsOf(run);
  const before = readResults(previous?.status?.results);
  const lines: string[] = [];
  // List the nodes that ended before those that started, since that is the order in which it happened.
  const entries = (run.status?.results ?? []).filter(({ state }) => state !== "Waiting");
  entries.sort((a, b) => Number(a.state === "Running") - Number(b.state === "Running"));
  for (const entry of entries) {
    const { state, reason } = entry;
    const nodes = entry.nodes.filter(
      (node) => before.get(node)?.state !== state || before.get(node)?.reason !== reason,
    );
    if (nodes.length === 0) continue;
    const detail = describeResult(entry);
    lines.push(`${state} on ${sanitizeLine(listNames(nodes))}${detail && ` (${detail})`}`);
  }
  // The line about the wait covers a check until it has passed. A hook is news only if it fails.
  const outcomesOf = (each: ClusterJob) =>
    [
      ...checkLines(each).filter(({ state }) => state === "Succeeded"),
      ...hookLines(each).filter(({ state }) => state === "Failed"),
    ].map(({ text }) => text);
  const known = previous ? outcomesOf(previous) : [];
  const outcomes = outcomesOf(run).filter((text) => !known.includes(text));
  const firstStart = lines.findIndex((line) => line.startsWith("Running"));
  lines.splice(firstStart < 0 ? lines.length : firstStart, 0, ...outcomes);
  const wait = describeWait(run);
  if (wait && wait !== (previous && describeWait(previous))) lines.push(wait);
  return lines.map((line) => `[${done}/${total}] ${line}`);
}
