// Keys that other controllers read from a node. We set them while a run has claimed the node or left it cordoned.

import * as z from "zod";
import { GUARDS_ANNOTATION } from "../api/names.js";
import { parseAnnotation } from "../api/parse-annotation.js";
import type { ObjectMeta } from "../kit/index.js";
import { type Claim, type LeftCordon, type NodeChange, parseLeftCordon } from "./claim.js";

export const DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt";

type Holder = Pick<Claim, "step" | "leftLoadBalancers">;

const GUARDS = [
  // To an autoscaler a drained node looks empty, and Karpenter removes an empty node within seconds.
  { key: DO_NOT_DISRUPT, field: "annotations", value: "true", isDue: () => true },
  {
    key: "cluster-autoscaler.kubernetes.io/scale-down-disabled",
    field: "annotations",
    value: "true",
    isDue: () => true,
  },
  {
    key: "node.kubernetes.io/exclude-from-external-load-balancers",
    field: "labels",
    value: "clusterjob",
    isDue: (claim?: Holder) => claim?.step === "LeavingLoadBalancers" || claim?.leftLoadBalancers,
  },
] as const;

const ownGuards = z.object({ namespace: z.string(), run: z.string(), keys: z.array(z.string()) });

export interface Guards {
  /** The guard keys that the node bears, whoever set them, with their values. */
  present: Record<string, string>;
  /** Which of them we set, and for which run. It is an annotation, written together with them. */
  own?: z.output<typeof ownGuards>;
}

interface GuardedNode {
  claim?: Claim;
  leftCordoned?: LeftCordon;
  guards?: Guards;
}

type Keys = Record<string, string | null>;

export function readGuards(metadata: ObjectMeta): Guards | undefined {
  const own = parseAnnotation(ownGuards, metadata.annotations?.[GUARDS_ANNOTATION]);
  const present: Guards["present"] = {};
  for (const { key, field } of GUARDS) {
    const value = metadata[field]?.[key];
    if (value !== undefined) present[key] = value;
  }
  return own || Object.keys(present).length > 0 ? { present, own } : undefined;
}

/**
 * The labels and annotations to write along with a change, if any. A key that someone else set or changed stays, and one
 * of ours that someone removed is not put back.
 */
export function guardPatch(node: GuardedNode, change: NodeChange): { labels: Keys; annotations: Keys } | undefined {
  const claim = (change.claim === undefined ? node.claim : change.claim) ?? undefined;
  const left =
    change.leftCordoned === undefined ? node.leftCordoned : parseLeftCordon(change.leftCordoned ?? undefined);
  const holder = claim ?? left;
  const { present = {}, own } = node.guards ?? {};
  const keys = own?.keys ?? [];
  const patch: { labels: Keys; annotations: Keys } = { labels: {}, annotations: {} };
  if (!holder || change.guards === null) {
    if (!own) return undefined;
    for (const { key, field, value } of GUARDS)
      if (keys.includes(key) && present[key] === value) patch[field][key] = null;
    patch.annotations[GUARDS_ANNOTATION] = null;
    return patch;
  }
  const isNewClaim = claim !== undefined && !node.claim;
  const missing = GUARDS.filter(
    ({ key, isDue }) => isDue(claim) && present[key] === undefined && (isNewClaim || !keys.includes(key)),
  );
  if (missing.length === 0) return undefined;
  for (const { key, field, value } of missing) patch[field][key] = value;
  const allKeys = [...new Set([...keys, ...missing.map(({ key }) => key)])];
  patch.annotations[GUARDS_ANNOTATION] = JSON.stringify({
    namespace: holder.namespace,
    run: holder.run,
    keys: allKeys,
  });
  return patch;
}
