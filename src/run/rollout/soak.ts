import type { NodeGroup } from "../../api/cluster-job-status.js";
import { parseTime, SECOND } from "../../time/instants.js";
import { judgeAfterSoak } from "../task/follow.js";
import { nodesOf, type Rollout } from "./rollout.js";

/** When the soak under way ends. */
export function soakEnd({ progress, spec }: Rollout): number | undefined {
  const start = parseTime(progress.soakStartTime);
  return start === undefined ? undefined : start + spec.strategy.soakSeconds * SECOND;
}

function needsSoak(group: NodeGroup, rollout: Rollout): boolean {
  const { spec, groups, progress } = rollout;
  // A group that this attempt did not begin had nothing to run.
  const ranLast = progress.begunGroups === progress.endedGroups + 1;
  if (spec.strategy.soakSeconds === 0 || !ranLast || group === groups.at(-1) || progress.stop) return false;
  return nodesOf(group, "Skipped", rollout).length < group.nodes.length;
}

/** Soaks a group whose nodes have all ended. Returns true once the group may end. */
export function soak(group: NodeGroup, rollout: Rollout): boolean {
  const { progress, results, snapshot } = rollout;
  if (needsSoak(group, rollout)) progress.soakStartTime ??= new Date(snapshot.now).toISOString();
  if (!progress.soakStartTime) return true;
  if (progress.stop || snapshot.now < (soakEnd(rollout) ?? 0)) return false;

  for (const node of nodesOf(group, "Succeeded", rollout)) {
    const unhealthy = judgeAfterSoak(node, parseTime(progress.soakStartTime), rollout);
    if (unhealthy) results.set(node, unhealthy);
  }
  progress.soakStartTime = undefined;
  return true;
}
