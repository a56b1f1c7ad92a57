import { hasCode, isConflict, isNotFound, isOutcomeUnknown } from "../core/errors.js";
import { keyOf, type ObjectRef } from "../core/kind.js";
import type { Store } from "./store.js";

/**
 * Whether a conditional write failed because the object has changed or gone since.
 *
 * @example
 * declare const client: Client;
 * declare const edited: Stored<ConfigMap>;
 * await client.replace(ConfigMap, edited).catch((error) => {
 *   if (!isOvertaken(error)) throw error;
 * });
 */
export function isOvertaken(error: unknown): boolean {
  return isConflict(error) || isNotFound(error);
}

/**
 * Wraps a cache so that reads include this process's own writes, even before the watch has delivered them. Each write
 * must be conditional on a resourceVersion. Versions cannot be compared for order, so we remember which ones our writes
 * replaced, and return the server's reply whenever the cache still shows one of them.
 *
 * @example
 * declare const client: Client;
 * declare const cache: Store<Stored<Node>>;
 * const nodes = new OwnWrites(cache, (node) => node.metadata);
 * const node = (await nodes.settle({ name: "a" })) ? nodes.get({ name: "a" }) : undefined;
 * if (node) await nodes.write(node, () => client.replace(Node, { ...node, spec: { ...node.spec, unschedulable: true } }));
 */
export class OwnWrites<T> implements Store<T> {
  readonly #written = new Map<string, { superseded: Set<string>; reply: T }>();
  /**
   * Cached versions that may be out of date, because a write to them failed. `resend` is set if that write got no clear
   * answer, so that it may have succeeded.
   */
  readonly #maybeStale = new Map<string, { version: string; resend?: () => Promise<T> }>();

  constructor(
    private readonly cached: Store<T>,
    private readonly identify: (view: T) => ObjectRef & { resourceVersion: string },
  ) {}

  get(ref: ObjectRef): T | undefined {
    const object = this.cached.get(ref);
    return object && this.#newest(object);
  }

  *values(): Iterable<T> {
    for (const object of this.cached.values()) yield this.#newest(object);
  }

  indexed(key: string): Iterable<T> {
    return Array.from(this.cached.indexed(key), (object) => this.#newest(object));
  }

  /**
   * Calls `send` and remembers the outcome. `send` must make its write conditional on the resourceVersion of `base`.
   */
  async write(base: T, send: () => Promise<T>): Promise<T> {
    const key = keyOf(this.identify(base));
    const version = this.identify(base).resourceVersion;
    try {
      const reply = await send();
      const superseded = this.#written.get(key)?.superseded ?? new Set();
      this.#written.set(key, { superseded: superseded.add(version), reply });
      return reply;
    } catch (error) {
      if (isOvertaken(error)) this.#maybeStale.set(key, { version });
      else if (isOutcomeUnknown(error)) this.#maybeStale.set(key, { version, resend: send });
      throw error;
    } finally {
      this.prune(this.identify(base));
    }
  }

  /**
   * Resolves to true if it is safe to act on what `get` returns, and to false if the cache is known to be behind. If
   * the outcome of the last write is unknown, this sends it again, and throws if the outcome is still unknown.
   */
  async settle(ref: ObjectRef): Promise<boolean> {
    this.prune(ref);
    const key = keyOf(ref);
    const base = this.get(ref);
    const resend = this.#maybeStale.get(key)?.resend;
    if (base && resend) {
      try {
        await this.write(base, resend);
        this.#maybeStale.delete(key);
      } catch (error) {
        // The server rejects this write as invalid, so it must have rejected the first try too.
        if (hasCode(error, 422)) this.#maybeStale.delete(key);
        else if (!isOvertaken(error)) throw error;
      }
    }
    return !this.#maybeStale.has(key);
  }

  /** Forgets the writes that the cache has caught up with. Call it whenever the cached object changes. */
  prune(ref: ObjectRef): void {
    const key = keyOf(ref);
    const object = this.cached.get(ref);
    if (!object || this.#newest(object) === object) this.#written.delete(key);
    const shown = this.get(ref);
    if (this.#maybeStale.get(key)?.version !== (shown && this.identify(shown).resourceVersion))
      this.#maybeStale.delete(key);
  }

  #newest(object: T): T {
    const written = this.#written.get(keyOf(this.identify(object)));
    return written?.superseded.has(this.identify(object).resourceVersion) ? written.reply : object;
  }
}
