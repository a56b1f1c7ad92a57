import type { ObjectMeta } from "../core/kind.js";
import { formatTime } from "../core/time.js";
import type { Condition } from "./embedded.js";

/** A condition for the object's next status. It keeps its time of transition for as long as its `status` stays. */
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
