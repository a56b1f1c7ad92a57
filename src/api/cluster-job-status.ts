import * as z from "zod";
import { conditions } from "./fields/basics/conditions.js";
import { count, time } from "./fields/basics/scalars.js";
import { healthProgress } from "./fields/health.js";
import { hookCall, MOST_HOOK_CALLS } from "./fields/hooks.js";
import type { FailureReason, NodeReason, ObstacleReason, RunReason, StopReason } from "./reasons.js";

// The CRD takes any string, so that an older controller can still write a status that a newer one began.
const reasonOf = <Reason extends string>(maxLength?: number) =>
  (maxLength ? z.string().max(maxLength) : z.string()) as z.ZodType as z.ZodType<Reason, Reason>;

const nodeNames = z.array(z.string());

const nodeGroup = z.object({
  name: z.string().describe("The group's name."),
  nodes: nodeNames.describe("Its nodes, in the order in which they start."),
});

const result = z.object({
  state: z.enum(["Waiting", "Running", "Succeeded", "Failed", "Skipped"]).describe("Where these nodes stand."),
  reason: reasonOf<NodeReason>().optional().describe("Why they failed, were skipped or are held up."),
  exitCode: z.int32().optional().describe("The task's exit code."),
  message: z.string().optional().describe("The task's termination message, or the cause in words."),
  nothingRan: z
    .boolean()
    .optional()
    .describe("Only in a NodeSetup's runs: these nodes failed before their task began."),
  earlierFailure: z
    .object({
      reason: reasonOf<FailureReason>(64).describe("Why they failed."),
      exitCode: z.int32().optional().describe("The task's exit code then."),
    })
    .optional()
    .describe("For nodes that failed before and have not ended since. If they cannot run again, they fail with this."),
});

const resultEntry = result.extend({ nodes: nodeNames.describe("The nodes that share this result.") });

const nodeCounts = z.object({
  total: count.describe("Selected nodes. The other five add up to it."),
  waiting: count.describe("Nodes that have not started."),
  running: count.describe("Nodes that have started and not ended."),
  succeeded: count.describe("Nodes whose task succeeded."),
  failed: count.describe("Nodes that failed."),
  skipped: count.describe("Nodes that were passed over."),
});

const cause = z.object({
  reason: reasonOf<StopReason>().describe("The cause in one word."),
  message: z.string().describe("The cause in a sentence."),
});

const turn = z.object({
  node: z.string().describe("The node's name."),
  since: time.describe("When its start timeout began."),
});

const flag = (description: string) => z.boolean().optional().describe(description);
const milliseconds = z.int().min(0);

const podEnd = z.object({
  succeeded: z.boolean().describe("True if the task succeeded in this pod."),
  at: milliseconds.describe("When it ended, in Unix milliseconds."),
  exitCode: z.int32().optional().describe("Absent if none of the task's containers ended."),
  message: z.string().max(1024).optional().describe("The termination message, or the cause in words."),
  killed: flag("It did not fail by itself: a signal, a shutdown, an eviction or a deletion ended it."),
  deleted: flag("The pod was deleted before it had ended."),
  evicted: flag("The kubelet evicted the pod."),
  lost: flag("The container runtime lost its container, as in a reboot."),
  rejected: flag("The kubelet did not admit the pod, so nothing of it ran."),
});

const deletedPod = z.object({
  node: z.string().max(253).describe("The node's name."),
  nodeUid: z.string().max(64).describe("The node's UID."),
  uid: z.string().max(64).describe("The pod's UID."),
  role: z.enum(["check", "task", "verify"]).describe("What the pod was for."),
  try: count.describe("Which try it was, from 0."),
  createdAt: milliseconds.describe("When it was created, in Unix milliseconds."),
  started: z.boolean().describe("True if one of the task's containers started."),
  startedAt: z.int().optional().describe("When that was, by the node's clock."),
  ran: z.boolean().describe("True if one of the task's main containers started."),
  lastObstacle: z
    .object({
      reason: reasonOf<ObstacleReason>(1024).describe("In one word, such as ImagePullBackOff."),
      message: z.string().max(1024).describe("In a sentence."),
    })
    .optional()
    .describe("What kept the task from starting."),
  end: podEnd.describe("How it ended."),
});

