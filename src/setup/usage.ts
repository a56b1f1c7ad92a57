import type { Pod, Stored } from "../kit/index.js";
import { viewNodePod } from "../nodes/drain-rules.js";
import { toleratesTaint } from "../nodes/taints.js";
import type { NodeView } from "../nodes/view.js";

/** Whether this pod shows that its node is in use: it runs there, and does not tolerate the startup taint. */
export function showsUse(pod: Stored<Pod>, node: NodeView, key: string): boolean {
  const taint = node.taints.find((each) => each.key === key) ?? { key, effect: "NoSchedule" };
  const { mirror, finished } = viewNodePod(pod);
  // A kubelet runs its static pods whatever the taints.
  return !mirror && !finished && !toleratesTaint(pod.spec?.tolerations, taint);
}
