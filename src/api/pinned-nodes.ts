// A NodeSetup must know which Node object its task ran on, since a node may be recreated under its name. So its runs
// have an annotation with an entry for each of `spec.nodeNames`, in the same order, and run on those objects only.

import type { ClusterJob } from "./cluster-job.js";
import { PINNED_NODES_ANNOTATION } from "./names.js";

export interface Pin {
  /** The end of the node's UID. It is empty once the NodeSetup has taken the node out of the run. */
  uid: string;
  /** The end of its last boot ID before the task. A rollout has it only under rerunOnBoot. */
  boot?: string;
  /** The node's last run failed, so it goes first. */
  failedBefore?: boolean;
}

/** Whole IDs of 10,000 nodes would not fit in an annotation. */
export function shortId(id = ""): string {
  return id.replace(/[^\w-]/g, "").slice(-8);
}

export function formatPins(pins: readonly Pin[]): string {
  return pins
    .map(({ uid, boot, failedBefore }) => `${uid}${boot ? `.${boot}` : ""}${failedBefore ? "!" : ""}`)
    .join(",");
}

const parsed = new WeakMap<ClusterJob, ReadonlyMap<string, Pin>>();

/** By node name. Undefined for a run that is not pinned. */
export function pinsOf(run: ClusterJob): ReadonlyMap<string, Pin> | undefined {
  const text = run.metadata.annotations?.[PINNED_NODES_ANNOTATION];
  if (text === undefined || parsed.has(run)) return parsed.get(run);
  const entries = text.split(",");
  const pins = new Map<string, Pin>();
  for (const [index, node] of (run.spec.nodeNames ?? []).entries()) {
    const entry = entries[index] ?? "";
    const [uid = "", boot] = entry.replace("!", "").split(".");
    pins.set(node, { uid, boot, failedBefore: entry.endsWith("!") });
  }
  parsed.set(run, pins);
  return pins;
}

/** True for every node of a run that is not pinned. */
export function isMeantFor(run: ClusterJob, node: { name: string; uid: string }): boolean {
  const pins = pinsOf(run);
  return !pins || pins.get(node.name)?.uid === shortId(node.uid);
}
