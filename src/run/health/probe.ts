// A probe is one pod after another. Each one's end is stored in status before the next is created.

import type { CheckState, HealthProgress } from "../../api/fields/health.js";
import type { SidePod } from "../../api/fields/side-pod.js";
import { SECOND, timeoutEnd } from "../../time/instants.js";
import type { PodView } from "../task/child-view.js";
import { endLingeringPods } from "../task/executor.js";
import { describeFailure, describeObstacle, requestSidePod } from "../task/side-pod.js";
import type { Action } from "../task/task.js";
import type { CheckFacts, CheckUpdate } from "./facts.js";

const PAUSE = 5 * SECOND;

// A longer gap between two pods, as when the controller was down, breaks the hold.
const LONGEST_GAP = 30 * SECOND;

// A pod that was created just before the check's timeout still gets this long.
const LEAST_TIME_TO_END = 15 * SECOND;

const subjectOf = ({ name, id }: CheckState): string => `probe:${name}:${id}`;

function afterFailure(stored: CheckState, message: string, at: number): CheckState {
  const probes = (stored.probes ?? 0) + 1;
  return { ...stored, state: "Unhealthy", message, probes, lastProbeAt: at, healthySince: undefined };
}

function afterSuccess(stored: CheckState, pod: PodView, at: number): CheckState {
  const continues = pod.createdAt - (stored.lastProbeAt ?? 0) <= LONGEST_GAP;
  const healthySince = (continues ? stored.healthySince : undefined) ?? at;
  const probes = (stored.probes ?? 0) + 1;
  return { ...stored, state: "Holding", message: undefined, probes, lastProbeAt: at, healthySince };
}

/** When the successes in a row will have lasted for holdSeconds. */
function holdEnd({ healthySince = Infinity }: CheckState, { check }: CheckFacts): number {
  return check.holdSeconds === 0 ? healthySince : timeoutEnd(healthySince, check.holdSeconds);
}

/** For a check whose last pod has ended. */
function betweenPods(probe: SidePod, stored: CheckState, facts: CheckFacts): CheckUpdate {
  const { task, now } = facts;
  const { lastProbeAt = 0, healthySince, probes = 0 } = stored;
  const hasHeld = lastProbeAt >= holdEnd(stored, facts) && now - lastProbeAt <= LONGEST_GAP;
  const next: CheckState = healthySince === undefined ? stored : { ...stored, state: hasHeld ? "Passed" : "Holding" };
  const unhealthyAt = healthySince === undefined ? stored.lastProbeAt : undefined;
  const dueAt = Math.min(lastProbeAt + PAUSE, hasHeld ? Infinity : holdEnd(stored, facts));
  if (now < dueAt) return { next, unhealthyAt, wakeAt: dueAt };
  const pod = { owner: task.owner, attempt: task.attempt, subject: subjectOf(stored), try: probes, pod: probe };
  const { obstacle, ...request } = requestSidePod({ ...pod, role: "probe" }, facts);
  if (!obstacle) return { next, unhealthyAt, ...request };
  const message = `The probe's pod was refused: ${obstacle.message}`;
  return { next: { ...stored, state: "Unhealthy", message, healthySince: undefined }, unhealthyAt: now, ...request };
}

export function followProbe(probe: SidePod, stored: CheckState, facts: CheckFacts): CheckUpdate {
  const { sidePods, timeoutAt, now } = facts;
  const pod = sidePods.find((each) => each.node === subjectOf(stored) && each.try === (stored.probes ?? 0));
  if (!pod) return betweenPods(probe, stored, facts);
  if (pod.end?.succeeded && !pod.end.deleted) return betweenPods(probe, afterSuccess(stored, pod, pod.end.at), facts);
  if (pod.end) return betweenPods(probe, afterFailure(stored, describeFailure(pod), pod.end.at), facts);
  if (pod.deleteBy !== undefined) return betweenPods(probe, afterFailure(stored, "Its pod was deleted.", now), facts);

  const obstacle = describeObstacle(pod, facts);
  const giveUpAt = Math.max(timeoutAt, pod.createdAt + LEAST_TIME_TO_END);
  if (now >= giveUpAt) return betweenPods(probe, afterFailure(stored, obstacle ?? "Its pod did not end.", now), facts);
  if (obstacle)
    return { next: { ...stored, state: "Unhealthy", message: obstacle, healthySince: undefined }, wakeAt: giveUpAt };
  // While this pod hangs, the round may not pass on an old success.
  const isStale = stored.state === "Passed" && now - (stored.lastProbeAt ?? 0) > LONGEST_GAP;
  return { next: isStale ? { ...stored, state: "Holding" } : stored, wakeAt: giveUpAt };
}

/** Deletes the probe pods that status has no more use for. The last failure of a check stays, for its log. */
export function removeOldProbes(
  sidePods: readonly PodView[],
  { checks = [], inRound }: Pick<HealthProgress, "checks" | "inRound">,
  hasStopped: boolean,
): Action[] {
  return sidePods.flatMap((child): Action[] => {
    if (child.role !== "probe" || child.deleteBy !== undefined) return [];
    const check = checks.find((each) => subjectOf(each) === child.node);
    const { probes = 0, state } = check ?? {};
    if (check && inRound && !hasStopped && child.try >= probes) return [];
    const isLastFailure = state === "Unhealthy" && child.try === probes - 1 && child.end;
    return isLastFailure ? endLingeringPods([child]) : [{ type: "delete", child }];
  });
}
