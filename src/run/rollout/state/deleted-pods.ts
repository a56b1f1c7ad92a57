// A node's result depends on all its pods, so our finalizer keeps them until that result is stored. That would make
// `kubectl drain` wait for a dead pod. So we copy such a pod's summary into status, and then let the pod go.

import type { ClusterJob } from "../../../api/cluster-job.js";
import { type DeletedPod, MOST_DELETED_PODS } from "../../../api/cluster-job-status.js";
import { cutMessage } from "../../status/messages.js";
import { type Child, isElsewhere, type PodView } from "../../task/child-view.js";

const MESSAGE_LENGTH = 256;

export function storedDeletedPods({ spec, status }: ClusterJob): DeletedPod[] {
  return (status?.attempt === spec.attempt && status.progress?.deletedPods) || [];
}

/** The pods that now exist only in status, as views. */
export function restoreDeletedPods(run: ClusterJob, children: readonly Child[]): PodView[] {
  const { name, namespace = "", uid: runUid } = run.metadata;
  return storedDeletedPods(run)
    .filter(({ uid }) => !children.some((child) => child.uid === uid))
    .map((pod) => ({
      ...pod,
      ...{ kind: "Pod", namespace, name: "", run: name, runUid, attempt: run.spec.attempt },
      ...{ genuine: true, orphaned: false, hasResultFinalizer: false, finished: true, queued: false, restarts: 0 },
      seenAt: pod.end.at,
      deleteBy: pod.end.at,
    }));
}

/** What status must remember about the pods of these nodes. Entries that it has already keep their place. */
export function deletedPodsToStore(run: ClusterJob, childrenByNode: Map<string, readonly Child[]>) {
  const pods = storedDeletedPods(run).filter(({ node }) => childrenByNode.has(node));
  for (const children of childrenByNode.values()) {
    for (const child of children) {
      if (child.kind !== "Pod" || !child.end || !child.finished || child.deleteBy === undefined) continue;
      if (pods.length >= MOST_DELETED_PODS || pods.some(({ uid }) => uid === child.uid)) continue;
      const { role } = child;
      // We delete old tries of verify ourselves, once they have lost our finalizer.
      if (role === "probe" || role === "hook" || (role === "verify" && !child.hasResultFinalizer)) continue;
      const { node, nodeUid, uid, createdAt, startedAt, ran } = child;
      // Status does not say where the pod was, and a start on another node must not keep this one cordoned.
      const started = child.started && !isElsewhere(child);
      const end = { ...child.end, message: cutMessage(child.end.message, MESSAGE_LENGTH) };
      const cause = ran ? undefined : child.lastObstacle;
      const lastObstacle = cause && { reason: cause.reason, message: cutMessage(cause.message, MESSAGE_LENGTH) ?? "" };
      pods.push({ lastObstacle, node, nodeUid, uid, role, try: child.try, createdAt, started, startedAt, ran, end });
    }
  }
  return pods.length > 0 ? pods : undefined;
}
