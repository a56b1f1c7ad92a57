import { CHILD_ANNOTATIONS } from "../../src/api/names.js";
import { resultsByNode } from "../support/status-invariants.js";
import {
  bootIdOf,
  claimOf,
  exitOf,
  hasTaskEnded,
  isAbandoned,
  isCheck,
  isChild,
  isDeleting,
  isReady,
  isRunning,
  taskRunOf,
} from "./cluster/store.js";

export const isFinal = (result) => ["Succeeded", "Failed", "Skipped"].includes(result?.state);

export function identityOf({ metadata: { annotations } }) {
  const [run, node, attempt] = ["run", "node", "attempt"].map((key) => annotations[CHILD_ANNOTATIONS[key]]);
  return { run, node, attempt: Number(attempt) };
}

export const isMisplaced = (pod) => pod.spec.nodeName !== undefined && pod.spec.nodeName !== identityOf(pod).node;

/** What really happened, kept apart from all that the controller sees or says. */
export class History {
  /**
   * One for each run, attempt and node that started, by a claim or by a first child. Its `task` and its `check` each
   * hold the last version of their children by name, and when the first was made. `steps` says when each step began.
   */
  starts = [];
  /** The last spec of each run, by name. */
  specs = new Map();
  /** The last `{ snapshot, decision }` of each run, by name. Every write of the run follows from it. */
  decisions = new Map();
  /** The run that cordoned each node, by the node's UID. Any other cordon is an administrator's. */
  cordonedBy = new Map();
  /** By "run/node": the reason of the node's last stored failure, in any attempt. */
  failures = new Map();
  /** By pod name: when the task ended in it, or it ended without the task. */
  podEnds = new Map();
  /** Each `{ node, from, to }` is a time for which a node was not Ready. */
  #outages = [];
  #nodeEvents = [];
  #departures = [];

  constructor(private readonly world) {
    world.store.watchers.push((change) => this.#record(change));
  }

  startsOf(wanted) {
    const keys = Object.keys(wanted);
    return this.starts.filter((start) => keys.every((key) => start[key] === wanted[key]));
  }

  /** A write whose outcome is unknown is sent again later, so writes are judged as of their decision. */
  decidedAt(run) {
    return this.decisions.get(run).snapshot.now;
  }

  begin(identity, more) {
    const [task, check] = [{ children: new Map() }, { children: new Map() }];
    const nodeUid = this.world.store.get("Node", identity.node)?.metadata.uid;
    this.starts.push({ ...identity, nodeUid, at: this.decidedAt(identity.run), task, check, steps: {}, ...more });
  }

  /** The node's result in the stored status, if that describes this attempt. */
  storedResult({ run, node, attempt }) {
    const status = this.world.store.get("ClusterJob", run)?.status;
    return status?.attempt === attempt ? resultsByNode(status).get(node) : undefined;
  }

  deletedByOthers(child) {
    this.startsOf(identityOf(child))[0].tamperedWith = true;
  }

  noteAboutNode(node, what) {
    this.#nodeEvents.push({ node, what, at: this.world.now });
  }

  /** Whether the node was "deleted", "unready" or "uncordoned", or a request about it was "rejected" or "refused". */
  nodeWas(name, what, since = 0) {
    const node = this.world.store.get("Node", name);
    if ((what === "deleted" && !node) || (what === "unready" && node && !isReady(node))) return true;
    return this.#nodeEvents.some((event) => event.node === name && event.what === what && event.at >= since);
  }

  /** When the node was first "deleted" or "uncordoned", from this time on. Infinity if never. */
  firstTime(name, what, since) {
    return this.#nodeEvents.find((e) => e.node === name && e.what === what && e.at >= since)?.at ?? Infinity;
  }

  outagesOf(name, since) {
    return this.#outages.filter(({ node, to }) => node === name && to >= since);
  }

  /** The pods that are on the node now, or have been since this time. */
  podsOn(node, since = Infinity) {
    const departed = this.#departures.flatMap(({ pod, at }) => (at >= since ? pod : []));
    return [...this.world.store.list("Pod"), ...departed].filter(({ spec }) => spec.nodeName === node);
  }

  #record({ object, previous, gone }) {
    const { kind, metadata } = object;
    if (kind === "Node") this.#recordNode(object, previous, gone);
    else if (kind === "ClusterJob") this.specs.set(metadata.name, object.spec);
    else if (isChild(object)) this.#recordChild(object);
    if (kind === "Pod" && gone) this.#departures.push({ pod: object, at: this.world.now });
  }

  #recordNode(node, previous, gone) {
    const { name, uid } = node.metadata;
    const { now } = this.world;
    if (gone) this.noteAboutNode(name, "deleted");
    if (previous && !isReady(previous)) this.noteAboutNode(name, "unready");
    const [outage] = this.outagesOf(name, Infinity);
    if (outage && (gone || isReady(node))) outage.to = now;
    else if (!outage && !gone && !isReady(node)) this.#outages.push({ node: name, from: now, to: Infinity });
    if (!node.spec.unschedulable) this.cordonedBy.delete(uid);
    const claim = claimOf(node);
    for (const start of this.startsOf({ node: name, nodeUid: uid })) {
      if (isClaimFor(start, claim)) start.steps[claim.step] ??= this.decidedAt(start.run);
      if (isClaimFor(start, claim) && claim.ranOnBoot === start.ranInBoot) start.wasSeenToRun ||= claim.taskRan;
      if (start.ranInBoot && start.ranInBoot !== bootIdOf(node) && isReady(node)) {
        start.rebootedAt ??= now;
        start.rebootedInto ??= bootIdOf(node);
      }
    }
  }

  #recordChild(child) {
    const [start] = this.startsOf(identityOf(child));
    const part = isCheck(child) ? start.check : start.task;
    part.at ??= this.world.now;
    part.children.set(child.metadata.name, child);
    part.interrupted ||= isRunning(child) && isDeleting(child);
    if (child.kind !== "Pod") return;
    if ((hasTaskEnded(child) || isAbandoned(child)) && !this.podEnds.has(child.metadata.name)) {
      this.podEnds.set(child.metadata.name, this.world.now);
    }
    const run = taskRunOf(child);
    if (part === start.task && run && run.nodeUid === start.nodeUid) {
      start.ranAt ??= run.at;
      start.ranInBoot ??= run.bootId;
    }
  }
}

export const isClaimFor = ({ run, attempt }, claim) => claim?.run === run && claim.attempt === attempt;

// These take a start's `task` or `check`.
export const podsOf = (part) => [...(part?.children.values() ?? [])].filter(({ kind }) => kind === "Pod");
/** How the template's container exited on the intended node, in each pod in which it did. */
export const exitsOf = (part) => podsOf(part).flatMap((pod) => (!isMisplaced(pod) && exitOf(pod)) || []);
export const exitedWith = (part, code) => exitsOf(part).some(({ exitCode }) => exitCode === code);

// A task that exits 0 while its pod is being stopped may count either way, unless the pod itself succeeds.
const isSuccess = (pod) => pod.status?.phase === "Succeeded" || (exitOf(pod)?.exitCode === 0 && exitOf(pod).byItself);
export const hasSucceeded = (part) => podsOf(part).some((pod) => isSuccess(pod) && !isMisplaced(pod));
export const failedTries = (part) =>
  podsOf(part).filter((pod) => (hasTaskEnded(pod) || isAbandoned(pod)) && !isSuccess(pod)).length;
