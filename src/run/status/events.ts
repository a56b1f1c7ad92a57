import type { ClusterJobStatus } from "../../api/cluster-job-status.js";
import type { EventReport } from "../../kit/index.js";
import { isFinalPhase } from "./conditions.js";
import { listNames } from "./messages.js";

// Past this many groups in one status write, one Event speaks for them all.
const MOST_GROUP_EVENTS = 10;

function groupEvents(before: ClusterJobStatus, after: ClusterJobStatus, verb: "Started" | "Ended"): EventReport[] {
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

function failureEvents(before: ClusterJobStatus, after: ClusterJobStatus): EventReport[] {
  if ((after.nodeCounts?.failed ?? 0) === (before.nodeCounts?.failed ?? 0)) return [];
  const known = new Set(failedNodes(before));
  const fresh = failedNodes(after).filter((node) => !known.has(node));
  return [{ type: "Warning", reason: "NodeFailed", message: `Failed: ${listNames(fresh)}.` }];
}

function headlineEvents(before: ClusterJobStatus, after: ClusterJobStatus): EventReport[] {
  const { phase = "", reason, message = "" } = after;
  if (isFinalPhase(after)) {
    return isFinalPhase(before) ? [] : [{ type: phase === "Failed" ? "Warning" : "Normal", reason: phase, message }];
  }
  return reason && reason !== before.reason
    ? [{ type: after.progress?.stop ? "Warning" : "Normal", reason, message }]
    : [];
}

/** The Events that tell of a change of status. They are recorded once that change is stored. */
export function eventsBetween(stored: ClusterJobStatus | undefined, after: ClusterJobStatus): EventReport[] {
  const before = stored && stored.attempt === after.attempt ? stored : {};
  return [
    ...groupEvents(before, after, "Started"),
    ...failureEvents(before, after),
    ...groupEvents(before, after, "Ended"),
    ...headlineEvents(before, after),
  ];
}
