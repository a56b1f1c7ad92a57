import { type Kind, keyOf, type ObjectRef } from "../core/kind.js";

/** A cache of views, which are what a source's `project` returns. All readers share them, so never change one. */
export interface Store<V> {
  get(ref: ObjectRef): V | undefined;
  values(): Iterable<V>;
  /** The views for which the source's or the controller's `index` gave this key. Throws if there is no `index`. */
  indexed(key: string): Iterable<V>;
}

export interface Entry<V> {
  uid: string;
  resourceVersion: string;
  indexKey: string | undefined;
  view: V;
}

/** The store that an informer writes to. */
export class IndexedStore<V> implements Store<V> {
  readonly #entries = new Map<string, Entry<V>>();
  readonly #index = new Map<string, Map<string, V>>();

  /** `source` is only for the error that `indexed` throws if it has no index. */
  constructor(private readonly source?: { kind: Kind; index?: unknown }) {}

  get(ref: ObjectRef): V | undefined {
    return this.#entries.get(keyOf(ref))?.view;
  }

  *values(): Iterable<V> {
    for (const { view } of this.#entries.values()) yield view;
  }

  indexed(key: string): Iterable<V> {
    if (this.source && !this.source.index) {
      const { kind } = this.source.kind;
      throw new Error(
        `This cache of ${kind} has no index. Give its source or its controller an index, or for an owned kind use context.children(${kind}).`,
      );
    }
    return this.#index.get(key)?.values() ?? [];
  }

  keys(): Iterable<string> {
    return this.#entries.keys();
  }

  entry(key: string): Entry<V> | undefined {
    return this.#entries.get(key);
  }

  /** Sets or removes an entry, and returns the one it replaces. */
  put(key: string, entry: Entry<V> | undefined): Entry<V> | undefined {
    const previous = this.#entries.get(key);
    if (previous?.indexKey !== undefined && previous.indexKey !== entry?.indexKey) {
      const members = this.#index.get(previous.indexKey);
      members?.delete(key);
      if (members?.size === 0) this.#index.delete(previous.indexKey);
    }
    if (entry?.indexKey !== undefined) {
      const members = this.#index.get(entry.indexKey) ?? new Map<string, V>();
      this.#index.set(entry.indexKey, members.set(key, entry.view));
    }
    if (entry) this.#entries.set(key, entry);
    else this.#entries.delete(key);
    return previous;
  }
}
