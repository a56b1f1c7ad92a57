import type { Obstacle } from "../../api/cluster-job-status.js";
import { kubernetesReason } from "../../api/reasons.js";
import type { Pod, Stored } from "../../kit/index.js";
import { parseTime, SECOND } from "../../time/instants.js";
import { cutMessage } from "../status/messages.js";

export interface PodEnd {
  succeeded: boolean;
  at: number;
  /** Absent if no container ended, as when the pod was deleted before it ran. */
  exitCode?: number;
  message?: string;
  /** It did not fail by itself: a signal, a shutdown, an eviction or a deletion ended it. */
  killed?: boolean;
  /** It was deleted before it had ended. */
  deleted?: boolean;
  /** The kubelet did not admit it, so nothing of it ran. */
  rejected?: boolean;
}

export interface PodProgress {
  end?: PodEnd;
  /** When its first container started, by the node's clock. */
  startedAt?: number;
  /** One of its main containers is known to have started. */
  ran: boolean;
  /** Since when the pod has waited for a container to start. Absent while one runs. */
  idleSince?: number;
  /** The scheduler has not looked at it yet. */
  queued: boolean;
  /** What keeps it from running, if the pod says. */
  obstacle?: Obstacle;
  /** With restartPolicy OnFailure: how often its containers were restarted, and the exit that caused the last. */
  restarts: number;
  lastCrash?: PodEnd;
}

type ContainerStatus = NonNullable<NonNullable<Pod["status"]>["containerStatuses"]>[number];
type Exit = NonNullable<NonNullable<ContainerStatus["state"]>["terminated"]>;

// SIGKILL, SIGTERM, and what a runtime reports for a container that it lost in a reboot.
const KILLED_EXIT_CODES = [137, 143, 255];
const SHUTDOWN_REASONS = ["Terminated", "NodeShutdown", "NodeLost"];

const ORDINARY_WAITS = new Set(["ContainerCreating", "PodInitializing"]);

/** The containers that make up the task. A sidecar is killed at the end, and its exit code says nothing. */
function taskContainers({ spec, status }: Pod): ContainerStatus[] {
  const isSidecar = ({ name }: ContainerStatus): boolean =>
    spec?.initContainers?.some((container) => container.name === name && container.restartPolicy === "Always") ?? false;
  return [...(status?.containerStatuses ?? []), ...(status?.initContainerStatuses ?? []).filter((c) => !isSidecar(c))];
}

function hasStarted({ state, lastState, containerID }: ContainerStatus): boolean {
  // The kubelet also gives this reason to a container that was still waiting when its pod ended.
  const exited = state?.terminated && state.terminated.reason !== "ContainerStatusUnknown";
  return Boolean(containerID || state?.running || exited || lastState?.terminated);
}

/** A restarted kubelet also rejects pods that were running, so we check that no container has started. */
function isRejected({ reason = "", message = "", ...status }: NonNullable<Pod["status"]> = {}): boolean {
  const containers = [...(status.initContainerStatuses ?? []), ...(status.containerStatuses ?? [])];
  return (reason.startsWith("OutOf") || message.startsWith("Pod was rejected")) && !containers.some(hasStarted);
}

function readEnd({ metadata, spec, status }: Stored<Pod>, exits: Exit[], lastChange: number): PodEnd | undefined {
  if (status?.phase === "Succeeded") {
    const message = cutMessage(exits.find((exit) => exit.message)?.message);
    return { succeeded: true, at: lastChange, exitCode: 0, message };
  }
  // No kubelet will ever report on a pod that was deleted before it had a node.
  const abandoned = metadata.deletionTimestamp !== undefined && !spec?.nodeName;
  if (status?.phase !== "Failed" && !abandoned) return undefined;

  const exit = exits.find(({ exitCode }) => exitCode !== 0);
  const disruption = status?.conditions?.find(({ type }) => type === "DisruptionTarget")?.message;
  const deletion = metadata.deletionTimestamp && "The pod was deleted.";
  // A container that was lost in a reboot or an eviction has no time of its end.
  const at = Math.max(lastChange, ...(status?.conditions ?? []).map((each) => parseTime(each.lastTransitionTime) ?? 0));
  const killer = exit?.reason === "Error" ? undefined : exit?.reason;
  const message = cutMessage(status?.message || exit?.message || disruption || deletion || killer);
  const deletedAt =
    (parseTime(metadata.deletionTimestamp) ?? Infinity) - (metadata.deletionGracePeriodSeconds ?? 0) * SECOND;
  const deleted = deletedAt <= (parseTime(exit?.finishedAt) ?? (metadata.deletionTimestamp ? Infinity : at));
  const rejected = isRejected(status);
  const killed =
    deleted ||
    status?.conditions?.some(({ type }) => type === "DisruptionTarget") ||
    SHUTDOWN_REASONS.includes(status?.reason ?? "") ||
    (KILLED_EXIT_CODES.includes(exit?.exitCode ?? 0) && exit?.reason !== "OOMKilled");
  return { succeeded: false, at, exitCode: exit?.exitCode, message, killed, deleted, rejected };
}

function readObstacle({ status }: Pod): Obstacle | undefined {
  const unscheduled = status?.conditions?.find(({ type, status }) => type === "PodScheduled" && status === "False");
  const waiting = [...(status?.initContainerStatuses ?? []), ...(status?.containerStatuses ?? [])]
    .map(({ state }) => state?.waiting)
    .find((waiting) => waiting?.reason && !ORDINARY_WAITS.has(waiting.reason));
  const { reason, message } = waiting ?? unscheduled ?? {};
  return reason ? { reason: kubernetesReason(reason), message: cutMessage(message) ?? "" } : undefined;
}

export function readPodProgress(pod: Stored<Pod>): PodProgress {
  const containers = taskContainers(pod);
  // A Job deletes a pod that restarts too often. Report the last crash, which is the cause, and not the kill.
  const isDeleted = pod.metadata.deletionTimestamp !== undefined && pod.status?.phase !== "Succeeded";
  const exits = containers.flatMap(
    ({ state, lastState }) =>
      (isDeleted && lastState?.terminated) || (state?.terminated ?? lastState?.terminated ?? []),
  );
  const lastChange = Math.max(
    parseTime(pod.metadata.creationTimestamp),
    ...exits.map(({ finishedAt }) => parseTime(finishedAt) ?? 0),
  );
  const end = readEnd(pod, exits, lastChange);
  const starts = containers.flatMap(({ state }) => parseTime((state?.running ?? state?.terminated)?.startedAt) || []);
  const startedAt = starts.length > 0 ? Math.min(...starts) : undefined;
  const ran =
    pod.status?.containerStatuses?.some(hasStarted) ?? ["Running", "Succeeded"].includes(pod.status?.phase ?? "");
  if (end) return { end, ran, startedAt, queued: false, restarts: 0 };

  const obstacle = readObstacle(pod);
  const running = pod.status?.phase === "Running" || containers.some(({ state }) => state?.running);
  const crash = containers.find(({ lastState }) => lastState?.terminated)?.lastState?.terminated;
  return {
    ran,
    startedAt,
    obstacle,
    queued: !pod.spec?.nodeName && !obstacle,
    // An init container in CrashLoopBackOff has already run, so the start timeout does not apply.
    idleSince: running || obstacle?.reason === "CrashLoopBackOff" ? undefined : lastChange,
    restarts: containers.reduce((sum, { restartCount }) => sum + restartCount, 0),
    lastCrash: crash && {
      succeeded: false,
      at: lastChange,
      exitCode: crash.exitCode,
      message: cutMessage(crash.message),
    },
  };
}
