import { setTimeout as sleep } from "node:timers/promises";
import type { Client } from "../client/client.js";
import { watchEvents } from "../client/watch-events.js";
import { type Backoff, delayAfter } from "../core/backoff.js";
import { ApiError, hasCode, isNotFound, messageOf } from "../core/errors.js";
import { type KubeObject, keyOf, type Stored } from "../core/kind.js";
import type { Logger } from "../core/log.js";
import type { Source } from "./source.js";
import { type Entry, IndexedStore, type Store } from "./store.js";

// A watch that ends sooner than this counts as a failure. Otherwise we could reconnect in a tight loop.
const HEALTHY_WATCH_MS = 1000;

export type ChangeHandler<V> = (next: V | undefined, previous: V | undefined) => void;

export interface InformerOptions {
  log?: Logger;
  watchTimeoutSeconds?: number;
  /** How long past its timeout a watch may stay silent before it is dropped. */
  silenceGraceMs?: number;
  backoff?: Backoff;
}

/** Keeps a store up to date by listing, then watching. An object in it is never replaced by an older version. */
export class Informer<V> {
  readonly #store: IndexedStore<V>;
  readonly store: Store<V>;
  readonly #handlers: ChangeHandler<V>[] = [];
  readonly #log?: Logger;
  /** Where the next watch starts. Unset when a list is needed first. */
  #resourceVersion?: string;
  /** Callers of `refresh` that wait for the next list. */
  readonly #refreshes: ((list: Promise<unknown>) => void)[] = [];
  /** Whether the last list found that the server lacks this optional kind. */
  #isMissing = false;
  #currentWatch = new AbortController();

  constructor(
    private readonly client: Client,
    private readonly source: Source<V>,
    private readonly options: InformerOptions = {},
  ) {
    this.#store = new IndexedStore(source);
    this.store = this.#store;
    this.#log = options.log?.child({ watching: source.kind.plural });
  }

  /**
   * Handlers run after the store has changed. An object recreated under its name is a removal, then an addition.
   * With `replay`, what the store already holds is first reported as added.
   */
  onChange(handler: ChangeHandler<V>, { replay = false } = {}): void {
    this.#handlers.push(handler);
    if (replay) for (const view of this.store.values()) this.#call(handler, view, undefined);
  }

  /** Resolves after the first list, and then watches until `signal` aborts. Rejects if that list fails permanently. */
  async start(signal: AbortSignal): Promise<void> {
    for (let failures = 1; this.#resourceVersion === undefined && !this.#isMissing; failures++) {
      try {
        await this.#list(signal);
      } catch (error) {
        if (!hasCode(error, 410, 429, 500, 502, 503, 504)) throw error;
        this.#log?.warn({ error: messageOf(error) }, "list failed; retrying");
        await this.#pause(failures, signal);
      }
    }
    void this.#follow(signal);
  }

  /** Resolves once the store includes every change made before this call. Concurrent callers share one new list. */
  async refresh(): Promise<void> {
    await new Promise((resolve) => {
      this.#refreshes.push(resolve);
      this.#currentWatch.abort();
    });
  }

