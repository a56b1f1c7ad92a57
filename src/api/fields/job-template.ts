import { jobTemplateSpec, type Rule, withRules } from "../../kit/index.js";
import { isSet, refuse } from "./basics/cel.js";

function refuseValue(path: string, comparison: string, message: string): Rule {
  return refuse(`spec.${path}`, `self.spec.${path} ${comparison}`, message);
}

/** Lets a stored object keep such a value. Kubernetes 1.30 would otherwise refuse every write to its status. */
function refuseNewValue(path: string, comparison: string, message: string): Rule {
  const refusal = refuseValue(path, comparison, message);
  const old = "oldSelf.value()";
  const wasStored = `oldSelf.hasValue() && ${isSet(`spec.${path}`, old)} && ${old}.spec.${path} ${comparison}`;
  return { ...refusal, rule: `${refusal.rule} || (${wasStored})`, optionalOldSelf: true };
}

export const jobTemplate = withRules(
  jobTemplateSpec,
  {
    rule: "has(self.spec.template.spec) && size(self.spec.template.spec.containers) > 0",
    fieldPath: ".spec.template.spec.containers",
    message: "add the container that runs the task",
  },
  refuseValue("template.spec.nodeName", "!= ''", "remove it: each pod is pinned to its own node. Use nodeNames"),
  refuseValue("template.spec.restartPolicy", "== 'Always'", "a task must end: use Never or OnFailure"),
  refuseValue("suspend", "== true", "remove it: a suspended Job would never end. Use the ClusterJob's own suspend"),
  refuseValue("managedBy", "!= ''", "remove it: the cluster's own Job controller must run these Jobs"),
  refuseValue("completions", "< 1", "the task would never run: use 1 or more, or remove it"),
  refuseValue("parallelism", "< 1", "the task would never run: use 1 or more, or remove it"),
  refuseNewValue("activeDeadlineSeconds", "< 1", "the task would never run: use 1 or more, or remove it"),
  refuseNewValue("backoffLimit", "< 0", "use 0 or more, or remove it"),
  refuseNewValue("ttlSecondsAfterFinished", "< 0", "use 0 or more, or remove it"),
);

/** Refuses a Job field with the Pod executor, unless it holds the CEL value `allowed`. */
function needsJobExecutor(field: string, allowed?: string): Rule {
  const path = `jobTemplate.spec.${field}`;
  const message = "the Pod executor lacks this Job feature: remove it, or use executor: Job";
  return refuse(path, `self.executor == 'Pod'${allowed ? ` && self.${path} != ${allowed}` : ""}`, message);
}

/** Rules for an object that has both `jobTemplate` and `executor`. */
export const podExecutorRules = [
  needsJobExecutor("completions", "1"),
  needsJobExecutor("parallelism", "1"),
  needsJobExecutor("completionMode", "'NonIndexed'"),
  needsJobExecutor("podReplacementPolicy", "'Failed'"),
  needsJobExecutor("manualSelector", "false"),
  needsJobExecutor("selector"),
  needsJobExecutor("podFailurePolicy"),
  needsJobExecutor("successPolicy"),
  needsJobExecutor("backoffLimitPerIndex"),
  needsJobExecutor("maxFailedIndexes"),
];
