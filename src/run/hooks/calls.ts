// A hook is called once because its call is stored in status, in the same write as its event, before its pod is created.

import type { ClusterJob } from "../../api/cluster-job.js";
import type { ClusterJobStatus } from "../../api/cluster-job-status.js";
import { type HookCall, MOST_HOOK_CALLS } from "../../api/fields/hooks.js";
import { conditionFor } from "../../kit/index.js";
import { describeFailedCall, subjectOf } from "../status/hooks.js";
import { cutMessage } from "../status/messages.js";

type Occasion = Pick<HookCall, "event" | "attempt" | "group">;

function occasionOf({ phase, reason, attempt = 1, progress }: ClusterJobStatus): Occasion | undefined {
  if (phase === "Completed" || phase === "Failed") return { event: phase, attempt };
  return reason === "AwaitingApproval" ? { event: reason, attempt, group: progress?.endedGroups } : undefined;
}

/** The run's message names the failed nodes. People in a chat also want to know what the first of them said. */
function messageOf({ message = "", results = [] }: ClusterJobStatus): string {
  const failure = results.find((entry) => entry.state === "Failed" && entry.message);
  const said = failure ? ` ${failure.nodes[0]} (${failure.reason}): ${failure.message}` : "";
  return cutMessage(message + said, 2048) ?? "";
}

/** The calls that this status of an active run makes due. */
export function newCalls(status: ClusterJobStatus, run: ClusterJob, now: number): HookCall[] {
  const occasion = occasionOf(status);
  if (!occasion || run.metadata.deletionTimestamp) return [];
  const known = new Set(run.status?.hooks?.map(subjectOf));
  return (run.spec.hooks ?? [])
    .filter(({ name, events }) => events.includes(occasion.event) && !known.has(subjectOf({ name, ...occasion })))
    .map(({ name }) => ({
      name,
      ...occasion,
      state: "Pending",
      since: now,
      reason: status.reason,
      message: messageOf(status),
    }));
}

/** The status with these calls, less those whose end is stored and whose occasion cannot come again. */
export function withCalls(status: ClusterJobStatus, calls: HookCall[], run: ClusterJob, now: number): ClusterJobStatus {
  const ended = new Set(run.status?.hooks?.filter(({ state }) => state !== "Pending").map(subjectOf));
  const isPast = ({ attempt, group = Infinity, state }: HookCall): boolean =>
    attempt !== status.attempt || (group < (status.progress?.endedGroups ?? 0) && state !== "Failed");
  const hooks = calls.filter((call) => !(ended.has(subjectOf(call)) && isPast(call))).slice(-MOST_HOOK_CALLS);
  const failure = hooks.findLast(({ state }) => state === "Failed");
  const conditions = [...(status.conditions ?? [])];
  if (failure) {
    const message = describeFailedCall(failure);
    conditions.push(conditionFor(run, { type: "HookFailed", status: "True", reason: "HookFailed", message }, now));
  }
  return { ...status, conditions, hooks: hooks.length > 0 ? hooks : undefined };
}
