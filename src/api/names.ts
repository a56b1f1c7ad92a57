export const GROUP = "cluster-batch.beer1.com";
export const VERSION = "v1alpha";

export const OPERATOR_NAME = "clusterjob";

/** On every Job and pod of a run. Its value is the run's name, shortened past 63 characters. */
export const RUN_LABEL = `${GROUP}/name`;

/** Keeps a Job or pod until its result is stored in the run's status. */
export const RESULT_FINALIZER = `${GROUP}/result`;

/** Keeps a deleted run until its tasks have ended. */
export const RUN_FINALIZER = `${GROUP}/tasks`;

/** What every Job and pod of a run records about itself. */
export const CHILD_ANNOTATIONS = {
  run: `${GROUP}/run`,
  runUid: `${GROUP}/run-uid`,
  node: `${GROUP}/node`,
  nodeUid: `${GROUP}/node-uid`,
  attempt: `${GROUP}/attempt`,
  try: `${GROUP}/try`,
  ttlSeconds: `${GROUP}/ttl-seconds`,
} as const;

/** On a run that has started, as `<name>/<uid>`. A copy that a backup tool restores has the same mark and another UID. */
export const STARTED_ANNOTATION = `${GROUP}/started`;

/** On every run that a ClusterCronJob made. Its value is that ClusterCronJob's name. */
export const CRON_LABEL = `${GROUP}/cron-job`;

/** Keeps a run until its ClusterCronJob has recorded it. */
export const CRON_FINALIZER = `${GROUP}/schedule`;

/** On a ClusterCronJob, a new value starts one run. That run records the value under the same key. */
export const TRIGGER_ANNOTATION = `${GROUP}/trigger`;

/** On a run, which tick or which trigger of its ClusterCronJob it is. */
export const SCHEDULED_AT_ANNOTATION = `${GROUP}/scheduled-at`;
export const TRIGGER_NUMBER_ANNOTATION = `${GROUP}/trigger-number`;

/** On a run, a number above that of every run that its owner had when it was made. */
export const SEQUENCE_ANNOTATION = `${GROUP}/sequence`;

/** On a ClusterCronJob, a copy of `status.lastHandledTrigger`. Backup tools restore annotations, but not always status. */
export const HANDLED_TRIGGER_ANNOTATION = `${GROUP}/handled-trigger`;

/** On a run, which parts of its template came from flags of `clusterjob run`, so that `retry -f` can keep them. */
export const TASK_FLAGS_ANNOTATION = `${GROUP}/task-flags`;

/** On a run that the command line holds suspended until it has stored the run's payload. */
export const AWAITS_PAYLOAD_ANNOTATION = `${GROUP}/awaits-payload`;

/** Who created or steered the object with the command line, and when. See notes.ts. */
export const NOTES_ANNOTATION = `${GROUP}/notes`;

/** On a node that a run is maintaining: which run, at which step, and what it must remember. */
export const CLAIM_ANNOTATION = `${GROUP}/maintenance`;

/** On a node that a run left cordoned, saying why. */
export const LEFT_CORDONED_ANNOTATION = `${GROUP}/left-cordoned`;

/** On a node whose run was cut short while it waited for the node's reboot. */
export const REBOOT_PENDING_ANNOTATION = `${GROUP}/reboot-pending`;

/** On a node: which of the keys for autoscalers and load balancers a run has set, and so may remove. */
export const GUARDS_ANNOTATION = `${GROUP}/guards`;

/** Our writes to nodes are recorded under this name in `managedFields`. That is how we tell our cordons from others'. */
export const NODE_FIELD_MANAGER = "clusterjob-maintenance";

/** On a task's pod that a drain is about to evict: the draining run, as `<namespace>/<name>`. */
export const EVICTED_BY_ANNOTATION = `${GROUP}/evicted-by`;

/** On a Job. A new value wakes the cluster's Job controller. A cached Job that has it is no older than that write. */
export const NUDGE_ANNOTATION = `${GROUP}/nudge`;

/** The scheduling gate on a Job's pods, since the cluster's Job controller may make one too many. See once-gate.ts. */
export const ONCE_GATE = `${GROUP}/once`;

/** On a Job's pod: when that gate was lifted. The start timeout counts from then. */
export const UNGATED_ANNOTATION = `${GROUP}/ungated`;

/** On every run that a NodeSetup made. Its value is that NodeSetup's name. */
export const SETUP_LABEL = `${GROUP}/node-setup`;

/** Keeps a run until its results are on its nodes, and a NodeSetup until that is so for all its runs. */
export const SETUP_FINALIZER = `${GROUP}/setup`;

/** On a NodeSetup's run: its lane and revision. */
export const SETUP_RUN_ANNOTATION = `${GROUP}/setup-run`;

/** On a NodeSetup's run: which Node objects it is meant for. See pinned-nodes.ts. */
export const PINNED_NODES_ANNOTATION = `${GROUP}/pinned-nodes`;

/** On a rollout whose NodeSetup has a newer revision. It starts no more nodes. */
export const SUPERSEDED_ANNOTATION = `${GROUP}/superseded-by`;

/** On a NodeSetup, a new value lets failed nodes run again, and a stopped rollout go on. */
export const RETRY_ANNOTATION = `${GROUP}/retry`;

/** A NodeSetup's label and annotation on a node have the prefix `<name>.<namespace>.` and then this. */
export const SETUP_DOMAIN = `setup.${GROUP}`;
export const SETUP_FIELD_MANAGER = "clusterjob-setup";

const RUN_MARKS = new Set([
  AWAITS_PAYLOAD_ANNOTATION,
  CRON_LABEL,
  NOTES_ANNOTATION,
  PINNED_NODES_ANNOTATION,
  SETUP_LABEL,
  SETUP_RUN_ANNOTATION,
  SUPERSEDED_ANNOTATION,
  SCHEDULED_AT_ANNOTATION,
  SEQUENCE_ANNOTATION,
  STARTED_ANNOTATION,
  TASK_FLAGS_ANNOTATION,
  TRIGGER_ANNOTATION,
  TRIGGER_NUMBER_ANNOTATION,
]);

/** Drops the labels or annotations that record one run's own history. They would be false on a copy of that run. */
export function withoutRunMarks(entries: Record<string, string> = {}): Record<string, string> {
  return Object.fromEntries(Object.entries(entries).filter(([key]) => !RUN_MARKS.has(key)));
}

/** Of a ClusterCronJob or a NodeSetup. It leaves room for what the names of their runs add. */
export const MAX_OWNER_NAME = 52;

export const OWNER_NAME_RULE = {
  rule: `size(self.metadata.name) <= ${MAX_OWNER_NAME}`,
  message: `metadata.name is too long: use at most ${MAX_OWNER_NAME} characters`,
};
