// What a pod says about the task. Only the template's own containers count: admission may have added others.

import type { Obstacle, PodEnd } from "../../api/cluster-job-status.js";
import { cutMessage, listNames } from "../status/messages.js";
import type { ContainerState, Exit, PodState } from "./pod-state.js";

export interface PodProgress {
  /** The task has ended in this pod. The pod itself lives on if a container that admission added keeps running. */
  end?: PodEnd;
  /** One of the task's containers has started, if only an init container. */
  started: boolean;
  /** When the first of them started, by the node's clock. */
  startedAt?: number;
  /** One of the task's main containers has started. */
  ran: boolean;
  /** Since when the pod has waited for one of the task's containers to start. Absent while one runs. */
  idleSince?: number;
  /** The scheduler has not looked at it yet. */
  queued: boolean;
  /** What keeps the task from running or ending, if the pod says. */
  obstacle?: Obstacle;
  /** The latest obstacle, which outlasts the pod's end. */
  lastObstacle?: Obstacle;
  /** With restartPolicy OnFailure: how often its containers were restarted, and the exit that caused the last. */
  restarts: number;
  lastCrash?: PodEnd;
}

interface Containers {
  /** The template's, less its sidecars. Those are killed at the end, so their exit codes say nothing. */
  own: ContainerState[];
  added: ContainerState[];
}

// SIGKILL, SIGTERM, and what a runtime reports for a container that it lost in a reboot.
const KILLED_EXIT_CODES = [137, 143, 255];
const SHUTDOWN_REASONS = ["Terminated", "NodeShutdown", "NodeLost"];
const EVICTION_REASONS = ["Evicted", "Preempting"];
const LOST_CONTAINER_REASONS = ["Unknown", "ContainerStatusUnknown"];

const isMain = ({ kind }: ContainerState): boolean => kind === "main";

/** Main containers first. */
function exitsOf(own: ContainerState[], pod: PodState): Exit[] {
  // A Job deletes a pod that restarts too often. Report the last crash, which is the cause, and not the kill.
  const prefersCrash = pod.deleting && pod.phase !== "Succeeded";
  return [...own.filter(isMain), ...own.filter((container) => !isMain(container))]
    .map(({ exit, lastExit }) => (prefersCrash && lastExit) || (exit ?? lastExit))
    .filter((exit) => exit !== undefined);
}

/** True if the task's containers have all exited by themselves, in a pod that also has an added main container. */
function hasTaskEndedFirst({ own, added }: Containers, pod: PodState): boolean {
  const mains = own.filter(isMain);
  const isDone = ({ started, exit }: ContainerState): boolean =>
    started && exit !== undefined && (exit.exitCode === 0 || !pod.restartsOnFailure);
  if (!added.some(isMain) || !mains.every(isDone)) return false;
  // If the kubelet ended the pod, even an exit code of 0 is no success. It says so only along with the final phase.
  return mains.every(({ exitedEarly }) => exitedEarly) || (pod.finished && (!pod.reason || pod.endedByUs));
}

/** When one of these containers last exited, or else when the pod was created. */
function lastExitAt(containers: ContainerState[], pod: PodState): number {
  return containers.reduce((latest, { exitedAt = 0 }) => Math.max(latest, exitedAt), pod.createdAt);
}

function readFailure({ own, added }: Containers, pod: PodState): PodEnd {
  const failure = { succeeded: false, at: pod.finishedAt ?? lastExitAt(own, pod), deleted: pod.deletedLive };
  const isDisrupted = pod.deletedLive || pod.disruption !== undefined;
  const culprit = added.find(({ kind, started, exit }) => kind === "init" && started && exit?.exitCode);
  if (culprit?.exit && !isDisrupted && !pod.reason) {
    const { exitCode, message = "" } = culprit.exit;
    const text = `The init container ${culprit.name}, which admission added, exited with ${exitCode}. ${message}`;
    return { ...failure, message: cutMessage(text) };
  }

  const { reason = "", message = "" } = pod.endedByUs && added.length > 0 ? {} : pod;
  const exit = exitsOf(own, pod).find(({ exitCode }) => exitCode !== 0);
  const drain = pod.evictedBy && `The drain of ClusterJob ${pod.evictedBy} evicted the pod.`;
  const deletion = pod.deleting ? "The pod was deleted." : undefined;
  const killer = exit?.reason === "Error" ? undefined : exit?.reason;
  const wasSignalled = KILLED_EXIT_CODES.includes(exit?.exitCode ?? 0) && exit?.reason !== "OOMKilled";
  const evicted = EVICTION_REASONS.includes(reason);
  // A restarted kubelet also rejects pods that were running, so we check that no container has started.
  const soundsRejected = reason.startsWith("OutOf") || message.startsWith("Pod was rejected");
  return {
    ...failure,
    exitCode: exit?.exitCode,
    message: drain || message || exit?.message || pod.disruption || deletion || killer,
    killed: isDisrupted || evicted || wasSignalled || SHUTDOWN_REASONS.includes(reason),
    evicted,
    lost: own.some(({ started, exit }) => started && LOST_CONTAINER_REASONS.includes(exit?.reason ?? "")),
    rejected: soundsRejected && !pod.containers.some(({ started }) => started),
  };
}

