import {
  CLAIM_ANNOTATION,
  LEFT_CORDONED_ANNOTATION,
  NODE_FIELD_MANAGER,
  REBOOT_PENDING_ANNOTATION,
  SETUP_DOMAIN,
} from "../api/names.js";
import type { Node, Stored } from "../kit/index.js";
import { parseTime } from "../time/instants.js";
import {
  type Claim,
  type LeftCordon,
  type PendingReboot,
  parseClaim,
  parseLeftCordon,
  parsePendingReboot,
} from "./claim.js";
import { type Guards, readGuards } from "./guards.js";

export interface Taint {
  key: string;
  value?: string;
  effect: string;
  timeAdded?: string;
}

/** What decisions need of a node. A heartbeat changes only its `version`. */
export interface NodeView {
  name: string;
  uid: string;
  createdAt: number;
  terminating: boolean;
  labels: Readonly<Record<string, string>>;
  taints: readonly Taint[];
  /** One of these two is set. Neither comes from the node's clock, so they may be compared with ours. */
  notReadySince?: number;
  readySince?: number;
  /** When the node last became Ready, by its own clock. Compare it only with other times from that clock. */
  readyAt?: number;
  networkUnavailable?: boolean;
  version: string;
  unschedulable: boolean;
  /** Someone else wrote the present cordon. It is worked out only for a node that bears one of our marks. */
  cordonedByOthers?: boolean;
  bootId?: string;
  claim?: Claim;
  leftCordoned?: LeftCordon;
  pendingReboot?: PendingReboot;
  guards?: Guards;
  /** The annotations in which NodeSetups keep their records. */
  setupRecords?: Readonly<Record<string, string>>;
  /** The volumes that the kubelet has mounted. They are kept only for a claimed node. */
  volumesInUse?: readonly string[];
}

export type ClaimedNode = NodeView & { claim: Claim };

/** When this version of the node reached the controller, and the view of the version before. */
interface Sighting {
  seenAt: number;
  previous?: NodeView;
}

// Older controllers sent no name with their writes, and the API server recorded them under "unknown".
const OUR_MANAGERS = [NODE_FIELD_MANAGER, "unknown"];

/** The API server records who wrote each field, so this also shows what happened while no controller ran. */
function isCordonedByOthers({ metadata }: Stored<Node>): boolean {
  return (metadata.managedFields ?? []).some(({ manager = "", fieldsV1 }) => {
    const fields: { "f:spec"?: { "f:unschedulable"?: object } } | undefined = fieldsV1;
    return fields?.["f:spec"]?.["f:unschedulable"] !== undefined && !OUR_MANAGERS.includes(manager);
  });
}

function readReadiness({ metadata, spec, status }: Stored<Node>, { seenAt, previous }: Sighting) {
  const ready = status?.conditions?.find(({ type }) => type === "Ready");
  if (ready?.status === "True") {
    const readyAt = parseTime(ready.lastTransitionTime);
    const stayedUp = previous?.readyAt === readyAt && previous?.bootId === status?.nodeInfo?.bootID;
    return { readyAt, readySince: (stayedUp ? previous?.readySince : undefined) ?? seenAt };
  }
  if (previous) return { notReadySince: previous.notReadySince ?? seenAt };
  // We did not see it go down. The control plane writes these three times, whereas a kubelet writes that of "False".
  const taint = spec?.taints?.find(({ key, timeAdded }) => key === "node.kubernetes.io/not-ready" && timeAdded);
  const ofCondition = ready?.status === "Unknown" ? ready.lastTransitionTime : taint?.timeAdded;
  return { notReadySince: parseTime(ready ? ofCondition : metadata.creationTimestamp) ?? seenAt };
}

/** A caller that only asks whether the node is Ready, and not since when, needs no sighting. */
export function viewNode(node: Stored<Node>, sighting: Sighting = { seenAt: 0 }): NodeView {
  const { metadata, spec, status } = node;
  const claim = parseClaim(metadata.annotations?.[CLAIM_ANNOTATION]);
  const leftCordoned = parseLeftCordon(metadata.annotations?.[LEFT_CORDONED_ANNOTATION]);
  const records = Object.entries(metadata.annotations ?? {}).filter(([key]) => key.includes(SETUP_DOMAIN));
  const unschedulable = spec?.unschedulable ?? false;
  return {
    name: metadata.name,
    uid: metadata.uid,
    createdAt: parseTime(metadata.creationTimestamp),
    terminating: metadata.deletionTimestamp !== undefined,
    version: metadata.resourceVersion,
    unschedulable,
    cordonedByOthers: (claim || leftCordoned) && unschedulable && isCordonedByOthers(node),
    bootId: status?.nodeInfo?.bootID,
    claim,
    leftCordoned,
    pendingReboot: parsePendingReboot(metadata.annotations?.[REBOOT_PENDING_ANNOTATION]),
    guards: readGuards(metadata),
    networkUnavailable:
      status?.conditions?.some(({ type, status }) => type === "NetworkUnavailable" && status === "True") || undefined,
    volumesInUse: claim && status?.volumesInUse,
    setupRecords: records.length > 0 ? Object.fromEntries(records) : undefined,
    labels: metadata.labels ?? {},
    taints: spec?.taints ?? [],
    ...readReadiness(node, sighting),
  };
}

/** False for a heartbeat. */
export function differsInMoreThanVersion(a: NodeView | undefined, b: NodeView | undefined): boolean {
  return JSON.stringify(a && { ...a, version: "" }) !== JSON.stringify(b && { ...b, version: "" });
}

export function isReady(node: NodeView | undefined): node is NodeView & { notReadySince: undefined } {
  return node !== undefined && node.notReadySince === undefined;
}

/** Ready, and able to reach the cluster's network. A node must be both after a reboot or a soak. */
export function isHealthy(node: NodeView | undefined): boolean {
  return isReady(node) && !node.networkUnavailable;
}

export function isClaimed(node: NodeView | undefined): node is ClaimedNode {
  return node?.claim !== undefined;
}

export function isClaimedBy(node: NodeView | undefined, runUid: string): node is ClaimedNode {
  return node?.claim?.runUid === runUid;
}

/** The cordon is still the one that a run set: nobody has lifted it, or lifted it and set their own. */
export function hasUntouchedCordon(node: NodeView): boolean {
  return node.unschedulable && !node.cordonedByOthers;
}

export function hasOwnCordon(node: ClaimedNode): boolean {
  return node.claim.ownsCordon && !node.claim.lostCordon && hasUntouchedCordon(node);
}

/** Whether this run, or a run of this owner, left the node cordoned, and nobody has touched that cordon since. */
export function wasLeftCordonedBy(node: NodeView, uid: string | undefined): boolean {
  return uid !== undefined && hasUntouchedCordon(node) && node.leftCordoned?.text.includes(`(${uid})`) === true;
}

/** The node's pending reboot, unless the node is back from it or its time is up. */
export function awaitedReboot(node: NodeView, now: number, reboot = node.pendingReboot): PendingReboot | undefined {
  const isBack = isHealthy(node) && node.bootId !== reboot?.bootId;
  return reboot && now < reboot.until && !isBack ? reboot : undefined;
}
