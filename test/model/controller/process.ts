import { OwnWrites } from "../../../src/kit/cache/own-writes.js";
import { Client } from "../../../src/kit/client/client.js";
import { createLogger } from "../../../src/kit/core/log.js";
import { defineSource } from "../../../src/kit/index.js";
import { Pass } from "../../../src/kit/runtime/pass.js";
import { Network } from "./network.js";
import { Queue } from "./queue.js";
import { Watch } from "./watch.js";

const log = createLogger("silent");
const recorder = { record() {} };

/** One life of the real controllers, wired as the kit's manager wires them. Dropping this object is a kill -9. */
export class ControllerProcess {
  /** By source, or by the kind that a controller is for. */
  watches = new Map();
  /** By kind. */
  #objects = new Map();
  #queues;
  #context;

  constructor(world, controllers) {
    for (const { for: kind, watches } of controllers) {
      const own = new Watch(world, defineSource(kind));
      this.watches.set(kind, own);
      this.#objects.set(kind, new OwnWrites(own.cache, ({ metadata }) => metadata));
      for (const { source } of watches)
        if (!this.watches.has(source)) this.watches.set(source, new Watch(world, source));
    }
    this.network = new Network(world);
    this.#context = {
      client: new Client(this.network, "model", "default"),
      log,
      signal: new AbortController().signal,
      cache: (what) => this.#objects.get(what) ?? this.watches.get(what).cache,
      refresh: async (source) => this.watches.get(source).catchUp(),
    };
    this.#queues = controllers.map((controller) => this.#queueFor(controller, world));
  }

  receive(change) {
    for (const watch of this.watches.values()) watch.receive(change);
  }

  *moves() {
    for (const watch of this.watches.values()) yield* watch.moves();
    for (const queue of this.#queues) yield* queue.moves();
    yield* this.network.moves();
  }

  #queueFor(controller, world) {
    const queue = new Queue(world, (ref) => this.#reconcile(controller, ref));
    const addAll = (refs = []) => {
      for (const ref of refs) queue.add(ref);
    };
    this.watches.get(controller.for).subscribe((next, previous) => {
      const { metadata } = next ?? previous;
      this.#objects.get(controller.for).prune(metadata);
      queue.add(metadata, next?.metadata.generation !== previous?.metadata.generation);
      addAll(controller.related?.(next, previous, this.#context));
    });
    for (const { source, affected } of controller.watches) {
      this.watches.get(source).subscribe((next, previous) => addAll(affected(next, previous, this.#context)));
    }
    return queue;
  }

  async #reconcile(controller, ref) {
    const [context, objects] = [this.#context, this.#objects.get(controller.for)];
    if (!(await objects.settle(ref))) return undefined;
    const object = objects.get(ref);
    if (object) return new Pass(object, { controller, context, objects, recorder }).run();
    return (await controller.gone(ref, context))?.wakeAt;
  }
}
