import { RESULT_FINALIZER } from "../../api/names.js";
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
} from "../../kit/index.js";
import { type Child, viewJob, viewPod } from "../task/child-view.js";
import type { Manifest } from "../task/task.js";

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

export async function findChild(client: Client, ref: ChildRef): Promise<Child | undefined> {
  if (ref.kind === "Job") return client.find(Job, ref).then((job) => job && viewJob(job, Date.now()));
  return client.find(Pod, ref).then((pod) => pod && viewPod(pod, Date.now()));
}

export function deleteChild(client: Client, child: Child): Promise<void> {
  // A Job that is deleted in any other way may go on running its pod, or start one later.
  const propagationPolicy = child.kind === "Job" ? "Foreground" : "Background";
  return client.delete(KINDS[child.kind], child, { uid: child.uid, propagationPolicy });
}

export async function removeResultFinalizer(client: Client, child: Child): Promise<void> {
  const { kind, uid, ttlSeconds } = child;
  const patch = {
    metadata: { uid, "$deleteFromPrimitiveList/finalizers": [RESULT_FINALIZER] },
    spec: kind === "Job" && ttlSeconds !== undefined ? { ttlSecondsAfterFinished: ttlSeconds } : undefined,
  };
  try {
    await client.patch<Job | Pod>(KINDS[kind], child, patch, { type: "strategic" });
  } catch (error) {
    const replaced = error instanceof ApiError && error.details?.causes?.some(({ field }) => field === "metadata.uid");
    if (!isNotFound(error) && !replaced) throw error;
  }
}
