import type { NodeGroup, Result } from "../../../api/cluster-job-status.js";
import { isHealthy, isReady } from "../../../nodes/view.js";
import { parseTime, SECOND } from "../../../time/instants.js";
import { failed } from "../../status/results.js";
import { deletedNodeResult } from "../../task/follow/follow.js";
import { nodesOf, type Rollout } from "../state/rollout.js";

/** When the current soak ends. Undefined if no group is soaking. */
export function soakEnd({ progress, spec }: Rollout): number | undefined {
  const start = parseTime(progress.soakStartTime);
  return start === undefined ? undefined : start + spec.strategy.soakSeconds * SECOND;
}

/** A soak never ends in a run that has stopped. */
export function isSoaking(rollout: Rollout): boolean {
  const end = soakEnd(rollout);
  return end !== undefined && (rollout.progress.stop !== undefined || rollout.snapshot.now < end);
}

/** Call it for a group whose nodes have all ended. */
export function startSoakIfNeeded(group: NodeGroup, rollout: Rollout): void {
  const { spec, groups, progress, snapshot } = rollout;
  // In a retry, a group that had nothing left to run never begins, and needs no soak.
  const isLastBegun = progress.begunGroups === progress.endedGroups + 1;
  if (spec.strategy.soakSeconds === 0 || !isLastBegun || group === groups.at(-1) || progress.stop) return;
  if (nodesOf(group, "Skipped", rollout).length === group.nodes.length) return;
  progress.soakStartTime ??= new Date(snapshot.now).toISOString();
}

function resultIfUnhealthy(
  name: string,
  soakStart: number,
  { snapshot, children, task, spec }: Rollout,
): Result | undefined {
  const node = snapshot.nodes.get(name);
  const ranOn = children.get(name)?.[0]?.nodeUid;
  const mayBeNew = spec.maintenance?.awaitReboot?.nodeMayReregister;
  const isSameNode = node && (ranOn && !mayBeNew ? ranOn === node.uid : node.createdAt <= soakStart);
  if (!isSameNode) return deletedNodeResult("after its task", "UnhealthyAfterRun", task);
  if (isHealthy(node)) return undefined;
  const what = isReady(node) ? "had NetworkUnavailable" : "was not Ready";
  return failed("UnhealthyAfterRun", `The node ${what} at the end of soakSeconds.`);
}

/** Ends the soak, if there is one, and fails the group's Succeeded nodes that are no longer healthy. */
export function finishSoak(group: NodeGroup, rollout: Rollout): void {
  const { progress, results } = rollout;
  if (!progress.soakStartTime) return;
  for (const node of nodesOf(group, "Succeeded", rollout)) {
    const result = resultIfUnhealthy(node, parseTime(progress.soakStartTime), rollout);
    if (result) results.set(node, result);
  }
  progress.soakStartTime = undefined;
}
