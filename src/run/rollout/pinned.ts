// What a run does in addition when a NodeSetup has pinned it to its nodes.

import { pinsOf } from "../../api/pinned-nodes.js";
import { isReady } from "../../nodes/view.js";
import { skipped } from "../status/results.js";
import { type Rollout, recordUpdate } from "./state/rollout.js";

/** A NodeSetup waits for this before it gives such a node to another run. */
export function skipUnpinnedNodes(rollout: Rollout): void {
  for (const [node, { uid }] of pinsOf(rollout.snapshot.run) ?? []) {
    if (uid !== "" || rollout.results.get(node)?.state !== "Waiting") continue;
    recordUpdate(
      node,
      { result: skipped("NoLongerSelected", "Its NodeSetup took the node out of this run.") },
      rollout,
    );
  }
}

/** A NodeSetup keeps a failed node's label if its task never began. When in doubt, it did. */
export function noteFailuresBeforeTask(rollout: Rollout): void {
  const { snapshot, updates, children, claimed } = rollout;
  if (!pinsOf(snapshot.run)) return;
  for (const [node, update] of updates) {
    const { result } = update;
    if (result.state !== "Failed" || result.reason === "Deleted" || claimed.get(node)?.claim.taskRan) continue;
    const own = children.get(node)?.filter(({ role }) => role === "task") ?? [];
    const pods = own.filter((child) => child.kind === "Pod");
    // Only a pod that is over, or that says what holds it up, cannot be starting at this very moment.
    const isUp = isReady(snapshot.nodes.get(node));
    const mayHaveBegun = own.some((child) =>
      child.kind === "Job"
        ? child.knownPods > pods.length
        : child.started || !(child.finished || (isUp && child.obstacle)),
    );
    if (!mayHaveBegun) recordUpdate(node, { ...update, result: { ...result, nothingRan: true } }, rollout);
  }
}
