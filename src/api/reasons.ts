// Every reason that ClusterJob writes to status or to an Event. `npm run generate` copies these tables into
// docs/reference.md. Other programs match on the names, so never rename or remove one.

interface Wait {
  /** The user asked for this wait, so the alert for stalled runs ignores it. */
  onPurpose: boolean;
  /** Its length has nothing to do with how fast the nodes are, so estimates of the time left ignore it. */
  openEnded: boolean;
  description: string;
}

/** Why an active run starts no node for now. */
export const WAIT_REASONS = {
  Restored: {
    onPurpose: false,
    openEnded: true,
    description:
      "The run is a copy of one that had started, as from a backup, and has no status. Restore its status, or run every node again with `clusterjob resume`.",
  },
  Suspended: { onPurpose: true, openEnded: true, description: "`suspend` is true." },
  OutsideWindow: { onPurpose: true, openEnded: true, description: "None of `windows` is open." },
  WaitingForLock: {
    onPurpose: true,
    openEnded: true,
    description:
      "Another run holds `lockName`, an older run is about to take it, or a reboot from an earlier holder is pending.",
  },
  Soaking: { onPurpose: true, openEnded: false, description: "A group has ended less than `soakSeconds` ago." },
  AwaitingApproval: {
    onPurpose: true,
    openEnded: true,
    description: "The next group needs a higher `approvedGroupCount`.",
  },
  WaitingForHealth: {
    onPurpose: true,
    openEnded: false,
    description: "One of `healthChecks` has not passed yet. The message says what is unhealthy.",
  },
  TooManyUnavailable: {
    onPurpose: false,
    openEnded: true,
    description:
      "Taking out another node would exceed `maintenance.maxUnavailable`. The message names the nodes that are out.",
  },
  WaitingForNode: {
    onPurpose: false,
    openEnded: false,
    description:
      "A node cannot start, its earlier task has not stopped, or it cannot be uncordoned. The message says which.",
  },
  WaitingForApiServer: {
    onPurpose: false,
    openEnded: false,
    description:
      "The API server takes more than 5 seconds to create the run's Jobs or pods, as when an admission webhook hangs.",
  },
} satisfies Record<string, Wait>;

/** Why a run starts no more nodes in this attempt. It fails once its running nodes have ended. */
export const STOP_REASONS = {
  Cancelled: "`cancel` was set, or a NodeSetup's run was deleted.",
  DeadlineExceeded: "The run's `activeDeadlineSeconds` passed.",
  NamespaceDeleted: "The run's namespace is being deleted.",
  Misplaced: "Admission sent a pod to another node than its own. No failure strategy lets the run go on.",
  Superseded: "The run's NodeSetup has a newer revision.",
  InvalidSpec: "A window has an unknown time zone, or the template's node affinity is invalid.",
  CanaryFailed: "A canary node failed, or all of them were skipped.",
  FailureLimitReached: "With `failureStrategy: exit`, more than `maxFailures` nodes failed.",
  HealthCheckFailed: "A health check did not pass within its `timeoutSeconds`. No failure strategy lets the run go on.",
  PlanTooLarge: "The plan and its results would not fit in the ClusterJob.",
  NoMatchingNodes: "No node was selected, or every selected node was skipped.",
};

/** How a run ended that was not stopped. */
export const END_REASONS = {
  AllNodesSucceeded: "Completed. Every node succeeded.",
  CompletedWithSkips: "Completed. No node failed, and some were skipped.",
  NodesFailed: "Failed. Every group ran, and some nodes failed.",
};

