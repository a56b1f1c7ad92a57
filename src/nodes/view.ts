import { CLAIM_ANNOTATION, LEFT_CORDONED_ANNOTATION } from "../api/names.js";
import type { Node, Stored } from "../kit/index.js";
import { parseTime } from "../time/instants.js";
import { type Claim, parseClaim } from "./claim.js";

export interface Taint {
  key: string;
  value?: string;
  effect: string;
}

/** What decisions need of a node. A heartbeat changes only its `version`. */
export interface NodeView {
  name: string;
  uid: string;
  createdAt: number;
  terminating: boolean;
  labels: Readonly<Record<string, string>>;
  taints: readonly Taint[];
  /** Absent while the node is Ready. */
  notReadySince?: number;
  readySince?: number;
  version: string;
  unschedulable: boolean;
  bootId?: string;
  claim?: Claim;
  leftCordoned?: string;
}

export type ClaimedNode = NodeView & { claim: Claim };

export function viewNode({ metadata, spec, status }: Stored<Node>): NodeView {
  const ready = status?.conditions?.find(({ type }) => type === "Ready");
  const createdAt = parseTime(metadata.creationTimestamp);
  return {
    name: metadata.name,
    uid: metadata.uid,
    createdAt,
    terminating: metadata.deletionTimestamp !== undefined,
    version: metadata.resourceVersion,
    unschedulable: spec?.unschedulable ?? false,
    bootId: status?.nodeInfo?.bootID,
    claim: parseClaim(metadata.annotations?.[CLAIM_ANNOTATION]),
    leftCordoned: metadata.annotations?.[LEFT_CORDONED_ANNOTATION],
    labels: metadata.labels ?? {},
    taints: (spec?.taints ?? []).map(({ key, value, effect }) => ({ key, value, effect })),
    [ready?.status === "True" ? "readySince" : "notReadySince"]: parseTime(ready?.lastTransitionTime) ?? createdAt,
  };
}

export function isReady(node: NodeView | undefined): node is NodeView & { notReadySince: undefined } {
  return node !== undefined && node.notReadySince === undefined;
}

export function isClaimedBy(node: NodeView | undefined, runUid: string): node is ClaimedNode {
  return node?.claim?.runUid === runUid;
}
