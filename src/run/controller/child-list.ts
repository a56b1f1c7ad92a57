import type { ClusterJob } from "../../api/cluster-job.js";
import { type Caches, keyOf, type ObjectRef } from "../../kit/index.js";
import { urgencyIn } from "../rollout/cleanup.js";
import { belongsTo, type Child } from "../task/child-view.js";
import { jobSource, podSource } from "./sources.js";

/** The Jobs and pods whose annotations name a run of this name. Some may be copies, or belong to an earlier such run. */
export function cachedChildren(run: ObjectRef, caches: Caches): Child[] {
  const key = keyOf(run);
  return [...caches.cache(jobSource).indexed(key), ...caches.cache(podSource).indexed(key)];
}

/** Finds the children that a decision needs, without going through all of a large run's children on every pass. */
export class ChildList {
  /** The urgent children when this version of the run was first seen, and those that have changed since. */
  #shortList?: { run: ClusterJob; byUid: Map<string, Child> };

  add(child: Child): void {
    this.#shortList?.byUid.set(child.uid, child);
  }

  remove(child: Child): void {
    this.#shortList?.byUid.delete(child.uid);
  }

  /** The urgent children, and those whose clean-up can wait. */
  withWorkLeft(run: ClusterJob, caches: Caches): Child[] {
    this.#shortList = undefined;
    const urgencyOf = urgencyIn(run);
    return cachedChildren(run.metadata, caches).filter(
      (child) => belongsTo(child, run) && urgencyOf(child) !== "never",
    );
  }

  urgent(run: ClusterJob, caches: Caches): Child[] {
    const urgencyOf = urgencyIn(run);
    const isUrgent = (child: Child): boolean => belongsTo(child, run) && urgencyOf(child) === "now";
    if (this.#shortList?.run !== run) {
      const urgent = cachedChildren(run.metadata, caches).filter(isUrgent);
      this.#shortList = { run, byUid: new Map(urgent.map((child) => [child.uid, child])) };
    }
    return [...this.#shortList.byUid.values()].filter(isUrgent);
  }
}