export const FAILURE_REASONS = {
  TaskFailed: "The task failed more often than `backoffLimit` allows. A deleted or evicted pod counts as a failed try.",
  DeadlineExceeded: "The `activeDeadlineSeconds` of the template, or of the run, passed.",
  StartTimeout:
    "No container started within `startTimeoutSeconds`. The message gives the cause, such as the image, the scheduler, a quota or Pod Security. Time spent waiting for other nodes does not count.",
  Rejected: "The API server refused the Job or pod as invalid, or admission removed one of the task's containers.",
  Misplaced: "Admission sent the pod to another node. The message names that node.",
  NodeNotReady:
    "The node stayed not Ready for `startTimeoutSeconds` at its turn, or for `unreachableTimeoutSeconds` while its task ran.",
  NodeDeleted: "The node was deleted or recreated while its task ran.",
  Deleted: "Someone deleted the Job, or the run's claim on the node, before the task ended.",
  UnhealthyAfterRun: "The node was not Ready, had `NetworkUnavailable`, or was gone, when its group's soak ended.",
  Cancelled: "`cancel` was set while the node was Running.",
  NamespaceDeleted: "The run's namespace was deleted while the node was Running.",
  CheckFailed: "The maintenance check ended with neither exit code 0 nor 1.",
  DrainFailed: "The node could not be drained. The message names the pods or volumes.",
  Uncordoned: "Someone uncordoned the node after its drain, and before its task started.",
  RebootTimeout: "The node was not Ready with a new boot ID within `awaitReboot.timeoutSeconds`.",
  VerifyFailed: "The task succeeded, but `verify` did not exit 0 within its `timeoutSeconds`.",
};

export const SKIP_REASONS = {
  SkippedByUser: "The node is in `skipNodes`. If it had failed, the message says how.",
  NodeNotFound: "No node has this name from `nodeNames`.",
  UntoleratedTaint: "The node has a taint that the template does not tolerate.",
  NoLongerSelected: "The node no longer matched the selection at its turn, or its NodeSetup took it out of the run.",
  NodeNotReady: "The node was not Ready at its turn, and `unreadyNodePolicy` is `Skip`.",
  NodeDeleted: "The node was deleted before its turn. With `deletedNodePolicy: Skip`, also later.",
};

export const SUCCESS_REASONS = {
  NotNeeded: "The maintenance check exited with 1, so the task did not run.",
};

/** The steps of maintenance. A node's claim stores the current one under this name. */
export const STEP_REASONS = {
  Checking: "The maintenance check is running.",
  LeavingLoadBalancers:
    "The node is marked for removal from external load balancers, and `delaySeconds` has not passed.",
  Draining: "The node is cordoned, and its pods are being evicted.",
  RunningTask: "The task of a maintenance run is running.",
  Verifying: "The task has succeeded, and `verify` has not yet. Runs without maintenance have this step too.",
};

/** What a Waiting or Running node waits for. */
export const OBSTACLE_REASONS = {
  NodeNotReady: "The node is not Ready.",
  EarlierPodRunning: "A pod of an earlier attempt is still running on the node.",
  Claimed: "Another run is maintaining the node.",
  RebootPending: "A run that was cut short has left a reboot pending on the node.",
  WaitingForPods: "A pod that matches `maintenance.waitForPods` runs on the node.",
  Paused: "The node has passed its maintenance check, and the run is now suspended or outside its windows.",
  TooManyUnavailable: "Taking the node out would exceed `maintenance.maxUnavailable`.",
  CannotPatchNode: "The API server refused the write that claims the node.",
  FailedCreate: "The API server refused the Job or pod. The create is tried again.",
  Queued:
    "The Job or pod waits for the cluster's Job controller or scheduler, or for our scheduling gate to be lifted.",
  JobSuspended: "Something, such as a queueing system, has suspended the Job.",
  WaitingForContainer: "The task waits for the container that the message names to end.",
  BackOff: "The task failed, and waits for its next try.",
  Terminating: "The Job or pod is being deleted.",
  Rebooting: "The task has ended, and the node has not come back from its reboot yet.",
};

/** The reason of a ClusterCronJob's Stalled condition. */
export const STALL_REASONS = {
  InvalidSchedule: "The schedule or its time zone cannot be used.",
};

