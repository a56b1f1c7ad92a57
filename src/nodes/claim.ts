// What maintenance stores on a node: the claim of a run, and the two marks that a run may leave behind.

import * as z from "zod";
import { parseAnnotation } from "../api/parse-annotation.js";
import { FAILURE_REASONS, type FailureReason, STEP_REASONS, type StepName } from "../api/reasons.js";

const claim = z.object({
  namespace: z.string(),
  run: z.string(),
  runUid: z.string(),
  /** The run's ClusterCronJob or NodeSetup. Its later runs take over a cordon that this one leaves. */
  parentUid: z.string().optional(),
  lockName: z.string().optional(),
  attempt: z.int(),
  step: z.enum(Object.keys(STEP_REASONS) as StepName[]),
  /** When the first step began. */
  claimedAt: z.number().optional(),
  /** When the step began. */
  since: z.number(),
  /** This run set the cordon, or took it over. Someone may have replaced it since: see `hasOwnCordon`. */
  ownsCordon: z.boolean(),
  /** We saw the node uncordoned while its task ran. */
  lostCordon: z.boolean().optional(),
  /** An earlier attempt or run left the node cordoned, so only a success may uncordon it. */
  failedBefore: z.boolean(),
  /** False until one of the task's containers may have started. Claims that an older controller wrote lack it. */
  taskRan: z.boolean().optional(),
  /** Only in claims that an older controller wrote: the task could not start. */
  nothingRan: z.boolean().optional(),
  /** The node's boot ID and `readyAt` just before the task. */
  bootId: z.string().optional(),
  readyAt: z.number().optional(),
  /** The boot ID that the Node showed when we noted that the task had started. */
  ranOnBoot: z.string().optional(),
  /** Set while the task's reboot is awaited: when we give up on it. */
  rebootBy: z.number().optional(),
  /** The task ran on an earlier Node of this name, which was deleted during the reboot. */
  reregistered: z.boolean().optional(),
  /** That earlier Node had left the load balancers, so this one stays out of them too. */
  leftLoadBalancers: z.boolean().optional(),
});

/**
 * Marks a node as being maintained by one run. It is an annotation, written together with the cordon and on condition
 * that the node has not changed. So claim and cordon always agree, and two runs cannot both claim a node.
 */
export type Claim = z.output<typeof claim>;

const pendingReboot = claim
  .pick({ namespace: true, run: true, lockName: true, bootId: true })
  .extend({ until: z.number() });

/** A run was cut short while it waited for this node's reboot. Other runs must still wait for that reboot. */
export type PendingReboot = z.output<typeof pendingReboot>;

/** Says why a run left the node cordoned. The annotation is a sentence for people, which we also parse. */
export interface LeftCordon {
  namespace: string;
  run: string;
  reason?: FailureReason;
  text: string;
}

/** One write to a node. Null removes, and what is absent stays as it is. */
export interface NodeChange {
  claim?: Claim | null;
  unschedulable?: boolean;
  leftCordoned?: string | null;
  pendingReboot?: PendingReboot | null;
  /** Removes our guards even from a node that stays cordoned. Without this they follow from the rest. */
  guards?: null;
}

/** If its run has vanished, a claim is released only after the lock is free. Until then it stands in for the mark. */
export function pendingReboots({ claim, pendingReboot }: Pick<NodeChange, "claim" | "pendingReboot">): PendingReboot[] {
  return [...(pendingReboot ? [pendingReboot] : []), ...(claim?.rebootBy ? [{ ...claim, until: claim.rebootBy }] : [])];
}

export const parseClaim = (text?: string): Claim | undefined => parseAnnotation(claim, text);
export const parsePendingReboot = (text?: string): PendingReboot | undefined => parseAnnotation(pendingReboot, text);

/** A retry finds its run's UID in this text, and a later run of the same owner finds that owner's. */
export function formatLeftCordon({ namespace, run, runUid, parentUid }: Claim, why: string): string {
  const owner = parentUid ? ` The next run of its owner (${parentUid}) takes this node first.` : "";
  return `The task of ClusterJob ${namespace}/${run} (${runUid}) did not succeed: ${why}.${owner}`;
}

export function parseLeftCordon(text: string | undefined): LeftCordon | undefined {
  if (text === undefined) return undefined;
  const [, namespace = "", run = "", why = ""] =
    /ClusterJob (\S+)\/(\S+) \(\S+\) did not succeed: (\w+)/.exec(text) ?? [];
  return { namespace, run, reason: Object.hasOwn(FAILURE_REASONS, why) ? (why as FailureReason) : undefined, text };
}
