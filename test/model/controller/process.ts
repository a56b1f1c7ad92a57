import { OwnWrites } from "../../../src/kit/cache/own-writes.js";
import { Client } from "../../../src/kit/client/client.js";
import { createLogger } from "../../../src/kit/core/log.js";
import { defineSource } from "../../../src/kit/index.js";
import { Pass } from "../../../src/kit/runtime/pass.js";
import { clusterJobController } from "../../../src/run/controller/controller.js";
import { Network } from "./network.js";
import { Queue } from "./queue.js";
import { Watch } from "./watch.js";

const log = createLogger("silent");
const recorder = { record() {} };

/** One life of the real controller, wired as the kit's manager wires it. Dropping this object is a kill -9. */
export class ControllerProcess {
  /** By source. */
  watches = new Map();
  #controller = clusterJobController();
  #queue;
  #runs;
  #context;

  constructor(world) {
    const controller = this.#controller;
    const runSource = defineSource(controller.for);
    for (const source of [runSource, ...controller.watches.map(({ source }) => source)]) {
      this.watches.set(source, new Watch(world, source));
    }
    this.network = new Network(world);
    this.#queue = new Queue(world, (ref) => this.#reconcile(ref));
    this.#runs = new OwnWrites(this.watches.get(runSource).cache, ({ metadata }) => metadata);
    this.#context = {
      client: new Client(this.network, "model", "default"),
      log,
      signal: new AbortController().signal,
      cache: (what) => (what === controller.for ? this.#runs : this.watches.get(what).cache),
      refresh: async (source) => this.watches.get(source).catchUp(),
    };

    const addAll = (refs = []) => {
      for (const ref of refs) this.#queue.add(ref);
    };
    this.watches.get(runSource).subscribe((next, previous) => {
      const { metadata } = next ?? previous;
      this.#runs.prune(metadata);
      this.#queue.add(metadata, next?.metadata.generation !== previous?.metadata.generation);
      addAll(controller.related?.(next, previous, this.#context));
    });
    for (const { source, affected } of controller.watches) {
      this.watches.get(source).subscribe((next, previous) => addAll(affected(next, previous, this.#context)));
    }
  }

  receive(change) {
    for (const watch of this.watches.values()) watch.receive(change);
  }

  *moves() {
    for (const watch of this.watches.values()) yield* watch.moves();
    yield* this.#queue.moves();
    yield* this.network.moves();
  }

  async #reconcile(ref) {
    const [controller, context, objects] = [this.#controller, this.#context, this.#runs];
    if (!(await objects.settle(ref))) return undefined;
    const run = objects.get(ref);
    if (run) return new Pass(run, { controller, context, objects, recorder }).run();
    return (await controller.gone(ref, context))?.wakeAt;
  }
}
