import type { V1ContainerState, V1PodStatus } from "@kubernetes/client-node";
import type { Wire } from "../../kit/core/kind.js";
import type { PodView } from "./pod-view.js";
import type { Outcome } from "./scripts.js";

export type ContainerState = Wire<V1ContainerState>;
export type PodStatus = Wire<V1PodStatus>;

/** Times are by the node's clock. */
export interface Report {
  phase: "Pending" | "Running" | "Succeeded" | "Failed";
  /** The container that runs the task. `state`, `lastState` and `restartCount` are its own. */
  task?: string;
  state: ContainerState;
  lastState?: ContainerState;
  restartCount: number;
  /** The containers that run a script of their own. The rest mirror the task, but never fail or restart. */
  others: ReadonlyMap<string, ContainerState>;
  startTime: number;
  now: number;
}

/** What a kubelet reports for a container that it cannot find, or never started. */
export const UNKNOWN_END: ContainerState = {
  terminated: { exitCode: 137, reason: "ContainerStatusUnknown", message: "The container was not running" },
};

export const INITIALIZING: ContainerState = { waiting: { reason: "PodInitializing" } };

export function running(startedAt: number): ContainerState {
  return { running: { startedAt: timestamp(startedAt) } };
}

export function terminated({ exitCode, message }: Outcome, startedAt: number, finishedAt: number): ContainerState {
  const reason = exitCode === 0 ? "Completed" : "Error";
  const times = { startedAt: timestamp(startedAt), finishedAt: timestamp(finishedAt) };
  return { terminated: { exitCode, reason, message, ...times } };
}

export function podStatus(pod: PodView, report: Report): PodStatus {
  const { phase, task, state, lastState, restartCount, others, startTime, now } = report;
  const ended = phase === "Succeeded" || phase === "Failed";
  const notReady = { status: "False", reason: ended ? "PodCompleted" : "ContainersNotReady" };
  // Set an empty reason when Ready, or the patch would leave the earlier reason in place.
  const ready = { status: "True", reason: "" };
  const readiness = { ...(state.running ? ready : notReady), lastTransitionTime: timestamp(now) };
  const mirrored = state.terminated?.startedAt ? terminated({ exitCode: 0 }, startTime, now) : state;
  const statusOf = (container: PodView["containers"][number], state: ContainerState) => ({
    ...container,
    imageID: "",
    ready: state.running !== undefined,
    started: state.running !== undefined,
    restartCount: 0,
    state,
  });
  let initialized = true;
  const initContainerStatuses = pod.initContainers.map((container) => {
    const own = others.get(container.name) ?? terminated({ exitCode: 0 }, startTime, startTime);
    const state = initialized ? own : INITIALIZING;
    initialized = state.terminated?.exitCode === 0;
    return { ...statusOf(container, state), ready: initialized };
  });
  return {
    phase,
    startTime: timestamp(startTime),
    conditions: [
      { type: "Initialized", status: initialized ? "True" : "False", lastTransitionTime: timestamp(startTime) },
      { type: "ContainersReady", ...readiness },
      { type: "Ready", ...readiness },
    ],
    initContainerStatuses,
    containerStatuses: pod.containers.map((container) =>
      container.name === task
        ? { ...statusOf(container, state), lastState, restartCount }
        : statusOf(container, others.get(container.name) ?? mirrored),
    ),
  };
}

function timestamp(time: number): string {
  return new Date(time).toISOString();
}
