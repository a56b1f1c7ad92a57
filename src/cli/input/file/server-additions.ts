import type { JobSpec, PodSpec } from "../../../api/fields/template-parts.js";
import { CHILD_ANNOTATIONS, RUN_LABEL, UNGATED_ANNOTATION, withoutRunMarks } from "../../../api/names.js";
import type { ObjectMeta } from "../../../kit/index.js";

export const SERVER_METADATA = [
  "uid",
  "resourceVersion",
  "generation",
  "creationTimestamp",
  "deletionTimestamp",
  "deletionGracePeriodSeconds",
  "managedFields",
  "ownerReferences",
  "finalizers",
  "selfLink",
];

const OWN_KEYS = new Set<string>([RUN_LABEL, UNGATED_ANNOTATION, ...Object.values(CHILD_ANNOTATIONS)]);
const ADDED_KEYS =
  /^(batch\.kubernetes\.io\/.*|controller-uid|job-name|pod-template-(hash|generation)|controller-revision-hash|kubectl\.kubernetes\.io\/last-applied-configuration)$/;

/** Keeps the labels and annotations that a person wrote. Those that a controller added could make it adopt the copy. */
export function authoredMetadata(metadata: ObjectMeta = {}): ObjectMeta {
  const authored: ObjectMeta = {};
  for (const field of ["labels", "annotations"] as const) {
    const kept = Object.entries(withoutRunMarks(metadata[field])).filter(
      ([key]) => !ADDED_KEYS.test(key) && !OWN_KEYS.has(key),
    );
    if (kept.length > 0) authored[field] = Object.fromEntries(kept);
  }
  return authored;
}

/** Removes the fields that the scheduler and admission plugins added to a pod. */
export function stripStoredPod(pod: PodSpec): void {
  for (const field of ["nodeName", "priority", "preemptionPolicy", "overhead", "ephemeralContainers"] as const) {
    delete pod[field];
  }
  const isAuthored = ({ name }: { name: string }): boolean => !name.startsWith("kube-api-access-");
  pod.volumes &&= pod.volumes.filter(isAuthored);
  for (const container of [...pod.containers, ...(pod.initContainers ?? [])]) {
    container.volumeMounts &&= container.volumeMounts.filter(isAuthored);
  }
  pod.tolerations &&= pod.tolerations.filter(
    ({ key = "", tolerationSeconds }) =>
      !(/^node\.kubernetes\.io\/(not-ready|unreachable)$/.test(key) && tolerationSeconds),
  );
}

/** Removes a Job's generated selector and its default values, which would otherwise rule out the Pod executor. */
export function stripJob(job: JobSpec, wasStored: boolean): void {
  if (wasStored && !job.manualSelector) delete job.selector;
  if (!job.manualSelector) delete job.manualSelector;
  if (!job.suspend) delete job.suspend;
  if (wasStored && job.podReplacementPolicy === "TerminatingOrFailed") delete job.podReplacementPolicy;
  if (job.completionMode === "NonIndexed") delete job.completionMode;
  if (!job.completionMode && (job.completions ?? 1) === 1 && (job.parallelism ?? 1) === 1) {
    delete job.completions;
    delete job.parallelism;
  }
  job.template.metadata &&= authoredMetadata(job.template.metadata);
}
