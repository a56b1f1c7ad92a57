import { CHILD_ANNOTATIONS } from "../../src/api/names.js";
import { resultsByNode } from "../support/status-invariants.js";
import { bootIdOf, claimOf, isAbandoned, isCheck, isChild, isDeleting, isReady, isRunning } from "./cluster/store.js";

export const isFinal = (result) => ["Succeeded", "Failed", "Skipped"].includes(result?.state);

export function identityOf({ metadata: { annotations } }) {
  const [run, node, attempt] = ["run", "node", "attempt"].map((key) => annotations[CHILD_ANNOTATIONS[key]]);
  return { run, node, attempt: Number(attempt) };
}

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
    this.starts.push({ ...identity, at: this.decidedAt(identity.run), task, check, steps: {}, ...more });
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

  /** Whether the node was "deleted" or "unready", or a request about it was "rejected" for good or "refused". */
  nodeWas(name, what, since = 0) {
    const node = this.world.store.get("Node", name);
    if ((what === "deleted" && !node) || (what === "unready" && node && !isReady(node))) return true;
    return this.#nodeEvents.some((event) => event.node === name && event.what === what && event.at >= since);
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
    const { name } = node.metadata;
    if (gone) this.noteAboutNode(name, "deleted");
    if (previous && !isReady(previous)) this.noteAboutNode(name, "unready");
    const claim = claimOf(node);
    for (const start of this.startsOf({ node: name })) {
      if (isClaimFor(start, claim)) start.steps[claim.step] ??= this.decidedAt(start.run);
      if (start.ranInBoot && start.ranInBoot !== bootIdOf(node) && isReady(node)) start.rebootedAt ??= this.world.now;
    }
  }

  #recordChild(child) {
    const [start] = this.startsOf(identityOf(child));
    const part = isCheck(child) ? start.check : start.task;
    part.at ??= this.world.now;
    part.children.set(child.metadata.name, child);
    part.interrupted ||= isRunning(child) && isDeleting(child);
    if (part === start.task && isRunning(child)) {
      start.ranAt ??= this.world.now;
      start.ranInBoot ??= bootIdOf(this.world.store.get("Node", start.node));
    }
  }
}

export const isClaimFor = ({ run, attempt }, claim) => claim?.run === run && claim.attempt === attempt;

// These take a start's `task` or `check`.
export const podsOf = (part) => [...(part?.children.values() ?? [])].filter(({ kind }) => kind === "Pod");
export const hasSucceeded = (part) => podsOf(part).some(({ status }) => status?.phase === "Succeeded");
export const failedTries = (part) =>
  podsOf(part).filter((pod) => pod.status?.phase === "Failed" || isAbandoned(pod)).length;

export const exitOf = (pod) => pod.status?.containerStatuses?.[0].state.terminated;
