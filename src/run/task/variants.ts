import { jobSpecOf, type PodSpec, podSpecOf } from "../../api/fields/template-parts.js";
import type { Role } from "./child-identity.js";
import type { TaskSpec } from "./task.js";

/** The same task as a single pod that is neither restarted nor replaced. */
export function withOneTry(task: TaskSpec, podChanges: Partial<PodSpec> = {}): TaskSpec {
  const { template, activeDeadlineSeconds, ttlSecondsAfterFinished } = jobSpecOf(task);
  const pod = { ...template, spec: { ...podSpecOf(task), restartPolicy: "Never", ...podChanges } };
  const spec = { template: pod, backoffLimit: 0, activeDeadlineSeconds, ttlSecondsAfterFinished };
  return { ...task, jobTemplate: { ...task.jobTemplate, spec } };
}

/** Runs another command once, in the template's first container. The other containers are part of the real task. */
export function commandTask(task: TaskSpec, role: Role, command: string[]): TaskSpec {
  const containers = podSpecOf(task)
    .containers.slice(0, 1)
    .map((first) => ({ ...first, command, args: undefined }));
  return { ...withOneTry(task, { containers, initContainers: undefined }), role };
}
