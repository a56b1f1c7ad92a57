import assert from "node:assert/strict";
import { SECOND } from "../../src/time/instants.js";
import { checkResults } from "./checks/results.js";
import { checkDecision, checkEnd, checkStandstill, heldPods } from "./checks/waits.js";
import { randomPolicies } from "./cluster/admission.js";
import { garbageCollector, jobController, namespaceController } from "./cluster/job-controller.js";
import { kubelets } from "./cluster/kubelets.js";
import { Machines } from "./cluster/machines.js";
import { Store } from "./cluster/store.js";
import { scheduleWorkload, workloads } from "./cluster/workloads.js";
import { ControllerProcess } from "./controller/process.js";
import { Dice } from "./dice.js";
import { disturbancesOf, edit, randomInterruption } from "./disturbances.js";
import { History } from "./history.js";
import { NODE_NAMES, randomNode, randomRun } from "./specs.js";

/** Each yields what it could do next, as `{ at, act }`. Without `at`, it could do so at once. */
const ACTORS = [
  jobController,
  garbageCollector,
  namespaceController,
  kubelets,
  heldPods,
  workloads,
  ({ machines }) => machines.moves(),
  ({ controller }) => controller.moves(),
];

const NOON = Date.parse("2030-01-07T12:00:00Z");
const LONG_WAIT = 7200 * SECOND;
const MAX_CALM_STEPS = 20_000;

const mayRunMore = ({ status }) => status?.phase !== "Completed";

/** A small cluster with the real controller, in which the actors' moves interleave at random. All of it follows from the seed. */
export class World {
  now = NOON;
  store = new Store(() => this.now);
  machines = new Machines(this);
  quotaFull = false;
  /** "run/node", for each node whose stored result is Succeeded. */
  succeeded = new Set();
  #busyFor = 0;

  constructor({ seed, maintenance, coverage, trace }) {
    Object.assign(this, { maintenance, coverage, trace });
    this.disturbances = disturbancesOf(this);
    const dice = new Dice(seed);
    this.dice = dice;
    this.actors = maintenance ? [...ACTORS, randomInterruption(dice)] : ACTORS;
    this.turbulence = dice.pick([0, 0.05, 0.1, 0.25]);
    this.failureRate = dice.pick([0, 0.2, 0.5]);
    this.hasSkewedClocks = dice.chance(0.5);
    this.policies = randomPolicies(dice);
    this.store.watchers.push((change) => this.log(() => describe(change)));
    this.history = new History(this);
    this.store.watchers.push(({ object, previous }) => {
      if (object.kind === "ClusterJob" && object.status !== previous?.status)
        checkResults(object, previous?.status, this);
    });
    for (const name of NODE_NAMES.slice(0, dice.between(2, 6))) this.store.create(randomNode(name, this));
    for (let pods = maintenance ? dice.between(2, 10) : 0; pods > 0; pods--) scheduleWorkload(this);
    const lockName = dice.maybe(0.3, "lock");
    // Without a lock, two runs with maintenance compete for the same nodes.
    const names = lockName || (maintenance && dice.chance(0.3)) ? ["one", "two"] : ["one"];
    for (const name of names) this.store.create(randomRun(name, lockName, this));
    this.store.watchers.push((change) => this.controller.receive(change));
  }

  /** The requests that are under way never arrive. */
  restartController(): void {
    if (this.controller?.network.pending.size > 0) this.count("restart amid requests");
    this.restartedAt = this.now;
    this.controller = new ControllerProcess(this);
  }

  observeDecision(snapshot, decision): void {
    const { name } = snapshot.run.metadata;
    this.log(() => `decide ${name}: first=${decision.storeFirst} wake=${(decision.wakeAt - this.now) / SECOND}`);
    this.history.decisions.set(name, { snapshot, decision });
    checkDecision(snapshot, decision);
  }

  /** For performance.now. Now and then the controller's own work seems slow, so that it paces itself. */
  monotonicTime(): number {
    if (this.dice.chance(this.turbulence)) this.#busyFor += this.dice.between(1, 30);
    return this.now - NOON + this.#busyFor;
  }

  count(situation: string): void {
    this.coverage.set(situation, (this.coverage.get(situation) ?? 0) + 1);
  }

  log(line: () => string): void {
    this.trace?.push(`${((this.now - NOON) / SECOND).toFixed(1)} ${line()}`);
  }

  /** Whether this goes wrong now. */
  mishap(what: string, weight = 1): boolean {
    if (!this.dice.chance(this.turbulence * weight)) return false;
    this.count(what);
    this.log(() => what);
    return true;
  }

  /** A time of disturbances, and then a calm in which every run must end. */
  async live(): Promise<void> {
    const { dice } = this;
    this.restartController();
    const rate = dice.pick([0.015, 0.05, 0.12]);
    for (let steps = dice.between(100, 800); steps > 0 && this.store.list("ClusterJob").some(mayRunMore); steps--) {
      const patience = dice.pick([1, 10, 60, 600]) * SECOND;
      if (dice.chance(rate) || (!(await this.#step(patience)) && dice.chance(0.5))) this.#disturb();
    }
    await this.#settle(LONG_WAIT);
    for (const run of this.store.list("ClusterJob")) {
      if (!run.status?.completionTime || run.status.attempt !== run.spec.attempt) {
        edit(run, { suspend: false, approvedGroupCount: 1000 }, this);
      }
    }
    await this.#settle(Infinity);
    checkEnd(this);
  }

  #disturb(): void {
    const { name, act } = this.dice.pick(this.disturbances);
    this.count(name);
    this.log(() => `! ${name}`);
    act(this);
  }

  async #settle(patience: number): Promise<void> {
    for (let steps = 0; await this.#step(patience); steps++)
      assert.ok(steps < MAX_CALM_STEPS, "never stuck: work comes to an end");
  }

  /** Makes a move that is due, or waits for the next. Returns false if none came within `patience`. */
  async #step(patience: number): Promise<boolean> {
    const due = [];
    let next = Infinity;
    for (const actor of this.actors) {
      for (const { at = 0, act } of actor(this)) {
        if (at <= this.now) due.push(act);
        else next = Math.min(next, at);
      }
    }
    if (due.length > 0) {
      await this.dice.pick(due)();
      return true;
    }
    if (next === Infinity) checkStandstill(this);
    const until = Math.min(next, this.now + patience);
    if (until < Infinity) this.now = until;
    return this.now === next;
  }
}

function describe({ object: { kind, metadata, spec, status }, previous, gone }): string {
  const { name, deletionTimestamp, finalizers } = metadata;
  const { reason, results, progress, attempt } = status ?? {};
  if (kind === "Node" && !gone) return `Node ${name} ${JSON.stringify([spec, metadata.annotations, status])}`;
  const shown =
    kind === "ClusterJob"
      ? [spec !== previous?.spec && spec, attempt, reason, progress, results]
      : [spec?.nodeName, status];
  return `${kind} ${name} ${gone ? "gone" : JSON.stringify([shown, deletionTimestamp, finalizers])}`;
}
