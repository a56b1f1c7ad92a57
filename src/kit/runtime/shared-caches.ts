import type { ChangeHandler } from "../cache/informer.js";
import { KeyIndex } from "../cache/key-index.js";
import { type AnyInformer, informerIn } from "../cache/namespaces.js";
import { OwnWrites } from "../cache/own-writes.js";
import { defineSource, type Source } from "../cache/source.js";
import type { Store } from "../cache/store.js";
import type { Client } from "../client/client.js";
import { isNotFound, UserError } from "../core/errors.js";
import { apiVersionOf, type Kind, type KubeObject, type Stored } from "../core/kind.js";
import type { Logger } from "../core/log.js";
import { MANAGED_BY_LABEL } from "../core/owner.js";
import type { Caches, Controller, MetricsContext } from "./definitions/controller.js";

type AnyObject = Stored<KubeObject>;

interface CacheOptions {
  name: string;
  controllers: Controller[];
  log: Logger;
  namespaces?: string[];
}

/** The whole objects of a `for` or `owns` kind. */
interface KindCache {
  source: Source<AnyObject>;
  objects: OwnWrites<AnyObject>;
}

/** One informer for each kind and each source that any of the controllers uses. */
export class SharedCaches {
  readonly #informers = new Map<Source<unknown>, AnyInformer<unknown>>();
  readonly #kinds: KindCache[] = [];

  constructor(
    private readonly client: Client,
    private readonly options: CacheOptions,
  ) {
    const { controllers } = options;
    for (const { source } of controllers.flatMap((controller) => controller.watches)) this.#add(source);
    for (const controller of controllers) this.primaryOf(controller);
    for (const kind of controllers.flatMap((controller) => controller.owns)) this.owned(kind);
  }

  async start(signal: AbortSignal): Promise<void> {
    // One after another, so that only one page of a list is in memory at a time.
    for (const [{ kind }, informer] of this.#informers) {
      await informer.start(signal).catch((error) => {
        throw isNotFound(error) ? this.#notServed(kind) : error;
      });
    }
  }

  readonly refresh = <V>(source: Source<V>): Promise<void> => this.#informer(source).refresh();

  primaryOf({ for: kind, labelSelector }: Controller): KindCache {
    return this.#find(kind, labelSelector) ?? this.#addKind(kind, labelSelector);
  }

  owned(kind: Kind): KindCache {
    // Cache only the children with our label. Otherwise owning one Secret would cache every Secret in the cluster.
    const ours = `${MANAGED_BY_LABEL}=${this.options.name}`;
    return this.#find(kind, undefined) ?? this.#find(kind, ours) ?? this.#addKind(kind, ours);
  }

  /** Calls `handler` for each object already in the cache, as if just added, and then for each change. */
  subscribe<V>(source: Source<V>, handler: ChangeHandler<V>): void {
    this.#informer(source).onChange(handler, { replay: true });
  }

  /** An index that follows the cache from now on. */
  indexOf({ source }: KindCache, keysOf: (object: AnyObject) => string[]): KeyIndex {
    const index = new KeyIndex(keysOf);
    this.subscribe(source, index.update);
    return index;
  }

  /** The caches as one controller sees them: its own kind with its `labelSelector` and its `index`. */
  seenBy(controller: Controller): Caches & Pick<MetricsContext, "subscribe"> {
    const primary = this.primaryOf(controller);
    const own = this.#withIndex(primary, controller);
    const cacheOf = (kind: Kind): KindCache => {
      if (isSameKind(kind, controller.for)) return primary;
      if (controller.owns.some((owned) => isSameKind(owned, kind))) return this.owned(kind);
      const cached = this.#find(kind, undefined) ?? this.#kinds.find(({ source }) => isSameKind(source.kind, kind));
      if (!cached) throw new Error(`${kind.kind} is not cached. Add it to owns, or read it through a watched source.`);
      return cached;
    };
    const cache = (what: Source<unknown> | Kind): Store<unknown> => {
      if ("project" in what) return this.#informer(what).store;
      return isSameKind(what, controller.for) ? own : cacheOf(what).objects;
    };
    const subscribe = (what: Source<unknown> | Kind, handler: ChangeHandler<unknown>): void =>
      this.subscribe("project" in what ? what : cacheOf(what).source, handler);
    // Each cache holds the views of its source, or the objects of its kind.
    return { cache, subscribe } as Caches & Pick<MetricsContext, "subscribe">;
  }

  #withIndex(primary: KindCache, controller: Controller): Store<AnyObject> {
    const { objects } = primary;
    if (!controller.index) return objects;
    const index = this.indexOf(primary, (object) => [controller.index?.(object) ?? []].flat());
    return {
      get: (ref) => objects.get(ref),
      values: () => objects.values(),
      indexed: (key) => index.get(key).flatMap((ref) => objects.get(ref) ?? []),
    };
  }

  #find(kind: Kind, labelSelector: string | undefined): KindCache | undefined {
    return this.#kinds.find(({ source }) => source.labelSelector === labelSelector && isSameKind(source.kind, kind));
  }

  #addKind(kind: Kind, labelSelector: string | undefined): KindCache {
    const source: Source<AnyObject> = defineSource(kind, { labelSelector });
    const informer = this.#add(source);
    const objects = new OwnWrites(informer.store, ({ metadata }) => metadata);
    informer.onChange((next, previous) => {
      const changed = next ?? previous;
      if (changed) objects.prune(changed.metadata);
    });
    this.#kinds.push({ source, objects });
    return { source, objects };
  }

  #add<V>(source: Source<V>): AnyInformer<V> {
    const { namespaces = [], log } = this.options;
    const informer = informerIn(namespaces, this.client, source, { log });
    this.#informers.set(source, informer as AnyInformer<unknown>);
    return informer;
  }

  #informer<V>(source: Source<V>): AnyInformer<V> {
    const informer = this.#informers.get(source);
    if (!informer) throw new Error(`This source of ${source.kind.plural} is not cached. Add it to watches.`);
    return informer as AnyInformer<V>;
  }

  #notServed(kind: Kind): UserError {
    const { name, controllers } = this.options;
    const isOnlyWatched = !controllers.some((each) => [each.for, ...each.owns].some((one) => isSameKind(one, kind)));
    const fullName = [kind.plural, kind.group].filter(Boolean).join(".");
    return new UserError(
      `${name} needs the kind ${kind.kind} (${fullName}, version ${kind.version}), which context ${this.client.context} does not serve.\n` +
        "Install its CRD, or the program that it comes with. `kubectl api-resources` lists what is served." +
        (isOnlyWatched ? "\nIf the operator can work without it, give its source or reference `optional: true`." : ""),
    );
  }
}

export function isSameKind(a: Kind, b: Kind): boolean {
  return a === b || (a.kind === b.kind && apiVersionOf(a) === apiVersionOf(b));
}
