import type { ClusterJob } from "../../api/cluster-job.js";
import type { Cause, ClusterJobStatus } from "../../api/cluster-job-status.js";
import { SETUP_FINALIZER } from "../../api/names.js";
import type { WaitReason } from "../../api/reasons.js";
import { conditionFor } from "../../kit/index.js";

type Condition = NonNullable<ClusterJobStatus["conditions"]>[number];

const FINAL_CONDITIONS = new Map([
  ["Completed", ["Complete"]],
  ["Failed", ["Failed", "Stalled"]],
]);

export function isFinalPhase(status: ClusterJobStatus | undefined): boolean {
  return FINAL_CONDITIONS.has(status?.phase ?? "");
}

/** Turns false as soon as `spec.attempt` is raised, before status shows the retry. */
export function attemptHasEnded({ spec, status }: ClusterJob): boolean {
  return isFinalPhase(status) && (status?.attempt ?? 1) >= spec.attempt;
}

/** A deleted run stores no more results, unless a NodeSetup still has to learn on which nodes its task began. */
export function isDiscarded({ metadata }: ClusterJob): boolean {
  return metadata.deletionTimestamp !== undefined && !metadata.finalizers?.includes(SETUP_FINALIZER);
}

export function conditionsFor(headline: ClusterJobStatus, run: ClusterJob, now: number): Condition[] {
  const { phase = "Preparing", reason = phase, message = "" } = headline;
  const condition = (type: string, status: "True" | "False"): Condition =>
    conditionFor(run, { type, status, reason, message }, now);
  const final = FINAL_CONDITIONS.get(phase);
  if (!final) return [condition("Reconciling", "True")];
  return [...final.map((type) => condition(type, "True")), condition("Reconciling", "False")];
}

/** Adds a wait that only the controller knows of, unless the status gives a reason already. */
export function withWait(
  status: ClusterJobStatus,
  wait: Cause<WaitReason>,
  run: ClusterJob,
  now: number,
): ClusterJobStatus {
  if (status.reason) return status;
  const next = { ...status, reason: wait.reason, message: [wait.message, status.message].filter(Boolean).join(" ") };
  return { ...next, conditions: conditionsFor(next, run, now) };
}
