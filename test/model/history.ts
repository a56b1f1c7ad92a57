import { isDeepStrictEqual } from "node:util";
import { CHILD_ANNOTATIONS } from "../../src/api/names.js";
import { resultsByNode } from "../support/status-invariants.js";
import { isHealthy } from "./cluster/application.js";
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
  isVerify,
  sideRoleOf,
  taskRunOf,
} from "./cluster/store.js";

export const isFinal = (result) => ["Succeeded", "Failed", "Skipped"].includes(result?.state);

export function identityOf({ metadata: { annotations } }) {
  const [run, node, attempt] = ["run", "node", "attempt"].map((key) => annotations[CHILD_ANNOTATIONS[key]]);
  return { run, node, attempt: Number(attempt) };
}

export const isMisplaced = (pod) =>
  !sideRoleOf(pod) && pod.spec.nodeName !== undefined && pod.spec.nodeName !== identityOf(pod).node;

/** What really happened, kept apart from all that the controller sees or says. */
export class History {
  /**
   * One for each run, attempt and node that started, by a claim or by a first child. Its `task`, `check` and `verify`
   * each hold the last version of their children by name, and when the first was made. `steps` says when each step began.
   * `lastWorkTick` is when it last did something that a health check must come after.
   */
  starts = [];
  /** The last spec of each run, by name. */
  specs = new Map();
  /** The last `{ snapshot, decision, tick }` of each run, by name. Every write of the run follows from it. */
  decisions = new Map();
  /** The run that cordoned each node, by the node's UID. Any other cordon is an administrator's. */
  cordonedBy = new Map();
  /** By "run/node": the reason of the node's last stored failure, in any attempt. */
  failures = new Map();
  /** By pod name: when the task ended in it, or it ended without the task. */
  podEnds = new Map();
  /** Each `{ run, check, healthy, at, tick }` is a list of a run's application, or a probe that ran to its end. */
  looks = [];
  /** Each `{ run, subject, event, pods }` is an occasion for one hook. */
  calls = [];
  /** By "run/attempt": the tick at which it was asked for. */
  attemptTicks = new Map();
  /** The runs that were deleted by a person or with their namespace. */
  deletedRuns = new Set();
  /** By node: when it last got its labels, and since when it has been cordoned or not Ready. */
  labelledAt = new Map();
  outOfServiceSince = new Map();
  #ticks = 0;
  /** By pod name. */
  #probeTicks = new Map();
  /** Each `{ node, from, to }` is a time for which a node was not Ready. */
  #outages = [];
  #nodeEvents = [];
  #departures = [];

  constructor(private readonly world) {
    world.store.watchers.push((change) => this.#record(change));
  }

  /** Orders events that happen at the same time. */
  tick() {
    return ++this.#ticks;
  }

  /** The controller's first list shows the nodes that are there now, so no watch can be late with them. */
  backdateNodes() {
    for (const times of [this.labelledAt, this.outOfServiceSince])
      for (const name of times.keys()) times.set(name, -Infinity);
  }

  callOf({ run, node: subject }) {
    return this.calls.find((call) => call.run === run && call.subject === subject);
  }

  noteListOf(deployment) {
    const { run } = deployment;
    this.looks.push({ run, check: "workloads", healthy: isHealthy(deployment), at: this.world.now, tick: this.tick() });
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
    const [task, check, verify] = [{ children: new Map() }, { children: new Map() }, { children: new Map() }];
    const nodeUid = this.world.store.get("Node", identity.node)?.metadata.uid;
    this.starts.push({
      ...identity,
      nodeUid,
      at: this.decidedAt(identity.run),
      task,
      check,
      verify,
      steps: {},
      ...more,
    });
  }

  /** The node's result in the stored status, if that describes this attempt. */
  storedResult({ run, node, attempt }) {
    const status = this.world.store.get("ClusterJob", run)?.status;
    return status?.attempt === attempt ? resultsByNode(status).get(node) : undefined;
  }

  deletedByOthers(child) {
    if (child.kind === "ClusterJob") this.deletedRuns.add(child.metadata.name);
    else if (!sideRoleOf(child)) this.startsOf(identityOf(child))[0].tamperedWith = true;
  }

  noteAboutNode(node, what) {
    this.#nodeEvents.push({ node, what, at: this.world.now });
  }

  /** Whether the node was "deleted", "unready" or "uncordoned", or a request about it was "rejected" or "refused". */
  nodeWas(name, what, since = 0) {
    const node = this.world.store.get("Node", name);
    if ((what === "deleted" && !node) || (what === "unready" && node && !isReady(node))) return true;
    return this.firstTime(name, what, since) < Infinity;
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
    const { kind } = object;
    if (kind === "Node") this.#recordNode(object, previous, gone);
    else if (kind === "ClusterJob") this.#recordRun(object);
    else if (sideRoleOf(object)) this.#recordSidePod(object, previous);
    else if (isChild(object)) this.#recordChild(object);
    if (kind === "Pod" && gone) this.#departures.push({ pod: object, at: this.world.now });
  }

  #recordRun({ metadata: { name }, spec }) {
    this.specs.set(name, spec);
    const key = `${name}/${spec.attempt}`;
    if (!this.attemptTicks.has(key)) this.attemptTicks.set(key, this.tick());
  }

