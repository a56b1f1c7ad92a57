import type { PodSpec, Toleration } from "../api/fields/template-parts.js";
import type { NodeView, Taint } from "./view.js";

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
  if (operator === "Exists") return true;
  if (operator !== "Gt" && operator !== "Lt")
    return (!operator || operator === "Equal") && value === (taint.value ?? "");
  const [limit, actual] = [int64Of(value), int64Of(taint.value)];
  if (limit === undefined || actual === undefined) return false;
  return operator === "Gt" ? actual > limit : actual < limit;
}

/** Kubernetes compares only 64-bit integers without a plus sign or leading zeros. */
function int64Of(text = ""): bigint | undefined {
  if (!/^(0|-?[1-9]\d*)$/.test(text)) return undefined;
  const number = BigInt(text);
  return BigInt.asIntN(64, number) === number ? number : undefined;
}

export function toleratesTaint(tolerations: Toleration[] | undefined, taint: Taint): boolean {
  return tolerations?.some((each) => tolerates(each, taint)) ?? false;
}

/** The taints that keep the pod off the node, as text, if there are any. Those that only say "not Ready" do not count. */
export function untoleratedTaints(node: NodeView, podSpec: PodSpec): string | undefined {
  if (node.taints.length === 0) return undefined;
  const tolerations = tolerationsOf(podSpec);
  const taints = node.taints
    .filter(({ key, effect }) => effect !== "PreferNoSchedule" && !READINESS_TAINTS.includes(key))
    .filter((taint) => !tolerations.some((toleration) => tolerates(toleration, taint)))
    .map(({ key, value, effect }) => `${key}${value ? `=${value}` : ""}:${effect}`)
    .join(", ");
  return taints || undefined;
}
