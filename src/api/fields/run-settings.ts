import * as z from "zod";
import type { Rule } from "../../kit/index.js";
import { amount } from "./basics/amount.js";
import { refuse } from "./basics/cel.js";
import { count, timeout } from "./basics/scalars.js";
import { healthChecks, verify } from "./health.js";
import { hooks } from "./hooks.js";
import { jobTemplate, podExecutorRules } from "./job-template.js";
import { maintenance, maintenanceRules } from "./maintenance.js";
import { nodeLabelSelector, nodeList, nodeNames } from "./node-selection.js";
import { output } from "./output.js";
import { strategy } from "./strategy.js";
import { windows } from "./window.js";

const nodePolicy = z.enum(["Fail", "Skip"]).default("Fail");

/** The fields that say what a run does: a ClusterJob's spec, less `attempt` and `cancel`. */
export const runSettings = z.object({
  jobTemplate: jobTemplate.describe(
    "The task, as a batch/v1 JobTemplateSpec. Every container gets NODE_NAME, and restartPolicy defaults to Never.",
  ),
  strategy: strategy.describe("How nodes are divided into groups, which run one after another."),
  failureStrategy: z
    .enum(["keepgoing", "exit"])
    .default("keepgoing")
    .describe(
      "keepgoing runs every group whatever fails. exit stops the run once more than maxFailures nodes have failed.",
    ),
  maxFailures: amount(0)
    .optional()
    .describe(
      "Failed nodes that exit tolerates: a number, or a percentage of the planned nodes, rounded down. Without it, none.",
    ),
  approvedGroupCount: count
    .optional()
    .describe("A group that waits for approval starts once this exceeds its index in the plan, which counts from 0."),
  nodeLabelSelector: nodeLabelSelector.optional().describe("Selects only nodes whose labels match."),
  nodeNames: nodeNames
    .optional()
    .describe("Selects only these nodes. A name that no node has is Skipped with NodeNotFound."),
  skipNodes: nodeList
    .optional()
    .describe(
      "These nodes are Skipped with SkippedByUser if they have not started, and at the next retry if they have failed. A running node finishes.",
    ),
  unreadyNodePolicy: nodePolicy.describe(
    "For a node that is not Ready at its turn. Fail waits for startTimeoutSeconds, then fails it. Skip skips it at once.",
  ),
  deletedNodePolicy: nodePolicy.describe(
    "For a node that is deleted in mid-task or while soaking. The task may be the cause; Skip suits spot fleets.",
  ),
  executor: z
    .enum(["Job", "Pod"])
    .default("Job")
    .describe(
      "Job creates a batch/v1 Job for each node. Pod creates pods directly, which is far faster on large clusters; of a Job's features it has backoffLimit, activeDeadlineSeconds and ttlSecondsAfterFinished.",
    ),
  maintenance: maintenance
    .optional()
    .describe("Steps around each node's task: check, cordon, drain and reboot. Only for users who may patch nodes."),
  verify: verify
    .optional()
    .describe(
      "Runs on each node after its task and any reboot. The node keeps its place and its cordon until it passes.",
    ),
  healthChecks: healthChecks
    .optional()
    .describe("Must pass before the first node, before a node's place is used again, and after the last node."),
  hooks: hooks
    .optional()
    .describe("Pods that are started when the run ends or awaits approval. They never change its phase."),
  output: output
    .optional()
    .describe("What the run's records keep of the nodes' output. At most 8 MiB in all, failures first."),
  startTimeoutSeconds: timeout
    .default(600)
    .describe("How long each node may take until its first container runs, including the image pull."),
  unreachableTimeoutSeconds: timeout
    .default(600)
    .describe("How long a node may be not Ready in mid-task before it fails."),
  activeDeadlineSeconds: timeout
    .optional()
    .describe(
      "How long an attempt may take from its startTime, waits included. Then it ends as with cancel, for the reason DeadlineExceeded.",
    ),
  ttlSecondsAfterFinished: count.optional().describe("Deletes the ClusterJob this long after it ends."),
  suspend: z.boolean().default(false).describe("While true, no node starts. Running nodes finish."),
  windows: windows
    .optional()
    .describe("Nodes start only while one of these is open. Running nodes finish. Without it, at any time."),
  lockName: z
    .string()
    .min(1)
    .max(253)
    .optional()
    .describe(
      "Of the runs in a namespace that name the same lock, one runs at a time, oldest first. A run that is idle because it is suspended or outside its windows gives the lock up.",
    ),
});

/** How the fields of `runSettings` must agree with each other. None looks at an earlier value. */
export const consistencyRules: Rule[] = [
  refuse(
    "maxFailures",
    "self.failureStrategy != 'exit'",
    "keepgoing tolerates every failure: set failureStrategy to exit, or remove maxFailures",
  ),
  ...podExecutorRules,
  ...maintenanceRules,
];
