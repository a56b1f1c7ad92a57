import type { ObjectMeta } from "../core/kind.js";
import { formatTime } from "../core/time.js";
import type { Condition } from "./embedded.js";

/** Builds a condition for the object's new status. `lastTransitionTime` changes only when its `status` does. */
export function conditionFor(
  object: { metadata: ObjectMeta; status?: { conditions?: Condition[] } },
  {
    type,
    status,
    reason,
    message,
  }: Pick<Condition, "type" | "reason" | "message"> & { status: "True" | "False" | "Unknown" },
  now = Date.now(),
): Condition {
  const unchanged = object.status?.conditions?.find((old) => old.type === type && old.status === status);
  const lastTransitionTime = unchanged?.lastTransitionTime ?? formatTime(now);
  return { type, status, reason, message, lastTransitionTime, observedGeneration: object.metadata.generation };
}
