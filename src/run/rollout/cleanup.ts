import type { ClusterJob } from "../../api/cluster-job.js";
import { isReady } from "../../nodes/view.js";
import { earliest, timeoutEnd } from "../../time/instants.js";
import { removeOldProbes } from "../health/probe.js";
import { requestPatch } from "../maintenance/facts.js";
import { planRelease } from "../maintenance/release.js";
import { isDiscarded, isFinalPhase } from "../status/conditions.js";
import { isFinal, storedResults } from "../status/results.js";
import type { Child } from "../task/child-view.js";
import { endLingeringPods } from "../task/executor.js";
import { type Action, taskOf } from "../task/task.js";
import { restoreDeletedPods, storedDeletedPods } from "./state/deleted-pods.js";
import { isWithdrawn, nodesClaimedBy, type Snapshot } from "./state/snapshot.js";

interface Cleanup {
  actions: Action[];
  wakeAt: number;
}

type IsStored = (node: string, attempt: number) => boolean;

/**
 * Tells whether the stored status has a node's final result for an attempt. Until it has, the node's children and claim
 * must stay, because they are the only proof that the node has started.
 */
function isStoredIn(run: ClusterJob): IsStored {
  if (isDiscarded(run)) return () => true;
  const results = storedResults(run.status);
  const stored = run.status?.attempt ?? 0;
  const ended = isFinalPhase(run.status);
  return (node, attempt) =>
    attempt < stored || (attempt === stored && (ended || isFinal(results.get(node)) || isWithdrawn(node, run)));
}

/**
 * Tells how soon a decision must see a child. In a large run most children are finished and stored in status, and the
 * controller saves time by leaving them out. "later" means that only our finalizer is left to remove, and that nothing
 * waits for it.
 */
export function urgencyIn(run: ClusterJob): (child: Child, hasFinalizer?: boolean) => "now" | "later" | "never" {
  // A soak reads from the children which Node the task ran on, and a release reads whether the task ran at all.
  if (run.spec.maintenance || run.spec.strategy.soakSeconds > 0 || run.metadata.deletionTimestamp) return () => "now";
  const isStored = isStoredIn(run);
  const ended = isFinalPhase(run.status);
  return (child, hasFinalizer = child.hasResultFinalizer) => {
    const { finished, deleteBy, ttlSeconds, node, attempt, role } = child;
    if (!finished || role === "probe" || role === "hook" || ttlSeconds !== undefined || !isStored(node, attempt))
      return "now";
    if (!hasFinalizer) return "never";
    return ended || deleteBy ? "now" : "later";
  };
}

/**
 * The nodes on which one of these children, all given up on, may still be running. We stop waiting for a node that is
 * not Ready, since it cannot report the end, and for any node one start timeout after the pod's grace period.
 */
export function findStoppingTasks(children: readonly Child[], snapshot: Snapshot): { nodes: string[]; wakeAt: number } {
  const { run, nodes, now } = snapshot;
  const stopping = new Set<string>();
  let wakeAt = Infinity;
  for (const child of children) {
    const { finished, node, deleteBy = Infinity } = child;
    if (finished || (child.kind === "Pod" && child.end) || !isReady(nodes.get(node))) continue;
    const waitEnd = timeoutEnd(deleteBy, run.spec.startTimeoutSeconds);
    if (now >= waitEnd) continue;
    stopping.add(node);
    wakeAt = Math.min(wakeAt, waitEnd);
  }
  return { nodes: [...stopping].sort(), wakeAt };
}

/** When the template's TTL removes a finished child. With the Job executor the cluster does that itself. */
function expiryOf(child: Child, { spec }: ClusterJob): number {
  const isBare = spec.executor === "Pod" || child.role === "verify";
  if (!isBare || child.kind !== "Pod" || !child.end || child.ttlSeconds === undefined) return Infinity;
  return timeoutEnd(child.end.at, child.ttlSeconds);
}

