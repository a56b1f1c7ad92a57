import type { ClusterJob } from "../../api/cluster-job.js";
import { RUN_FINALIZER } from "../../api/names.js";
import { faultInWindows, windowAt } from "../../time/windows.js";
import { attemptHasEnded } from "../status/conditions.js";
import { hasEnded, hasNodeIn, type Rollout } from "./rollout.js";
import type { Snapshot } from "./snapshot.js";

function holdsLock({ metadata, status }: ClusterJob): boolean {
  // A deleted run writes no status. It holds the lock until its tasks have ended and its finalizer is gone.
  const isFinished = metadata.deletionTimestamp !== undefined && !metadata.finalizers?.includes(RUN_FINALIZER);
  return status?.progress?.holdsLock === true && !isFinished;
}

function wantsLock(run: ClusterJob, now: number): boolean {
  const { suspend, cancel, windows } = run.spec;
  if (suspend || cancel || run.metadata.deletionTimestamp || attemptHasEnded(run)) return false;
  return !faultInWindows(windows) && windowAt(windows, now).open;
}

// Creation times are whole seconds, so the name breaks ties.
const rank = ({ metadata }: ClusterJob): string => `${metadata.creationTimestamp} ${metadata.name}`;

/** The run that holds the lock, or else an older one that is ready to take it. */
export function runAhead({ run, rivals, now }: Snapshot): ClusterJob | undefined {
  return rivals.find(holdsLock) ?? rivals.find((rival) => rank(rival) < rank(run) && wantsLock(rival, now));
}

/** Takes the lock if it is this run's turn, and gives it up if the run is idle. */
export function updateLock(rollout: Rollout): void {
  const { snapshot, spec, progress } = rollout;
  if (!spec.lockName) return;
  const wants = !progress.stop && !hasEnded(rollout) && wantsLock(snapshot.run, snapshot.now);
  const holds = progress.holdsLock
    ? wants || rollout.stopping.length > 0 || rollout.claimed.size > 0 || hasNodeIn(rollout, "Running")
    : wants && !runAhead(snapshot);
  progress.holdsLock = holds || undefined;
}
