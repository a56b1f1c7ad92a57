import type { ClusterJob } from "../../api/cluster-job.js";
import type { HookCall } from "../../api/fields/hooks.js";
import { MINUTE } from "../../time/instants.js";

const LONGEST_WAIT = 5 * MINUTE;

/** Tells one call from all others of the run. */
export function subjectOf({
  name,
  event,
  attempt,
  group,
}: Pick<HookCall, "name" | "event" | "attempt" | "group">): string {
  return `hook:${name}:${event}:${attempt}:${group ?? ""}`;
}

export function describeFailedCall({ name, event, message }: HookCall): string {
  return `The hook ${name} failed for the event ${event}. ${message}`;
}

/** Until when a TTL, a history limit or `--rm` must leave the run, because deleting it would end a hook. 0 if none is pending. */
export function hooksAwaitedUntil({ status }: ClusterJob): number {
  const pending = status?.hooks?.filter(({ state }) => state === "Pending") ?? [];
  return Math.max(0, ...pending.map(({ since }) => since + LONGEST_WAIT));
}
