import { setMaxListeners } from "node:events";
import type { OwnWrites } from "../cache/own-writes.js";
import type { Client } from "../client/client.js";
import { TerminalError } from "../core/errors.js";
import { type KubeObject, keyOf, type ObjectRef, type Stored } from "../core/kind.js";
import type { Logger } from "../core/log.js";
import { controllerOf } from "../core/owner.js";
import type { Caches, Context, Controller } from "./definitions/controller.js";
import { locate } from "./definitions/references.js";
import type { EventRecorder } from "./events.js";
import type { Metrics } from "./metrics.js";
import { OwnedChildren } from "./owned-children.js";
import { failureEvent, Pass, wakeTimeOf } from "./pass.js";
import { WorkQueue } from "./queue.js";
import type { SharedCaches } from "./shared-caches.js";
import type { StatusWriter } from "./shared-status.js";

const DEFAULT_TIMEOUT_MS = 5 * 60_000;

type AnyObject = Stored<KubeObject>;

interface RunnerServices {
  writer: StatusWriter;
  config: unknown;
  client: Client;
  log: Logger;
  signal: AbortSignal;
  caches: SharedCaches;
  recorder: EventRecorder;
  metrics?: Metrics;
}

/** Runs one controller: queues its objects when the caches change, and reconciles them. It starts at once. */
export class Runner {
  readonly queue: WorkQueue;
  readonly #caches: Caches;
  readonly #objects: OwnWrites<AnyObject>;
  readonly #children: OwnedChildren;
  readonly #series?: ReturnType<Metrics["forController"]>;
  /** Keys that are owed a reconcile once the cache has caught up, whatever `filter` says. */
  readonly #awaitingCache = new Set<string>();
  /** One for each object, not for each pass: Node.js 20 keeps a little memory for every `AbortSignal.any`. */
  readonly #signals = new Map<string, { timeout: AbortController; signal: AbortSignal }>();

  constructor(
    private readonly controller: Controller,
    private readonly services: RunnerServices,
  ) {
    const { writer, config, client, caches, metrics } = services;
    const { cache, subscribe } = caches.seenBy(controller);
    this.#caches = { cache };
    this.#objects = caches.primaryOf(controller).objects;
    this.#children = new OwnedChildren(controller, caches, client, writer.operator);
    this.#series = metrics?.forController(writer.controller, () => this.queue.depth);
    this.queue = new WorkQueue({
      concurrency: controller.concurrency,
      work: (key, freeSlot) => this.#work(key, freeSlot).finally(this.#series?.startTimer()),
      onError: (error, key) => error instanceof TimedOut || this.#report(key, error, "reconcile failed; retrying"),
    });
    this.#enqueueOnChanges();
    if (metrics) controller.metrics?.({ registry: metrics.registry, cache, subscribe, config });
  }

  async #work(key: string, freeSlot: () => void): Promise<void> {
    const { timeoutMs = DEFAULT_TIMEOUT_MS } = this.controller;
    if (timeoutMs === Infinity) return this.#reconcile(key, this.services.signal);

    const { timeout, signal } = this.#signalFor(key);
    const timer = setTimeout(() => {
      const error = new TimedOut(`The reconcile did not end within ${timeoutMs / 1000} seconds.`);
      const object = this.#objects.get(refOf(key));
      if (object) this.services.recorder.record(this.controller.for, object, failureEvent(error));
      this.#report(key, error, "reconcile timed out; retrying once it has ended");
      this.#signals.delete(key);
      timeout.abort(error);
      freeSlot();
    }, timeoutMs).unref();
    try {
      await this.#reconcile(key, signal);
    } catch (error) {
      if (!timeout.signal.aborted) throw error;
    } finally {
      clearTimeout(timer);
      if (!this.#objects.get(refOf(key))) this.#signals.delete(key);
    }
    // Retry even if it returned, since it may have stopped half way when it saw the signal.
    timeout.signal.throwIfAborted();
  }

