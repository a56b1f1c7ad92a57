import type { V1ContainerState, V1PodStatus } from "@kubernetes/client-node";
import type { Wire } from "../../kit/core/kind.js";
import type { PodView } from "./pod-view.js";
import type { Outcome } from "./scripts.js";

export type ContainerState = Wire<V1ContainerState>;
export type PodStatus = Wire<V1PodStatus>;

/** The state of a pod's first container. The other containers mirror it, but never fail or restart. */
export interface Report {
  phase: "Pending" | "Running" | "Succeeded" | "Failed";
  state: ContainerState;
  lastState?: ContainerState;
  restartCount: number;
  startTime: number;
}

/** What a kubelet reports for a container that it cannot find, or never started. */
export const UNKNOWN_END: ContainerState = {
  terminated: { exitCode: 137, reason: "ContainerStatusUnknown", message: "The container was not running" },
};

export function running(startedAt: number): ContainerState {
  return { running: { startedAt: timestamp(startedAt) } };
}

export function terminated({ exitCode, message }: Outcome, startedAt: number): ContainerState {
  const reason = exitCode === 0 ? "Completed" : "Error";
  return { terminated: { exitCode, reason, message, startedAt: timestamp(startedAt), finishedAt: timestamp() } };
}

export function podStatus(pod: PodView, { phase, state, lastState, restartCount, startTime }: Report): PodStatus {
  const ended = phase === "Succeeded" || phase === "Failed";
  const notReady = { status: "False", reason: ended ? "PodCompleted" : "ContainersNotReady" };
  // Set an empty reason when Ready, or the patch would leave the earlier reason in place.
  const readiness = { ...(state.running ? { status: "True", reason: "" } : notReady), lastTransitionTime: timestamp() };
  const succeeded = terminated({ exitCode: 0 }, startTime);
  const statusOf = (container: PodView["containers"][number], state: ContainerState) => ({
    ...container,
    imageID: "",
    ready: state.running !== undefined,
    started: state.running !== undefined,
    restartCount: 0,
    state,
  });
  return {
    phase,
    startTime: timestamp(startTime),
    conditions: [
      { type: "Initialized", status: "True", lastTransitionTime: timestamp(startTime) },
      { type: "ContainersReady", ...readiness },
      { type: "Ready", ...readiness },
    ],
    initContainerStatuses: pod.initContainers.map((container) => ({ ...statusOf(container, succeeded), ready: true })),
    containerStatuses: pod.containers.map((container, index) =>
      index === 0
        ? { ...statusOf(container, state), lastState, restartCount }
        : statusOf(container, state.terminated?.startedAt ? succeeded : state),
    ),
  };
}

function timestamp(time = Date.now()): string {
  return new Date(time).toISOString();
}
