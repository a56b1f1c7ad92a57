import { CHILD_ANNOTATIONS, RESULT_FINALIZER, RUN_FINALIZER } from "../../src/api/names.js";
import { Cache } from "./cache.js";
import { Driver, refTo } from "./driver.js";
import { holds, KINDS } from "./store.js";

/** The controller's process. A run is reconciled only when something that it watches changes, or at its `wakeAt`. */
export class Operator {
  caches = {};
  /** Warning Events, by the UID of their subject. */
  warnings = new Map();
  #drivers = new Map();

  constructor(private readonly world) {
    world.store.watchers.push((change) => this.caches[change.object.kind].receive(change));
    this.restart();
  }

  restart() {
    this.#drivers.clear();
    for (const kind of KINDS) this.caches[kind] = new Cache(this.world, kind, (view) => this.#notice(kind, view));
  }

  warn({ metadata }, cause) {
    this.warnings.set(metadata.uid, cause);
    this.#driverOf(metadata.annotations[CHILD_ANNOTATIONS.run]).wakeAt = 0;
  }

  *moves() {
    const runs = this.caches.ClusterJob.views;
    for (const kind of KINDS) yield* this.caches[kind].moves();
    for (const name of runs.keys()) {
      const driver = this.#driverOf(name);
      yield { at: driver.wakeAt, act: () => driver.reconcile() };
    }
    for (const kind of ["Job", "Pod"]) {
      for (const child of this.caches[kind].views.values()) {
        if (!runs.has(child.run) && child.hasResultFinalizer) yield* this.#releaseStray(child);
      }
    }
  }

  *#releaseStray(child) {
    const { store } = this.world;
    const stored = store.get(child.kind, child.name);
    if (stored && holds(stored, RESULT_FINALIZER) && !store.get("ClusterJob", child.run)) {
      yield { act: () => store.setFinalizer(refTo(child), RESULT_FINALIZER, false) };
    }
  }

  #driverOf(name) {
    if (!this.#drivers.has(name)) this.#drivers.set(name, new Driver(this.world, name));
    return this.#drivers.get(name);
  }

  #notice(kind, view) {
    const concerns = (run) => {
      if (kind === "Node") return holds(run, RUN_FINALIZER);
      if (kind !== "ClusterJob") return run.metadata.name === view.run;
      return run === view || (view.spec.lockName !== undefined && view.spec.lockName === run.spec.lockName);
    };
    this.#drivers.get(view.run)?.unseen.delete(view.uid);
    for (const [name, run] of this.caches.ClusterJob.views) if (concerns(run)) this.#driverOf(name).wakeAt = 0;
  }
}
