import prettyMs from "pretty-ms";
import type { ClusterJob } from "../../api/cluster-job.js";
import type { NodeCounts, Result } from "../../api/cluster-job-status.js";
import type { RunReason } from "../../api/reasons.js";
import { sanitizeLine } from "../../kit/commands/sanitize.js";
import { attemptHasEnded, isFinalPhase } from "../../run/status/conditions.js";
import { fit } from "./layout.js";

export const NOT_PICKED_UP = "No controller has picked this run up yet.";

const DETAIL_WIDTH = 200;
const NO_NODES: NodeCounts = { total: 0, waiting: 0, running: 0, succeeded: 0, failed: 0, skipped: 0 };

/** True between a retry and the controller noticing it. Until then, status still describes the previous attempt. */
export function awaitsRetry(run: ClusterJob): boolean {
  return isFinalPhase(run.status) && !attemptHasEnded(run);
}

/** False until a controller has seen the latest edit. A run that is being deleted gets no new status to show that. */
export function isPickedUp({ metadata, status }: ClusterJob): boolean {
  if (metadata.deletionTimestamp) return true;
  return status?.phase !== undefined && (status.observedGeneration ?? 0) >= (metadata.generation ?? 0);
}

export function describeLag({ status }: ClusterJob): string {
  return status?.phase ? "No controller has picked this run up since its latest edit." : NOT_PICKED_UP;
}

export function phaseOf(run: ClusterJob): { phase: string; reason?: RunReason } {
  if (!run.status?.phase || awaitsRetry(run)) return { phase: "Preparing" };
  return { phase: run.status.phase, reason: run.status.reason };
}

export function countsOf({ status }: ClusterJob): NodeCounts & { done: number } {
  const counts = status?.nodeCounts ?? NO_NODES;
  return { ...counts, done: counts.succeeded + counts.failed + counts.skipped };
}

/** For example "TaskFailed, exit 3: disk full". Empty if the result has nothing but a state. */
export function describeResult({ reason, exitCode, message }: Result): string {
  const cause = [reason, exitCode ? `exit ${exitCode}` : undefined].filter(Boolean).join(", ");
  return sanitizeLine([cause, message].filter(Boolean).join(": "));
}

/** Like `describeResult`, but cut to a fixed width. */
export function describeResultBriefly(result: Result): string {
  return fit(describeResult(result), DETAIL_WIDTH);
}

/** Why a run that has not ended starts no node just now. */
export function describeWait(run: ClusterJob): string | undefined {
  const { reason } = phaseOf(run);
  if (!reason || attemptHasEnded(run)) return undefined;
  // The edit that the controller has yet to see may be the very answer.
  if (!isPickedUp(run) && (reason === "AwaitingApproval" || reason === "Suspended")) return undefined;
  return sanitizeLine([reason, run.status?.message].filter(Boolean).join(": "));
}

/** How long the attempt has run, or ran. */
export function describeElapsed(run: ClusterJob, now: number): string | undefined {
  const { startTime, completionTime } = run.status ?? {};
  if (!startTime || awaitsRetry(run)) return undefined;
  return duration((completionTime ? Date.parse(completionTime) : now) - Date.parse(startTime));
}

export function duration(ms: number): string {
  return ms >= 1000 ? prettyMs(ms, { secondsDecimalDigits: 0, unitCount: 2 }) : "0s";
}

export function plural(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}
