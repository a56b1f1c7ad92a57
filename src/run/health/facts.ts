import type { CheckState, HealthCheck } from "../../api/fields/health.js";
import type { Finding } from "../task/polls.js";
import type { SideFacts } from "../task/side-pod.js";
import type { NodeUpdate, TaskSpec } from "../task/task.js";

/** What is known about one health check in one round. */
export interface CheckFacts extends SideFacts {
  check: HealthCheck;
  task: Pick<TaskSpec, "owner" | "attempt">;
  findings: ReadonlyMap<string, Finding>;
  /** Infinity while one of the run's nodes is Running. */
  timeoutAt: number;
}

export interface CheckUpdate extends Pick<NodeUpdate, "actions" | "wakeAt"> {
  next: CheckState;
  /** When it was last seen to be unhealthy. Only a sighting after the timeout fails it, however late the controller is. */
  unhealthyAt?: number;
}
