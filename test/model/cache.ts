import { viewNode } from "../../src/nodes/view.js";
import { viewJob, viewPod } from "../../src/run/task/child-view.js";
import { SECOND } from "../../src/time/instants.js";

export const VIEWS = { ClusterJob: (run) => run, Job: viewJob, Pod: viewPod, Node: viewNode };

/** No watch is ever further behind. */
export const MAX_LAG = 15 * SECOND;

/** What the controller sees of one kind: every change, in order, and some of them late. */
export class Cache {
  views = new Map();
  backlog = [];
  #stalledUntil = 0;

  constructor(
    private readonly world,
    private readonly kind,
    private readonly onChange,
  ) {
    for (const object of world.store.list(kind)) this.views.set(object.metadata.name, VIEWS[kind](object, world.now));
  }

  receive(change) {
    const { dice, now, turbulence } = this.world;
    const delay = dice.chance(turbulence) ? dice.between(0, MAX_LAG) : 0;
    this.backlog.push({ ...change, at: Math.max(now + delay, this.#stalledUntil) });
  }

  stall() {
    this.#stalledUntil = this.world.now + MAX_LAG;
  }

  catchUp() {
    while (this.backlog.length > 0) this.#deliver();
  }

  *moves() {
    if (this.backlog.length > 0) yield { at: this.backlog[0].at, act: () => this.#deliver() };
  }

  #deliver() {
    const { object, gone } = this.backlog.shift();
    const view = VIEWS[this.kind](object, this.world.now);
    if (gone) this.views.delete(object.metadata.name);
    else this.views.set(object.metadata.name, view);
    this.onChange(view);
  }
}
