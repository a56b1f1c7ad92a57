import type { LabelSelector } from "../api/fields/node-selection.js";
import type { PodSpec } from "../api/fields/template-parts.js";
import { OPERATOR_NAME, RUN_LABEL } from "../api/names.js";
import type { Pod, Stored } from "../kit/index.js";
import { parseTime, timeoutEnd } from "../time/instants.js";
import { matchesSelector } from "./labels.js";
import { allowsNode, type Placement, requiredTerms } from "./selection.js";
import { toleratesTaint, untoleratedTaints } from "./taints.js";
import { isReady, type NodeView } from "./view.js";

/** What a drain needs to know of a pod. */
export interface NodePod {
  namespace: string;
  name: string;
  uid: string;
  node?: string;
  labels?: Record<string, string>;
  deleting: boolean;
  /** Once it is being deleted, the end of its grace period. */
  deleteBy?: number;
  finished: boolean;
  ready: boolean;
  /** Stands for a static pod, which only the kubelet can remove. */
  mirror: boolean;
  usesEmptyDir: boolean;
  /** Its PersistentVolumeClaims, as "namespace/name". */
  volumeClaims: string[];
  /** How many attached disks it names directly, without a claim. */
  inlineDisks: number;
  controllerKind?: string;
  controllerUid?: string;
  toleratesCordon: boolean;
  /** It belongs to some ClusterJob. */
  isTask: boolean;
  /** It is a replica of ClusterJob's own controller. */
  isOperator: boolean;
  /** Where a replica of the controller may run. */
  placement?: Placement & Pick<PodSpec, "tolerations">;
  /** It came after the drain began, and would come back if we evicted it. */
  keepsReturning?: boolean;
}

export interface DrainOptions {
  force: boolean;
  deleteEmptyDirData: boolean;
  podSelector?: LabelSelector;
  skipWaitForDeleteTimeoutSeconds?: number;
  /** Such a pod may land in the moment before the cordon. It is left to finish. */
  waitForPods?: LabelSelector;
  now?: number;
  /** The namespace of the run that drains. */
  namespace?: string;
  /** The controller's pods on all nodes. Needed only if one of the pods to classify is among them. */
  operatorPods?: readonly NodePod[];
  /** Where they might move to. */
  nodes?: { values(): Iterable<NodeView> };
}

const DISK_TYPES = ["iscsi", "fc", "awsElasticBlockStore", "gcePersistentDisk", "azureDisk", "cinder", "vsphereVolume"];

const NAME_LABEL = "app.kubernetes.io/name";
export const OPERATOR_PODS = { labelSelector: `${NAME_LABEL}=${OPERATOR_NAME}` };

export function viewNodePod({ metadata, spec, status }: Stored<Pod>): NodePod {
  const { namespace = "", name, uid, labels } = metadata;
  const controller = metadata.ownerReferences?.find((owner) => owner.controller);
  const volumes = spec?.volumes ?? [];
  const claimNames = volumes.flatMap((volume) =>
    volume.ephemeral ? `${name}-${volume.name}` : (volume.persistentVolumeClaim?.claimName ?? []),
  );
  const isOperator = labels?.[NAME_LABEL] === OPERATOR_NAME && spec?.serviceAccountName === OPERATOR_NAME;
  const terms = requiredTerms(spec);
  return {
    namespace,
    name,
    uid,
    node: spec?.nodeName,
    labels,
    deleting: metadata.deletionTimestamp !== undefined,
    deleteBy: parseTime(metadata.deletionTimestamp),
    finished: status?.phase === "Succeeded" || status?.phase === "Failed",
    ready: status?.conditions?.some(({ type, status }) => type === "Ready" && status === "True") ?? false,
    mirror: metadata.annotations?.["kubernetes.io/config.mirror"] !== undefined,
    usesEmptyDir: volumes.some(({ emptyDir }) => emptyDir),
    volumeClaims: claimNames.map((claim) => `${namespace}/${claim}`),
    inlineDisks: volumes.filter((volume) => DISK_TYPES.some((type) => type in volume)).length,
    controllerKind: controller?.kind,
    controllerUid: controller?.uid,
    toleratesCordon: toleratesTaint(spec?.tolerations, {
      key: "node.kubernetes.io/unschedulable",
      effect: "NoSchedule",
    }),
    isTask: labels?.[RUN_LABEL] !== undefined,
    isOperator,
    placement: isOperator ? { nodeSelector: spec?.nodeSelector, terms, tolerations: spec?.tolerations } : undefined,
  };
}

