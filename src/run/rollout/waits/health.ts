// Health checks run in rounds. A node that has ended keeps its place until a round that began after its end has passed.
//
//   Running ─▶ ended: unchecked ─▶ a round begins: covered ─▶ the round passes: its place is free

import type { Cause } from "../../../api/cluster-job-status.js";
import type { CheckState, HealthProgress } from "../../../api/fields/health.js";
import type { WaitReason } from "../../../api/reasons.js";
import { earliest, MINUTE } from "../../../time/instants.js";
import { followCheck } from "../../health/check.js";
import { listNames } from "../../status/messages.js";
import { isFinal } from "../../status/results.js";
import { awaitingHealth, currentGroup, hasNodeIn, nodesOf, type Rollout } from "../state/rollout.js";

/** A node at its maintenance check has not been touched, and may itself be waiting for a pass. */
function countRunningNodes(rollout: Rollout): { working: number; checking: number } {
  const checking = [...rollout.claimed.values()].filter(
    ({ name, claim }) => claim.step === "Checking" && rollout.results.get(name)?.state === "Running",
  ).length;
  return { checking, working: rollout.results.count("Running") - checking };
}

/** Call it before anything asks whether the run is done, or how many places are free. */
export function noteEndedNodes(rollout: Rollout): void {
  const { progress, updates, children, claimed, notedEnds } = rollout;
  if (!progress.health) return;
  const ended: string[] = [];
  for (const [node, { result }] of updates) {
    const hadPlace = result.state !== "Skipped" || children.has(node) || claimed.has(node);
    if (!isFinal(result) || !hadPlace || notedEnds.has(node)) continue;
    notedEnds.add(node);
    ended.push(node);
  }
  if (ended.length > 0)
    progress.health = { ...progress.health, unchecked: [...(progress.health.unchecked ?? []), ...ended] };
}

function beginRoundIfDue(health: HealthProgress, mayStart: boolean, rollout: Rollout): HealthProgress {
  const { spec, groups, releasing, stopping, claimed } = rollout;
  if (health.inRound || releasing.length > 0) return health;
  const { unchecked = [] } = health;
  const isStillBusy = (node: string): boolean => claimed.has(node) || stopping.includes(node);
  const covered = unchecked.filter((node) => !isStillBusy(node));
  const { working, checking } = countRunningNodes(rollout);
  const isLimited = (spec.strategy.maxParallel ?? spec.maintenance?.maxUnavailable) !== undefined;
  const hasNextNode = checking > 0 || nodesOf(currentGroup(rollout), "Waiting", rollout).length > 0;
  const freesPlaces = covered.length > 0 && (working === 0 || (isLimited && hasNextNode));
  const hasNothingToStart = groups.length > 0 && !hasNodeIn(rollout, "Waiting", "Running");
  const opensGate =
    !health.passed && (hasNothingToStart ? unchecked.length === 0 : mayStart && (working === 0 || hasNextNode));
  if (!freesPlaces && !opensGate) return health;
  return { ...health, rounds: health.rounds + 1, inRound: true, covered, unchecked: unchecked.filter(isStillBusy) };
}

function timeoutMessage({ name, message }: CheckState, health: HealthProgress, rollout: Rollout): string {
  const seconds = rollout.spec.healthChecks?.find((check) => check.name === name)?.timeoutSeconds;
  const ended = awaitingHealth(rollout);
  const before = health.lastCleared ? `The last to run: ${health.lastCleared}.` : "No node ran in this attempt.";
  const suspects = ended.length > 0 ? `Ended since the last pass: ${listNames(ended)}.` : before;
  return `The health check ${name} did not pass within timeoutSeconds (${seconds}). ${suspects} ${message}`;
}

function followRound(health: HealthProgress, rollout: Rollout): HealthProgress {
  const { spec, snapshot, task, progress } = rollout;
  const idleSince = countRunningNodes(rollout).working === 0 ? (health.idleSince ?? snapshot.now) : undefined;
  const round = { number: health.rounds, stored: health.checks ?? [], idleSince };
  const updates = (spec.healthChecks ?? []).map((check) => followCheck(check, round, { ...snapshot, task }));
  const checks = updates.map(({ next }) => next);
  if (checks.every(({ state }) => state === "Passed")) {
    const lastCleared = health.covered?.length ? listNames(health.covered) : health.lastCleared;
    return {
      rounds: health.rounds,
      passed: true,
      passedAt: snapshot.now,
      unchecked: health.unchecked,
      lastCleared,
      checks,
    };
  }
  const failure = updates.find(({ timedOut }) => timedOut);
  if (failure) progress.stop = { reason: "HealthCheckFailed", message: timeoutMessage(failure.next, health, rollout) };
  else {
    const wakeAt = earliest(...updates.map((update) => update.wakeAt));
    rollout.checking = { actions: updates.flatMap(({ actions = [] }) => actions), wakeAt };
  }
  return { ...health, idleSince, checks };
}

/**
 * Follows the round that is under way, and begins the next if one is due. `mayStart` says whether every other gate is
 * open. A wait at one of those may be long, so a pass from before it does not let a node start.
 */
export function updateHealth(mayStart: boolean, rollout: Rollout): void {
  const { progress } = rollout;
  rollout.checking = undefined;
  if (!progress.health || progress.stop) return;
  const isStale = !mayStart && hasNodeIn(rollout, "Waiting");
  const expire = (health: HealthProgress): HealthProgress => (isStale ? { ...health, passed: undefined } : health);
  const followed = expire(progress.health.inRound ? followRound(progress.health, rollout) : progress.health);
  const next = beginRoundIfDue(followed, mayStart, rollout);
  progress.health = next === followed ? followed : followRound(next, rollout);
}

/**
 * Call it when a node is about to start. If the run has stood still since its last pass, as for a node that was not Ready,
 * that pass no longer counts. Returns true then.
 */
export function expireOldPass(rollout: Rollout): boolean {
  const { progress, snapshot } = rollout;
  const { passed, passedAt = Infinity } = progress.health ?? {};
  if (!progress.health || !passed || snapshot.now < passedAt + MINUTE || countRunningNodes(rollout).working > 0)
    return false;
  progress.health = { ...progress.health, passed: undefined };
  return true;
}

export function waitingForHealth({ progress: { health }, spec }: Rollout): Cause<WaitReason> {
  const checks = (health?.inRound && health.checks?.filter(({ state }) => state !== "Passed")) || [];
  const unhealthy = checks.find(({ state }) => state === "Unhealthy");
  const names = listNames((checks.length > 0 ? checks : (spec.healthChecks ?? [])).map(({ name }) => name));
  const message = unhealthy
    ? `The health check ${unhealthy.name} is unhealthy: ${unhealthy.message}`
    : `Waiting for ${names} to stay healthy for holdSeconds.`;
  return { reason: "WaitingForHealth", message };
}
