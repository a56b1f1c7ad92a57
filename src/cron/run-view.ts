import { ClusterCronJob } from "../api/cluster-cron-job.js";
import type { ClusterJob } from "../api/cluster-job.js";
import { hashOf } from "../api/hash.js";
import {
  CRON_FINALIZER,
  CRON_LABEL,
  SCHEDULED_AT_ANNOTATION,
  TRIGGER_ANNOTATION,
  TRIGGER_NUMBER_ANNOTATION,
} from "../api/names.js";
import type { InputOf } from "../kit/index.js";
import { type OwnedRun, type Ownership, ownedRunMetadata, viewOwnedRun } from "../owner/owned-run.js";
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
export type RunView = OwnedRun & Occasion;

export const CRON_OWNERSHIP: Ownership = { kind: ClusterCronJob, label: CRON_LABEL, finalizer: CRON_FINALIZER };

function suffixOf(ownerUid: string, { tick = 0, trigger }: Occasion): string {
  return trigger ? `-m${hashOf(ownerUid, trigger.number).slice(0, 9)}` : `-${tick / SECOND}`;
}

export function viewRun(run: ClusterJob): RunView {
  const view = viewOwnedRun(run, CRON_OWNERSHIP);
  const { annotations = {} } = run.metadata;
  const number = Number(annotations[TRIGGER_NUMBER_ANNOTATION]);
  const occasion = {
    tick: parseTime(annotations[SCHEDULED_AT_ANNOTATION]) || undefined,
    trigger: number > 0 ? { value: annotations[TRIGGER_ANNOTATION] ?? "", number } : undefined,
  };
  // Anyone can edit annotations, so trust them only if they match the name, which cannot change.
  return view.name.endsWith(suffixOf(view.ownerUid ?? "", occasion)) ? { ...view, ...occasion } : view;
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
  const { name, uid } = cronJob.metadata;
  const occasion = {
    ...(trigger && { [TRIGGER_ANNOTATION]: trigger.value, [TRIGGER_NUMBER_ANNOTATION]: String(trigger.number) }),
    ...(tick && { [SCHEDULED_AT_ANNOTATION]: formatTime(tick) }),
  };
  const sequence = Math.max(0, ...earlierRuns.map((run) => run.sequence)) + 1;
  const run = { name: name + suffixOf(uid, { tick, trigger }), sequence, annotations: occasion };
  return { metadata: ownedRunMetadata(cronJob, CRON_OWNERSHIP, run), spec: cronJob.spec.clusterJobTemplate.spec };
}
