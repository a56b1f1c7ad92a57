import { ClusterJob } from "../../api/cluster-job.js";
import { type Context, isOvertaken, keyOf, type ObjectRef } from "../../kit/index.js";
import { isClaimed, isClaimedBy } from "../../nodes/view.js";
import { earliest, SECOND } from "../../time/instants.js";
import { releaseWithoutRun, removalOfStaleMarks } from "../maintenance/release.js";
import { belongsTo } from "../task/child-view.js";
import type { ChildCleaner } from "./actions/child-cleaner.js";
import { explainRefusal, patchNode } from "./actions/node-writer.js";
import { cachedChildren } from "./child-list.js";
import { nodeSource } from "./sources.js";

/** Removes our finalizer from children that belong to no run. Resolves with the time to call it again. */
export async function freeStrayChildren(ref: ObjectRef, cleaner: ChildCleaner, context: Context): Promise<number> {
  const cached = context.cache(ClusterJob).get(ref);
  const suspects = cachedChildren(ref, context).filter(
    (child) => child.hasResultFinalizer && !belongsTo(child, cached),
  );
  if (suspects.length === 0) return Infinity;
  // Ask the API server first. The cache may not show their run yet, and removing a finalizer cannot be undone.
  const run = ref.name ? await context.client.find(ClusterJob, ref) : undefined;
  const strays = suspects.filter((child) => !belongsTo(child, run));
  const { wakeAt } = await cleaner.clean(
    strays.map((child) => ({ type: "removeFinalizer", child })),
    context,
  );
  return wakeAt;
}

const RETRY_AFTER = 5 * SECOND;

/**
 * Removes what runs of this name have left on nodes: the claim of one that no longer exists, as when its finalizer was
 * removed by hand, and marks that are no longer true. Resolves with the time to call it again.
 */
export async function removeStrayMarks(ref: ObjectRef, { cache, client, log }: Context): Promise<number> {
  const cachedUid = cache(ClusterJob).get(ref)?.metadata.uid;
  const nodes = [...cache(nodeSource).indexed(keyOf(ref))].filter(
    (node) => !cachedUid || !isClaimedBy(node, cachedUid),
  );
  // The cache may not show a claim's run yet.
  const run = nodes.some(isClaimed) ? await client.find(ClusterJob, ref) : undefined;
  let wakeAt = Infinity;
  for (const node of nodes) {
    if (run && isClaimedBy(node, run.metadata.uid)) continue;
    const change = isClaimed(node) ? releaseWithoutRun(node, Date.now()) : removalOfStaleMarks(node, Date.now());
    try {
      if (change) await patchNode(client, node, change);
      else wakeAt = earliest(wakeAt, node.pendingReboot?.until);
    } catch (error) {
      if (!isOvertaken(error)) log.warn({ node: node.name, error: explainRefusal(error) }, "cannot tidy up a node");
      wakeAt = earliest(wakeAt, Date.now() + RETRY_AFTER);
    }
  }
  return wakeAt;
}
