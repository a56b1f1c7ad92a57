// The few facts of a pod that we keep in memory. No time in here comes from a node's clock, except `startedAt`.

import type { Obstacle } from "../../api/cluster-job-status.js";
import { EVICTED_BY_ANNOTATION, ONCE_GATE, UNGATED_ANNOTATION } from "../../api/names.js";
import { kubernetesReason } from "../../api/reasons.js";
import type { Pod, Stored } from "../../kit/index.js";
import { type Placement, requiredTerms } from "../../nodes/selection.js";
import { parseTime, SECOND } from "../../time/instants.js";
import { cutMessage } from "../status/messages.js";

/** We end a pod by setting its activeDeadlineSeconds to this. Unlike a deletion, that keeps its log. */
export const ENDING_DEADLINE_SECONDS = 1;

export interface Exit {
  exitCode: number;
  reason?: string;
  message?: string;
}

export interface ContainerState {
  name: string;
  /** A sidecar is an init container with restartPolicy Always. */
  kind: "main" | "init" | "sidecar";
  started: boolean;
  /** By the node's clock. */
  startedAt?: number;
  running: boolean;
  exit?: Exit;
  /** When it last exited. */
  exitedAt?: number;
  /** It exited while another main container ran on, so it was not the kubelet that ended it along with the pod. */
  exitedEarly: boolean;
  /** We saw its exit while the pod was not yet being deleted. */
  exitedBeforeDeletion: boolean;
  /** The exit before its last restart. */
  lastExit?: Exit;
  restarts: number;
  /** Why it is waiting, unless that is ordinary. */
  obstacle?: Obstacle;
}

export interface PodState {
  /** Init containers first. */
  containers: ContainerState[];
  phase?: string;
  /** Set if the kubelet itself rejected or ended the pod. */
  reason?: string;
  message?: string;
  /** Why the pod was evicted or preempted, if it was. */
  disruption?: string;
  /** The run whose drain asked for its eviction. */
  evictedBy?: string;
  nodeName?: string;
  /** Where the pod may run. It is set only if admission has replaced the affinity that pins it to its node. */
  unpinned?: Placement;
  unscheduled?: Obstacle;
  /** Whose scheduling gate holds it back. "ours" if there are both. */
  gate?: "ours" | "theirs";
  /** When it last lost a scheduling gate, or 0. For someone else's gate, that is known only if we saw it go. */
  ungatedAt: number;
  /** Its Job's status does not count it as ended yet. */
  uncounted: boolean;
  /** Its index in an Indexed Job. */
  index?: string;
  /** The latest obstacle. The kubelet erases it when it ends a pod that never started. */
  lastObstacle?: Obstacle;
  restartsOnFailure: boolean;
  endedByUs: boolean;
  deleting: boolean;
  /** It was deleted before it had ended. */
  deletedLive: boolean;
  /** It will run nothing more. */
  finished: boolean;
  createdAt: number;
  finishedAt?: number;
}

type Status = NonNullable<Pod["status"]>;
type ContainerStatus = NonNullable<Status["containerStatuses"]>[number];

const JOB_TRACKING_FINALIZER = "batch.kubernetes.io/job-tracking";

const ORDINARY_WAITS = new Set(["ContainerCreating", "PodInitializing"]);

function readObstacle({ reason, message }: { reason?: string; message?: string } = {}): Obstacle | undefined {
  if (!reason || ORDINARY_WAITS.has(reason)) return undefined;
  return { reason: kubernetesReason(reason), message: cutMessage(message) ?? "" };
}

function readExit(exit: Exit | undefined): Exit | undefined {
  return exit && { exitCode: exit.exitCode, reason: exit.reason, message: cutMessage(exit.message) };
}

function hasStarted({ state, lastState, containerID }: ContainerStatus): boolean {
  // The kubelet also gives this reason to a container that was still waiting when its pod ended.
  const exited = state?.terminated && state.terminated.reason !== "ContainerStatusUnknown";
  return Boolean(containerID || state?.running || exited || lastState?.terminated);
}

function readContainers({ metadata, spec, status = {} }: Pod, storedAt: number, previous?: PodState): ContainerState[] {
  const goesOn = !status.reason && (status.containerStatuses ?? []).some(({ state }) => !state?.terminated);
  const read = (name: string, kind: ContainerState["kind"]): ContainerState => {
    const statuses = kind === "main" ? status.containerStatuses : status.initContainerStatuses;
    const own = statuses?.find((each) => each.name === name);
    const { running, terminated, waiting } = own?.state ?? {};
    // A restarted kubelet may reject a running pod, and then erases the signs that it ran. Keep the ones we saw.
    const before = previous?.containers.find((each) => each.name === name);
    const phaseSaysStarted = status.phase === "Running" || status.phase === "Succeeded";
    const restarts = own?.restartCount ?? 0;
    const hasNewExit = restarts + (terminated ? 1 : 0) > (before?.restarts ?? 0) + (before?.exit ? 1 : 0);
    return {
      name,
      exitedAt: hasNewExit ? storedAt : before?.exitedAt,
      exitedEarly: terminated !== undefined && (goesOn || before?.exitedEarly === true),
      exitedBeforeDeletion:
        terminated !== undefined && (!metadata?.deletionTimestamp || before?.exitedBeforeDeletion === true),
      kind,
      started: before?.started || (own ? hasStarted(own) : phaseSaysStarted),
      startedAt: parseTime((running ?? terminated)?.startedAt) || before?.startedAt,
      running: running !== undefined,
      exit: readExit(terminated),
      lastExit: readExit(own?.lastState?.terminated),
      restarts,
      obstacle: readObstacle(waiting),
    };
  };
  return [
    ...(spec?.initContainers ?? []).map(({ name, restartPolicy }) =>
      read(name, restartPolicy === "Always" ? "sidecar" : "init"),
    ),
    ...(spec?.containers ?? []).map(({ name }) => read(name, "main")),
  ];
}