function readEnd(containers: Containers, pod: PodState): PodEnd | undefined {
  const endedFirst = hasTaskEndedFirst(containers, pod);
  if (!pod.finished && !endedFirst) return undefined;
  const exits = exitsOf(containers.own, pod);
  const succeeded = pod.phase === "Succeeded" || (endedFirst && exits.every(({ exitCode }) => exitCode === 0));
  if (!succeeded) return readFailure(containers, pod);
  const message = exits.find((exit) => exit.message)?.message;
  return {
    succeeded,
    at: pod.finishedAt ?? lastExitAt(containers.own, pod),
    exitCode: 0,
    message,
    deleted: pod.deletedLive,
  };
}

/** Names a container that runs on, if the task is waiting for just that. */
function readAwaitedContainer({ own, added }: Containers): Obstacle | undefined {
  const mains = own.filter(isMain);
  const reason = "WaitingForContainer";
  const running = mains.filter((container) => container.running).map(({ name }) => name);
  if (running.length > 0 && mains.some(({ exit }) => exit)) {
    return { reason, message: `A container of the template has ended, and ${listNames(running)} has not.` };
  }
  if (own.some((container) => container.running) || mains.some(({ started }) => started)) return undefined;
  const init = added.find((container) => container.kind === "init" && container.running);
  return init && { reason, message: `The init container ${init.name}, which admission added, has not ended.` };
}

/** `ownNames` are the template's containers. Without it, every container counts as the template's. */
export function readPodProgress(pod: PodState, ownNames?: ReadonlySet<string>): PodProgress {
  const isOwn = ({ name }: ContainerState): boolean => ownNames?.has(name) ?? true;
  const own = pod.containers.filter((container) => isOwn(container) && container.kind !== "sidecar");
  const containers = { own, added: pod.containers.filter((container) => !isOwn(container)) };
  // A deletion that found only added containers running did nothing to the task.
  const deletedLive = pod.deletedLive && !own.every(({ exitedBeforeDeletion }) => exitedBeforeDeletion);
  const end = readEnd(containers, { ...pod, deletedLive });
  const crash = end ? undefined : own.find(({ lastExit }) => lastExit)?.lastExit;
  const waiting = pod.containers.find(({ obstacle }) => obstacle)?.obstacle;
  const obstacle = end ? undefined : (waiting ?? pod.unscheduled ?? readAwaitedContainer(containers));
  // An init container in CrashLoopBackOff has already run, so the start timeout does not apply.
  const isActive = own.some(({ running, obstacle }) => running || obstacle?.reason === "CrashLoopBackOff");
  const idleSince = Math.max(lastExitAt(own, pod), pod.ungatedAt);
  return {
    end,
    started: own.some(({ started }) => started),
    startedAt: own.find(({ startedAt }) => startedAt)?.startedAt,
    ran: own.some((container) => isMain(container) && container.started),
    idleSince: end || isActive || pod.phase === "Running" ? undefined : idleSince,
    queued: !end && !pod.nodeName && !obstacle,
    obstacle,
    lastObstacle: pod.lastObstacle,
    restarts: end ? 0 : own.reduce((sum, { restarts }) => sum + restarts, 0),
    lastCrash: crash && {
      succeeded: false,
      at: lastExitAt(own, pod),
      exitCode: crash.exitCode,
      message: crash.message,
    },
  };
}
