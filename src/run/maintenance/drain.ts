import type { Maintenance } from "../../api/fields/maintenance.js";
import { classifyForDrain, type NodePod } from "../../nodes/drain-rules.js";
import { SECOND } from "../../time/instants.js";
import { listNames } from "../status/messages.js";
import { failed, RUNNING } from "../status/results.js";
import type { NodeUpdate } from "../task/task.js";
import type { StepFacts } from "./facts.js";

// The controller caches only its own pods, so a drain polls the API server for the others.
const POLL_INTERVAL = SECOND;

/** Succeeds once every pod that has to leave the node is gone. */
export function followDrain(options: NonNullable<Maintenance["drain"]>, facts: StepFacts): NodeUpdate {
  const { node, drain, runChildren, now } = facts;
  if (!node.unschedulable) return { result: failed("DrainFailed", "Someone uncordoned the node during its drain.") };
  if (!drain) return { result: RUNNING, actions: [{ type: "drain", node: node.name, evict: [] }] };

  const others = (drain.pods ?? []).filter(({ uid }) => !runChildren.some((child) => child.uid === uid));
  const { evict, blockers } = classifyForDrain(others, options);
  if (blockers.length > 0) return { result: failed("DrainFailed", `Cannot evict ${listNames(blockers)}.`) };
  if (evict.length === 0 && !drain.error) return { result: { state: "Succeeded" } };

  const refusalOf = ({ uid }: NodePod) => drain.refused.get(uid);
  const describe = (pods: NodePod[]): string =>
    listNames(
      pods.map((pod) => `${pod.namespace}/${pod.name}${refusalOf(pod) ? ` (${refusalOf(pod)?.message})` : ""}`),
    );
  const refusedForGood = evict.filter((pod) => refusalOf(pod)?.permanent);
  if (refusedForGood.length > 0) return { result: failed("DrainFailed", `Cannot evict ${describe(refusedForGood)}.`) };

  const remaining = drain.error
    ? `pods that cannot be listed (${drain.error})`
    : describe(evict.toSorted((a, b) => Number(a.deleting) - Number(b.deleting)));
  if (drain.listedAt >= node.claim.since + options.timeoutSeconds * SECOND) {
    const field = `drain.timeoutSeconds (${options.timeoutSeconds})`;
    return { result: failed("DrainFailed", `Still there after ${field}: ${remaining}.`) };
  }
  const toEvict = evict.filter(({ deleting }) => !deleting);
  const hasUntriedEviction = !drain.error && toEvict.some((pod) => !refusalOf(pod));
  const pollAt = hasUntriedEviction ? now : drain.listedAt + POLL_INTERVAL;
  const result = { state: "Running", message: `Waiting for ${remaining}.` } as const;
  if (now < pollAt) return { result, wakeAt: pollAt };
  return { result, actions: [{ type: "drain", node: node.name, evict: toEvict }] };
}
