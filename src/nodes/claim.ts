import * as z from "zod";
import { STEP_REASONS, type StepName } from "../api/reasons.js";

const claim = z.object({
  namespace: z.string(),
  run: z.string(),
  runUid: z.string(),
  attempt: z.int(),
  step: z.enum(Object.keys(STEP_REASONS) as StepName[]),
  /** When the step began. */
  since: z.number(),
  /** This run set the cordon, not an administrator. */
  ownsCordon: z.boolean(),
  /** An earlier attempt left the node cordoned, so only a success may uncordon it. */
  failedBefore: z.boolean(),
  /** The task was given up on before any of its containers had started. */
  nothingRan: z.boolean().optional(),
  /** The node's boot ID just before the task. */
  bootId: z.string().optional(),
});

/**
 * Marks a node as being maintained by one run. It is an annotation, written together with the cordon and on condition
 * that the node has not changed. So claim and cordon always agree, and two runs cannot both claim a node.
 */
export type Claim = z.output<typeof claim>;

/** Text that is not a claim counts as none. */
export function parseClaim(text: string | undefined): Claim | undefined {
  try {
    return text === undefined ? undefined : claim.parse(JSON.parse(text));
  } catch {
    return undefined;
  }
}

/** One write to a node. Null removes, and what is absent stays as it is. */
export interface NodeChange {
  claim: Claim | null;
  unschedulable?: boolean;
  leftCordoned?: string | null;
}