  #recordSidePod(pod, previous) {
    const { name } = pod.metadata;
    const identity = identityOf(pod);
    if (sideRoleOf(pod) === "hook") return this.callOf(identity).pods.set(name, pod);
    if (!previous) this.#probeTicks.set(name, this.tick());
    const exit = exitOf(pod);
    if (!exit?.byItself || exitOf(previous)) return;
    const tick = this.#probeTicks.get(name);
    this.looks.push({ run: identity.run, check: "probe", healthy: exit.exitCode === 0, at: exit.at, tick });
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
    if (!previous || !isDeepStrictEqual(previous.metadata.labels, node.metadata.labels)) this.labelledAt.set(name, now);
    if (gone || (isReady(node) && !node.spec.unschedulable)) this.outOfServiceSince.delete(name);
    else if (!this.outOfServiceSince.has(name)) this.outOfServiceSince.set(name, now);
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
    const part = partOf(child, start);
    if (!part.children.has(child.metadata.name) && !start.ended) start.lastWorkTick = this.tick();
    part.at ??= this.world.now;
    part.children.set(child.metadata.name, child);
    part.interrupted ||= isRunning(child) && isDeleting(child);
    if (child.kind !== "Pod") return;
    if ((hasTaskEnded(child) || isAbandoned(child)) && !this.podEnds.has(child.metadata.name)) {
      this.podEnds.set(child.metadata.name, this.world.now);
      if (!start.ended) start.lastWorkTick = this.tick();
    }
    const run = taskRunOf(child);
    if (part === start.task && run && run.nodeUid === start.nodeUid) {
      start.ranAt ??= run.at;
      start.ranInBoot ??= run.bootId;
    }
  }
}

export const isClaimFor = ({ run, attempt }, claim) => claim?.run === run && claim.attempt === attempt;

export const partOf = (child, { task, check, verify }) => (isCheck(child) ? check : isVerify(child) ? verify : task);

export const allPodsOf = ({ task, check, verify }) => [task, check, verify].flatMap(podsOf);

// These take a start's `task`, `check` or `verify`.
export const podsOf = (part) => [...(part?.children.values() ?? [])].filter(({ kind }) => kind === "Pod");
/** How the template's container exited on the intended node, in each pod in which it did. */
export const exitsOf = (part) => podsOf(part).flatMap((pod) => (!isMisplaced(pod) && exitOf(pod)) || []);
export const exitedWith = (part, code) => exitsOf(part).some(({ exitCode }) => exitCode === code);

// A task that exits 0 while its pod is being stopped may count either way, unless the pod itself succeeds.
const isSuccess = (pod) => pod.status?.phase === "Succeeded" || (exitOf(pod)?.exitCode === 0 && exitOf(pod).byItself);
export const hasSucceeded = (part) => podsOf(part).some((pod) => isSuccess(pod) && !isMisplaced(pod));
export const failedTries = (part) =>
  podsOf(part).filter((pod) => (hasTaskEnded(pod) || isAbandoned(pod)) && !isSuccess(pod)).length;