function endChildren(children: readonly Child[], { run, now }: Snapshot): Cleanup {
  const actions: Action[] = [];
  let wakeAt = Infinity;
  const present = children.filter(({ deleteBy }) => deleteBy === undefined);
  // Delete the Job first, or it would replace its pod.
  const withLiveJob = new Set(present.flatMap(({ kind, finished, node }) => (kind === "Job" && !finished ? node : [])));
  for (const child of present) {
    if (child.kind === "Pod" && withLiveJob.has(child.node)) continue;
    // Only a container that admission added is still running. Ending the pod, unlike deleting it, keeps the task's log.
    const isLingering = child.kind === "Pod" && child.end && !child.finished && !run.metadata.deletionTimestamp;
    if (isLingering) actions.push(...endLingeringPods([child]));
    const deleteAt = child.finished || isLingering ? expiryOf(child, run) : now;
    if (now >= deleteAt) actions.push({ type: "delete", child });
    else wakeAt = Math.min(wakeAt, deleteAt);
  }
  return { actions, wakeAt };
}

/** `keep` holds the children that must keep our finalizer until a write to their node has succeeded. */
function releaseNodes(isStored: IsStored, snapshot: Snapshot): Cleanup & { keep: Set<Child> } {
  const { run, patchRefusals, now } = snapshot;
  const cleanup = { actions: [] as Action[], wakeAt: Infinity, keep: new Set<Child>() };
  const { parentUid, lockName } = taskOf(run).owner;
  const known = run.spec.maintenance ? [...snapshot.children, ...restoreDeletedPods(run, snapshot.children)] : [];
  for (const claimed of nodesClaimedBy(snapshot)) {
    // A claim that an older controller wrote lacks these two.
    const node = { ...claimed, claim: { parentUid, lockName, ...claimed.claim } };
    const all = known.filter((child) => child.node === node.name);
    const children = all.filter(({ role, attempt }) => role === "task" && attempt === node.claim.attempt);
    if (!isStored(node.name, node.claim.attempt)) {
      // Keep the pod until `taskRan` is written to the claim.
      const unnoted = children.filter((child) => child.kind === "Pod" && child.started && node.claim.taskRan === false);
      for (const child of unnoted) cleanup.keep.add(child);
      continue;
    }
    const stopping = findStoppingTasks(all, snapshot);
    const result = storedResults(run.status).get(node.name);
    const isStopping = stopping.nodes.length > 0;
    const { change, keep } = planRelease({
      node,
      maintenance: run.spec.maintenance,
      result,
      children,
      isStopping,
      now,
    });
    const request = change && requestPatch(node, change, { patchRefusal: patchRefusals.get(node.name), now });
    for (const child of keep) cleanup.keep.add(child);
    cleanup.actions.push(...(request?.actions ?? []));
    cleanup.wakeAt = earliest(cleanup.wakeAt, stopping.wakeAt, request?.wakeAt);
  }
  return cleanup;
}

/** For nodes whose result is stored: ends what could still run, removes our finalizers, and releases the nodes. */
export function cleanUp(snapshot: Snapshot): Cleanup {
  const isStored = isStoredIn(snapshot.run);
  const stored = snapshot.children.filter(({ node, attempt }) => isStored(node, attempt));
  const endings = endChildren(stored, snapshot);
  const releases = releaseNodes(isStored, snapshot);
  const remembered = storedDeletedPods(snapshot.run).flatMap(({ uid }) =>
    snapshot.children.filter((child) => child.uid === uid && !isStored(child.node, child.attempt)),
  );
  const urgencyOf = urgencyIn(snapshot.run);
  const removals = [...stored, ...remembered]
    .filter((child) => child.hasResultFinalizer && !releases.keep.has(child))
    .map((child): Action => ({ type: "removeFinalizer", child, isLastUse: urgencyOf(child, false) === "never" }));
  const { run, sidePods } = snapshot;
  const { health = {}, stop } = (!isDiscarded(run) && run.status?.progress) || {};
  const probes = removeOldProbes(sidePods, health, stop !== undefined);
  return {
    actions: [...endings.actions, ...removals, ...releases.actions, ...probes],
    wakeAt: earliest(endings.wakeAt, releases.wakeAt),
  };
}