/**
 * Marks the pods that have arrived in spite of the cordon since the drain's first list. A late pod that the scheduler
 * merely placed at the last moment is not marked, and gets evicted.
 */
export function markReturningPods(pods: readonly NodePod[], first: readonly NodePod[]): NodePod[] {
  return pods.map((pod) => {
    if (first.some(({ uid }) => uid === pod.uid)) return pod;
    const isReplacement = pod.controllerUid && first.some(({ controllerUid }) => controllerUid === pod.controllerUid);
    return { ...pod, keepsReturning: pod.toleratesCordon || Boolean(isReplacement) };
  });
}

type Treatment = "stay" | "await" | "evict";

function canMove({ node: from, placement = {} }: NodePod, { nodes }: DrainOptions): boolean {
  const isOpen = (node: NodeView): boolean => node.name !== from && isReady(node) && !node.unschedulable;
  return [...(nodes?.values() ?? [])].some(
    (node) =>
      isOpen(node) &&
      allowsNode(placement, node) &&
      !untoleratedTaints(node, { containers: [], tolerations: placement.tolerations }),
  );
}

/** With no controller left, nobody would finish the maintenance and uncordon the node. */
function treatmentOfOperator(pod: NodePod, options: DrainOptions): Treatment {
  const others = (options.operatorPods ?? []).filter(
    (other) => other.isOperator && other.namespace === pod.namespace && other.uid !== pod.uid && !other.finished,
  );
  const working = others.filter(({ ready, deleting }) => ready && !deleting);
  if (pod.deleting || working.some(({ node }) => node !== pod.node)) return "evict";
  if (others.length === 0 || !canMove(pod, options)) return "stay";
  // Replicas that share the node leave one by one. The last waits until another is Ready elsewhere.
  return working.some(({ name }) => !pod.ready || name > pod.name) ? "evict" : "await";
}

function treatmentOf(pod: NodePod, options: DrainOptions): Treatment {
  const { podSelector, waitForPods, skipWaitForDeleteTimeoutSeconds = Infinity, now = 0 } = options;
  const { labels = {}, deleteBy = Infinity } = pod;
  if (pod.mirror || now >= timeoutEnd(deleteBy, skipWaitForDeleteTimeoutSeconds)) return "stay";
  const isSelected = matchesSelector(labels, podSelector);
  if (pod.finished) return isSelected ? "evict" : "stay";
  if (waitForPods && matchesSelector(labels, waitForPods)) return "await";
  // Tasks of other namespaces are evicted like any pod, or a tenant could block every drain.
  if (pod.isTask && pod.namespace === options.namespace) return "await";
  // Unlike kubectl, we do not look the DaemonSet up, so a pod whose DaemonSet is gone stays too.
  if (!isSelected || pod.controllerKind === "DaemonSet" || pod.keepsReturning) return "stay";
  return pod.isOperator ? treatmentOfOperator(pod, options) : "evict";
}

function objectionsTo(pod: NodePod, { force, deleteEmptyDirData }: DrainOptions): string[] {
  if (pod.finished) return [];
  return [
    ...(pod.usesEmptyDir && !deleteEmptyDirData ? ["uses emptyDir: set deleteEmptyDirData"] : []),
    ...(!pod.controllerKind && !force ? ["has no controller: set force"] : []),
  ];
}

/**
 * Divides a node's pods much as `kubectl drain --ignore-daemonsets` does. `evict` includes pods that are already being
 * deleted. `await` holds pods that must leave, but are not to be evicted yet. A blocker reads like
 * "ns/name (uses emptyDir: set deleteEmptyDirData)". Evict nothing while there is a blocker.
 */
export function classifyForDrain(pods: readonly NodePod[], options: DrainOptions) {
  const classes: Record<Treatment, NodePod[]> = { stay: [], await: [], evict: [] };
  const blockers: string[] = [];
  for (const pod of pods) {
    const treatment = treatmentOf(pod, options);
    const objections = treatment === "evict" ? objectionsTo(pod, options) : [];
    if (objections.length === 0) classes[treatment].push(pod);
    else blockers.push(`${pod.namespace}/${pod.name} (${objections.join("; ")})`);
  }
  return { ...classes, blockers };
}
