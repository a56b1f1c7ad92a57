import type { ObjectMeta } from "../core/kind.js";
import { formatTime } from "../core/time.js";
import type { Condition } from "./embedded.js";

// What Kubernetes requires of the reason in a meta/v1 Condition.
const REASON = /^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$/;

/**
 * Builds a condition for the object's new status. `lastTransitionTime` changes only when its `status` does. Throws
 * unless `reason` is one word, such as PodsReady.
 *
 * @example
 * declare const object: { metadata: ObjectMeta; status?: { conditions?: z.output<typeof condition>[] } };
 * const ready = conditionFor(object, { type: "Ready", status: "True", reason: "PodsReady", message: "All pods run." });
 */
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
  if (!REASON.test(reason)) {
    throw new Error(
      `The reason of the condition ${type} is ${JSON.stringify(reason)}. Use one word, such as PodsReady, and put sentences in the message.`,
    );
  }
  const unchanged = object.status?.conditions?.find((old) => old.type === type && old.status === status);
  const lastTransitionTime = unchanged?.lastTransitionTime ?? formatTime(now);
  return { type, status, reason, message, lastTransitionTime, observedGeneration: object.metadata.generation };
}
