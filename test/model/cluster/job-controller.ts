import { formatTime, SECOND } from "../../../src/time/instants.js";
import { admit } from "./admission.js";
import { hasEnded, holds, isDeleting, isFinished, isNamespaceDeleted, ownerUid } from "./store.js";

const TRACKING = "batch.kubernetes.io/job-tracking";

function createPod(job, world, isExcess = false) {
  const { store, dice } = world;
  const { metadata, spec } = job.spec.template;
  const { name, namespace, uid } = job.metadata;
  const pod = {
    kind: "Pod",
    metadata: {
      ...metadata,
      name: `${name}-${dice.between(0, 2 ** 30).toString(36)}`,
      namespace,
      labels: { ...metadata.labels, "batch.kubernetes.io/job-name": name },
      finalizers: [...metadata.finalizers, TRACKING],
      ownerReferences: [{ kind: "Job", name, uid, controller: true }],
    },
    spec,
    status: { phase: "Pending" },
    isExcess,
  };
  store.create(admit(pod, world));
}

function warnOfQuota({ metadata: { name, namespace, uid } }, { store, now }) {
  store.create({
    kind: "Event",
    metadata: { name, namespace },
    type: "Warning",
    involvedObject: { kind: "Job", name, namespace, uid },
    reason: "FailedCreate",
    message: "exceeded quota",
    lastTimestamp: formatTime(now),
  });
}

/** From a stale copy of a Job that needs no more pods, it may make one more. */
function* errOnStaleJob(job, pods, world) {
  const { succeeded = 0, failed = 0 } = job.status ?? {};
  const needsNoMore = succeeded > 0 || failed > (job.spec.backoffLimit ?? 6);
  if (!needsNoMore || !pods.every(hasEnded) || world.staleJobs.has(job.metadata.uid)) return;
  const act = () => {
    world.staleJobs.add(job.metadata.uid);
    if (isNamespaceDeleted(world.store) || !world.dice.chance(0.7)) return;
    world.count("pod in excess");
    createPod(job, world, true);
  };
  yield { act };
}

function* syncJob(job, pods, world) {
  const { store, now } = world;
  const { active = 0, succeeded = 0, failed = 0 } = job.status ?? {};
  const report = (change) => store.update(job, { status: { ...job.status, ...change } });
  const finish = (type, reason) =>
    report({ conditions: [{ type, status: "True", reason, message: reason, lastTransitionTime: formatTime(now) }] });
  const live = pods.filter((pod) => !hasEnded(pod) && !pod.isExcess);
  const uncounted = pods.find((pod) => hasEnded(pod) && holds(pod, TRACKING));
  const deadline = Date.parse(job.metadata.creationTimestamp) + (job.spec.activeDeadlineSeconds ?? Infinity) * SECOND;

  const excess = pods.find((pod) => pod.isExcess && holds(pod, TRACKING));

  if (excess) yield { act: () => [store.setFinalizer(excess, TRACKING, false), store.delete(excess)] };
  else if (uncounted) {
    const count = uncounted.status.phase === "Succeeded" ? { succeeded: succeeded + 1 } : { failed: failed + 1 };
    yield { act: () => [report({ ...count, active: live.length }), store.setFinalizer(uncounted, TRACKING, false)] };
  } else if (active !== live.length) yield { act: () => report({ active: live.length }) };
  else if (live.length > 0) {
    if (!isDeleting(live[0])) yield { at: deadline, act: () => store.delete(live[0]) };
  } else if (now >= deadline) yield { act: () => finish("Failed", "DeadlineExceeded") };
  else if (succeeded > 0) yield { act: () => finish("Complete", "CompletionsReached") };
  else if (failed > (job.spec.backoffLimit ?? 6)) yield { act: () => finish("Failed", "BackoffLimitExceeded") };
  else if (isNamespaceDeleted(store)) return;
  else if (!world.quotaFull) yield { act: () => createPod(job, world) };
  else if (!store.get("Event", job.metadata.name)) yield { act: () => warnOfQuota(job, world) };
}

/** The cluster's Job controller, with its TTL. */
export function* jobController(world) {
  const { store } = world;
  const pods = store.children("Pod");
  const synced = new Set();
  for (const job of store.list("Job")) {
    if (isDeleting(job)) continue;
    const own = pods.filter((pod) => ownerUid(pod) === job.metadata.uid);
    if (world.makesExcessPods) yield* errOnStaleJob(job, own, world);
    if (isFinished(job)) {
      const ttl = (job.spec.ttlSecondsAfterFinished ?? Infinity) * SECOND;
      const at = Date.parse(job.status.conditions[0].lastTransitionTime) + ttl;
      yield { at, act: () => store.delete(job, { foreground: true }) };
    } else {
      synced.add(job.metadata.uid);
      yield* syncJob(job, own, world);
    }
  }
  for (const pod of pods) {
    if (holds(pod, TRACKING) && !synced.has(ownerUid(pod)))
      yield { act: () => store.setFinalizer(pod, TRACKING, false) };
  }
}

/** Empties a namespace that is being deleted: first its pods, and the rest once they are gone. */
export function* namespaceController({ store, history }) {
  if (!isNamespaceDeleted(store)) return;
  const pods = store.children("Pod");
  for (const object of pods.length > 0 ? pods : [...store.list("Job"), ...store.list("ClusterJob")]) {
    const act = () => {
      history.deletedByOthers(object);
      store.delete(object);
    };
    if (!isDeleting(object)) yield { act };
  }
}

export function* garbageCollector({ store }) {
  const children = [...store.list("Job"), ...store.children("Pod")];
  for (const child of children) {
    const { kind, name, uid } = child.metadata.ownerReferences[0];
    const owner = store.get(kind, name);
    const unwanted = owner?.metadata.uid !== uid || holds(owner, "foregroundDeletion");
    if (unwanted && !isDeleting(child)) yield { act: () => store.delete(child) };
    if (holds(child, "foregroundDeletion") && !children.some((other) => ownerUid(other) === child.metadata.uid)) {
      yield { act: () => store.setFinalizer(child, "foregroundDeletion", false) };
    }
  }
}