  async #follow(stopped: AbortSignal): Promise<void> {
    stopped.addEventListener("abort", () => this.#currentWatch.abort());
    let failures = 0;
    while (!stopped.aborted) {
      this.#currentWatch = new AbortController();
      const { signal } = this.#currentWatch;
      let watchingSince = Number.POSITIVE_INFINITY;
      try {
        const resourceVersion = await this.#listIfNeeded(stopped);
        if (resourceVersion !== undefined) {
          watchingSince = performance.now();
          await this.#watch(resourceVersion, signal);
        }
      } catch (error) {
        if (signal.aborted) continue;
        // After a broken connection, resume from the same version. After an API error, list again, because the version
        // may have expired or be ahead of this server.
        if (error instanceof ApiError && error.code !== 429) this.#resourceVersion = undefined;
        this.#log?.[hasCode(error, 410) ? "debug" : "warn"]({ error: messageOf(error) }, "watch failed; retrying");
      }
      failures = performance.now() - watchingSince < HEALTHY_WATCH_MS ? failures + 1 : 0;
      if (failures > 0) await this.#pause(failures, signal);
    }
    for (const resolve of this.#refreshes.splice(0)) resolve(Promise.reject(stopped.reason));
  }

  async #listIfNeeded(signal: AbortSignal): Promise<string | undefined> {
    if (this.#resourceVersion !== undefined && this.#refreshes.length === 0) return this.#resourceVersion;
    const list = this.#list(signal);
    for (const resolve of this.#refreshes.splice(0)) resolve(list);
    return list;
  }

  /** Resolves with the version to watch from, or with undefined if an optional kind is missing. */
  async #list(signal: AbortSignal): Promise<string | undefined> {
    const listed = new Map<string, Entry<V> | undefined>();
    let resourceVersion: string | undefined;
    try {
      for await (const page of this.client.pages(this.source.kind, this.source, signal)) {
        for (const object of page.items) listed.set(keyOf(object.metadata), this.#entryFor(object));
        resourceVersion = page.metadata.resourceVersion;
      }
      this.#isMissing = false;
    } catch (error) {
      if (!this.source.optional || !isNotFound(error)) throw error;
      if (!this.#isMissing) this.#log?.info("the cluster does not serve this optional kind; waiting for it");
      this.#isMissing = true;
      resourceVersion = undefined;
      listed.clear();
    }
    const changes = [...new Set([...this.#store.keys(), ...listed.keys()])].map((key) => {
      const next = listed.get(key);
      return { next, previous: this.#store.put(key, next) };
    });
    for (const { next, previous } of changes) this.#report(next, previous);
    this.#resourceVersion = resourceVersion;
    return resourceVersion;
  }

  async #watch(resourceVersion: string, signal: AbortSignal): Promise<void> {
    // A random timeout, so that the watches do not all reconnect at once.
    const { watchTimeoutSeconds = 60 + Math.floor(Math.random() * 60), silenceGraceMs = 10_000 } = this.options;
    const options = { resourceVersion, timeoutSeconds: watchTimeoutSeconds, graceMs: silenceGraceMs, signal };
    for await (const { type, object } of watchEvents(this.client, this.source, options)) {
      this.#resourceVersion = object.metadata.resourceVersion;
      if (type === "BOOKMARK") continue;
      const next = type === "DELETED" ? undefined : this.#entryFor(object);
      this.#report(next, this.#store.put(keyOf(object.metadata), next));
    }
  }

  #entryFor(object: Stored<KubeObject>): Entry<V> | undefined {
    const { uid, resourceVersion } = object.metadata;
    const key = keyOf(object.metadata);
    const known = this.#store.entry(key);
    if (known?.uid === uid && known.resourceVersion === resourceVersion) return known;
    try {
      const view = this.source.project(object, known?.uid === uid ? known.view : undefined);
      return view === undefined ? undefined : { uid, resourceVersion, view, indexKey: this.source.index?.(view) };
    } catch (err) {
      this.#log?.error({ err, object: key }, "cannot read an object; leaving it out");
      return undefined;
    }
  }

  #report(next: Entry<V> | undefined, previous: Entry<V> | undefined): void {
    if (next === previous) return;
    if (next && previous && next.uid !== previous.uid) {
      this.#report(undefined, previous);
      this.#report(next, undefined);
      return;
    }
    for (const handler of this.#handlers) this.#call(handler, next?.view, previous?.view);
  }

  #call(handler: ChangeHandler<V>, next: V | undefined, previous: V | undefined): void {
    try {
      handler(next, previous);
    } catch (err) {
      this.#log?.error({ err }, "a change handler failed");
    }
  }

  /** Ends early, without an error, when `signal` aborts. */
  async #pause(failures: number, signal: AbortSignal): Promise<void> {
    const { backoff = { firstMs: 100, longestMs: 10_000 } } = this.options;
    await sleep(delayAfter(failures, backoff), undefined, { signal }).catch(() => {});
  }
}
