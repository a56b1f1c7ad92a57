import type { Maintenance } from "../../api/fields/maintenance.js";
import { classifyForDrain, type NodePod } from "../../nodes/drain-rules.js";
import { SECOND } from "../../time/instants.js";
import type { Rollout } from "../rollout/rollout.js";
import { listNames } from "../status/messages.js";
import { failed, RUNNING } from "../status/results.js";
import type { Step } from "../task/follow.js";
import type { ClaimedNode } from "./release.js";

/** What is left of the pods that were on a node when its drain began. */
export interface DrainProgress {
  /** Absent until a look has succeeded. */
  tenants?: readonly NodePod[];
  /** The answers to the last evictions, by the pod's UID. */
  refused: ReadonlyMap<string, { message: string; permanent: boolean }>;
  listedAt: number;
  /** Why the last look failed. */
  error?: string;
}

// Others' pods are not cached, so a drain has to ask.
const LOOK_EVERY = SECOND;

/** The step of a node that is being drained, or undefined once it is empty. */
export function followDrain(
  node: ClaimedNode,
  options: NonNullable<Maintenance["drain"]>,
  rollout: Rollout,
): Step | undefined {
  const { children, drains, now } = rollout.snapshot;
  if (!node.unschedulable) return { result: failed("DrainFailed", "Someone uncordoned the node during its drain.") };
  const progress = drains.get(node.name);
  if (!progress) return { result: RUNNING, actions: [{ type: "drain", node: node.name, evict: [] }] };

  const others = (progress.tenants ?? []).filter(({ uid }) => !children.some((child) => child.uid === uid));
  const { evict, blockers } = classifyForDrain(others, options);
  if (blockers.length > 0) return { result: failed("DrainFailed", `Cannot evict ${listNames(blockers)}.`) };
  if (evict.length === 0 && !progress.error) return undefined;

  const refusalOf = ({ uid }: NodePod) => progress.refused.get(uid);
  const describe = (tenants: NodePod[]): string =>
    listNames(
      tenants.map((pod) => `${pod.namespace}/${pod.name}${refusalOf(pod) ? ` (${refusalOf(pod)?.message})` : ""}`),
    );
  const refusedForGood = evict.filter((pod) => refusalOf(pod)?.permanent);
  if (refusedForGood.length > 0) return { result: failed("DrainFailed", `Cannot evict ${describe(refusedForGood)}.`) };

  const remaining = progress.error
    ? `pods that cannot be listed (${progress.error})`
    : describe(evict.toSorted((a, b) => Number(a.deleting) - Number(b.deleting)));
  const timeoutAt = node.claim.since + options.timeoutSeconds * SECOND;
  if (progress.listedAt >= timeoutAt) {
    const field = `drain.timeoutSeconds (${options.timeoutSeconds})`;
    return { result: failed("DrainFailed", `Still there after ${field}: ${remaining}.`) };
  }
  const due = evict.filter(({ deleting }) => !deleting);
  const lookAt = !progress.error && due.some((pod) => !refusalOf(pod)) ? now : progress.listedAt + LOOK_EVERY;
  const result = { state: "Running", message: `Waiting for ${remaining}.` } as const;
  return now < lookAt
    ? { result, wakeAt: lookAt }
    : { result, actions: [{ type: "drain", node: node.name, evict: due }] };
}
