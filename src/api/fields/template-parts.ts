import type { Job, Pod } from "../../kit/index.js";

export type JobSpec = NonNullable<Job["spec"]>;
export type PodSpec = NonNullable<Pod["spec"]>;
export type Toleration = NonNullable<PodSpec["tolerations"]>[number];

interface WithTemplate {
  jobTemplate: { spec?: JobSpec };
}

const KUBERNETES_BACKOFF_LIMIT = 6;

// The API server refuses a template that lacks either spec, so these fallbacks only satisfy the types.

export function jobSpecOf({ jobTemplate }: WithTemplate): JobSpec {
  return jobTemplate.spec ?? { template: {} };
}

export function podSpecOf(spec: WithTemplate): PodSpec {
  return jobSpecOf(spec).template.spec ?? { containers: [] };
}

export function backoffLimitOf(spec: WithTemplate): number {
  return jobSpecOf(spec).backoffLimit ?? KUBERNETES_BACKOFF_LIMIT;
}
