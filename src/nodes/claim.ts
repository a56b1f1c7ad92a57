import * as z from "zod";

const STEPS = ["Checking", "Draining", "RunningTask"] as const;

const claim = z.object({
  namespace: z.string(),
  run: z.string(),
  runUid: z.string(),
  attempt: z.int(),
  step: z.enum(STEPS),
  /** When the step began. */
  since: z.number(),
  /** The cordon is this run's, and not an administrator's. */
  ownsCordon: z.boolean(),
  /** An earlier attempt left the node cordoned, so only a success lifts that. */
  failedBefore: z.boolean(),
  /** The task was given up on before any of its containers had started. */
  nothingRan: z.boolean().optional(),
  /** From just before the task. */
  bootId: z.string().optional(),
});

/**
 * A run's hold on a node. It is stored on the node, in the same write as the cordon, so the two cannot disagree and
 * two runs cannot both have one.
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
