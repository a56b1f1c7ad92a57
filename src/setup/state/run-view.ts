import * as z from "zod";
import type { ClusterJob } from "../../api/cluster-job.js";
import { podSpecOf } from "../../api/fields/template-parts.js";
import { SETUP_FINALIZER, SETUP_LABEL, SETUP_RUN_ANNOTATION, SUPERSEDED_ANNOTATION } from "../../api/names.js";
import { NodeSetup } from "../../api/node-setup.js";
import { parseAnnotation } from "../../api/parse-annotation.js";
import { type Pin, pinsOf } from "../../api/pinned-nodes.js";
import { type OwnedRun, type Ownership, viewOwnedRun } from "../../owner/owned-run.js";
import { type Results, readResults } from "../../run/status/results.js";
import { revisionOf, withTolerations } from "./revision.js";

export const SETUP_OWNERSHIP: Ownership = { kind: NodeSetup, label: SETUP_LABEL, finalizer: SETUP_FINALIZER };

const purpose = z.object({
  /** Runs for new nodes and for boots share the lane without gates. */
  lane: z.enum(["rollout", "new", "boot"]),
  revision: z.string(),
  /** With these two, the revision can be worked out again from the run's own template. */
  rerun: z.string().optional(),
  addedTolerations: z.number(),
  /** The NodeSetup's generation whose settings the run has. */
  generation: z.number().optional(),
  /** Whether the NodeSetup was suspended then. Only a change is passed on, so a run that someone paused stays paused. */
  suspended: z.boolean().optional(),
  /** The last attempt that the NodeSetup knows of, if someone has retried the run itself. */
  attempt: z.number().optional(),
});

/** Why a NodeSetup made a run. It is stored in an annotation of the run. */
export type Purpose = z.output<typeof purpose>;
export type Lane = Purpose["lane"];

/** What a NodeSetup needs to know of a run that it has not finished recording. */
interface RunDetails {
  purpose: Purpose;
  /** The run's template is still that of its revision. Otherwise a success on a node proves nothing. */
  matchesRevision: boolean;
  /** Someone has retried the run, and the NodeSetup has yet to take it up again. It may have ended already. */
  isNewAttempt: boolean;
  spec: ClusterJob["spec"];
  finalizers: string[];
  pins: ReadonlyMap<string, Pin>;
  /** Empty until the run has a plan. */
  results: Results;
  isSuperseded: boolean;
  status: Pick<NonNullable<ClusterJob["status"]>, "reason" | "message" | "nodeCounts" | "progress">;
}

export interface SetupRun extends OwnedRun {
  /** Absent once the run is history, and for a run that no NodeSetup made. */
  details?: RunDetails;
  /** The same for a rollout that has stopped, also once it is history, since a retry may take it up again. */
  stoppedRollout?: RunDetails;
}

function hasTemplateOf({ revision, rerun, addedTolerations }: Purpose, { spec }: ClusterJob): boolean {
  const { tolerations = [] } = podSpecOf(spec);
  const jobTemplate = withTolerations(spec.jobTemplate, tolerations.slice(0, tolerations.length - addedTolerations));
  return revisionOf({ jobTemplate, rerun }) === revision;
}

/** Undefined for a run that no NodeSetup made. Unlike `details`, it is also there once the run is history. */
export function purposeOf({ metadata }: ClusterJob): Purpose | undefined {
  return parseAnnotation(purpose, metadata.annotations?.[SETUP_RUN_ANNOTATION]);
}

export function viewSetupRun(run: ClusterJob): SetupRun {
  const view = viewOwnedRun(run, SETUP_OWNERSHIP);
  const { metadata, spec, status = {} } = run;
  const why = purposeOf(run);
  const pins = pinsOf(run);
  if (!why || !pins) return view;
  const isNewAttempt = spec.attempt !== (why.attempt ?? 1) && !view.deleting;
  const isHistory = view.finalizerIndex < 0 && !view.active && !isNewAttempt;
  const hasStopped = why.lane === "rollout" && view.end !== undefined && status.progress?.stop !== undefined;
  if (isHistory && !hasStopped) return view;
  const { reason, message, nodeCounts, progress } = status;
  const details = {
    purpose: why,
    isNewAttempt,
    matchesRevision: hasTemplateOf(why, run),
    spec,
    finalizers: metadata.finalizers ?? [],
    pins,
    // Until the status shows a retry, its failures are those of the attempt before.
    results: readResults(status.results?.filter(({ state }) => status.attempt === spec.attempt || state !== "Failed")),
    isSuperseded: metadata.annotations?.[SUPERSEDED_ANNOTATION] !== undefined,
    status: { reason, message, nodeCounts, progress },
  };
  return { ...view, details: isHistory ? undefined : details, stoppedRollout: hasStopped ? details : undefined };
}

export type OpenRun = SetupRun & { details: RunDetails };
