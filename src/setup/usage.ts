import type { Pod, Stored } from "../kit/index.js";
import { toleratesTaint } from "../nodes/taints.js";
import type { NodeView } from "../nodes/view.js";

/** Whether this pod shows that its node is in use: it runs there, and does not tolerate the startup taint. */
export function showsUse({ metadata, spec, status }: Stored<Pod>, node: NodeView, key: string): boolean {
  const taint = node.taints.find((each) => each.key === key) ?? { key, effect: "NoSchedule" };
  // A kubelet runs its static pods whatever the taints.
  const isStatic = metadata.annotations?.["kubernetes.io/config.mirror"] !== undefined;
  const hasEnded = status?.phase === "Succeeded" || status?.phase === "Failed";
  return !isStatic && !hasEnded && !toleratesTaint(spec?.tolerations, taint);
}
