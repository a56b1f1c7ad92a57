import type { PodDisruptionBudget } from "../../kit/core/builtins.js";
import type { Pod } from "../../kit/index.js";
import { matchesSelector } from "../../nodes/labels.js";

/** A budget without a selector covers no pod. One with an empty selector covers every pod in its namespace. */
function covers({ metadata, spec }: PodDisruptionBudget, pod: Pod): boolean {
  if (metadata?.namespace !== pod.metadata?.namespace || !spec?.selector) return false;
  return matchesSelector(pod.metadata?.labels ?? {}, spec.selector);
}

function allowsEviction({ spec, status }: PodDisruptionBudget, pod: Pod): boolean {
  const { disruptionsAllowed = 0, currentHealthy = 0, desiredHealthy = 0 } = status ?? {};
  if (disruptionsAllowed > 0) return true;
  if (pod.status?.conditions?.some(({ type, status }) => type === "Ready" && status === "True")) return false;
  return spec?.unhealthyPodEvictionPolicy === "AlwaysAllow" || (desiredHealthy > 0 && currentHealthy >= desiredHealthy);
}

/** Why the API server would refuse to evict the pod just now, if it would. */
export function evictionBlocker(pod: Pod, budgets: readonly PodDisruptionBudget[]): string | undefined {
  const isExempt = ["Pending", "Succeeded", "Failed"].includes(pod.status?.phase ?? "");
  if (isExempt || pod.metadata?.deletionTimestamp) return undefined;
  const covering = budgets.filter((budget) => covers(budget, pod));
  const names = covering.map(({ metadata }) => metadata?.name).join(", ");
  if (covering.length > 1) return `disruption budgets ${names} overlap: keep one`;
  if (covering.every((budget) => allowsEviction(budget, pod))) return undefined;
  return `disruption budget ${names} allows no eviction`;
}
