import assert from "node:assert/strict";
import { SECOND } from "../../src/time/instants.js";
import { checkResults } from "./check-results.js";
import { checkEnd, checkStandstill } from "./check-waits.js";
import { Dice } from "./dice.js";
import { DISTURBANCES, edit } from "./disturbances.js";
import { History } from "./history.js";
import { garbageCollector, jobController } from "./job-controller.js";
import { kubelets } from "./kubelets.js";
import { Operator } from "./operator.js";
import { NODE_NAMES, randomNode, randomRun } from "./specs.js";
import { Store } from "./store.js";

/** Each yields what it could do next, as `{ at, act }`. Without `at`, it could do so at once. */
const ACTORS = [jobController, garbageCollector, kubelets, (world) => world.operator.moves()];

const NOON = Date.parse("2030-01-07T12:00:00Z");
const LONG_WAIT = 7200 * SECOND;
const MAX_CALM_STEPS = 20_000;

const mayRunMore = ({ status }) => status?.phase !== "Completed";

/** A small cluster, in which the actors' moves interleave at random. All of it follows from the seed. */
export class World {
  now = NOON;
  store = new Store(() => this.now);
  quotaFull = false;
  /** "run/node", for each node whose stored result is Succeeded. */
  succeeded = new Set();

  constructor(
    seed: number,
    private readonly coverage: Map<string, number>,
    private readonly trace?: string[],
  ) {
    const dice = new Dice(seed);
    this.dice = dice;
    this.turbulence = dice.pick([0, 0.05, 0.1, 0.25]);
    this.failureRate = dice.pick([0, 0.2, 0.5]);
    this.store.watchers.push((change) => this.log(() => describe(change)));
    this.history = new History(this);
    this.store.watchers.push(({ object, previous }) => {
      if (object.kind === "ClusterJob" && object.status !== previous?.status)
        checkResults(object, previous?.status, this);
    });
    for (const name of NODE_NAMES.slice(0, dice.between(2, 6))) this.store.create(randomNode(name, this));
    this.operator = new Operator(this);
    const lockName = dice.maybe(0.3, "lock");
    for (const name of lockName ? ["one", "two"] : ["one"]) this.store.create(randomRun(name, lockName, dice));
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
  live(): void {
    const { dice } = this;
    const rate = dice.pick([0.03, 0.1, 0.25]);
    for (let steps = dice.between(50, 400); steps > 0 && this.store.list("ClusterJob").some(mayRunMore); steps--) {
      const patience = dice.pick([1, 10, 60, 600]) * SECOND;
      if (dice.chance(rate) || (!this.#step(patience) && dice.chance(0.5))) this.#disturb();
    }
    this.#settle(LONG_WAIT);
    for (const run of this.store.list("ClusterJob")) {
      if (!run.status?.completionTime || run.status.attempt !== run.spec.attempt) {
        edit(run, { suspend: false, approvedGroupCount: 1000 }, this);
      }
    }
    this.#settle(Infinity);
    checkEnd(this);
  }

  #disturb(): void {
    const { name, act } = this.dice.pick(DISTURBANCES);
    this.count(name);
    this.log(() => `! ${name}`);
    act(this);
  }

  #settle(patience: number): void {
    for (let steps = 0; this.#step(patience); steps++)
      assert.ok(steps < MAX_CALM_STEPS, "never stuck: work comes to an end");
  }

  /** Makes a move that is due, or waits for the next. Returns false if none came within `patience`. */
  #step(patience: number): boolean {
    const due = [];
    let next = Infinity;
    for (const actor of ACTORS) {
      for (const { at = 0, act } of actor(this)) {
        if (at <= this.now) due.push(act);
        else next = Math.min(next, at);
      }
    }
    if (due.length > 0) {
      this.dice.pick(due)();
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
  const shown = kind === "ClusterJob" ? [spec !== previous?.spec && spec, attempt, reason, progress, results] : status;
  return `${kind} ${name} ${gone ? "gone" : JSON.stringify([shown, deletionTimestamp, finalizers])}`;
}
