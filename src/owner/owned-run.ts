// What a ClusterCronJob and a NodeSetup both need in order to own runs.

import type { ClusterJob } from "../api/cluster-job.js";
import type { RunTemplate } from "../api/fields/run-template.js";
import { RUN_FINALIZER, SEQUENCE_ANNOTATION, withoutRunMarks } from "../api/names.js";
import { controllerOf, type Kind, type ObjectMeta, ownerReferenceTo } from "../kit/index.js";
import { attemptHasEnded } from "../run/status/conditions.js";
import { hooksAwaitedUntil } from "../run/status/hooks.js";
import { earliest, parseTime } from "../time/instants.js";

/** How one kind of owner marks its runs. */
export interface Ownership {
  kind: Kind;
  /** Its value is the owner's name. */
  label: string;
  /** Keeps a run until the owner has recorded it. */
  finalizer: string;
}

export interface OwnedRun {
  namespace?: string;
  name: string;
  uid: string;
  resourceVersion: string;
  /** From the owner reference, or from the label if the run has been orphaned. */
  ownerName: string;
  ownerUid?: string;
  createdAt: number;
  /** Orders the runs of one owner. 0 if the run has none. */
  sequence: number;
  /** It may yet start a node, or a task of it may still be running. */
  active: boolean;
  end?: { succeeded: boolean; at: number };
  /** A history limit leaves it until then, because a hook is pending. */
  keepUntil: number;
  deleting: boolean;
  /** Where the owner's finalizer is in its list, or -1. */
  finalizerIndex: number;
}

export function viewOwnedRun(run: ClusterJob, { kind, label, finalizer }: Ownership): OwnedRun {
  const { namespace, name, uid, resourceVersion, labels, annotations, finalizers = [] } = run.metadata;
  const deleting = run.metadata.deletionTimestamp !== undefined;
  const ended = attemptHasEnded(run);
  const owner = controllerOf(run, kind);
  const end = { succeeded: run.status?.phase === "Completed", at: parseTime(run.status?.completionTime) ?? 0 };
  return {
    namespace,
    name,
    uid,
    resourceVersion,
    ownerName: owner?.name ?? labels?.[label] ?? "",
    ownerUid: owner?.uid,
    createdAt: parseTime(run.metadata.creationTimestamp),
    sequence: Number(annotations?.[SEQUENCE_ANNOTATION]) || 0,
    active: finalizers.includes(RUN_FINALIZER) || !(ended || deleting),
    end: ended ? end : undefined,
    keepUntil: hooksAwaitedUntil(run),
    deleting,
    finalizerIndex: finalizers.indexOf(finalizer),
  };
}

interface Owner {
  metadata: { name: string; namespace?: string; uid: string };
  spec: { clusterJobTemplate: RunTemplate };
}

/** The metadata of a new run: the template's labels and annotations, and the owner's marks. */
export function ownedRunMetadata(
  owner: Owner,
  { kind, label, finalizer }: Ownership,
  run: { name: string; sequence: number; annotations: Record<string, string> },
): ObjectMeta {
  const { labels, annotations } = owner.spec.clusterJobTemplate.metadata ?? {};
  return {
    name: run.name,
    namespace: owner.metadata.namespace,
    labels: { ...withoutRunMarks(labels), [label]: owner.metadata.name },
    annotations: { ...withoutRunMarks(annotations), ...run.annotations, [SEQUENCE_ANNOTATION]: String(run.sequence) },
    ownerReferences: [ownerReferenceTo(kind, owner)],
    finalizers: [finalizer],
  };
}

/** Of the runs past a history limit: those to delete now, and when the next of the others is due. */
export function expiring<Run extends OwnedRun>(runs: readonly Run[], now: number): { due: Run[]; wakeAt: number } {
  const kept = runs.filter(({ keepUntil }) => now < keepUntil);
  return {
    due: runs.filter((run) => !kept.includes(run)),
    wakeAt: earliest(...kept.map(({ keepUntil }) => keepUntil)),
  };
}
