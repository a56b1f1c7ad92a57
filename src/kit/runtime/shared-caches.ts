import { type ChangeHandler, Informer } from "../cache/informer.js";
import { OwnWrites } from "../cache/own-writes.js";
import { defineSource, type Source } from "../cache/source.js";
import type { Store } from "../cache/store.js";
import type { Client } from "../client/client.js";
import { apiVersionOf, type Kind, type KubeObject, type ObjectOf, type Stored } from "../core/kind.js";
import type { Logger } from "../core/log.js";
import { MANAGED_BY_LABEL } from "../core/owner.js";
import type { Caches, Controller } from "./controller.js";

type AnyObject = Stored<KubeObject>;

interface CacheOptions {
  name: string;
  controllers: Controller[];
  log: Logger;
  namespaces?: string[];
}

/** One informer for each kind and each source that any of the controllers uses. */
export class SharedCaches implements Caches {
  readonly #informers = new Map<Source<unknown>, Informer<unknown>>();
  readonly #kinds = new Map<string, { source: Source<AnyObject>; objects: OwnWrites<AnyObject> }>();

  constructor(client: Client, { name, controllers, log, namespaces }: CacheOptions) {
    const informerOf = <V>(source: Source<V>) =>
      new Informer(client, { ...source, namespace: source.namespace ?? namespaces?.[0] }, { log });
    for (const { source } of controllers.flatMap((controller) => controller.watches)) {
      this.#informers.set(source, informerOf(source));
    }
    for (const kind of controllers.flatMap((controller) => [controller.for, ...controller.owns])) {
      if (this.#kinds.has(nameOf(kind))) continue;
      // Cache only the children with our label. Otherwise owning one Secret would cache every Secret in the cluster.
      const isPrimary = controllers.some((controller) => nameOf(controller.for) === nameOf(kind));
      const source = defineSource(kind, isPrimary ? {} : { labelSelector: `${MANAGED_BY_LABEL}=${name}` });
      const informer = informerOf(source);
      const objects = new OwnWrites(informer.store, ({ metadata }) => metadata);
      informer.onChange((next, previous) => {
        const changed = next ?? previous;
        if (changed) objects.prune(changed.metadata);
      });
      this.#informers.set(source, informer as Informer<unknown>);
      this.#kinds.set(nameOf(kind), { source, objects });
    }
  }

  async start(signal: AbortSignal): Promise<void> {
    // One after another, so that only one page of a list is in memory at a time.
    for (const informer of this.#informers.values()) await informer.start(signal);
  }

  // A property, so that it can be destructured.
  readonly cache: Caches["cache"] = <V>(what: Source<V> | Kind) =>
    ("project" in what ? this.#informer(what).store : this.of(what).objects) as Store<V> & Store<ObjectOf<Kind>>;

  readonly refresh = <V>(source: Source<V>): Promise<void> => this.#informer(source).refresh();

  /** The source and the objects of a `for` or `owns` kind. */
  of(kind: Kind): { source: Source<AnyObject>; objects: OwnWrites<AnyObject> } {
    const cached = this.#kinds.get(nameOf(kind));
    if (!cached) throw new Error(`${kind.kind} is not cached. Add it to owns, or read it through a watched source.`);
    return cached;
  }

  /** Calls `handler` for each object already in the cache, as if just added, and then for each change. */
  subscribe<V>(what: Source<V> | Kind, handler: ChangeHandler<V>): void {
    const source = "project" in what ? what : (this.of(what).source as Source<V>);
    this.#informer(source).onChange(handler, { replay: true });
  }

  #informer<V>(source: Source<V>): Informer<V> {
    const informer = this.#informers.get(source);
    if (!informer) throw new Error(`This source of ${source.kind.plural} is not cached. Add it to watches.`);
    return informer as Informer<V>;
  }
}

function nameOf(kind: Kind): string {
  return `${apiVersionOf(kind)} ${kind.kind}`;
}
