import type { ClusterJobStatus } from "../../api/cluster-job-status.js";
import type { EventReason } from "../../api/reasons.js";
import type { EventReport } from "../../kit/index.js";
import { isFinalPhase } from "./conditions.js";
import { describeFailedCall, subjectOf } from "./hooks.js";
import { listNames } from "./messages.js";

export interface RunEvent extends EventReport {
  reason: EventReason;
}

// If more groups than this start or end in one status write, they share one Event.
const MOST_GROUP_EVENTS = 10;

function groupEvents(before: ClusterJobStatus, after: ClusterJobStatus, verb: "Started" | "Ended"): RunEvent[] {
  const cursor = verb === "Started" ? "begunGroups" : "endedGroups";
  const names = (after.nodeGroups ?? [])
    .slice(before.progress?.[cursor] ?? 0, after.progress?.[cursor] ?? 0)
    .map(({ name }) => name);
  const subjects =
    names.length > MOST_GROUP_EVENTS ? [`Groups ${names[0]} to ${names.at(-1)}`] : names.map((name) => `Group ${name}`);
  return subjects.map((subject) => ({
    type: "Normal",
    reason: `Group${verb}`,
    message: `${subject} ${verb.toLowerCase()}.`,
  }));
}

function failedNodes({ results = [] }: ClusterJobStatus): string[] {
  return results.flatMap(({ state, reason, nodes }) =>
    state === "Failed" ? nodes.map((node) => `${node} (${reason})`) : [],
  );
}

function failureEvents(before: ClusterJobStatus, after: ClusterJobStatus): RunEvent[] {
  if ((after.nodeCounts?.failed ?? 0) === (before.nodeCounts?.failed ?? 0)) return [];
  const known = new Set(failedNodes(before));
  const fresh = failedNodes(after).filter((node) => !known.has(node));
  return [{ type: "Warning", reason: "NodeFailed", message: `Failed: ${listNames(fresh)}.` }];
}

function headlineEvents(before: ClusterJobStatus, after: ClusterJobStatus): RunEvent[] {
  const { phase, reason, message = "" } = after;
  if (phase === "Completed" || phase === "Failed") {
    return isFinalPhase(before) ? [] : [{ type: phase === "Failed" ? "Warning" : "Normal", reason: phase, message }];
  }
  return reason && reason !== before.reason
    ? [{ type: after.progress?.stop ? "Warning" : "Normal", reason, message }]
    : [];
}

function hookEvents(before: ClusterJobStatus | undefined, after: ClusterJobStatus): RunEvent[] {
  const failures = (status?: ClusterJobStatus) => status?.hooks?.filter(({ state }) => state === "Failed") ?? [];
  const known = new Set(failures(before).map(subjectOf));
  return failures(after)
    .filter((call) => !known.has(subjectOf(call)))
    .map((call) => ({ type: "Warning", reason: "HookFailed", message: describeFailedCall(call) }));
}

/** The Events for a change of status. Record them once that change is stored. */
export function eventsBetween(stored: ClusterJobStatus | undefined, after: ClusterJobStatus): RunEvent[] {
  const before = stored && stored.attempt === after.attempt ? stored : {};
  return [
    ...groupEvents(before, after, "Started"),
    ...failureEvents(before, after),
    ...groupEvents(before, after, "Ended"),
    ...headlineEvents(before, after),
    ...hookEvents(stored, after),
  ];
}
