// A retry normally starts a new rollout. With no node left for one, it retries the rollout that stopped instead. That
// run then only goes through its health checks, and its end decides whether the revision becomes stable.

import { editOf, type RunEdit } from "./lanes.js";
import type { OpenRun, SetupRun } from "./state/run-view.js";
import { type Target, wasRetriedSince } from "./state/target.js";
import type { NodeStanding } from "./survey.js";

function unfinishedNodes({ details: { pins, results } }: OpenRun): string[] {
  return [...pins.keys()].filter((node) => results.get(node)?.state !== "Succeeded");
}

/** The stopped rollout, if a retry has been asked for that only this run can serve. */
export function runToRecheck(
  standings: NodeStanding[],
  runs: readonly SetupRun[],
  target: Target,
): OpenRun | undefined {
  const { metadata, status: { stopped, revision, lastEndedRollout } = {} } = target.setup;
  if (!stopped || revision !== target.current.id || !wasRetriedSince(stopped.retry, target)) return undefined;
  if (standings.some(({ need }) => need?.lane === "rollout" && !need.obstacle)) return undefined;
  const found = runs.find(
    ({ name, ownerUid, deleting }) => name === stopped.run && ownerUid === metadata.uid && !deleting,
  );
  const details = found?.stoppedRollout;
  // Another attempt than the one that status knows has served the retry already.
  if (!details || details.isSuperseded || `${found.name}/${details.spec.attempt}` !== lastEndedRollout)
    return undefined;
  const run = { ...found, details };
  const { progress, nodeCounts } = details.status;
  const lacksOnlyChecks =
    progress?.stop?.reason === "HealthCheckFailed" || unfinishedNodes(run).every((node) => target.skipNodes.has(node));
  return nodeCounts?.succeeded && lacksOnlyChecks ? run : undefined;
}

/** Begins the run's next attempt, with the template's latest settings. */
export function recheckOf(run: OpenRun, target: Target): RunEdit | undefined {
  const attempt = run.details.spec.attempt + 1;
  const details = { ...run.details, isNewAttempt: true, spec: { ...run.details.spec, attempt } };
  const edit = editOf({ ...run, details }, [], target);
  // None of them may run now, or there would be a new rollout.
  const skipNodes = unfinishedNodes(run);
  return edit && { ...edit, run, essentials: { ...edit.essentials, attempt, cancel: false, skipNodes } };
}
