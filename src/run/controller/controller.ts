import { ClusterJob } from "../../api/cluster-job.js";
import { ClusterJobRecord } from "../../api/cluster-job-record.js";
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
import { differsInMoreThanVersion, type NodeView } from "../../nodes/view.js";
import { attemptHasEnded } from "../status/conditions.js";
import type { Child } from "../task/child-view.js";
import { ChildCleaner } from "./child-cleaner.js";
import { RunDriver } from "./driver.js";
import { registerMetrics } from "./metrics.js";
import { WORKLOAD_KINDS } from "./poller.js";
import {
  deletedNamespaceSource,
  jobSource,
  nodeSource,
  podSource,
  runMarkedOn,
  runOf,
  type Warning,
  warningSource,
} from "./sources.js";
import { freeStrayChildren, removeStrayMarks } from "./strays.js";

function runsAffectedByNode(next: NodeView | undefined, previous: NodeView | undefined, caches: Caches): ObjectRef[] {
  if (!differsInMoreThanVersion(next, previous)) return [];
  // Only a run that has its finalizer can be waiting for a node.
  const active = [...caches.cache(ClusterJob).values()]
    .map(({ metadata }) => metadata)
    .filter(({ finalizers }) => finalizers?.includes(RUN_FINALIZER));
  const marked = runMarkedOn(next);
  return marked ? [...active, marked] : active;
}

function runsInNamespace(name: string | undefined, _previous: unknown, caches: Caches): ObjectRef[] {
  return [...caches.cache(ClusterJob).values()]
    .map(({ metadata }) => metadata)
    .filter(({ namespace }) => namespace === name);
}

function runWarnedOf(warning: Warning | undefined, _previous: unknown, caches: Caches): ObjectRef[] {
  const child = warning && (caches.cache(jobSource).get(warning.about) ?? caches.cache(podSource).get(warning.about));
  return child ? [runOf(child)] : [];
}

/** A change to a plain pod that is on its node and has not ended cannot let another node start, so it is not urgent. */
function isScheduledAndLive(child: Child | undefined): boolean {
  return (
    child?.kind === "Pod" &&
    !child.queued &&
    !child.finished &&
    child.state?.containers.length === 1 &&
    child.state.nodeName === child.node
  );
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
  const strayCleaner = new ChildCleaner();

  function runOfChild(next: Child | undefined, previous: Child | undefined): ObjectRef[] {
    const [driver, formerDriver] = [next, previous].map((child) => child && drivers.get(keyOf(runOf(child))));
    driver?.observe(next, previous);
    if (formerDriver !== driver) formerDriver?.observe(undefined, previous);
    // A busy run has its next pass within a second anyway.
    if (driver?.pace.isBusy && isScheduledAndLive(next) && (!previous || isScheduledAndLive(previous))) return [];
    return [next, previous].flatMap((child) => (child ? runOf(child) : []));
  }

  function withLockBeingTaken(rival: ClusterJob): ClusterJob {
    if (!drivers.get(keyOf(rival.metadata))?.isTakingLock) return rival;
    const progress = { begunGroups: 0, endedGroups: 0, holdsLock: true };
    // Decisions read nothing else from the status of a rival that holds the lock.
    return { ...rival, status: { progress } };
  }

  function nodesTakenOutByOthers({ metadata, spec }: ClusterJob): Set<string> {
    if (spec.maintenance?.maxUnavailable === undefined) return new Set();
    return new Set(
      [...drivers.values()].flatMap(({ runUid, takingOut }) => (runUid === metadata.uid ? [] : [...takingOut])),
    );
  }

  return defineController({
    for: ClusterJob,
    watches: [
      watch(jobSource, runOfChild),
      watch(podSource, runOfChild),
      watch(nodeSource, runsAffectedByNode),
      watch(deletedNamespaceSource, runsInNamespace),
      watch(warningSource, runWarnedOf),
    ],
    related: (next, previous, caches) =>
      rivalsOf(next ?? previous, caches).flatMap((rival) => (attemptHasEnded(rival) ? [] : rival.metadata)),
    reconcilesDeleted: true,
    // The status lists thousands of nodes.
    copyStatus: false,
    // A slow pass means a slow API server. Letting more passes start would only add to its load.
    timeoutMs: Infinity,
    metrics: registerMetrics,
    permissions: [
      { kind: ClusterJob, verbs: ["delete"] },
      { kind: Job, verbs: ["get", "create", "patch", "delete"] },
      { kind: Pod, verbs: ["get", "create", "patch", "delete"] },
      { kind: ClusterJobRecord, verbs: ["get", "list", "create", "update"] },
      ...WORKLOAD_KINDS.map((kind) => ({ kind, verbs: ["list"] })),
    ],

    async reconcile(run, context) {
      const key = keyOf(run.metadata);
      let driver = drivers.get(key);
      if (!driver || driver.runUid !== run.metadata.uid) {
        driver?.stop();
        driver = new RunDriver(run, context);
        drivers.set(key, driver);
      }
      const nextPassAt = await driver.reconcile(
        run,
        () => ({ rivals: rivalsOf(run, context).map(withLockBeingTaken), leaving: nodesTakenOutByOthers(run) }),
        context,
      );
      const wakeAt = Math.min(nextPassAt, await removeStrayMarks(run.metadata, context));
      // Looking for strays visits every child, so it waits until the run is not busy.
      if (driver.pace.isBusy) return wakeBy(wakeAt, driver.pace.busyUntil);
      return wakeBy(wakeAt, await freeStrayChildren(run.metadata, strayCleaner, context));
    },

    async gone(ref, context) {
      drivers.get(keyOf(ref))?.stop();
      drivers.delete(keyOf(ref));
      const wakeAt = await freeStrayChildren(ref, strayCleaner, context);
      return wakeBy(wakeAt, await removeStrayMarks(ref, context));
    },
  });
}

/** What is overdue may be counted from the time 0. The kit would take that for a duration, and fail the pass. */
function wakeBy(...times: number[]): { wakeAt: number } {
  return { wakeAt: Math.max(Date.now(), Math.min(...times)) };
}
