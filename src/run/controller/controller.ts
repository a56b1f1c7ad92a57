import { isDeepStrictEqual } from "node:util";
import { ClusterJob } from "../../api/cluster-job.js";
import { RUN_FINALIZER } from "../../api/names.js";
import {
  type Caches,
  type Controller,
  defineController,
  Job,
  keyOf,
  type ObjectRef,
  Pod,
  watch,
} from "../../kit/index.js";
import type { NodeView } from "../../nodes/view.js";
import { attemptHasEnded } from "../status/conditions.js";
import type { Child } from "../task/child-view.js";
import { ChildCleaner } from "./child-cleaner.js";
import { RunDriver } from "./driver.js";
import { registerMetrics } from "./metrics.js";
import { releaseStrayClaims, releaseStrays } from "./ownership.js";
import { claimantOf, jobSource, nodeSource, podSource, runOf, type Warning, warningSource } from "./sources.js";

function runsAffectedByNode(next: NodeView | undefined, previous: NodeView | undefined, caches: Caches): ObjectRef[] {
  if (isDeepStrictEqual({ ...next, version: "" }, { ...previous, version: "" })) return [];
  // A run keeps its finalizer for exactly as long as it has business with nodes.
  const busy = [...caches.cache(ClusterJob).values()]
    .map(({ metadata }) => metadata)
    .filter(({ finalizers }) => finalizers?.includes(RUN_FINALIZER));
  return next?.claim ? [...busy, claimantOf(next.claim)] : busy;
}

function runWarnedOf(warning: Warning | undefined, _previous: unknown, caches: Caches): ObjectRef[] {
  const child = warning && (caches.cache(jobSource).get(warning.about) ?? caches.cache(podSource).get(warning.about));
  return child ? [runOf(child)] : [];
}

/** A pod that has its node and has not ended. No other node's start hangs on a change to it. */
function isOnItsWay(child: Child | undefined): boolean {
  return child?.kind === "Pod" && !child.queued && !child.finished;
}

function rivalsOf(run: ClusterJob | undefined, caches: Caches): ClusterJob[] {
  if (!run?.spec.lockName) return [];
  return [...caches.cache(ClusterJob).values()].filter(
    ({ metadata, spec }) =>
      spec.lockName === run.spec.lockName &&
      metadata.namespace === run.metadata.namespace &&
      metadata.uid !== run.metadata.uid,
  );
}

export function clusterJobController(): Controller {
  const drivers = new Map<string, RunDriver>();
  const strayJanitor = new ChildCleaner();

  function runOfChild(next: Child | undefined, previous: Child | undefined): ObjectRef[] {
    const [driver, formerDriver] = [next, previous].map((child) => child && drivers.get(keyOf(runOf(child))));
    driver?.observe(next, previous);
    if (formerDriver !== driver) formerDriver?.observe(undefined, previous);
    // A busy run is due back within a second anyway.
    if (driver && Date.now() < driver.busyUntil && isOnItsWay(next) && (!previous || isOnItsWay(previous))) return [];
    return [next, previous].flatMap((child) => (child ? runOf(child) : []));
  }

  function withClaim(rival: ClusterJob): ClusterJob {
    if (!drivers.get(keyOf(rival.metadata))?.claimsLock) return rival;
    const progress = { begunGroups: 0, endedGroups: 0, holdsLock: true };
    // Nothing else of a holder's status is read.
    return { ...rival, status: { progress } };
  }

  return defineController({
    for: ClusterJob,
    watches: [
      watch(jobSource, runOfChild),
      watch(podSource, runOfChild),
      watch(nodeSource, runsAffectedByNode),
      watch(warningSource, runWarnedOf),
    ],
    related: (next, previous, caches) =>
      rivalsOf(next ?? previous, caches).flatMap((rival) => (attemptHasEnded(rival) ? [] : rival.metadata)),
    reconcilesDeleted: true,
    metrics: registerMetrics,
    permissions: [
      { kind: ClusterJob, verbs: ["delete"] },
      { kind: Job, verbs: ["get", "create", "patch", "delete"] },
      { kind: Pod, verbs: ["get", "create", "patch", "delete"] },
    ],

    async reconcile(run, context) {
      const key = keyOf(run.metadata);
      let driver = drivers.get(key);
      if (driver?.runUid !== run.metadata.uid) {
        driver = new RunDriver(run.metadata.uid, context);
        drivers.set(key, driver);
      }
      const wakeAt = await driver.reconcile(run, () => rivalsOf(run, context).map(withClaim), context);
      await releaseStrayClaims(run.metadata, context);
      // Finding strays takes a look at every child.
      if (Date.now() < driver.busyUntil) return { wakeAt: Math.min(wakeAt, driver.busyUntil) };
      return { wakeAt: Math.min(wakeAt, await releaseStrays(run.metadata, strayJanitor, context)) };
    },

    async gone(ref, context) {
      drivers.delete(keyOf(ref));
      const wakeAt = await releaseStrays(ref, strayJanitor, context);
      await releaseStrayClaims(ref, context);
      return { wakeAt };
    },
  });
}
