// Before Kubernetes 1.34, a Job controller that hears of pods sooner than of Jobs forgets that a pod has ended, and makes
// another (kubernetes/kubernetes#130103). So there a Job's pods get a scheduling gate, which we lift only from those it needs.

import { jobSpecOf } from "../../api/fields/template-parts.js";
import { ONCE_GATE } from "../../api/names.js";
import type { Job } from "../../kit/index.js";
import type { JobView, PodView } from "./child-view.js";
import type { Action, TaskSpec } from "./task.js";

const FIRST_MENDED_MINOR = 34;

/** Takes the API server's version. Providers write it as "30+", and some builds leave it empty. */
export function needsOnceGate({ minor }: { minor: string }): boolean {
  return !(Number.parseInt(minor, 10) >= FIRST_MENDED_MINOR);
}

export function withOnceGate<T extends Job>(job: T): T {
  const { template } = job.spec ?? {};
  const others = template?.spec?.schedulingGates?.filter(({ name }) => name !== ONCE_GATE) ?? [];
  const spec = { ...template?.spec, schedulingGates: [...others, { name: ONCE_GATE }] };
  return { ...job, spec: { ...job.spec, template: { ...template, spec } } };
}

/** Whether the pod waits for us to lift the gate. */
export function awaitsUs({ state, finished }: PodView): boolean {
  return state?.gate === "ours" && !finished;
}

/**
 * A Job's first pods go at once. Whether it needs a later one depends on its limits and policies, so its status must
 * say: a Job controller with a stale Job can make a pod, but its write of the status then fails with a conflict.
 */
export function liftGates(job: JobView, pods: readonly PodView[], task: TaskSpec): Action[] {
  const lift = (child: PodView): Action => ({ type: "liftGate", child });
  const gated = pods.filter(awaitsUs);
  const active = pods.filter(({ finished, deleteBy }) => !finished && deleteBy === undefined);
  if (active.length === pods.length && pods.length <= (jobSpecOf(task).parallelism ?? 1)) return gated.map(lift);

  const next = gated.find(({ uid }) => uid === job.nudge) ?? gated[0];
  if (!next) return [];
  // Our own view of the Job may be stale too. One that names this pod is newer than the pod.
  if (job.nudge !== next.uid) return [{ type: "nudge", child: job, value: next.uid }];
  return job.activePods >= active.length ? [lift(next)] : [];
}