/** Where a NodeSetup stands. While its rollout waits, it shows that run's reason instead. */
export const SETUP_REASONS = {
  UpToDate: "Ready. Every selected node has the current revision.",
  UpToDateWithSkips:
    "Ready. The only nodes that lack it are in skipNodes, or have a taint that the task does not tolerate.",
  NoMatchingNodes: "Ready. No node is selected.",
  SettingUpNodes: "New or rebooted nodes are running the task.",
  RollingOut: "A rollout is bringing the other nodes to the current revision.",
  WaitingForNode: "The nodes that are left are not Ready, or are new and have another taint.",
  Suspended: "`suspend` is true, and some nodes are behind.",
  CannotPatchNode: "The API server refused a write to a node. It is tried again.",
  FailedCreate: "The API server refused a run. It is tried again.",
  FailedUpdate: "The API server refused an edit of an active run, which goes on as it was. It is tried again.",
  InvalidSpec: "Stalled. The task's node affinity is invalid.",
  RolloutStopped: "Stalled. The rollout stopped or was deleted. It goes on after a retry, or with a new revision.",
  NodesFailed: "Stalled. Some nodes failed. They run again after a retry, or with a new revision.",
};

/** Events with a reason of their own. A run also records an Event for each new wait or stop, under that reason. */
export const EVENT_REASONS = {
  GroupStarted: "A group began.",
  GroupEnded: "A group ended.",
  NodeFailed: "Nodes failed. The message names them.",
  Completed: "The run completed.",
  Failed: "The run failed.",
  HookFailed: "A hook could not start, or failed three times.",
  UnknownGroupLabel: "No selected node has the label `groupLabel`, so all of them form one group.",
  CleanupFailed:
    "A Job or pod could not be ended, deleted, or freed of our finalizer or scheduling gate. It is tried again.",
  RecordFailed: "A page of the run's record could not be written. The run goes on, and the write is tried again.",
  ReconcileFailed: "The controller hit an error, such as a refused status write. It tries again.",
  NewRevision: "A NodeSetup has a new current revision.",
  RevisionStable: "A NodeSetup has a new stable revision.",
  RolloutStopped: "A NodeSetup's rollout stopped.",
  RunCreated: "A ClusterCronJob or NodeSetup created a run.",
  FailedCreate: "A ClusterCronJob or NodeSetup could not create its run. It tries again.",
  FailedUpdate: "A NodeSetup could not edit or delete one of its runs. It tries again.",
  RunReplaced: "A ClusterCronJob deleted an active run, under `concurrencyPolicy: Replace`.",
  InvalidSchedule: "A ClusterCronJob became stalled.",
  TickMissed: "A tick could not start within `startingDeadlineSeconds`.",
  TriggerDropped: "A trigger came while a run was active, under `concurrencyPolicy: Forbid`.",
};

export type WaitReason = keyof typeof WAIT_REASONS;
export type StopReason = keyof typeof STOP_REASONS;
export type RunReason = WaitReason | StopReason | keyof typeof END_REASONS;

export type SetupReason = keyof typeof SETUP_REASONS | WaitReason;

export type FailureReason = keyof typeof FAILURE_REASONS;
export type SkipReason = keyof typeof SKIP_REASONS;
export type StepName = keyof typeof STEP_REASONS;

/** Kubernetes' own reasons, which status passes on as they are. These are examples: any word may arrive. */
type KubernetesReason = "ImagePullBackOff" | "CrashLoopBackOff" | "Unschedulable" | "SchedulingGated" | "FailedMount";
export type ObstacleReason = keyof typeof OBSTACLE_REASONS | KubernetesReason;

export type NodeReason = FailureReason | SkipReason | keyof typeof SUCCESS_REASONS | StepName | ObstacleReason;
export type EventReason = keyof typeof EVENT_REASONS | RunReason;

/** Marks a reason that was read from a pod or from one of Kubernetes' Events. */
export function kubernetesReason(reason: string): ObstacleReason {
  return reason as KubernetesReason;
}

/** What is known about a reason, if it is a wait. */
export function waitInfo(reason: string | undefined): Wait | undefined {
  return reason && Object.hasOwn(WAIT_REASONS, reason) ? WAIT_REASONS[reason as WaitReason] : undefined;
}
