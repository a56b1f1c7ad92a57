import * as z from "zod";
import { count, dnsLabel } from "./basics/scalars.js";
import { sidePod, uniquelyNamed } from "./side-pod.js";

const event = z.enum(["Completed", "Failed", "AwaitingApproval"]);

const hook = z.object({
  name: dnsLabel.describe("Names the hook in status."),
  events: z
    .array(event)
    .min(1)
    .max(3)
    .describe("The pod starts once for each of these in an attempt, and for AwaitingApproval once for each group."),
  pod: sidePod.describe(
    "It gets CLUSTERJOB_NAME, _NAMESPACE, _EVENT, _REASON and _MESSAGE, and the same in CLUSTERJOB_JSON. It has three tries.",
  ),
});

export const hooks = uniquelyNamed(hook);

export const MOST_HOOK_CALLS = 48;

/** In a run's `status.hooks`. */
export const hookCall = z.object({
  name: z.string().max(63).describe("The hook's name."),
  event: event.describe("What it is called for."),
  attempt: count.describe("The attempt in which that happened."),
  group: count.optional().describe("For AwaitingApproval, the group's index in the plan."),
  state: z
    .enum(["Pending", "Succeeded", "Failed"])
    .describe("Pending until its pod has succeeded, or has no try left."),
  since: z.int().describe("When the event happened, in Unix milliseconds."),
  reason: z.string().max(64).optional().describe("While it is Pending, the reason that it is told."),
  message: z
    .string()
    .max(2048)
    .optional()
    .describe("While it is Pending, the message that it is told. Then why it failed."),
});

export type Hook = z.output<typeof hook>;
export type HookCall = z.output<typeof hookCall>;
