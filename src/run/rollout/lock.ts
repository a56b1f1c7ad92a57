import type { ClusterJob } from "../../api/cluster-job.js";
import { RUN_FINALIZER } from "../../api/names.js";
import { awaitedReboot } from "../../nodes/view.js";
import { attemptHasEnded } from "../status/conditions.js";
import { awaitingHealth, hasEnded, hasNodeIn, type Rollout } from "./state/rollout.js";
import type { Snapshot } from "./state/snapshot.js";
import { isPaused } from "./waits/gates.js";

function holdsLock({ metadata, status }: ClusterJob): boolean {
  // A deleted run does not store that it has unlocked. It holds the lock until its tasks have ended and its finalizer is gone.
  const isFinished = metadata.deletionTimestamp !== undefined && !metadata.finalizers?.includes(RUN_FINALIZER);
  return status?.progress?.holdsLock === true && !isFinished;
}

function wantsLock(run: ClusterJob, now: number): boolean {
  return !run.spec.cancel && !run.metadata.deletionTimestamp && !attemptHasEnded(run) && !isPaused({ run, now });
}

// Creation times are whole seconds, so the name breaks ties.
const rank = ({ metadata }: ClusterJob): string => `${metadata.creationTimestamp} ${metadata.name}`;

/** The run that holds the lock, or else an older one that is ready to take it. */
function runAhead({ run, rivals, now }: Snapshot): ClusterJob | undefined {
  return rivals.find(holdsLock) ?? rivals.find((rival) => rank(rival) < rank(run) && wantsLock(rival, now));
}

function lockWaitOf(snapshot: Snapshot): Rollout["lockWait"] {
  const { run, nodes, now } = snapshot;
  const { lockName } = run.spec;
  const ahead = runAhead(snapshot);
  if (ahead) return { message: `${ahead.metadata.name} is ahead for the lock ${lockName}.`, until: Infinity };
  // The earlier holder may have ended or been deleted, but its node is still out.
  for (const node of nodes.values()) {
    const reboot = awaitedReboot(node, now);
    if (!reboot || reboot.lockName !== lockName || reboot.namespace !== run.metadata.namespace) continue;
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
}
