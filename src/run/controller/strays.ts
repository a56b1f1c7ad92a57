import { ClusterJob } from "../../api/cluster-job.js";
import { type Context, keyOf, type ObjectRef } from "../../kit/index.js";
import { releaseOf } from "../maintenance/release.js";
import type { ChildCleaner } from "./child-cleaner.js";
import { belongsTo, cachedChildren } from "./child-list.js";
import { patchNode } from "./node-writer.js";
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

/** Ends the claims of a run with this name that no longer exists, as when its finalizer was removed by hand. */
export async function releaseStrayClaims(ref: ObjectRef, context: Context): Promise<void> {
  const cached = context.cache(ClusterJob).get(ref);
  const suspects = [...context.cache(nodeSource).indexed(keyOf(ref))].filter(
    ({ claim }) => claim?.runUid !== cached?.metadata.uid,
  );
  if (suspects.length === 0) return;
  const run = await context.client.find(ClusterJob, ref);
  for (const node of suspects) {
    if (node.claim && node.claim.runUid !== run?.metadata.uid)
      await patchNode(context.client, node, releaseOf(node.claim));
  }
}
