import type { ClusterJob } from "../../../api/cluster-job.js";
import { waitInfo } from "../../../api/reasons.js";
import { countsOf, phaseOf } from "../wording.js";

/** Estimates the time left from how fast nodes have ended so far. */
export class TimeLeft {
  #last?: { at: number; left: number; working: boolean };
  #workedMs = 0;
  #workedAtLastEnd = 0;
  #ended = 0;

  /** Returns the milliseconds left, or undefined if there is too little data. */
  observe(run: ClusterJob, now: number): number | undefined {
    const { waiting, running } = countsOf(run);
    const { phase, reason } = phaseOf(run);
    const left = waiting + running;
    if (this.#last?.working) {
      this.#workedMs += now - this.#last.at;
      if (left < this.#last.left) {
        this.#ended += this.#last.left - left;
        this.#workedAtLastEnd = this.#workedMs;
      }
    }
    const working = phase === "Running" && !waitInfo(reason)?.openEnded && !run.status?.progress?.stop;
    this.#last = { at: now, left, working };
    if (!working || this.#ended === 0) return undefined;
    const estimate = (left * this.#workedAtLastEnd) / this.#ended - (this.#workedMs - this.#workedAtLastEnd);
    return estimate >= 1000 ? estimate : undefined;
  }
}
