import * as z from "zod";
import { withRules } from "../../kit/index.js";
import { count, dnsLabel, timeout } from "./basics/scalars.js";
import { labelSelector } from "./node-selection.js";
import { sidePod, uniquelyNamed } from "./side-pod.js";

export const verify = z.object({
  command: z
    .array(z.string())
    .min(1)
    .describe("Replaces the command of the template's first container. It is tried again until it exits 0."),
  timeoutSeconds: timeout.default(300).describe("How long to keep trying. Then the node fails with VerifyFailed."),
});

const workloads = z.object({
  namespace: dnsLabel
    .optional()
    .describe("Without it, the run's own. Another needs the right to list these kinds in all namespaces."),
  labelSelector: labelSelector.optional().describe("Only workloads whose own labels match. Without it, all."),
});

const healthCheck = withRules(
  z.object({
    name: dnsLabel.describe("Names the check in status."),
    holdSeconds: count.default(10).describe("How long it must be healthy without a break."),
    timeoutSeconds: timeout
      .default(600)
      .describe(
        "How long to wait for that while none of the run's nodes is Running. Then the run stops with HealthCheckFailed.",
      ),
    workloads: workloads
      .optional()
      .describe(
        "Healthy while every matching Deployment, StatefulSet and DaemonSet has all its replicas available. No match is unhealthy.",
      ),
    probe: sidePod.optional().describe("A pod that is run again and again. Healthy while it exits 0."),
  }),
  { rule: "has(self.workloads) != has(self.probe)", message: "set exactly one of workloads and probe" },
);

export const healthChecks = uniquelyNamed(healthCheck);

const checkState = z.object({
  name: z.string().max(63).describe("The check's name."),
  id: z.string().max(63).describe("A hash of the round and of what is checked. The rest is about that."),
  state: z
    .enum(["Checking", "Unhealthy", "Holding", "Passed"])
    .describe("Checking has no answer yet. Holding is healthy, but not yet for holdSeconds."),
  message: z.string().max(1024).optional().describe("What is unhealthy."),
  since: z.int().describe("When this round of the check began, or it last stopped being Passed, in Unix milliseconds."),
  probes: count.optional().describe("How many probe pods have ended in this round."),
  lastProbeAt: z.int().optional().describe("When the last of them ended."),
  healthySince: z.int().optional().describe("When the first of the latest successes in a row ended."),
});

const names = z.array(z.string());

/** In a run's `status.progress`. */
export const healthProgress = z.object({
  rounds: count.describe("How many rounds of checks this attempt has begun."),
  inRound: z.boolean().optional().describe("True while a round is under way."),
  passed: z.boolean().optional().describe("True if a round has passed since the run last waited at another gate."),
  passedAt: z.int().optional().describe("When that was, in Unix milliseconds."),
  covered: names.optional().describe("Nodes that ended before this round began. A pass frees their places."),
  unchecked: names.optional().describe("Nodes that have ended and need a later round."),
  lastCleared: z.string().max(2048).optional().describe("The nodes that the latest passes cleared, as text."),
  idleSince: z.int().optional().describe("Since when no node has been Running, in Unix milliseconds."),
  checks: z.array(checkState).max(16).optional().describe("Each check in the latest round."),
});

export type Verify = z.output<typeof verify>;
export type HealthCheck = z.output<typeof healthCheck>;
export type CheckState = z.output<typeof checkState>;
export type HealthProgress = z.output<typeof healthProgress>;
