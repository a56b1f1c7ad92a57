import type { ClusterJob } from "../../api/cluster-job.js";
import { RUN_FINALIZER } from "../../api/names.js";
import { pendingReboots } from "../../nodes/claim.js";
import { awaitedReboot } from "../../nodes/view.js";
import { attemptHasEnded } from "../status/conditions.js";
import { awaitingHealth, hasEnded, hasNodeIn, type Rollout } from "./state/rollout.js";
import type { Snapshot } from "./state/snapshot.js";
import { isPaused } from "./waits/gates.js";

export function holdsLock({ metadata, status }: ClusterJob): boolean {
  // A deleted run does not store that it has unlocked. It holds the lock until its tasks have ended and its finalizer is gone.
  const isFinished = metadata.deletionTimestamp !== undefined && !metadata.finalizers?.includes(RUN_FINALIZER);
  return status?.progress?.holdsLock === true && !isFinished;
}

function wantsLock(run: ClusterJob, now: number): boolean {
  return !run.spec.cancel && !run.metadata.deletionTimestamp && !attemptHasEnded(run) && !isPaused({ run, now });
}

// Creation times are whole seconds, so the name breaks ties.
const rank = ({ metadata }: ClusterJob): string => `${metadata.creationTimestamp} ${metadata.name}`;

/** Whether a change to this rival can let the run take its lock. While the run that it names is ahead, no other matters. */
export function waitsOn(run: ClusterJob, rival: ClusterJob, now: number): boolean {
  const { behind = rival.metadata.name } = run.status?.progress ?? {};
  return behind === rival.metadata.name && !holdsLock(run) && wantsLock(run, now);
}

/**
 * A run that goes before this one: the youngest of the older runs that are ready to take the lock, or else its holder.
 * If every run named the holder, each hand-over would rewrite the status of the whole queue. For the same reason, a run
 * stays named for as long as it is ahead.
 */
function runAhead({ run, rivals, now }: Snapshot): ClusterJob | undefined {
  const isAhead = (rival: ClusterJob): boolean =>
    holdsLock(rival) || (rank(rival) < rank(run) && wantsLock(rival, now));
  const named = rivals.find(({ metadata }) => metadata.name === run.status?.progress?.behind);
  if (named && isAhead(named)) return named;
  const place = (rival: ClusterJob): string => (holdsLock(rival) ? "" : rank(rival));
  return rivals
    .filter(isAhead)
    .reduce<ClusterJob | undefined>((last, rival) => (last && place(last) > place(rival) ? last : rival), undefined);
}

function lockWaitOf(snapshot: Snapshot): Rollout["lockWait"] {
  const { run, nodes, now } = snapshot;
  const { lockName } = run.spec;
  const behind = runAhead(snapshot)?.metadata.name;
  if (behind) return { message: `${behind} is ahead for the lock ${lockName}.`, until: Infinity, behind };
  // The earlier holder may have ended or been deleted, but its node is still out.
  for (const node of nodes.values()) {
    if (!node.pendingReboot && !node.claim) continue;
    const reboot = pendingReboots(node).find(
      (each) =>
        each.lockName === lockName && each.namespace === run.metadata.namespace && awaitedReboot(node, now, each),
    );
    if (!reboot) continue;
    return {
      message: `${reboot.run} held the lock ${lockName}, and ${node.name} has yet to reboot.`,
      until: reboot.until,
    };
  }
  return undefined;
}

/** Takes the lock if it is this run's turn, and unlocks it if the run is idle. */
export function updateLock(rollout: Rollout): void {
  const { snapshot, spec, progress } = rollout;
  if (!spec.lockName) return;
  const wants = !progress.stop && !hasEnded(rollout) && wantsLock(snapshot.run, snapshot.now);
  rollout.lockWait = progress.holdsLock ? undefined : lockWaitOf(snapshot);
  // Another run's nodes would count against our health checks.
  const isChecking = !progress.stop && awaitingHealth(rollout).length > 0;
  const holds = progress.holdsLock
    ? wants || rollout.stopping.length > 0 || rollout.claimed.size > 0 || hasNodeIn(rollout, "Running") || isChecking
    : wants && !rollout.lockWait;
  progress.holdsLock = holds || undefined;
  progress.behind = wants ? rollout.lockWait?.behind : undefined;
}
