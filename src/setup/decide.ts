import type { ClusterJob } from "../api/cluster-job.js";
import type { NodeSetup, NodeSetupStatus } from "../api/node-setup.js";
import type { InputOf } from "../kit/index.js";
import type { NodeView } from "../nodes/view.js";
import { expiring } from "../owner/owned-run.js";
import { editOf, nextRun, type RunEdit } from "./lanes.js";
import type { NodeWrite } from "./node-writes.js";
import { recheckOf, runToRecheck } from "./recheck.js";
import { nextRevisionState } from "./revision-state.js";
import { isSuspended, runManifest } from "./run-manifest.js";
import type { Lane, OpenRun, SetupRun } from "./state/run-view.js";
import type { SetupSnapshot } from "./state/snapshot.js";
import { startupTaintsOf, type Target, targetOf } from "./state/target.js";
import { buildStatus } from "./status.js";
import { type Survey, surveyNodes } from "./survey.js";

export interface SetupDecision {
  /** If this is not empty, look at the pods on these nodes and decide again before acting. */
  inspect: NodeView[];
  nodeWrites: NodeWrite[];
  /** Absent while the NodeSetup is being deleted. */
  status?: NodeSetupStatus;
  create?: InputOf<typeof ClusterJob>;
  /** The lane of `create`. */
  lane?: Lane;
  edits: RunEdit[];
  /** Runs whose results are all on their nodes. Remove our finalizer from them, once the status is stored. */
  recorded: SetupRun[];
  remove: SetupRun[];
  /** Whether the NodeSetup still needs its own finalizer. */
  finalizer: boolean;
  wakeAt: number;
}

/** A run that has lost its owner reference is no longer ours, unless that happened as part of a deletion. */
function isOpen(run: SetupRun, { setup }: SetupSnapshot): run is OpenRun {
  const isDisowned = run.ownerUid === undefined && !run.deleting && !setup?.metadata.deletionTimestamp;
  return run.details !== undefined && !isDisowned;
}

function isRecorded(run: SetupRun, { unrecorded }: Survey, snapshot: SetupSnapshot): boolean {
  if (!isOpen(run, snapshot)) return true;
  return run.end !== undefined && !run.active && !run.details.isNewAttempt && !unrecorded.has(run);
}

function beyondHistory({ spec, metadata }: NodeSetup, status: NodeSetupStatus, runs: readonly SetupRun[]): SetupRun[] {
  return runs
    .filter((run) => run.ownerUid === metadata.uid && !run.active && !run.deleting && run.finalizerIndex < 0)
    .filter(({ name, details }) => name !== status.stopped?.run && !details)
    .sort((a, b) => b.sequence - a.sequence)
    .slice(spec.historyLimit);
}

function decideLiveSetup(
  target: Target,
  open: OpenRun[],
  survey: Survey,
  startupTaints: string[],
  snapshot: SetupSnapshot,
) {
  const { setup } = target;
  const { standings } = survey;
  const done = open.filter((run) => isRecorded(run, survey, snapshot));
  const ongoing = open.filter((run) => !done.includes(run));
  const toRecheck = runToRecheck(standings, snapshot.runs, target);
  const ended = done.findLast(({ details }) => details.purpose.lane === "rollout");
  const revisions = nextRevisionState(standings, { ended, awaitsRecheck: toRecheck !== undefined }, target);
  // New nodes get the stable revision that is stored, so a change to it is stored first.
  const isStableStored = revisions.stableRevision === setup.status?.stableRevision;
  const { order, inspect } = nextRun(
    standings,
    ongoing,
    { target, isStopped: revisions.stopped !== undefined },
    snapshot,
  );
  const lastSequence = survey.highestSequence;
  const status = { ...buildStatus(standings, ongoing, revisions, target, snapshot), lastSequence };
  const expiry = expiring(beyondHistory(setup, status, snapshot.runs), snapshot.now);
  const edits = ongoing.map((run) => run.ownerUid === setup.metadata.uid && editOf(run, standings, target));
  // A run that is still open gets our finalizer removed in this pass, so its retry waits for the next.
  if (toRecheck && toRecheck.finalizerIndex < 0 && !isSuspended(setup)) edits.push(recheckOf(toRecheck, target));
  return {
    inspect,
    status,
    create:
      order && isStableStored ? runManifest(setup, order, { sequence: lastSequence + 1, startupTaints }) : undefined,
    lane: order?.lane,
    edits: edits.flatMap((edit) => edit || []),
    remove: expiry.due,
    wakeAt: standings.reduce((first, { need }) => Math.min(first, need?.newUntil ?? Infinity), expiry.wakeAt),
  };
}

/** What to do next about a NodeSetup. It does no I/O and reads no clock. */
export function decideSetup(snapshot: SetupSnapshot): SetupDecision {
  const { setup, runs, withTaints } = snapshot;
  const others = withTaints.filter(
    ({ metadata }) => metadata.uid !== setup?.metadata.uid && !metadata.deletionTimestamp,
  );
  const live = setup?.metadata.deletionTimestamp ? undefined : setup;
  const startupTaints = startupTaintsOf([live, ...others]);
  const target = live && targetOf(live, startupTaints);
  const targets = [...(target ? [target] : []), ...others.map((other) => targetOf(other, startupTaints))];

  const open = runs.filter((run) => isOpen(run, snapshot));
  const survey = surveyNodes(open, target, targets, snapshot);
  const recorded = runs.filter((run) => run.finalizerIndex >= 0 && isRecorded(run, survey, snapshot));
  const common = { nodeWrites: survey.writes, recorded };
  if (target) return { ...common, ...decideLiveSetup(target, open, survey, startupTaints, snapshot), finalizer: true };
  // Without a NodeSetup in the cache, the garbage collector deletes the runs. The cache may simply be behind.
  const remove = setup ? open.filter(({ deleting }) => !deleting) : [];
  return { ...common, inspect: [], edits: [], remove, finalizer: open.length > 0, wakeAt: Infinity };
}
