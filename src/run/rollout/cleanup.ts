import type { ClusterJob } from "../../api/cluster-job.js";
import { isReady } from "../../nodes/view.js";
import { timeoutEnd } from "../../time/instants.js";
import { nodesClaimedBy, releaseOf } from "../maintenance/release.js";
import { isFinalPhase } from "../status/conditions.js";
import { isFinal, storedResults } from "../status/results.js";
import type { Child } from "../task/child-view.js";
import { type Decision, wakeBy } from "./decision.js";
import type { Snapshot } from "./snapshot.js";

/** Whether status has no more use for a child or a claim. Only what is stored counts: they prove that a node started. */
function settledTest(run: ClusterJob): (node: string, attempt: number) => boolean {
  if (run.metadata.deletionTimestamp) return () => true;
  const results = storedResults(run.status);
  const stored = run.status?.attempt ?? 0;
  const ended = isFinalPhase(run.status);
  return (node, attempt) => attempt < stored || (attempt === stored && (ended || isFinal(results.get(node))));
}

/**
 * Whether there is nothing to do about a child. In a large run that is so for most of them.
 * A release costs the API server about as much as a start, so a busy run puts off those that nobody waits for.
 */
export function spentTest(run: ClusterJob, isBusy: boolean): (child: Child) => boolean {
  // A soak asks them which node the task ran on.
  if (run.spec.strategy.soakSeconds > 0 || run.metadata.deletionTimestamp) return () => false;
  const isSettled = settledTest(run);
  const releasesWait = isBusy && !isFinalPhase(run.status);
  return ({ finished, hasResultFinalizer, deleteBy, ttlSeconds, node, attempt }) =>
    finished &&
    (!hasResultFinalizer || (releasesWait && !deleteBy)) &&
    ttlSeconds === undefined &&
    isSettled(node, attempt);
}

export function withoutSpentChildren(snapshot: Snapshot, decision: Decision): Snapshot {
  const { run, children, busyUntil, now } = snapshot;
  if (now < busyUntil) wakeBy(decision, busyUntil);
  const isSpent = spentTest(run, now < busyUntil);
  return { ...snapshot, children: children.filter((child) => !isSpent(child)) };
}

/** When to delete a pod for the template's TTL. With the Job executor the cluster does that. */
function expiryOf(child: Child, { run }: Snapshot): number {
  if (run.spec.executor !== "Pod" || child.kind !== "Pod" || !child.end || child.ttlSeconds === undefined)
    return Infinity;
  return timeoutEnd(child.end.at, child.ttlSeconds);
}

/** Ends the settled children that could still run something, lets go of them all, and then of their nodes. */
export function cleanUp(snapshot: Snapshot, decision: Decision): void {
  const results = storedResults(snapshot.run.status);
  const isSettled = settledTest(snapshot.run);
  const settled = snapshot.children.filter(({ node, attempt }) => isSettled(node, attempt));
  const present = settled.filter(({ deleteBy }) => deleteBy === undefined);
  // A Job would replace a pod that is deleted before it is.
  const withLiveJob = new Set(present.flatMap(({ kind, finished, node }) => (kind === "Job" && !finished ? node : [])));
  for (const child of present) {
    if (child.kind === "Pod" && withLiveJob.has(child.node)) continue;
    const deleteAt = child.finished ? expiryOf(child, snapshot) : snapshot.now;
    if (snapshot.now >= deleteAt) decision.actions.push({ type: "delete", child });
    else wakeBy(decision, deleteAt);
  }
  for (const child of settled) if (child.hasResultFinalizer) decision.actions.push({ type: "release", child });

  const claimed = nodesClaimedBy(snapshot).filter(({ name, claim }) => isSettled(name, claim.attempt));
  const stopping = claimed.length > 0 ? tasksStopping(settled, snapshot, decision) : [];
  for (const node of claimed.filter(({ name }) => !stopping.includes(name))) {
    const { retryAt = 0 } = snapshot.nodeRefusals.get(node.name) ?? {};
    if (snapshot.now < retryAt) wakeBy(decision, retryAt);
    else decision.actions.push({ type: "patchNode", node, change: releaseOf(node.claim, results.get(node.name)) });
  }
}

/**
 * The nodes on which one of these children, all given up on, may still be running.
 * A node that is not Ready cannot report the end, and one that does not report it gets the start timeout.
 */
export function tasksStopping(children: readonly Child[], { run, nodes, now }: Snapshot, decision: Decision): string[] {
  const stopping = new Set<string>();
  for (const { finished, node, deleteBy = Infinity } of children) {
    if (finished || !isReady(nodes.get(node))) continue;
    const patienceEnd = timeoutEnd(deleteBy, run.spec.startTimeoutSeconds);
    if (now >= patienceEnd) continue;
    stopping.add(node);
    wakeBy(decision, patienceEnd);
  }
  return [...stopping].sort();
}
