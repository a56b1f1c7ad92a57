import { ClusterJob } from "../../api/cluster-job.js";
import { RUN_FINALIZER } from "../../api/names.js";
import type { Caches, Context, ReconcileContext } from "../../kit/index.js";
import { decide } from "../rollout/decide.js";
import type { Action, Decision } from "../rollout/decision.js";
import type { Snapshot } from "../rollout/snapshot.js";
import type { Child } from "../task/child-view.js";
import { ChildCleaner } from "./child-cleaner.js";
import { ChildList } from "./child-list.js";
import { Launcher } from "./launcher.js";
import { NodeDrainer } from "./node-drainer.js";
import { NodeWriter } from "./node-writer.js";
import { belongsTo } from "./ownership.js";
import { nodeSource, warningSource } from "./sources.js";
import { StatusWriter } from "./status-writer.js";

const CACHE_LAG_MS = 100;

// A run is busy for this long after a task has started or ended.
const BUSY_MS = 1000;
// A large run always has news, so it would decide without a break. It rests this many times as long as it decided.
const REST_FACTOR = 8;
const LONGEST_REST_MS = 250;

async function deleteRun({ metadata }: ClusterJob, { client }: Context): Promise<number> {
  // The version keeps a run that was retried a moment ago.
  await client.delete(ClusterJob, metadata, { uid: metadata.uid, resourceVersion: metadata.resourceVersion });
  return Infinity;
}

/** Carries one run forward: take a snapshot, decide, act. Losing all that it remembers is safe. */
export class RunDriver {
  readonly #launcher: Launcher;
  readonly #nodes: NodeWriter;
  readonly #drainer: NodeDrainer;
  readonly #children = new ChildList();
  readonly #janitor = new ChildCleaner();
  readonly #statusWriter = new StatusWriter();

  #attempt = 0;
  #lastEndSeenAt = 0;
  #restUntil = 0;
  /** True from the decision to take the lock until the cache shows whether that was stored. */
  claimsLock = false;

  constructor(
    readonly runUid: string,
    { client, cache }: Context,
  ) {
    this.#launcher = new Launcher(client, runUid);
    this.#nodes = new NodeWriter(client, cache(nodeSource));
    this.#drainer = new NodeDrainer(client);
  }

  get busyUntil(): number {
    return Math.max(this.#launcher.lastCreatedAt, this.#lastEndSeenAt) + BUSY_MS;
  }

  /** `next` is undefined for a child that has gone, or that now claims another run. */
  observe(next: Child | undefined, previous: Child | undefined): void {
    if (next?.finished && !previous?.finished) this.#lastEndSeenAt = next.seenAt;
    if (next) this.#children.add(next);
    else if (previous) this.#children.remove(previous);
    this.#launcher.observe(next, previous);
  }

  /** Resolves with the time to come back at. */
  async reconcile(run: ClusterJob, rivals: () => ClusterJob[], context: ReconcileContext<ClusterJob>): Promise<number> {
    if (Date.now() < this.#restUntil) return this.#restUntil;
    this.claimsLock = false;
    await this.#launcher.settle();
    if (!(await this.#nodes.settle())) return Date.now() + CACHE_LAG_MS;
    if (this.#attempt !== run.spec.attempt) {
      for (const memory of [this.#launcher.refusals, this.#nodes.refusals, this.#drainer.drains]) memory.clear();
    }
    this.#attempt = run.spec.attempt;
    // Nothing is awaited between looking at the rivals and claiming the lock.
    const decideNow = (): Decision => decide(this.#snapshot(run, rivals(), context));
    const began = performance.now();
    let decision = decideNow();
    this.#restUntil = Date.now() + Math.min(Math.floor((performance.now() - began) * REST_FACTOR), LONGEST_REST_MS);
    if (decision.plans) {
      await context.refresh(nodeSource);
      decision = decideNow();
    }
    return Math.min(decision.wakeAt, await this.#act(run, decision, context), this.#launcher.wakeAt());
  }

  #snapshot(run: ClusterJob, rivals: ClusterJob[], caches: Caches): Snapshot {
    const now = Date.now();
    const children = this.#children.of(run, now < this.busyUntil, caches).filter((child) => belongsTo(child, run));
    return {
      run,
      nodes: this.#nodes,
      nodeRefusals: this.#nodes.refusals,
      drains: this.#drainer.drains,
      children: this.#launcher.withUnseen(children),
      rivals,
      refusals: this.#launcher.refusals,
      warningAbout: ({ uid }) =>
        [...caches.cache(warningSource).indexed(uid)].sort((a, b) => a.time.localeCompare(b.time)).at(-1)?.cause,
      busyUntil: this.busyUntil,
      now,
    };
  }

  #takeStep(action: Action): Promise<void> | undefined {
    if (action.type === "create") return this.#launcher.launch(action.node, action.manifest);
    if (action.type === "patchNode") return this.#nodes.write(action.node, action.change);
    return action.type === "drain" ? this.#drainer.drain(action.node, action.evict) : undefined;
  }

  async #act(run: ClusterJob, decision: Decision, context: ReconcileContext<ClusterJob>): Promise<number> {
    const { storeFirst, actions, finalizer } = decision;
    const writeAt = this.#statusWriter.dueAt(run, storeFirst);
    const mayWrite = Date.now() >= writeAt;
    if (storeFirst && !mayWrite) return writeAt;
    if (actions.some(({ type }) => type === "deleteRun")) return deleteRun(run, context);
    const status = mayWrite ? decision.status : undefined;
    this.claimsLock = status?.progress?.holdsLock === true && !run.status?.progress?.holdsLock;

    if (finalizer && !run.metadata.deletionTimestamp) await context.setFinalizer(RUN_FINALIZER, true);
    if (status && storeFirst) await this.#statusWriter.write(run, status, context);

    const steps = actions.flatMap((action) => this.#takeStep(action) ?? []);
    // No request may run on into the next pass.
    await Promise.allSettled(steps);
    await Promise.all(steps);
    const chores = actions.filter((action) => "child" in action);
    const { touched, wakeAt } = await this.#janitor.work(chores, context);
    for (const child of touched) await this.#launcher.refresh(child);

    if (status && !storeFirst) await this.#statusWriter.write(run, status, context);
    if (!finalizer) await context.setFinalizer(RUN_FINALIZER, false);
    // A refused write or a drain causes no event that would start the next pass.
    if (steps.length > 0) return Date.now();
    return Math.min(wakeAt, mayWrite ? Infinity : writeAt);
  }
}
