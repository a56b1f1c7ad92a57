import { podSpecOf, type Toleration } from "../../api/fields/template-parts.js";
import { hashOf } from "../../api/hash.js";
import type { NodeSetupSpec, RevisionTemplate } from "../../api/node-setup.js";

type JobTemplate = RevisionTemplate["jobTemplate"];

const REVISION_LENGTH = 10;

function sortKeys(_key: string, value: unknown): unknown {
  if (typeof value !== "object" || value === null || Array.isArray(value)) return value;
  return Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)));
}

export function withTolerations(jobTemplate: JobTemplate, tolerations: Toleration[]): JobTemplate {
  const spec = { ...podSpecOf({ jobTemplate }), tolerations: tolerations.length > 0 ? tolerations : undefined };
  return { ...jobTemplate, spec: { ...jobTemplate.spec, template: { ...jobTemplate.spec.template, spec } } };
}

/** The task tolerates the startup taints of all NodeSetups, or two of them would wait for each other. */
export function toleratingTemplate({ jobTemplate }: RevisionTemplate, startupTaints: readonly string[]) {
  const added = startupTaints.map((key) => ({ key, operator: "Exists" }));
  return withTolerations(jobTemplate, [...(podSpecOf({ jobTemplate }).tolerations ?? []), ...added]);
}

/** This must never change. Every node would run again after an upgrade of the operator. */
export function revisionOf({ jobTemplate, rerun = "" }: Pick<RevisionTemplate, "jobTemplate" | "rerun">): string {
  // An empty list of tolerations and a missing one must give the same revision.
  const normal = withTolerations(jobTemplate, podSpecOf({ jobTemplate }).tolerations ?? []);
  return hashOf(JSON.stringify(normal, sortKeys), rerun).slice(0, REVISION_LENGTH);
}

export function currentTemplate({ clusterJobTemplate, rerun }: NodeSetupSpec): RevisionTemplate {
  const { jobTemplate, executor, maintenance, verify } = clusterJobTemplate.spec;
  return { jobTemplate, executor, maintenance, verify, rerun };
}

const revisions = new WeakMap<NodeSetupSpec, string>();

export function currentRevision(spec: NodeSetupSpec): string {
  const revision = revisions.get(spec) ?? revisionOf(currentTemplate(spec));
  revisions.set(spec, revision);
  return revision;
}
