import { NUDGE_ANNOTATION, ONCE_GATE, RESULT_FINALIZER, UNGATED_ANNOTATION } from "../../../api/names.js";
import {
  ApiError,
  type Client,
  hasCode,
  isNotFound,
  Job,
  messageOf,
  type ObjectRef,
  Pod,
  type Stored,
} from "../../../kit/index.js";
import { formatTime } from "../../../time/instants.js";
import { type Child, viewJob, viewPod } from "../../task/child-view.js";
import { ENDING_DEADLINE_SECONDS } from "../../task/pod-state.js";
import type { Manifest } from "../../task/task.js";

export type ChildRef = ObjectRef & Pick<Child, "kind">;

const KINDS = { Job, Pod };

/** If admission refuses `nodeName`, or adds a scheduling gate that conflicts with it, the affinity alone pins the pod. */
async function createPod(client: Client, pod: Pod): Promise<Stored<Pod>> {
  try {
    return await client.create(Pod, pod);
  } catch (error) {
    if (!pod.spec?.nodeName || !hasCode(error, 400, 403, 422) || !/nodeName/i.test(messageOf(error))) throw error;
    return client.create(Pod, { ...pod, spec: { ...pod.spec, nodeName: undefined } });
  }
}

export async function createChild(client: Client, manifest: Manifest): Promise<Child> {
  return manifest.kind === "Job"
    ? viewJob(await client.create(Job, manifest), Date.now())
    : viewPod(await createPod(client, manifest), Date.now());
}

export async function findChild(client: Client, ref: ChildRef, previous?: Child): Promise<Child | undefined> {
  if (ref.kind === "Job") return client.find(Job, ref).then((job) => job && viewJob(job, Date.now()));
  return client.find(Pod, ref).then((pod) => pod && viewPod(pod, Date.now(), previous));
}

export function deleteChild(client: Client, child: Child): Promise<void> {
  // A Job that is deleted in any other way may go on running its pod, or start one later.
  const propagationPolicy = child.kind === "Job" ? "Foreground" : "Background";
  return client.delete(KINDS[child.kind], child, { uid: child.uid, propagationPolicy });
}

/** Succeeds if the child is gone, or if another object has taken its name. */
async function patchChild(client: Client, child: Child, { metadata, spec }: { metadata?: object; spec?: object }) {
  const patch = { metadata: { uid: child.uid, ...metadata }, spec };
  try {
    await client.patch<Job | Pod>(KINDS[child.kind], child, patch, { type: "strategic", metadataOnly: true });
  } catch (error) {
    const replaced = error instanceof ApiError && error.details?.causes?.some(({ field }) => field === "metadata.uid");
    if (!isNotFound(error) && !replaced) throw error;
  }
}

/**
 * Most of a pod's write is the API server's bookkeeping of who set which field, which it skips if the write clears that.
 * Until the last use we need it, for the time at which the pod ended.
 */
export function removeResultFinalizer(client: Client, child: Child, isLastUse = false): Promise<void> {
  const { kind, ttlSeconds } = child;
  return patchChild(client, child, {
    metadata: {
      "$deleteFromPrimitiveList/finalizers": [RESULT_FINALIZER],
      managedFields: isLastUse && kind === "Pod" ? [{}] : undefined,
    },
    spec: kind === "Job" && ttlSeconds !== undefined ? { ttlSecondsAfterFinished: ttlSeconds } : undefined,
  });
}

export function endPod(client: Client, pod: Child): Promise<void> {
  return patchChild(client, pod, { spec: { activeDeadlineSeconds: ENDING_DEADLINE_SECONDS } });
}

export function liftGate(client: Client, pod: Child): Promise<void> {
  return patchChild(client, pod, {
    metadata: { annotations: { [UNGATED_ANNOTATION]: formatTime(Date.now()) } },
    spec: { schedulingGates: [{ name: ONCE_GATE, $patch: "delete" }] },
  });
}

export function nudgeJob(client: Client, job: Child, value: string): Promise<void> {
  return patchChild(client, job, { metadata: { annotations: { [NUDGE_ANNOTATION]: value } } });
}
