import { Counter, Histogram } from "prom-client";
import type { ClusterJob } from "../../api/cluster-job.js";
import type { ClusterJobStatus } from "../../api/cluster-job-status.js";
import type { ReconcileContext } from "../../kit/index.js";
import type { EndedNode } from "../records/ended-nodes.js";
import type { Decision } from "../rollout/decide.js";
import { eventsBetween } from "../status/events.js";
import { routinePause, urgentPause } from "./pace.js";

/** Of all runs in this process. */
export const statusBytesWritten = new Counter({
  name: "clusterjob_status_written_bytes_total",
  help: "Bytes of ClusterJob status written.",
  registers: [],
});

export const nodeDuration = new Histogram({
  name: "clusterjob_node_duration_seconds",
  help: "From the creation of a node's first Job or pod to the node's result.",
  labelNames: ["state"],
  buckets: [2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 14_400],
  registers: [],
});

/** Writes the status of one run, and paces those writes. */
export class StatusWriter {
  #last = { at: 0, bytes: 0, inARow: 0 };

  /** The earliest time for the next write. */
  dueAt({ metadata, status }: ClusterJob, actionsWait: boolean): number {
    const urgent = actionsWait || metadata.generation !== status?.observedGeneration;
    if (urgent) this.#last.inARow = 0;
    return this.#last.at + (urgent ? urgentPause(this.#last) : routinePause(this.#last));
  }

  async write(
    run: ClusterJob,
    status: ClusterJobStatus,
    { warning, ended }: Pick<Decision, "warning"> & { ended: readonly EndedNode[] },
    context: ReconcileContext<ClusterJob>,
  ): Promise<void> {
    if (!(await context.writeStatus(status))) return;
    const bytes = JSON.stringify(status).length;
    this.#last = { at: Date.now(), bytes, inARow: this.#last.inARow + 1 };
    statusBytesWritten.inc(bytes);
    for (const { result, seconds } of ended)
      if (seconds !== undefined) nodeDuration.observe({ state: result.state }, seconds);
    for (const event of [...(warning ? [warning] : []), ...eventsBetween(run.status, status)]) {
      context.record(event);
      context.log.info({ reason: event.reason }, event.message);
    }
  }
}
