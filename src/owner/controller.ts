// The watch and the requests that every owner of runs needs.

import { ClusterJob } from "../api/cluster-job.js";
import {
  type Caches,
  type Client,
  controllerOf,
  defineSource,
  type EventReport,
  type InputOf,
  isNotFound,
  keyOf,
  messageOf,
  type ObjectRef,
  watch,
} from "../kit/index.js";
import { mayArriveUntil } from "../run/controller/actions/late-create.js";
import type { RunEvent } from "../run/status/events.js";
import type { OwnedRun, Ownership } from "./owned-run.js";

const ownerOf = ({ namespace, ownerName }: OwnedRun): ObjectRef => ({ namespace, name: ownerName });

/** The runs that have an owner of this kind or its finalizer, indexed by the owner's key, and a watch on them. */
export function watchOwnedRuns<Run extends OwnedRun>({ kind, finalizer }: Ownership, view: (run: ClusterJob) => Run) {
  // There is no label selector, because anyone can edit a label.
  const source = defineSource(ClusterJob, {
    project: (run: ClusterJob) =>
      controllerOf(run, kind) || run.metadata.finalizers?.includes(finalizer) ? view(run) : undefined,
    index: (run: Run) => keyOf(ownerOf(run)),
  });
  return {
    source,
    /** The cached runs of the owner of this name. */
    of: (owner: ObjectRef, { cache }: Caches): Run[] => [...cache(source).indexed(keyOf(owner))],
    watch: watch(source, (next, previous) => [next, previous].flatMap((run) => (run ? ownerOf(run) : []))),
  };
}

export const OWNER_PERMISSION = { kind: ClusterJob, verbs: ["get", "create", "patch", "delete"] };

/** The options that both controllers share. */
export const OWNER_OPTIONS = {
  reconcilesDeleted: true,
  // The client limits the load. With a limit here, owners whose requests hang in a webhook would delay all others.
  concurrency: Infinity,
  // A pass waits only for requests, and each of those has a timeout of its own.
  timeoutMs: Infinity,
};

/** Records an Event either way. After an error the run may exist all the same. */
export async function createRun(
  manifest: InputOf<typeof ClusterJob>,
  { client, record }: { client: Client; record(event: EventReport): void },
): Promise<{ run?: ClusterJob; error?: string; mayArriveUntil?: number }> {
  try {
    const run = await client.create(ClusterJob, manifest);
    record({ type: "Normal", reason: "RunCreated", message: `Created ${run.metadata.name}.` } satisfies RunEvent);
    return { run };
  } catch (error) {
    record({ type: "Warning", reason: "FailedCreate", message: messageOf(error) } satisfies RunEvent);
    return { error: messageOf(error), mayArriveUntil: mayArriveUntil(error) };
  }
}

/** With the resourceVersion, a run that was retried a moment ago is not deleted. */
export function deleteOldRun(client: Client, run: OwnedRun): Promise<void> {
  return client.delete(ClusterJob, run, { uid: run.uid, resourceVersion: run.resourceVersion });
}

export async function removeOwnersFinalizer(client: Client, run: OwnedRun, { finalizer }: Ownership): Promise<void> {
  // A JSON patch with tests, since a resourceVersion would conflict with every write of the run's status.
  const path = `/metadata/finalizers/${run.finalizerIndex}`;
  const patch = [
    { op: "test", path: "/metadata/uid", value: run.uid },
    { op: "test", path, value: finalizer },
    { op: "remove", path },
  ];
  try {
    await client.patch(ClusterJob, run, patch, { type: "json" });
  } catch (error) {
    // If the run has changed, its watch event starts another try.
    const current = isNotFound(error) ? undefined : await client.find(ClusterJob, run);
    if (current?.metadata.resourceVersion === run.resourceVersion) throw error;
  }
}