function readUnpinned({ spec }: Pod, node: string): Placement | undefined {
  const terms = requiredTerms(spec);
  const isPinned = terms?.every(({ matchFields }) =>
    matchFields?.some(({ operator, values }) => operator === "In" && values?.[0] === node),
  );
  return isPinned ? undefined : { nodeSelector: spec?.nodeSelector, terms };
}

function readGate({ spec }: Pod): PodState["gate"] {
  if (!spec?.schedulingGates?.length) return undefined;
  return spec.schedulingGates.some(({ name }) => name === ONCE_GATE) ? "ours" : "theirs";
}

function readUnscheduled({ status }: Pod, gate: PodState["gate"]): Obstacle | undefined {
  const condition = status?.conditions?.find((each) => each.type === "PodScheduled" && each.status === "False");
  // This reason outlasts the gates, until the scheduler gets to the pod.
  return condition?.reason === "SchedulingGated" && gate !== "theirs" ? undefined : readObstacle(condition);
}

/** When the API server stored the pod's last status, by its own clock. */
function statusStoredAt({ metadata }: Stored<Pod>): number | undefined {
  const writes = metadata.managedFields?.filter(({ subresource }) => subresource === "status") ?? [];
  return Math.max(0, ...writes.map(({ time }) => parseTime(time) ?? 0)) || undefined;
}

function wasDeletedLive({ metadata }: Stored<Pod>, finishedAt: number, previous?: PodState): boolean {
  if (!metadata.deletionTimestamp) return false;
  if (previous?.finished || previous?.deletedLive) return previous.deletedLive;
  return parseTime(metadata.deletionTimestamp) - (metadata.deletionGracePeriodSeconds ?? 0) * SECOND <= finishedAt;
}

/** `node` is the node that the pod is meant for, and `previous` the state of the pod's version before this one. */
export function readPodState(pod: Stored<Pod>, node: string, seenAt: number, previous?: PodState): PodState {
  const { metadata, spec, status = {} } = pod;
  const storedAt = statusStoredAt(pod) ?? seenAt;
  const containers = readContainers(pod, storedAt, previous);
  const deleting = metadata.deletionTimestamp !== undefined;
  // No kubelet will ever report on a pod that was deleted before it had a node.
  const isAbandoned = deleting && !spec?.nodeName;
  const finished = status.phase === "Succeeded" || status.phase === "Failed" || isAbandoned;
  const finishedAt = finished ? (previous?.finishedAt ?? storedAt) : undefined;
  const disruption = status.conditions?.find(({ type }) => type === "DisruptionTarget");
  const gate = readGate(pod);
  const weLiftedAt = parseTime(metadata.annotations?.[UNGATED_ANNOTATION]) || 0;
  const theyLiftedAt = previous?.gate === "theirs" && !gate ? seenAt : 0;
  const unscheduled = readUnscheduled(pod, gate);
  return {
    containers,
    phase: status.phase,
    reason: status.reason,
    message: cutMessage(status.message),
    disruption: disruption && (cutMessage(disruption.message) ?? ""),
    evictedBy: disruption && cutMessage(metadata.annotations?.[EVICTED_BY_ANNOTATION]),
    nodeName: spec?.nodeName,
    unpinned: readUnpinned(pod, node),
    unscheduled,
    gate,
    ungatedAt: Math.max(previous?.ungatedAt ?? 0, weLiftedAt, theyLiftedAt),
    uncounted: metadata.finalizers?.includes(JOB_TRACKING_FINALIZER) ?? false,
    index: metadata.annotations?.["batch.kubernetes.io/job-completion-index"],
    lastObstacle: containers.find(({ obstacle }) => obstacle)?.obstacle ?? unscheduled ?? previous?.lastObstacle,
    restartsOnFailure: spec?.restartPolicy === "OnFailure",
    endedByUs: spec?.activeDeadlineSeconds === ENDING_DEADLINE_SECONDS,
    deleting,
    deletedLive: wasDeletedLive(pod, (isAbandoned ? undefined : finishedAt) ?? Infinity, previous),
    finished,
    createdAt: parseTime(metadata.creationTimestamp),
    finishedAt,
  };
}
