// What `skipNodes` does to a run that has its plan.

import { isReady } from "../../nodes/view.js";
import { skippedByUser, storedResults } from "../status/results.js";
import { nodesOf, type Rollout, recordUpdate } from "./state/rollout.js";

export function skipListedNodes(rollout: Rollout): void {
  const { spec, results, snapshot } = rollout;
  for (const node of spec.skipNodes ?? []) {
    if (results.get(node)?.state !== "Waiting") continue;
    recordUpdate(node, { result: skippedByUser(storedResults(snapshot.run.status).get(node)) }, rollout);
  }
}

/** If the user has skipped the canaries, the next node becomes one, so that the others never run an untried task. */
export function replaceSkippedCanaries(rollout: Rollout): void {
  const { spec, groups, progress, snapshot } = rollout;
  if (!spec.skipNodes || !spec.strategy.canaryNodes || progress.stop || progress.endedGroups > 0) return;
  const [canaries, ...later] = groups;
  if (!canaries || nodesOf(canaries, "Skipped", rollout).length < canaries.nodes.length) return;
  if (!canaries.nodes.some((node) => spec.skipNodes?.includes(node))) return;
  const waiting = later.flatMap((group) => nodesOf(group, "Waiting", rollout));
  const next = waiting.find((node) => isReady(snapshot.nodes.get(node))) ?? waiting[0];
  if (next === undefined) return;
  const rest = later.map((group) => ({ ...group, nodes: group.nodes.filter((node) => node !== next) }));
  rollout.groups = [{ ...canaries, nodes: [...canaries.nodes, next] }, ...rest.filter(({ nodes }) => nodes.length > 0)];
}
