import type { ClusterJobStatus } from "../../api/cluster-job-status.js";
import { parseTime, timeoutEnd } from "../../time/instants.js";
import { nodesClaimedBy } from "../maintenance/release.js";
import { attemptHasEnded, conditionsFor } from "../status/conditions.js";
import { advance } from "./advance.js";
import { cleanUp, tasksStopping, withoutSpentChildren } from "./cleanup.js";
import { type Decision, wakeBy } from "./decision.js";
import { hasEnded, resume } from "./rollout.js";
import type { Snapshot } from "./snapshot.js";
import { buildStatus } from "./status.js";

/** A run that has ended or is being deleted keeps its finalizer and its lock until it has left every node. */
function windDown(snapshot: Snapshot, decision: Decision): void {
  const { run, children, now } = snapshot;
  const { metadata, spec, status } = run;
  const isQuiet = tasksStopping(children, snapshot, decision).length === 0 && nodesClaimedBy(snapshot).length === 0;
  decision.finalizer =
    !isQuiet ||
    children.some(({ hasResultFinalizer, finished, deleteBy }) => hasResultFinalizer || (!finished && !deleteBy));
  if (!status || metadata.deletionTimestamp) return;

  decision.storeFirst = isQuiet && status.progress?.holdsLock === true;
  decision.status = {
    ...status,
    conditions: conditionsFor(status, run, now),
    observedGeneration: metadata.generation,
    progress: status.progress && { ...status.progress, holdsLock: isQuiet ? undefined : status.progress.holdsLock },
  };
  const expiry = timeoutEnd(parseTime(status.completionTime) ?? Infinity, spec.ttlSecondsAfterFinished ?? Infinity);
  if (now >= expiry) decision.actions.push({ type: "deleteRun" });
  else wakeBy(decision, expiry);
}

/** What to do next about a run. It does no I/O and reads no clock. */
export function decide(whole: Snapshot): Decision {
  const decision: Decision = { finalizer: true, storeFirst: false, actions: [], wakeAt: Infinity };
  const snapshot = withoutSpentChildren(whole, decision);
  cleanUp(snapshot, decision);
  if (snapshot.run.metadata.deletionTimestamp || attemptHasEnded(snapshot.run)) {
    windDown(snapshot, decision);
    return decision;
  }
  const rollout = resume(snapshot);
  advance(rollout, decision);
  let status: ClusterJobStatus | undefined;
  return {
    ...decision,
    storeFirst: decision.storeFirst || hasEnded(rollout),
    // Most decisions are never stored, and building a status visits every node.
    get status() {
      status ??= buildStatus(rollout);
      return status;
    },
  };
}
