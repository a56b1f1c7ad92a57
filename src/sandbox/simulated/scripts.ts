import type { ServerResponse } from "node:http";
import type { Pod } from "../../kit/core/builtins.js";
import type { Stored } from "../../kit/core/kind.js";

export interface Outcome {
  exitCode: number;
  /** The container's termination message. */
  message?: string;
  /** What the container printed. It appears when the container ends, in a sandbox that has `logs: true`. */
  log?: string;
}

/** Why a container cannot start, such as ImagePullBackOff. */
export interface Obstacle {
  reason: string;
  message?: string;
  /** The node does not admit the pod, which fails at once with this reason. */
  rejects?: boolean;
}

/** Simulates a container. `signal` aborts when the pod is told to stop, and the result is then ignored. */
export type TaskScript = (pod: Stored<Pod>, signal: AbortSignal) => Outcome | Promise<Outcome>;
export type StartScript = (pod: Stored<Pod>) => Obstacle | undefined;
export type StopScript = (pod: Stored<Pod>) => Outcome | Promise<Outcome>;

/** The API server asks a node for a container's log. */
export interface LogRequest {
  node: string;
  pod: string;
  container: string;
  /** Such as `follow` and `tailLines`. */
  query: URLSearchParams;
  response: ServerResponse;
  /** The bytes that `serve` would send. With `follow`, it waits for the container's end. */
  body(): Promise<Buffer>;
  /** Answers as a healthy node does. */
  serve(): Promise<void>;
}

/** Calls `serve`, or writes to `response` itself. If it does neither, the request stalls. */
export type LogScript = (request: LogRequest) => unknown;

/** Each kind of script, by namespace. */
export interface Scripts {
  task: Map<string, TaskScript>;
  start: Map<string, StartScript>;
  stop: Map<string, StopScript>;
  logs: Map<string, LogScript>;
  /** By namespace, and then by the container's name. */
  containers: Map<string, Map<string, TaskScript>>;
}

/** One start of a task. Times are epoch milliseconds. */
export interface Execution {
  node: string;
  namespace: string;
  pod: string;
  labels: Record<string, string>;
  startedAt: number;
  endedAt?: number;
  exitCode?: number;
}

/** A script that throws counts as a program that crashed. */
export async function outcomeOf(script: () => Outcome | Promise<Outcome>): Promise<Outcome> {
  try {
    const { exitCode, message, log } = await script();
    return { exitCode, message, log };
  } catch (error) {
    return { exitCode: 1, message: String(error) };
  }
}
