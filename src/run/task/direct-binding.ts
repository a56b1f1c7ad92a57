import { type PodSpec, podSpecOf } from "../../api/fields/template-parts.js";
import { untoleratedTaints } from "../../nodes/taints.js";
import type { NodeView } from "../../nodes/view.js";
import { SECOND } from "../../time/instants.js";
import type { NewChild } from "./child-manifest.js";
import type { PodView } from "./child-view.js";
import type { TaskSpec } from "./task.js";

/** A kubelet admits a pod that asks for such a resource, like nvidia.com/gpu, even if the node has none. */
function asksForExtendedResource({ containers = [], initContainers = [] }: PodSpec): boolean {
  return [...containers, ...initContainers].some(({ resources }) =>
    Object.keys({ ...resources?.requests, ...resources?.limits }).some((name) => name.includes("/")),
  );
}

/**
 * Whether a pod can be created with `nodeName` set, which avoids the scheduler's request limit.
 * The kubelet checks selectors, resources and ports, and rejects the pod if they do not fit.
 */
export function needsNoScheduler(spec: PodSpec): boolean {
  const { schedulerName, schedulingGates, affinity, topologySpreadConstraints, resourceClaims, volumes } = spec;
  return (
    (!schedulerName || schedulerName === "default-scheduler") &&
    !schedulingGates?.length &&
    !affinity?.podAffinity &&
    !affinity?.podAntiAffinity &&
    !topologySpreadConstraints?.length &&
    !resourceClaims?.length &&
    // These two, for gang scheduling, are newer than our types.
    !("schedulingGroup" in spec || "workloadRef" in spec) &&
    !asksForExtendedResource(spec) &&
    // A runtime class brings a selector of its own, and a claim may wait for the scheduler to bind it.
    !spec.runtimeClassName &&
    !volumes?.some(({ persistentVolumeClaim, ephemeral }) => persistentVolumeClaim || ephemeral)
  );
}

export function bindsDirectly({ task, node, try: tryIndex }: NewChild): boolean {
  const spec = podSpecOf(task);
  // A kubelet ignores NoSchedule taints, and the node may have got one since its turn, during a check or a drain.
  return task.role === "task" && tryIndex === 0 && needsNoScheduler(spec) && !untoleratedTaints(node, spec);
}

/** Whether the kubelet rejected a directly bound pod before it ran. If the node has restarted since, we cannot tell. */
export function wasRejectedOnArrival(pod: PodView, task: TaskSpec, node: NodeView | undefined): boolean {
  const { readySince = Infinity, claim, bootId } = node ?? {};
  const stayedUp = readySince < pod.createdAt + SECOND && (!claim || claim.bootId === bootId);
  const wasBoundDirectly = pod.role === "task" && pod.try === 0 && needsNoScheduler(podSpecOf(task));
  return wasBoundDirectly && pod.end?.rejected === true && stayedUp;
}
