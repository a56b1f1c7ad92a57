import { IndexedStore } from "../../../src/kit/cache/store.js";
import { keyOf } from "../../../src/kit/index.js";
import { SECOND } from "../../../src/time/instants.js";
import { matches } from "../cluster/store.js";

/** No watch is ever further behind. */
export const MAX_LAG = 15 * SECOND;

/** Enough to see a change, store what follows from it and act on that, with two late watches and some failed requests. */
export const REACTION_TIME = 4 * MAX_LAG;

/** Stands in for an informer. It shows every change to one source, in order, and some of them late. */
export class Watch {
  cache = new IndexedStore();
  #handlers = [];
  #backlog = [];
  #stalledUntil = 0;

  constructor(
    private readonly world,
    private readonly source,
  ) {
    for (const object of world.store.list(source.kind.kind)) this.receive({ object });
    this.catchUp();
  }

  /** Reports what the cache holds now as new, and then each change. */
  subscribe(handler) {
    this.#handlers.push(handler);
    for (const view of this.cache.values()) handler(view, undefined);
  }

  receive({ object, gone }) {
    if (object.kind !== this.source.kind.kind || !matches(object, this.source)) return;
    const { dice, now, turbulence } = this.world;
    const delay = dice.chance(turbulence) ? dice.between(0, MAX_LAG) : 0;
    this.#backlog.push({ object, gone, at: Math.max(now + delay, this.#stalledUntil) });
  }

  stall() {
    this.#stalledUntil = this.world.now + MAX_LAG;
  }

  catchUp() {
    while (this.#backlog.length > 0) this.#deliver();
  }

  *moves() {
    if (this.#backlog.length > 0) yield { at: this.#backlog[0].at, act: () => this.#deliver() };
  }

  #deliver() {
    const { object, gone } = this.#backlog.shift();
    const { metadata } = object;
    const previous = this.cache.get(metadata);
    const view = gone ? undefined : this.source.project(object, previous);
    const { uid, resourceVersion } = metadata;
    this.cache.put(keyOf(metadata), view && { uid, resourceVersion, view, indexKey: this.source.index?.(view) });
    if (view || previous) for (const handler of this.#handlers) handler(view, previous);
  }
}
