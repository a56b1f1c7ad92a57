// A Job controller that hears of pods sooner than of Jobs forgets that a pod has ended, and makes another. Kubernetes 1.34
// mends only the commonest case (kubernetes/kubernetes#130103). So a Job's pods get a scheduling gate, which we lift only
// from those that the Job needs.

import { jobSpecOf, type PodSpec } from "../../api/fields/template-parts.js";
import { ONCE_GATE } from "../../api/names.js";
import type { Child, JobView, PodView } from "./child-view.js";
import type { Action, TaskSpec } from "./task.js";

export function withOnceGate(spec: PodSpec): PodSpec {
  return { ...spec, schedulingGates: [...(spec.schedulingGates ?? []), { name: ONCE_GATE }] };
}

/** Whether the child is a pod that we have never let through. Nothing has run in it, and it may be one too many. */
export function isBehindOnceGate(child: Child): boolean {
  return child.kind === "Pod" && child.state?.gate === "ours";
}

/** Whether the pod waits for us to lift the gate. */
export function awaitsUs(pod: PodView): boolean {
  return isBehindOnceGate(pod) && !pod.finished;
}

/**
 * A Job's first pods go at once. Whether it needs a later one depends on its limits and policies, so its status must
 * count that pod as active. A Job controller with a stale Job can make a pod, but cannot write the status.
 */
export function liftGates(job: JobView, pods: readonly PodView[], task: TaskSpec): Action[] {
  const lift = (child: PodView): Action => ({ type: "liftGate", child });
  const gated = pods.filter(awaitsUs);
  const over = pods.filter(({ finished, deleteBy }) => finished || deleteBy !== undefined);
  if (over.length === 0 && pods.length <= (jobSpecOf(task).parallelism ?? 1)) return gated.map(lift);

  const next = gated.find(({ uid }) => job.nudge?.startsWith(`${uid}/`)) ?? gated[0];
  // The status may still count such a pod as active.
  if (!next || over.some(({ state }) => state?.uncounted)) return [];
  // Our own view of the Job may be stale too. One that shows this value is newer than what we know of the pods.
  const value = `${next.uid}/${over.length}`;
  if (job.nudge !== value) return [{ type: "nudge", child: job, value }];
  return job.activePods >= pods.length - over.length ? [lift(next)] : [];
}
