import type { ClusterJob } from "../../api/cluster-job.js";
import { CHILD_ANNOTATIONS, NUDGE_ANNOTATION, RESULT_FINALIZER } from "../../api/names.js";
import type { Job, Pod, Stored } from "../../kit/index.js";
import { parseTime } from "../../time/instants.js";
import { type ChildIdentity, childName, readIdentity } from "./child-identity.js";
import { type PodProgress, readPodProgress } from "./pod-progress.js";
import { type PodState, readPodState } from "./pod-state.js";

interface ChildView extends ChildIdentity {
  namespace: string;
  name: string;
  uid: string;
  nodeUid: string;
  /** False for a copy that someone made: it has our annotations, but the wrong name or owner. */
  genuine: boolean;
  /** It has lost its owner reference to the run. */
  orphaned: boolean;
  hasResultFinalizer: boolean;
  /** It will run nothing more. */
  finished: boolean;
  ttlSeconds?: number;
  createdAt: number;
  /** When this version of it reached the controller. */
  seenAt: number;
  /** Once it is being deleted, the end of its grace period. */
  deleteBy?: number;
}

export interface JobView extends ChildView {
  kind: "Job";
  /** From its Complete or Failed condition: nothing else about a Job is final. */
  outcome?: { succeeded: boolean; ranPastDeadline: boolean; message: string };
  /** How many pods the Job controller knows of, how many of them it wants to go on, and how many have ended. */
  knownPods: number;
  activePods: number;
  endedPods: number;
  suspended: boolean;
  /** When it was last suspended or resumed. */
  suspendedAt?: number;
  nudge?: string;
}

export interface PodView extends ChildView, PodProgress {
  kind: "Pod";
  /** Absent for a deleted pod that only status remembers. */
  state?: PodState;
}

/** What decisions need of a run's Job or pod. */
export type Child = JobView | PodView;

/** Whether the child is a pod that is bound to another node than the one it is meant for. */
export function isElsewhere(child: Child): boolean {
  return child.kind === "Pod" && (child.state?.nodeName ?? child.node) !== child.node;
}

function viewChild(
  { metadata }: Stored<Job | Pod>,
  identity: ChildIdentity,
  seenAt: number,
  finished: boolean,
): ChildView {
  const { run, runUid, node, attempt, role } = identity;
  const ttlSeconds = metadata.annotations?.[CHILD_ANNOTATIONS.ttlSeconds];
  const name = childName(identity);
  const owner = metadata.ownerReferences?.find(({ controller }) => controller);
  // When a Job is deleted without its pods, they lose the owner reference but keep this label.
  const job = owner?.kind === "Job" ? owner.name : metadata.labels?.["batch.kubernetes.io/job-name"];
  // Without a spread, which would make each of a large run's views several times slower to build, and larger.
  return {
    run,
    runUid,
    node,
    attempt,
    role,
    try: identity.try,
    finished,
    namespace: metadata.namespace ?? "",
    name: metadata.name,
    uid: metadata.uid,
    nodeUid: metadata.annotations?.[CHILD_ANNOTATIONS.nodeUid] ?? "",
    genuine:
      metadata.name === name ? !owner || owner.uid === identity.runUid : job === name && metadata.name.startsWith(name),
    orphaned: metadata.name === name && !owner,
    hasResultFinalizer: metadata.finalizers?.includes(RESULT_FINALIZER) ?? false,
    ttlSeconds: ttlSeconds ? Number(ttlSeconds) : undefined,
    createdAt: parseTime(metadata.creationTimestamp),
    seenAt,
    deleteBy: parseTime(metadata.deletionTimestamp),
  };
}

export function viewJob(job: Stored<Job>, seenAt: number): JobView {
  const { conditions, active = 0, terminating = 0, succeeded = 0, failed = 0, ...status } = job.status ?? {};
  const final = conditions?.find(({ type, status }) => status === "True" && (type === "Complete" || type === "Failed"));
  const uncounted = Object.values(status.uncountedTerminatedPods ?? {}).flat().length;
  const endedPods = succeeded + failed + uncounted;
  return {
    kind: "Job",
    ...viewChild(job, readIdentity(job.metadata.annotations), seenAt, final !== undefined),
    outcome: final && {
      succeeded: final.type === "Complete",
      ranPastDeadline: final.reason === "DeadlineExceeded",
      message: final.message ?? "",
    },
    knownPods: active + terminating + endedPods,
    activePods: active,
    endedPods,
    suspended: job.spec?.suspend === true,
    suspendedAt: parseTime(conditions?.find(({ type }) => type === "Suspended")?.lastTransitionTime),
    nudge: job.metadata.annotations?.[NUDGE_ANNOTATION],
  };
}

export function viewPod(pod: Stored<Pod>, seenAt: number, previous?: Child): PodView {
  const identity = readIdentity(pod.metadata.annotations);
  const state = readPodState(pod, identity.node, seenAt, previous?.kind === "Pod" ? previous.state : undefined);
  const view = viewChild(pod, identity, seenAt, state.finished);
  return Object.assign(view, readPodProgress(state), { kind: "Pod" as const, state });
}

export function belongsTo(child: Child, run: ClusterJob | undefined): boolean {
  if (!child.genuine || child.runUid !== run?.metadata.uid) return false;
  // Deleting a run ends its tasks, even with --cascade=orphan.
  return !child.orphaned || run.metadata.deletionTimestamp !== undefined;
}
