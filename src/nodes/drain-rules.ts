import type { Pod, Stored } from "../kit/index.js";

/** What a drain needs to know of a pod on the node. */
export interface NodePod {
  namespace: string;
  name: string;
  uid: string;
  deleting: boolean;
  finished: boolean;
  /** Stands for a static pod, which only the kubelet can remove. */
  mirror: boolean;
  usesEmptyDir: boolean;
  controllerKind?: string;
}

interface Permissions {
  force: boolean;
  deleteEmptyDirData: boolean;
}

export function viewNodePod({ metadata, spec, status }: Stored<Pod>): NodePod {
  return {
    namespace: metadata.namespace ?? "",
    name: metadata.name,
    uid: metadata.uid,
    deleting: metadata.deletionTimestamp !== undefined,
    finished: status?.phase === "Succeeded" || status?.phase === "Failed",
    mirror: metadata.annotations?.["kubernetes.io/config.mirror"] !== undefined,
    usesEmptyDir: spec?.volumes?.some(({ emptyDir }) => emptyDir) ?? false,
    controllerKind: metadata.ownerReferences?.find(({ controller }) => controller)?.kind,
  };
}

/** Unlike kubectl, this does not look the DaemonSet up, so a pod whose DaemonSet is gone stays too. */
function stays({ mirror, controllerKind, finished }: NodePod): boolean {
  return mirror || (controllerKind === "DaemonSet" && !finished);
}

function objectionsTo(pod: NodePod, { force, deleteEmptyDirData }: Permissions): string[] {
  if (pod.finished) return [];
  return [
    ...(pod.usesEmptyDir && !deleteEmptyDirData ? ["uses emptyDir: set deleteEmptyDirData"] : []),
    ...(!pod.controllerKind && !force ? ["has no controller: set force"] : []),
  ];
}

/**
 * Divides a node's pods as `kubectl drain --ignore-daemonsets` does. A blocker reads like
 * "ns/name (uses emptyDir: set deleteEmptyDirData)". Evict nothing while there is a blocker.
 * `evict` includes pods that are already being deleted, since a drain waits for them.
 */
export function classifyForDrain(
  pods: readonly NodePod[],
  options: Permissions,
): { evict: NodePod[]; blockers: string[] } {
  const evict: NodePod[] = [];
  const blockers: string[] = [];
  for (const pod of pods) {
    if (stays(pod)) continue;
    const objections = objectionsTo(pod, options);
    if (objections.length === 0) evict.push(pod);
    else blockers.push(`${pod.namespace}/${pod.name} (${objections.join("; ")})`);
  }
  return { evict, blockers };
}
