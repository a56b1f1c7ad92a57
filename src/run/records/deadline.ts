import type { ClusterJobSpec } from "../../api/cluster-job-spec.js";
import { jobSpecOf } from "../../api/fields/template-parts.js";
import { SECOND } from "../../time/instants.js";
import type { Child, PodView } from "../task/child-view.js";

const LEAD = 2 * SECOND;

/**
 * At its deadline a Job deletes its pod, and the log may be gone a moment later. These are the pods whose log should be
 * read now, ahead of that, and when the next is due.
 */
export function podsNearJobDeadline(spec: ClusterJobSpec, children: readonly Child[], now: number) {
  const { activeDeadlineSeconds } = jobSpecOf(spec);
  if (!activeDeadlineSeconds || spec.executor !== "Job") return { pods: [], wakeAt: Infinity };
  const due = new Set<string>();
  let wakeAt = Infinity;
  for (const job of children) {
    if (job.kind !== "Job" || job.finished) continue;
    const deadline = job.createdAt + activeDeadlineSeconds * SECOND;
    if (now < deadline - LEAD) wakeAt = Math.min(wakeAt, deadline - LEAD);
    else if (now < deadline + LEAD) due.add(job.node);
  }
  const isDue = (child: Child): child is PodView => child.kind === "Pod" && !child.end && due.has(child.node);
  return { pods: due.size > 0 ? children.filter(isDue) : [], wakeAt };
}
