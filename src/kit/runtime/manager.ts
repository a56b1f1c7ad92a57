import { once, setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import type { Client } from "../client/client.js";
import { keyOf, type ObjectRef } from "../core/kind.js";
import type { Logger } from "../core/log.js";
import { controllerOf } from "../core/owner.js";
import type { Controller } from "./controller.js";
import { EventRecorder } from "./events.js";
import type { Metrics } from "./metrics.js";
import { OwnedChildren } from "./owned-children.js";
import { Pass } from "./pass.js";
import { WorkQueue } from "./queue.js";
import { SharedCaches } from "./shared-caches.js";

const SHUTDOWN_GRACE_MS = 10_000;

export interface ManagerOptions {
  /** Used as the source of Events, and as the field manager for server-side apply. */
  name: string;
  client: Client;
  log: Logger;
  controllers: Controller[];
  /** Watch namespaced kinds only here. By default they are watched everywhere. */
  namespaces?: string[];
  /** The parsed settings of the whole operator. */
  config?: Record<string, unknown>;
  signal: AbortSignal;
  metrics?: Metrics;
  /** `isIdle` tells whether no reconcile is under way or due. */
  onStarted?(isIdle: () => boolean): void;
}

/**
 * Fills the caches, then runs the controllers until `signal` aborts. Rejects if the caches cannot be filled. On
 * shutdown, running reconciles get a few seconds to end. The client is left open.
 */
export async function runControllers(options: ManagerOptions): Promise<void> {
  const { name, client, log, controllers } = options;
  const stopping = new AbortController();
  const signal = AbortSignal.any([options.signal, stopping.signal]);
  setMaxListeners(0, signal);
  const caches = new SharedCaches(client, options);
  try {
    await caches.start(signal);
  } catch (error) {
    stopping.abort();
    if (!options.signal.aborted) throw error;
  }
  if (signal.aborted) return;

  const recorder = new EventRecorder(client, name, log);
  const queues = controllers.map((controller) => {
    const queue = queueFor(controller, caches, recorder, { ...options, signal });
    enqueueOnChanges(queue, controller, caches);
    const registry = options.metrics?.registry;
    if (registry) controller.metrics?.({ registry, cache: caches.cache, subscribe: caches.subscribe.bind(caches) });
    return queue;
  });
  options.onStarted?.(() => queues.every((queue) => queue.isIdle));
  log.info({ server: client.server }, "controller started");

  if (!options.signal.aborted) await once(options.signal, "abort");
  const finished = Promise.all(queues.map((queue) => queue.stop())).then(() => recorder.flush());
  await Promise.race([finished, sleep(SHUTDOWN_GRACE_MS, undefined, { ref: false })]);
  log.info("controller stopped");
}

function queueFor(controller: Controller, caches: SharedCaches, recorder: EventRecorder, options: ManagerOptions) {
  const { name, client, signal } = options;
  const children = new OwnedChildren(controller, caches, client, name);
  const { objects } = caches.of(controller.for);
  const logFor = (key: string) => options.log.child({ kind: controller.for.kind, object: key });
  const metrics = options.metrics?.forController(controller.for.kind.toLowerCase(), () => queue.depth);
  async function reconcile(key: string): Promise<void> {
    const ref = refOf(key);
    if (!(await objects.settle(ref))) return;
    const context = { client, signal, cache: caches.cache, refresh: caches.refresh, log: logFor(key) };
    const object = objects.get(ref);
    if (object) {
      queue.wakeAt(key, await new Pass(object, { controller, context, objects, recorder, children }).run());
    } else {
      queue.wakeAt(key, (await controller.gone?.(ref, context))?.wakeAt);
    }
  }
  const queue: WorkQueue = new WorkQueue({
    work: (key) => reconcile(key).finally(metrics?.startTimer()),
    onError(err, key) {
      metrics?.countError();
      logFor(key).error({ err }, "reconcile failed; retrying");
    },
  });
  return queue;
}

/** Queues the affected objects for a reconcile whenever a cache changes. */
function enqueueOnChanges(queue: WorkQueue, controller: Controller, caches: SharedCaches): void {
  const addAll = (refs: Iterable<ObjectRef | undefined> = []) => {
    for (const ref of refs) if (ref) queue.add(keyOf(ref));
  };
  caches.subscribe(caches.of(controller.for).source, (next, previous) => {
    const changed = next ?? previous;
    if (!changed) return;
    // A new spec or a deletion resets the back-off, since it may have removed the cause of the failures.
    if (next?.metadata.generation === previous?.metadata.generation) queue.add(keyOf(changed.metadata));
    else queue.addWithoutBackoff(keyOf(changed.metadata));
    addAll(controller.related?.(next, previous, caches));
  });
  for (const kind of controller.owns) {
    caches.subscribe(caches.of(kind).source, (next, previous) => {
      addAll([next, previous].map((child) => child && controllerOf(child, controller.for)));
    });
  }
  for (const watch of controller.watches) {
    caches.subscribe(watch.source, (next, previous) => addAll(watch.affected(next, previous, caches)));
  }
}

function refOf(key: string): ObjectRef {
  const [name = "", namespace] = key.split("/").reverse();
  return { name, namespace };
}
