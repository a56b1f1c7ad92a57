import type { ClusterJob } from "../../api/cluster-job.js";
import type { Caches } from "../../kit/index.js";
import { spentTest } from "../rollout/cleanup.js";
import type { Child } from "../task/child-view.js";
import { belongsTo, cachedChildren } from "./ownership.js";

/** The children that claim a run's name. While the run is busy, the spent ones are looked at once per version of it. */
export class ChildList {
  #kept?: { run: ClusterJob; byUid: Map<string, Child> };

  add(child: Child): void {
    this.#kept?.byUid.set(child.uid, child);
  }

  remove(child: Child): void {
    this.#kept?.byUid.delete(child.uid);
  }

  of(run: ClusterJob, isBusy: boolean, caches: Caches): Child[] {
    if (!isBusy) {
      this.#kept = undefined;
      return cachedChildren(run.metadata, caches);
    }
    if (this.#kept?.run !== run) {
      const isSpent = spentTest(run, isBusy);
      const unspent = cachedChildren(run.metadata, caches).filter(
        (child) => !(belongsTo(child, run) && isSpent(child)),
      );
      this.#kept = { run, byUid: new Map(unspent.map((child) => [child.uid, child])) };
    }
    return [...this.#kept.byUid.values()];
  }
}
