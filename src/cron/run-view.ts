import { ClusterCronJob } from "../api/cluster-cron-job.js";
import type { ClusterJob } from "../api/cluster-job.js";
import { hashOf } from "../api/hash.js";
import {
  CRON_FINALIZER,
  CRON_LABEL,
  RUN_FINALIZER,
  SCHEDULED_AT_ANNOTATION,
  SEQUENCE_ANNOTATION,
  TRIGGER_ANNOTATION,
  TRIGGER_NUMBER_ANNOTATION,
} from "../api/names.js";
import { withoutRunMarks } from "../api/run-marks.js";
import { controllerOf, type InputOf, ownerReferenceTo } from "../kit/index.js";
import { attemptHasEnded } from "../run/status/conditions.js";
import { formatTime, parseTime, SECOND } from "../time/instants.js";

/** What a run was started for. */
export interface Occasion {
  tick?: number;
  trigger?: Trigger;
}

interface Trigger {
  value: string;
  /** A value may be used again later, and is then another trigger. */
  number: number;
}

/** What a ClusterCronJob needs to know of one of its runs. */
export interface RunView extends Occasion {
  namespace?: string;
  name: string;
  uid: string;
  resourceVersion: string;
  /** The name of the ClusterCronJob that owns it, or "" if none does. */
  cronJob: string;
  ownerUid?: string;
  createdAt: number;
  /** Orders runs that were created in the same second. 0 if the run has none. */
  sequence: number;
  /** It may yet start a node, or a task of it may still be running. */
  active: boolean;
  end?: { succeeded: boolean; at: number };
  deleting: boolean;
  /** Where our finalizer is in its list, or -1. */
  finalizerIndex: number;
}

function suffixOf(ownerUid: string, { tick = 0, trigger }: Occasion): string {
  return trigger ? `-m${hashOf(ownerUid, trigger.number).slice(0, 9)}` : `-${tick / SECOND}`;
}

export function viewRun(run: ClusterJob): RunView {
  const { namespace, name, uid, resourceVersion, annotations = {}, finalizers = [] } = run.metadata;
  const deleting = run.metadata.deletionTimestamp !== undefined;
  const ended = attemptHasEnded(run);
  const number = Number(annotations[TRIGGER_NUMBER_ANNOTATION]);
  const owner = controllerOf(run, ClusterCronJob);
  const occasion = {
    tick: parseTime(annotations[SCHEDULED_AT_ANNOTATION]) || undefined,
    trigger: number > 0 ? { value: annotations[TRIGGER_ANNOTATION] ?? "", number } : undefined,
  };
  return {
    namespace,
    name,
    uid,
    resourceVersion,
    cronJob: owner?.name ?? "",
    ownerUid: owner?.uid,
    createdAt: parseTime(run.metadata.creationTimestamp),
    sequence: Number(annotations[SEQUENCE_ANNOTATION]) || 0,
    // Anyone can edit annotations, so trust them only if they match the name, which cannot change.
    ...(name.endsWith(suffixOf(owner?.uid ?? "", occasion)) && occasion),
    active: finalizers.includes(RUN_FINALIZER) || !(ended || deleting),
    end: ended
      ? { succeeded: run.status?.phase === "Completed", at: parseTime(run.status?.completionTime) ?? 0 }
      : undefined,
    deleting,
    finalizerIndex: finalizers.indexOf(CRON_FINALIZER),
  };
}

export function oldestFirst(a: RunView, b: RunView): number {
  return (
    a.createdAt - b.createdAt ||
    a.sequence - b.sequence ||
    (a.trigger?.number ?? 0) - (b.trigger?.number ?? 0) ||
    a.name.localeCompare(b.name)
  );
}

/** The same occasion always gives the same name, so the API server refuses to create its run twice. */
export function runManifest(
  cronJob: ClusterCronJob,
  { tick, trigger }: Occasion,
  earlierRuns: readonly RunView[],
): InputOf<typeof ClusterJob> {
  const { name, namespace, uid } = cronJob.metadata;
  const { metadata, spec } = cronJob.spec.clusterJobTemplate;
  const occasion = {
    ...(trigger && { [TRIGGER_ANNOTATION]: trigger.value, [TRIGGER_NUMBER_ANNOTATION]: String(trigger.number) }),
    ...(tick && { [SCHEDULED_AT_ANNOTATION]: formatTime(tick) }),
  };
  const sequence = Math.max(0, ...earlierRuns.map((run) => run.sequence)) + 1;
  return {
    metadata: {
      name: name + suffixOf(uid, { tick, trigger }),
      namespace,
      labels: { ...metadata?.labels, [CRON_LABEL]: name },
      annotations: { ...withoutRunMarks(metadata?.annotations), ...occasion, [SEQUENCE_ANNOTATION]: String(sequence) },
      ownerReferences: [ownerReferenceTo(ClusterCronJob, cronJob)],
      finalizers: [CRON_FINALIZER],
    },
    spec,
  };
}
