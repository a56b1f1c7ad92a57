/**
 * A moment `ms` from now. It is tracked on two clocks, because the monotonic clock stops while a machine sleeps, and
 * the wall clock can be set back.
 */
export class Deadline {
  readonly #monotonic: number;
  readonly #wall: number;

  constructor(ms: number) {
    this.#monotonic = performance.now() + ms;
    this.#wall = Date.now() + ms;
  }

  /** True as soon as either clock says so. */
  hasPassed(): boolean {
    return performance.now() >= this.#monotonic || Date.now() >= this.#wall;
  }
}
