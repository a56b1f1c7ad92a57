import { clusterJobSpec } from "../../api/cluster-job-spec.js";
import type { JobSpec } from "../../api/fields/template-parts.js";
import { sanitizeLine } from "../../kit/commands/sanitize.js";
import { UserError } from "../../kit/index.js";
import { warn } from "../view/warnings.js";
import type { Draft } from "./file/manifest-file.js";
import { amountOf } from "./flag-values.js";

export function isEmptySelector(selector: object = {}): boolean {
  return Object.values(selector).every((terms) => Object.keys(terms).length === 0);
}

/** Catches the mistakes that would make `plan` misleading. The API server checks more when the run is created. */
export function checkSpec(spec: Draft["spec"]): void {
  const [issue] = clusterJobSpec.safeParse(spec).error?.issues ?? [];
  if (issue) throw new UserError(sanitizeLine(`spec.${issue.path.join(".")}: ${issue.message}. Correct it.`));

  const { strategy, nodeLabelSelector, nodeNames } = spec;
  if (strategy.type !== "all" && !strategy[strategy.type]) {
    throw new UserError(`spec.strategy.${strategy.type} is missing. Add it: the type ${strategy.type} needs it.`);
  }
  for (const [path, amount, least] of [
    ["spec.strategy.batch.size", strategy.batch?.size, 1],
    ...(strategy.batch?.firstSizes ?? []).map((size) => ["spec.strategy.batch.firstSizes", size, 1] as const),
    ["spec.maintenance.maxUnavailable", spec.maintenance?.maxUnavailable, 1],
    ["spec.strategy.maxParallel", strategy.maxParallel, 1],
    ["spec.maxFailures", spec.maxFailures, 0],
  ] as const) {
    if (amount !== undefined && amountOf(path, String(amount), least) !== amount) {
      throw new UserError(`${path} is a number in quotes. Remove them.`);
    }
  }
  if (nodeNames?.length === 0 || (nodeLabelSelector && isEmptySelector(nodeLabelSelector))) {
    const field = nodeNames?.length === 0 ? "nodeNames" : "nodeLabelSelector";
    throw new UserError(`spec.${field} is empty. Fill it in, or remove it to select every node.`);
  }
  const unclear = spec.healthChecks?.find(({ workloads, probe }) => !workloads === !probe);
  if (unclear) throw new UserError(`The health check ${unclear.name} needs exactly one of workloads and probe.`);
  const pod = spec.jobTemplate.spec.template.spec;
  if (!pod?.containers.length) throw new UserError("The template has no container. Add the one that runs the task.");
  if (pod.nodeName) throw new UserError("The template sets nodeName. Remove it, and choose nodes with --nodes.");
}

/** A Job that was written for a whole cluster often counts its pods, and here that count applies to each node. */
export function warnOfSeveralPods({ completions, parallelism }: JobSpec): void {
  const pods = completions ?? parallelism ?? 1;
  if (pods <= 1) return;
  const field = completions === undefined ? "parallelism" : "completions";
  warn(
    `${field} is ${pods}, so the task runs in ${pods} pods on every node. For one, remove completions and parallelism.`,
  );
}
