import type { Result } from "../api/cluster-job-status.js";
import type { NodeView, Taint } from "./node-view.js";
import { skipped } from "./results.js";
import type { PodSpec } from "./template.js";

type Toleration = NonNullable<PodSpec["tolerations"]>[number];

const READINESS_TAINTS = ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"];

const exists = (key: string, effect: string): Toleration => ({ key, operator: "Exists", effect });

/** The template's tolerations, and those that a DaemonSet's pods get. */
export function tolerationsOf({ tolerations = [], hostNetwork }: PodSpec): Toleration[] {
  const conditions = ["disk-pressure", "memory-pressure", "pid-pressure", "unschedulable"];
  if (hostNetwork) conditions.push("network-unavailable");
  return [
    ...tolerations,
    ...READINESS_TAINTS.map((key) => exists(key, "NoExecute")),
    ...conditions.map((condition) => exists(`node.kubernetes.io/${condition}`, "NoSchedule")),
  ];
}

function tolerates({ key, operator, value = "", effect }: Toleration, taint: Taint): boolean {
  if ((effect && effect !== taint.effect) || (key && key !== taint.key)) return false;
  return operator === "Exists" || value === (taint.value ?? "");
}

/** The result of a node that a taint keeps the task off. Taints that only say "not Ready" do not count. */
export function skipForTaints(node: NodeView, podSpec: PodSpec): Result | undefined {
  if (node.taints.length === 0) return undefined;
  const tolerations = tolerationsOf(podSpec);
  const message = node.taints
    .filter(({ key, effect }) => effect !== "PreferNoSchedule" && !READINESS_TAINTS.includes(key))
    .filter((taint) => !tolerations.some((toleration) => tolerates(toleration, taint)))
    .map(({ key, value, effect }) => `${key}${value ? `=${value}` : ""}:${effect}`)
    .join(", ");
  return message ? skipped("UntoleratedTaint", message) : undefined;
}