  #signalFor(key: string): { timeout: AbortController; signal: AbortSignal } {
    let known = this.#signals.get(key);
    if (!known) {
      const timeout = new AbortController();
      known = { timeout, signal: AbortSignal.any([this.services.signal, timeout.signal]) };
      setMaxListeners(0, known.signal);
      this.#signals.set(key, known);
    }
    return known;
  }

  async #reconcile(key: string, signal: AbortSignal): Promise<void> {
    const { controller, queue } = this;
    const { client, config, caches, recorder, writer } = this.services;
    const [ref, objects, children] = [refOf(key), this.#objects, this.#children];
    this.#awaitingCache.add(key);
    if (!(await objects.settle(ref))) return;
    this.#awaitingCache.delete(key);

    const log = this.#logFor(key);
    const context: Context = { ...this.#caches, client, signal, config, refresh: caches.refresh, log };
    const object = objects.get(ref);
    try {
      if (!object) return queue.wakeAt(key, wakeTimeOf((await controller.gone?.(ref, context)) ?? {}));
      const pass = new Pass(object, { controller, context, objects, recorder, children, writer });
      queue.wakeAt(key, await pass.run());
      // The change that got in first may be one that the filter drops.
      if (pass.hadConflict && controller.filter) queue.add(key);
    } catch (error) {
      if (!(error instanceof TerminalError)) throw error;
      queue.wakeAt(key, undefined);
      this.#report(key, error, "reconcile failed; waiting for a change");
    }
  }

  #report(key: string, err: unknown, message: string): void {
    this.#series?.countError();
    this.#logFor(key).error({ err }, message);
  }

  #logFor(key: string): Logger {
    return this.services.log.child({ kind: this.controller.for.kind, object: key });
  }

  #enqueueOnChanges(): void {
    const { controller, queue } = this;
    const { caches } = this.services;
    const addAll = (refs: Iterable<ObjectRef | undefined> = []) => {
      for (const ref of refs) if (ref) queue.add(keyOf(ref));
    };
    const primary = caches.primaryOf(controller);
    caches.subscribe(primary.source, (next, previous) => {
      const changed = next ?? previous;
      if (!changed || (next && previous && !this.#matters(next, previous))) return;
      // A new spec or a deletion resets the back-off, since it may have removed the cause of the failures.
      if (next?.metadata.generation === previous?.metadata.generation) queue.add(keyOf(changed.metadata));
      else queue.addWithoutBackoff(keyOf(changed.metadata));
    });
    if (controller.related) {
      caches.subscribe(primary.source, (next, previous) => addAll(controller.related?.(next, previous, this.#caches)));
    }
    for (const kind of controller.owns) {
      caches.subscribe(caches.owned(kind).source, (next, previous) => {
        addAll([next, previous].map((child) => child && controllerOf(child, controller.for)));
      });
    }
    for (const watch of controller.watches) {
      caches.subscribe(watch.source, (next, previous) => addAll(watch.affected(next, previous, this.#caches)));
    }
    for (const reference of controller.references ?? []) {
      const referrers = caches.indexOf(primary, (object) =>
        [reference(object)]
          .flat()
          .flatMap((named) => (named ? keyOf(locate(reference.source.kind, named, object)) : [])),
      );
      caches.subscribe(reference.source, (next, previous) => {
        const changed = next ?? previous;
        for (const ref of changed ? referrers.get(keyOf(changed)) : []) queue.addWithoutBackoff(keyOf(ref));
      });
    }
  }

  #matters(next: AnyObject, previous: AnyObject): boolean {
    if (next.metadata.deletionTimestamp || this.#awaitingCache.has(keyOf(next.metadata))) return true;
    return this.controller.filter?.(next, previous) ?? true;
  }
}

class TimedOut extends Error {
  override name = "TimeoutError";
}

function refOf(key: string): ObjectRef {
  const [name = "", namespace] = key.split("/").reverse();
  return { name, namespace };
}
