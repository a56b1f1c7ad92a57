import type { Result } from "../../api/cluster-job-status.js";
import type { Role } from "../task/child-identity.js";
import type { Child, PodView } from "../task/child-view.js";

/** A node whose final result is new in a decision. */
export interface EndedNode {
  node: string;
  result: Result;
  /** Absent if nothing was created or claimed for it. */
  start?: number;
  end: number;
  /** For the metric. Absent if the node had no child, or had ended before. */
  seconds?: number;
  /** The pods whose logs are its output. */
  pods: PodView[];
}

/** The last try that ran. A check counts only if no task followed it, and verify only if the node failed. */
export function podsWithOutput(children: readonly Child[], { state }: Result): PodView[] {
  const last = (role: Role) =>
    children.findLast((child): child is PodView => child.kind === "Pod" && child.role === role && child.started);
  // The very last try may have only just begun.
  const lastEndedVerify = children.findLast(
    (child): child is PodView => child.kind === "Pod" && child.role === "verify" && child.started && !!child.end,
  );
  return [last("task") ?? last("check"), state === "Failed" ? (lastEndedVerify ?? last("verify")) : undefined].filter(
    (pod) => pod !== undefined,
  );
}
