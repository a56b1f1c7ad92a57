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
import { SECOND } from "../../time/instants.js";
import { holdsLock, waitsOn } from "../rollout/lock.js";
import { storedResults } from "../status/results.js";
import type { Child } from "../task/child-view.js";
import { BulkSender } from "./actions/bulk-sender.js";
import { ChildCleaner } from "./actions/child-cleaner.js";
import { WORKLOAD_KINDS } from "./actions/poller.js";
import { RunDriver } from "./driver.js";
import { FreshNodes } from "./fresh-nodes.js";
import { registerMetrics } from "./metrics.js";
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

function dependsOnNode(run: ClusterJob, node: string): boolean {
  const { metadata, spec, status } = run;
  // Only a run that has its finalizer can be waiting for a node.
  if (!metadata.finalizers?.includes(RUN_FINALIZER)) return false;
  if (!status?.nodeGroups) return status?.progress?.behind === undefined;
  // maxUnavailable and drains look at nodes outside the plan, and any node's reboot can keep a lock from being taken.
  if (spec.maintenance || (spec.lockName && !holdsLock(run))) return true;
  return storedResults(status).has(node);
}

function runsAffectedByNode(next: NodeView | undefined, previous: NodeView | undefined, caches: Caches): ObjectRef[] {
  const node = next ?? previous;
  if (!node || !differsInMoreThanVersion(next, previous)) return [];
  const active = [...caches.cache(ClusterJob).values()]
    .filter((run) => dependsOnNode(run, node.name))
    .map(({ metadata }) => metadata);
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

function runsWaitingOn(run: ClusterJob | undefined, caches: Caches): ObjectRef[] {
  const now = Date.now();
  return rivalsOf(run, caches).flatMap((rival) => (run && waitsOn(rival, run, now) ? rival.metadata : []));
}

export function clusterJobController(): Controller {
  const drivers = new Map<string, RunDriver>();
  const sender = new BulkSender();
  const strayCleaner = new ChildCleaner(sender);
  const freshNodes = new FreshNodes();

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
      watch(nodeSource, (next, previous, caches) => {
        if (previous) freshNodes.noteReplaced(previous);
        return runsAffectedByNode(next, previous, caches);
      }),
      watch(deletedNamespaceSource, runsInNamespace),
      watch(warningSource, runWarnedOf),
    ],
    related: (next, previous, caches) => runsWaitingOn(next ?? previous, caches),
    // The client bounds the load, and a run whose requests hang must not hold a worker that others need.
    concurrency: Infinity,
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
        driver = new RunDriver(run, context, freshNodes, sender);
        drivers.set(key, driver);
      }
      let lookAgainAt = Infinity;
      const others = () => {
        const stored = rivalsOf(run, context);
        const rivals = stored.map(withLockBeingTaken);
        // No watch event follows if a rival fails to store that it has taken the lock.
        if (rivals.some((rival, index) => rival !== stored[index])) lookAgainAt = Date.now() + SECOND;
        return { rivals, leaving: nodesTakenOutByOthers(run) };
      };
      const nextPassAt = await driver.reconcile(run, others, context);
      // Other runs count these nodes until a pass finds them in the cache, and no node wakes a run that has ended.
      if (driver.takingOut.size > 0) lookAgainAt = Date.now() + SECOND;
      const wakeAt = Math.min(nextPassAt, lookAgainAt, await removeStrayMarks(run.metadata, context));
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
