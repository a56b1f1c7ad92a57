import { isDeepStrictEqual } from "node:util";
import { RESULT_FINALIZER, RUN_FINALIZER } from "../../src/api/names.js";
import { decide } from "../../src/run/rollout/decide.js";
import { SECOND } from "../../src/time/instants.js";
import { VIEWS } from "./cache.js";
import { checkCreate } from "./check-start.js";
import { checkDecision } from "./check-waits.js";
import { isDeleting } from "./store.js";

export const refTo = ({ kind, name, uid }) => ({ kind, metadata: { name, uid } });

/** Carries out the decisions about one run as badly as the contract of a Decision allows. */
export class Driver {
  wakeAt = 0;
  /** Children that it created, and that no watch has shown yet. */
  unseen = new Map();
  #refusals = new Map();
  #attempt = 0;
  #busyUntil = 0;

  constructor(
    private readonly world,
    private readonly name,
  ) {}

  reconcile() {
    const { world } = this;
    const snapshot = this.#snapshot();
    const decision = decide(snapshot);
    world.log(
      () =>
        `decide ${this.name}: ${decision.actions.map((a) => `${a.type} ${a.node ?? a.child?.name}`)} first=${decision.storeFirst} wake=${(decision.wakeAt - world.now) / SECOND}`,
    );
    checkDecision(snapshot, decision);
    this.wakeAt = decision.wakeAt;
    if (!this.#act(snapshot, decision)) {
      this.wakeAt = Math.min(this.wakeAt, world.now + world.dice.between(1, 3 * SECOND));
    }
  }

  #snapshot() {
    const { caches, warnings } = this.world.operator;
    const run = caches.ClusterJob.views.get(this.name);
    if (this.#attempt !== run.spec.attempt) this.#refusals.clear();
    this.#attempt = run.spec.attempt;
    const { lockName } = run.spec;
    const children = [...caches.Job.views.values(), ...caches.Pod.views.values(), ...this.unseen.values()];
    return {
      run,
      rivals: [...caches.ClusterJob.views.values()].filter(
        (other) => other !== run && lockName && other.spec.lockName === lockName,
      ),
      nodes: caches.Node.views,
      children: children.filter(({ runUid, genuine }) => genuine && runUid === run.metadata.uid),
      refusals: this.#refusals,
      warningAbout: ({ uid }) => warnings.get(uid),
      busyUntil: this.#busyUntil,
      now: this.world.now,
    };
  }

  /** Returns false if something was left undone. */
  #act(snapshot, decision) {
    const { world } = this;
    const { status, storeFirst, actions, finalizer } = decision;
    let { run } = snapshot;
    // A write is refused if someone else has changed the run.
    const write = (change) => {
      if (world.store.get("ClusterJob", this.name) !== run) return false;
      change();
      run = world.store.get("ClusterJob", this.name);
      world.operator.caches.ClusterJob.catchUp();
      return true;
    };
    const hold = (wanted) =>
      (run.metadata.finalizers?.includes(RUN_FINALIZER) ?? false) === wanted ||
      write(() => world.store.setFinalizer(run, RUN_FINALIZER, wanted));
    const json = status && JSON.parse(JSON.stringify(status));
    const unchanged = !status || isDeepStrictEqual(json, run.status);
    const store = () => write(() => world.store.update(run, { status: json }));

    if (finalizer && !isDeleting(run) && !hold(true)) return false;
    if (storeFirst && !unchanged && !store()) return false;
    const done = actions.filter(() => !world.mishap("action left out"));
    for (const action of done) this.#perform(action, snapshot, decision);
    if (!storeFirst && !unchanged && (world.mishap("status write skipped", 3) || !store())) return false;
    return done.length === actions.length && (finalizer || hold(false));
  }

  #perform(action, snapshot, decision) {
    const { store } = this.world;
    const { type, child } = action;
    if (type === "create") this.#create(action, snapshot, decision);
    else if (type === "deleteRun") store.delete(snapshot.run);
    else if (type === "delete") store.delete(refTo(child), { foreground: child.kind === "Job" });
    else if (type === "release") this.#release(child);
    else throw new Error(`The model does not know the action ${type}.`);
  }

  #release(child) {
    const { store } = this.world;
    const job = store.get("Job", child.name);
    if (job && child.ttlSeconds !== undefined && job.spec.ttlSecondsAfterFinished === undefined) {
      store.update(job, { spec: { ...job.spec, ttlSecondsAfterFinished: child.ttlSeconds } });
    }
    store.setFinalizer(refTo(child), RESULT_FINALIZER, false);
  }

  #create({ node, manifest }, snapshot, decision) {
    const { world } = this;
    this.wakeAt = world.now;
    const permanent = world.mishap("create rejected", 0.1);
    if (permanent || (world.quotaFull && manifest.kind === "Pod") || world.mishap("create refused", 0.5)) {
      world.history.noteAboutNode(node, permanent ? "rejected" : "refused");
      this.#refusals.set(node, { message: "refused", permanent, retryAt: world.now + 15 * SECOND });
      return;
    }
    let child = world.store.get(manifest.kind, manifest.metadata.name);
    if (!child) {
      checkCreate(manifest, snapshot, decision, world);
      child = world.store.create(manifest);
      this.#busyUntil = world.now + world.dice.between(0, 30 * SECOND);
    }
    this.unseen.set(child.metadata.uid, VIEWS[child.kind](child, world.now));
    this.#refusals.delete(node);
  }
}
