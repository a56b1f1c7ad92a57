import * as z from "zod";
import type { Rule } from "../../kit/index.js";
import { amount } from "./basics/amount.js";
import { refuse } from "./basics/cel.js";
import { count, timeout } from "./basics/scalars.js";
import { podSelector } from "./node-selection.js";

const check = z.object({
  command: z.array(z.string()).min(1).describe("Replaces the command of the template's first container."),
});

const drain = z.object({
  timeoutSeconds: timeout
    .default(600)
    .describe("How long the pods may take to leave. Then the node fails with DrainFailed, and its task does not run."),
  deleteEmptyDirData: z.boolean().default(false).describe("Also evicts pods with emptyDir volumes, losing that data."),
  force: z.boolean().default(false).describe("Also evicts pods that no controller would replace."),
  podSelector: podSelector.optional().describe("Only these pods are evicted. Without it, all."),
  gracePeriodSeconds: count
    .optional()
    .describe("How long each pod gets to stop. Without it, as long as the pod asks for."),
  skipWaitForDeleteTimeoutSeconds: timeout
    .optional()
    .describe("A pod that is still there this long after its grace period is no longer waited for."),
});

const awaitReboot = z.object({
  timeoutSeconds: timeout.default(1800).describe("How long the node may take to be Ready with a new boot ID."),
  // No default, which would show in the runs of earlier versions and make their manifests look changed.
  nodeMayReregister: z
    .boolean()
    .optional()
    .describe(
      "If true, a Node that is deleted during its reboot and comes back under its name with a new boot ID has rebooted.",
    ),
});

const excludeFromLoadBalancers = z.object({
  delaySeconds: count.default(30).describe("How long the load balancers get before the next step."),
});

export const maintenance = z.object({
  check: check
    .optional()
    .describe(
      "Runs first, without init containers. Exit 0 goes on. Exit 1 leaves the node untouched, Succeeded with NotNeeded. Anything else fails it with CheckFailed.",
    ),
  cordon: z
    .boolean()
    .default(false)
    .describe("Cordons the node before the task and uncordons it after success, unless it was cordoned already."),
  maxUnavailable: amount(1)
    .optional()
    .describe(
      "No node is taken out while that would leave more of the selected nodes not Ready or cordoned, by anyone. A percentage is rounded down, to at least 1.",
    ),
  waitForPods: podSelector
    .optional()
    .describe("A node is passed over, and not cordoned, while such a pod of any namespace runs there."),
  excludeFromLoadBalancers: excludeFromLoadBalancers
    .optional()
    .describe("Takes the node out of external load balancers before the drain. A cordon alone does not."),
  drain: drain
    .optional()
    .describe("Cordons the node and evicts its pods, as kubectl drain --ignore-daemonsets does, before the task."),
  awaitReboot: awaitReboot
    .optional()
    .describe(
      "The task reboots the node, which succeeds once it is Ready with a new boot ID. A node gets one try, whatever backoffLimit says.",
    ),
});

export type Maintenance = z.output<typeof maintenance>;

/** For a spec that has `maintenance`. They hold at all times, so an edit cannot lift the limits either. */
export const maintenanceRules: Rule[] = [
  refuse(
    "maintenance",
    "!(self.maintenance.cordon || has(self.maintenance.check) || has(self.maintenance.drain) || has(self.maintenance.awaitReboot) || has(self.maintenance.excludeFromLoadBalancers))",
    "it asks for nothing: set check, cordon, drain, awaitReboot or excludeFromLoadBalancers, or remove maintenance",
  ),
  refuse(
    "maintenance",
    "self.failureStrategy != 'exit'",
    "it needs failureStrategy exit, so that a bad task cannot leave every node cordoned",
  ),
  refuse(
    "maintenance",
    "self.strategy.type != 'batch' && !has(self.strategy.maxParallel)",
    "it needs a limit on how many nodes are out at once: set strategy.maxParallel, or use the batch strategy",
  ),
];
