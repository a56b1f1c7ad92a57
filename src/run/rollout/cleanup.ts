import type { ClusterJob } from "../../api/cluster-job.js";
import { isReady } from "../../nodes/view.js";
import { earliest, timeoutEnd } from "../../time/instants.js";
import { requestPatch } from "../maintenance/facts.js";
import { releaseOf } from "../maintenance/release.js";
import { isFinalPhase } from "../status/conditions.js";
import { isFinal, storedResults } from "../status/results.js";
import type { Child } from "../task/child-view.js";
import type { Action } from "../task/task.js";
import { nodesClaimedBy, type Snapshot } from "./snapshot.js";

interface Cleanup {
  actions: Action[];
  wakeAt: number;
}

/**
 * Tells whether the stored status has a node's final result for an attempt. Until it has, the node's children and claim
 * must stay, because they are the only proof that the node has started.
 */
function isStoredIn(run: ClusterJob): (node: string, attempt: number) => boolean {
  if (run.metadata.deletionTimestamp) return () => true;
  const results = storedResults(run.status);
  const stored = run.status?.attempt ?? 0;
  const ended = isFinalPhase(run.status);
  return (node, attempt) => attempt < stored || (attempt === stored && (ended || isFinal(results.get(node))));
}

/**
 * Tells how soon a decision must see a child. In a large run most children are finished and stored in status, and the
 * controller saves time by leaving them out. "later" means that only our finalizer is left to remove, and that nothing
 * waits for it.
 */
export function urgencyIn(run: ClusterJob): (child: Child) => "now" | "later" | "never" {
  // A soak reads from the children which Node object the task ran on.
  if (run.spec.strategy.soakSeconds > 0 || run.metadata.deletionTimestamp) return () => "now";
  const isStored = isStoredIn(run);
  const ended = isFinalPhase(run.status);
  return ({ finished, hasResultFinalizer, deleteBy, ttlSeconds, node, attempt }) => {
    if (!finished || ttlSeconds !== undefined || !isStored(node, attempt)) return "now";
    if (!hasResultFinalizer) return "never";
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
  for (const { finished, node, deleteBy = Infinity } of children) {
    if (finished || !isReady(nodes.get(node))) continue;
    const waitEnd = timeoutEnd(deleteBy, run.spec.startTimeoutSeconds);
    if (now >= waitEnd) continue;
    stopping.add(node);
    wakeAt = Math.min(wakeAt, waitEnd);
  }
  return { nodes: [...stopping].sort(), wakeAt };
}

/** When the template's TTL removes a finished child. With the Job executor the cluster does that itself. */
function expiryOf(child: Child, { spec }: ClusterJob): number {
  if (spec.executor !== "Pod" || child.kind !== "Pod" || !child.end || child.ttlSeconds === undefined) return Infinity;
  return timeoutEnd(child.end.at, child.ttlSeconds);
}

function cleanUpChildren(children: readonly Child[], { run, now }: Snapshot): Cleanup {
  const actions: Action[] = [];
  let wakeAt = Infinity;
  const present = children.filter(({ deleteBy }) => deleteBy === undefined);
  // Delete the Job first, or it would replace its pod.
  const withLiveJob = new Set(present.flatMap(({ kind, finished, node }) => (kind === "Job" && !finished ? node : [])));
  for (const child of present) {
    if (child.kind === "Pod" && withLiveJob.has(child.node)) continue;
    const deleteAt = child.finished ? expiryOf(child, run) : now;
    if (now >= deleteAt) actions.push({ type: "delete", child });
    else wakeAt = Math.min(wakeAt, deleteAt);
  }
  for (const child of children) if (child.hasResultFinalizer) actions.push({ type: "removeFinalizer", child });
  return { actions, wakeAt };
}

/** For nodes whose result is stored: ends what could still run, removes our finalizers, and then releases the nodes. */
export function cleanUp(snapshot: Snapshot): Cleanup {
  const { run, patchRefusals, now } = snapshot;
  const isStored = isStoredIn(run);
  const children = snapshot.children.filter(({ node, attempt }) => isStored(node, attempt));
  const ofChildren = cleanUpChildren(children, snapshot);
  const claimed = nodesClaimedBy(snapshot).filter(({ name, claim }) => isStored(name, claim.attempt));
  if (claimed.length === 0) return ofChildren;

  const stopping = findStoppingTasks(children, snapshot);
  const releases = claimed
    .filter(({ name }) => !stopping.nodes.includes(name))
    .map((node) => {
      const change = releaseOf(node.claim, storedResults(run.status).get(node.name));
      return requestPatch(node, change, { patchRefusal: patchRefusals.get(node.name), now });
    });
  return {
    actions: [...ofChildren.actions, ...releases.flatMap(({ actions = [] }) => actions)],
    wakeAt: earliest(ofChildren.wakeAt, stopping.wakeAt, ...releases.map(({ wakeAt }) => wakeAt)),
  };
}
