import assert from "node:assert/strict";
import { SECOND } from "../../src/time/instants.js";
import { Machines } from "./cluster/machines.js";
import { Store } from "./cluster/store.js";
import { ControllerProcess } from "./controller/process.js";
import { Dice } from "./dice.js";

const NOON = Date.parse("2030-01-07T12:00:00Z");
const MAX_CALM_STEPS = 20_000;

/**
 * A small cluster with the real controllers, in which the actors' moves interleave at random. All of it follows from the
 * seed. A subclass gives it `actors`, `disturbances`, `checks` and a `history`.
 */
export class Simulation {
  now = NOON;
  store = new Store(() => this.now);
  machines = new Machines(this);
  #busyFor = 0;

  constructor(
    { seed, coverage, trace },
    private readonly newControllers,
  ) {
    Object.assign(this, { dice: new Dice(seed), coverage, trace });
    this.store.watchers.push((change) => this.log(() => describe(change)));
  }

  /** The requests that are under way never arrive. */
  restartController(): void {
    if (this.controller?.network.pending.size > 0) this.count("restart amid requests");
    this.restartedAt = this.now;
    this.controller = new ControllerProcess(this, this.newControllers());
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

  disturb(): void {
    const { name, act } = this.dice.pick(this.disturbances);
    this.count(name);
    this.log(() => `! ${name}`);
    act(this);
  }

  async settle(patience: number): Promise<void> {
    for (let steps = 0; await this.step(patience); steps++)
      assert.ok(steps < MAX_CALM_STEPS, "never stuck: work comes to an end");
  }

  /** Makes a move that is due, or waits for the next. Returns false if none came within `patience`. */
  async step(patience: number): Promise<boolean> {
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
    if (next === Infinity) this.checks.standstill?.(this);
    const until = Math.min(next, this.now + patience);
    if (until < Infinity) this.now = until;
    return this.now === next;
  }
}

function describe({ object: { kind, metadata, spec, status }, previous, gone }): string {
  const { name, deletionTimestamp, finalizers } = metadata;
  const { reason, results, progress, attempt } = status ?? {};
  if (kind === "Node" && !gone) return `Node ${name} ${JSON.stringify([spec, metadata.annotations, status])}`;
  if (kind === "NodeSetup" && !gone) {
    const edited = spec !== previous?.spec && spec;
    const brief = { ...status, stableTemplate: undefined, conditions: undefined };
    return `NodeSetup ${name} ${JSON.stringify([edited, metadata.annotations, brief, deletionTimestamp])}`;
  }
  const shown =
    kind === "ClusterJob"
      ? [spec !== previous?.spec && spec, attempt, reason, progress, results]
      : [spec?.nodeName, status];
  return `${kind} ${name} ${gone ? "gone" : JSON.stringify([shown, deletionTimestamp, finalizers])}`;
}
