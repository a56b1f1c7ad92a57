import { CHILD_ANNOTATIONS, CLAIM_ANNOTATION, LEFT_CORDONED_ANNOTATION, RUN_LABEL } from "../../../src/api/names.js";
import { formatTime, SECOND } from "../../../src/time/instants.js";

export const RECORD = "ClusterJobRecord";

export const KINDS = [
  RECORD,
  "NodeSetup",
  "ClusterJob",
  "Job",
  "Pod",
  "Node",
  "Event",
  "Namespace",
  "Deployment",
  "StatefulSet",
  "DaemonSet",
];

/** The name of the template's only container. */
export const TASK = "task";
export const CHECK_COMMAND = "is-needed";
export const VERIFY_COMMAND = "is-well";

const GRACE_SECONDS = 30;

export const hasEnded = (pod) => ["Succeeded", "Failed"].includes(pod.status?.phase);
export const isFinished = (object) =>
  object.kind === "Job" ? object.status?.conditions !== undefined : hasEnded(object);
export const isReady = (node) => node?.status.conditions[0].status === "True";
export const isDeleting = (object) => object.metadata.deletionTimestamp !== undefined;
/** A pod that is deleted before it has a node can never run. */
export const isAbandoned = (pod) => isDeleting(pod) && !pod.spec.nodeName;
export const holds = (object, finalizer) => object.metadata.finalizers?.includes(finalizer) ?? false;
export const ownerUid = (object) => object.metadata.ownerReferences?.[0]?.uid;
/** "probe" or "hook", which is also the name of its container, for a pod that belongs to no node. */
export const sideRoleOf = ({ metadata }) =>
  metadata.annotations?.[CHILD_ANNOTATIONS.node]?.match(/^(probe|hook):/)?.[1];
/** What the template's container, or a probe's or hook's, really did in this pod, once it has started. */
export function taskRunOf({ runs }) {
  const run = runs?.[TASK] ?? runs?.probe ?? runs?.hook;
  return run?.at ? run : undefined;
}
export const exitOf = (pod) => taskRunOf(pod)?.exit;
/** These two ask about the template's container. The pod may outlive it. */
export const hasTaskEnded = (pod) => hasEnded(pod) || exitOf(pod) !== undefined;
export const isRunning = (pod) => taskRunOf(pod) !== undefined && !hasTaskEnded(pod);
export const isNamespaceDeleted = (store) => store.get("Namespace", "default") !== undefined;
export const deletedAt = ({ metadata }) =>
  Date.parse(metadata.deletionTimestamp) - metadata.deletionGracePeriodSeconds * SECOND;
/** A Job or pod of a run, as opposed to a workload. */
export const isChild = ({ kind, metadata }) => kind !== RECORD && metadata.labels?.[RUN_LABEL] !== undefined;
const hasCommand = ({ spec }, wanted) =>
  (spec.template?.spec ?? spec).containers.some(({ command }) => command?.[0] === wanted);
export const isCheck = (child) => hasCommand(child, CHECK_COMMAND);
export const isVerify = (child) => hasCommand(child, VERIFY_COMMAND);
export const bootIdOf = (node) => node?.status.nodeInfo.bootID;
export const claimOf = (node) => JSON.parse(node?.metadata.annotations?.[CLAIM_ANNOTATION] ?? "null");
export const isLeftCordoned = (node) => node.metadata.annotations?.[LEFT_CORDONED_ANNOTATION] !== undefined;

/** Knows the selectors that the controller uses: a label that exists or has a value, and a field that equals a value. */
export function matches(object, { namespace, labelSelector, fieldSelector }) {
  if (namespace && object.metadata.namespace !== namespace) return false;
  if (labelSelector) {
    const [key, wanted] = labelSelector.split(/=| in \(|\)/);
    const actual = object.metadata.labels?.[key];
    if (actual === undefined || (wanted && actual !== wanted)) return false;
  }
  const [field, value] = fieldSelector?.split("=") ?? [];
  return !field || field.split(".").reduce((part, key) => part?.[key], object) === value;
}

/** The entries of managedFields that the controller reads: who set a node's cordon, and when a pod's status was stored. */
function managedFieldsAfter(object, previous, manager, now) {
  const { kind, metadata, spec, status } = object;
  if (kind === "Pod" && previous && status !== previous.status) {
    return [{ manager: "kubelet", subresource: "status", time: formatTime(now) }];
  }
  if (kind !== "Node" || spec.unschedulable === previous?.spec.unschedulable) return metadata.managedFields;
  return spec.unschedulable ? [{ manager, fieldsV1: { "f:spec": { "f:unschedulable": {} } } }] : [];
}

/** The cluster's objects. Every write makes a new version of its object, and is told to the watchers. */
export class Store {
  watchers = [];
  #objects = new Map(KINDS.map((kind) => [kind, new Map()]));
  #serial = 0;

  constructor(private readonly now: () => number) {}

  get(kind, name) {
    return this.#objects.get(kind).get(name);
  }

  list(kind) {
    return [...this.#objects.get(kind).values()];
  }

  children(kind) {
    return this.list(kind).filter(isChild);
  }

  create(object) {
    const metadata = { ...object.metadata, uid: `uid-${++this.#serial}`, creationTimestamp: formatTime(this.now()) };
    return this.#put({ ...object, metadata });
  }

  /** Merges `metadata`, and replaces the other parts. */
  update(object, change, manager) {
    const current = this.#current(object);
    return (
      current && this.#put({ ...current, ...change, metadata: { ...current.metadata, ...change.metadata } }, manager)
    );
  }

  setFinalizer(object, finalizer, wanted) {
    const current = this.#current(object);
    if (!current || holds(current, finalizer) === wanted) return;
    const others = (current.metadata.finalizers ?? []).filter((other) => other !== finalizer);
    this.update(current, { metadata: { finalizers: wanted ? [...others, finalizer] : others } });
  }

  delete(object, { foreground = false, force = false } = {}) {
    const current = this.#current(object);
    if (!current || (isDeleting(current) && !force)) return;
    if (foreground) this.setFinalizer(current, "foregroundDeletion", true);
    const graceful = current.kind === "Pod" && current.spec.nodeName && !hasEnded(current) && !force;
    const deletionGracePeriodSeconds = graceful ? GRACE_SECONDS : 0;
    const deletionTimestamp = formatTime(this.now() + deletionGracePeriodSeconds * SECOND);
    const generation = current.metadata.generation && current.metadata.generation + 1;
    this.update(current, { metadata: { deletionTimestamp, deletionGracePeriodSeconds, generation } });
  }

  #current({ kind, metadata }) {
    const current = this.get(kind, metadata.name);
    return current?.metadata.uid === metadata.uid ? current : undefined;
  }

  #put(object, manager = "kubectl") {
    const { name, finalizers = [], deletionGracePeriodSeconds } = object.metadata;
    const gone = deletionGracePeriodSeconds === 0 && finalizers.length === 0;
    const previous = this.get(object.kind, name);
    object.metadata.managedFields = managedFieldsAfter(object, previous, manager, this.now());
    object.metadata.resourceVersion = String(++this.#serial);
    if (gone) this.#objects.get(object.kind).delete(name);
    else this.#objects.get(object.kind).set(name, object);
    for (const watcher of this.watchers) watcher({ object, previous, gone });
    return object;
  }
}