export const MOST_DELETED_PODS = 50;

const rebootNote = z.object({
  node: z.string().max(253).describe("The node's name."),
  uid: z.string().max(64).describe("The UID of the Node that bore the claim last."),
  bootId: z.string().max(253).optional().describe("Its boot ID before the task."),
  until: milliseconds.optional().describe("Once the Node has been deleted, when we give up on it."),
});

const progress = z.object({
  begunGroups: count.describe("How many groups, from the front of the plan, this attempt has begun."),
  endedGroups: count.describe("How many of those have ended."),
  stop: cause.optional().describe("Why no further node starts in this attempt."),
  soakStartTime: time.optional().describe("When the current group began to soak."),
  turns: z.array(turn).optional().describe("Nodes whose turn it is, but which cannot start yet."),
  deletedPods: z
    .array(deletedPod)
    .max(MOST_DELETED_PODS)
    .optional()
    .describe("Pods of Running nodes that someone has deleted. They are noted here so that they can go."),
  reboots: z
    .array(rebootNote)
    .optional()
    .describe("With nodeMayReregister, the nodes that are at their task or reboot."),
  health: healthProgress.optional().describe("Where the health checks stand."),
  holdsLock: z.boolean().optional().describe("True while the run holds its lock."),
  behind: z.string().max(253).optional().describe("While the run waits for its lock, a run that is ahead of it."),
  everStarted: z.boolean().optional().describe("True once a node has started, in any attempt."),
});

export const clusterJobStatus = z
  .object({
    phase: z
      .enum(["Preparing", "Running", "Completed", "Failed"])
      .describe("Preparing until a node has started. Completed means that no node failed."),
    reason: reasonOf<RunReason>().describe("Why the run waits, completed or failed."),
    message: z.string().describe("The reason in words. It names the first failed nodes."),
    nodeGroups: z.array(nodeGroup).describe("The plan. It is made once, before any node starts."),
    currentGroup: z.string().describe("The group begun last, or the first group before any has begun."),
    currentIndex: count.describe("The index of currentGroup in the plan."),
    completedGroups: count.describe("Groups that ended with no failed node."),
    failedGroups: count.describe("Groups that ended with a failed node, or were stopped midway."),
    waitGroups: count.describe("Groups that have not begun."),
    nodeCounts: nodeCounts.describe("Selected nodes by state."),
    nodesDone: z.string().describe("Ended nodes out of all, such as 3/5, for kubectl get."),
    results: z.array(resultEntry).describe("Every selected node, in one entry for each distinct result."),
    conditions: conditions.describe(
      "Complete and Failed, as on a Job. Reconciling and Stalled, for kstatus. HookFailed if a hook has failed.",
    ),
    hooks: z.array(hookCall).max(MOST_HOOK_CALLS).describe("The latest calls of hooks."),
    attempt: count.describe("The attempt that this status describes."),
    observedGeneration: z.int().describe("The generation of the spec that this status describes."),
    startTime: time.describe("When the attempt's first node started."),
    completionTime: time.describe("When the attempt ended."),
    progress: progress.describe("What the controller must remember across a restart."),
  })
  .partial();

export type ClusterJobStatus = z.output<typeof clusterJobStatus>;
export type NodeGroup = z.output<typeof nodeGroup>;
export type Result = z.output<typeof result>;
export type ResultEntry = z.output<typeof resultEntry>;
export type NodeCounts = z.output<typeof nodeCounts>;
export type PodEnd = z.output<typeof podEnd>;
export type DeletedPod = z.output<typeof deletedPod>;
export type RebootNote = z.output<typeof rebootNote>;
export type Progress = z.output<typeof progress>;

export interface Cause<Reason extends string> {
  reason: Reason;
  message: string;
}

/** What keeps a node's task from starting or going on. */
export type Obstacle = Cause<ObstacleReason>;
