import { type PodSpec, podSpecOf } from "../../api/fields/template-parts.js";
import { untoleratedTaints } from "../../nodes/taints.js";
import type { Snapshot } from "../rollout/snapshot.js";
import type { Launch } from "./child-manifest.js";
import type { PodView } from "./child-view.js";

/**
 * Whether a pod can be given its node outright, which spares it the scheduler's request limit.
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
    // A runtime class brings a selector of its own, and a claim may wait for the scheduler to bind it.
    !spec.runtimeClassName &&
    !volumes?.some(({ persistentVolumeClaim, ephemeral }) => persistentVolumeClaim || ephemeral)
  );
}

export function bindsOutright({ run, node, try: tryIndex }: Launch): boolean {
  const spec = podSpecOf(run.spec);
  // A check or a drain may lie between the node's turn and now, and a kubelet ignores NoSchedule taints.
  return tryIndex === 0 && needsNoScheduler(spec) && !untoleratedTaints(node, spec);
}

/** Whether the kubelet rejected a pod on arrival. One that has restarted since may have rejected it after it ran. */
export function wasTurnedAway(pod: PodView, { run, nodes }: Snapshot): boolean {
  const { readySince = Infinity, claim, bootId } = nodes.get(pod.node) ?? {};
  const stayedUp = readySince <= pod.createdAt && (!claim || claim.bootId === bootId);
  return pod.try === 0 && pod.end?.rejected === true && stayedUp && needsNoScheduler(podSpecOf(run.spec));
}
