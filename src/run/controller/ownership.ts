import { ClusterJob } from "../../api/cluster-job.js";
import type { Caches, Context } from "../../kit/index.js";
import { keyOf, type ObjectRef } from "../../kit/index.js";
import { releaseOf } from "../maintenance/release.js";
import type { Child } from "../task/child-view.js";
import type { ChildCleaner } from "./child-cleaner.js";
import { patchNode } from "./node-writer.js";
import { jobSource, nodeSource, podSource } from "./sources.js";

/** The Jobs and pods that say they are of a run with this name. */
export function cachedChildren(run: ObjectRef, caches: Caches): Child[] {
  const key = keyOf(run);
  return [...caches.cache(jobSource).indexed(key), ...caches.cache(podSource).indexed(key)];
}

export function belongsTo(child: Child, run: ClusterJob | undefined): boolean {
  if (!child.genuine || child.runUid !== run?.metadata.uid) return false;
  // Deleting a run ends its tasks, even with --cascade=orphan.
  return !child.orphaned || run.metadata.deletionTimestamp !== undefined;
}

/** Lets go of the children that no run will claim. Resolves with the time to come back at. */
export async function releaseStrays(ref: ObjectRef, janitor: ChildCleaner, context: Context): Promise<number> {
  const cached = context.cache(ClusterJob).get(ref);
  const suspects = cachedChildren(ref, context).filter(
    (child) => child.hasResultFinalizer && !belongsTo(child, cached),
  );
  if (suspects.length === 0) return Infinity;
  // The cache may be yet to show their run, and a finalizer cannot be put back in time.
  const run = ref.name ? await context.client.find(ClusterJob, ref) : undefined;
  const strays = suspects.filter((child) => !belongsTo(child, run));
  const { wakeAt } = await janitor.work(
    strays.map((child) => ({ type: "release", child })),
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
