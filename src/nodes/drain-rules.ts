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

function objectionsTo(tenant: NodePod, { force, deleteEmptyDirData }: Permissions): string[] {
  if (tenant.finished) return [];
  return [
    ...(tenant.usesEmptyDir && !deleteEmptyDirData ? ["uses emptyDir: set deleteEmptyDirData"] : []),
    ...(!tenant.controllerKind && !force ? ["has no controller: set force"] : []),
  ];
}

/**
 * As `kubectl drain --ignore-daemonsets` sorts a node's pods. `blockers` reads like
 * "ns/name (uses emptyDir: set deleteEmptyDirData)". While there is one, nothing should be evicted.
 * `evict` includes pods that are already being deleted, since a drain waits for them.
 */
export function classifyForDrain(
  tenants: readonly NodePod[],
  options: Permissions,
): { evict: NodePod[]; blockers: string[] } {
  const evict: NodePod[] = [];
  const blockers: string[] = [];
  for (const tenant of tenants) {
    if (stays(tenant)) continue;
    const objections = objectionsTo(tenant, options);
    if (objections.length === 0) evict.push(tenant);
    else blockers.push(`${tenant.namespace}/${tenant.name} (${objections.join("; ")})`);
  }
  return { evict, blockers };
}
