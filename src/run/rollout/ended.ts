import { SECOND } from "../../time/instants.js";
import { type EndedNode, podsWithOutput } from "../records/ended-nodes.js";
import { isFinal, storedResults } from "../status/results.js";
import type { Rollout } from "./state/rollout.js";

/** The nodes that this decision gives a final result, less those that were skipped before they started. */
export function endedNodesOf({ results, updates, children, claimed, attempt, snapshot }: Rollout): EndedNode[] {
  const ended: EndedNode[] = [];
  const stored = storedResults(snapshot.run.status);
  for (const [node, result] of results.changes()) {
    if (!isFinal(result)) continue;
    const own = children.get(node) ?? [];
    const claim = claimed.get(node)?.claim;
    const start = (claim?.attempt === attempt ? claim.claimedAt : undefined) ?? own[0]?.createdAt;
    // A started node's children may all be gone by now, as at the end of a soak.
    const hadStarted = start !== undefined || ["Running", "Succeeded"].includes(stored.get(node)?.state ?? "");
    if (result.state === "Skipped" && !hadStarted) continue;
    const update = updates.get(node);
    // Such a result may be stored seconds after it was seen, or much later if the controller was down.
    const isPast = update?.shownByChildren && own.length > 0;
    const podsEndedAt = Math.max(0, ...own.map((child) => (child.kind === "Pod" && child.end?.at) || 0));
    const end = Math.max((isPast && podsEndedAt) || snapshot.now, start ?? 0);
    const seenAt = isPast ? Math.max(...own.map((child) => child.seenAt)) : snapshot.now;
    const seconds = update && own[0] ? Math.max(0, seenAt - own[0].createdAt) / SECOND : undefined;
    ended.push({ node, result, start, end, seconds, pods: podsWithOutput(own, result) });
  }
  return ended;
}
