import type { ClusterJob } from "../../api/cluster-job.js";
import { keyOf } from "../../kit/index.js";
import { attemptHasEnded } from "../status/conditions.js";

const DELIBERATE_WAITS = new Set(["Suspended", "OutsideWindow", "WaitingForLock", "Soaking", "AwaitingApproval"]);

/** Remembers when each run last moved on. A run that is new to this process counts as having just moved. */
export class ProgressClock {
  readonly #runs = new Map<string, { position: string; at: number }>();

  observe(next: ClusterJob | undefined, previous: ClusterJob | undefined): void {
    if (previous && !(next && shouldProgress(next))) this.#runs.delete(keyOf(previous.metadata));
    if (!next || !shouldProgress(next)) return;
    const key = keyOf(next.metadata);
    const position = JSON.stringify([next.spec.attempt, next.status?.nodeCounts]);
    if (this.#runs.get(key)?.position !== position) this.#runs.set(key, { position, at: Date.now() });
  }

  /** Undefined for a run that has ended or waits on purpose. */
  lastProgressOf(run: ClusterJob): number | undefined {
    return this.#runs.get(keyOf(run.metadata))?.at;
  }
}

function shouldProgress(run: ClusterJob): boolean {
  return !attemptHasEnded(run) && !DELIBERATE_WAITS.has(run.status?.reason ?? "");
}
