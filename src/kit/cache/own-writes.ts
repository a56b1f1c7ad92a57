import { hasCode, isConflict, isNotFound, isOutcomeUnknown } from "../core/errors.js";
import { keyOf, type ObjectRef } from "../core/kind.js";
import type { Store } from "./store.js";

/** Whether a conditional write failed because the object has changed or gone since. */
export function isOvertaken(error: unknown): boolean {
  return isConflict(error) || isNotFound(error);
}

/**
 * A cache with this process's conditional writes laid over it, so that it never shows an object older than them.
 * Versions cannot be ordered, but a conditional write leaves none between the one it replaced and its reply.
 */
export class OwnWrites<T> implements Store<T> {
  readonly #written = new Map<string, { superseded: Set<string>; reply: T }>();
  /** Versions that are still shown but cannot be trusted. With `resend`, the write to them may or may not have landed. */
  readonly #doubted = new Map<string, { version: string; resend?: () => Promise<T> }>();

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

  *indexed(key: string): Iterable<T> {
    for (const object of this.cached.indexed(key)) yield this.#newest(object);
  }

  /** Makes a write that `send` has made conditional on the resourceVersion of `base`, and remembers how it ended. */
  async write(base: T, send: () => Promise<T>): Promise<T> {
    const key = keyOf(this.identify(base));
    const version = this.identify(base).resourceVersion;
    try {
      const reply = await send();
      const superseded = this.#written.get(key)?.superseded ?? new Set();
      this.#written.set(key, { superseded: superseded.add(version), reply });
      return reply;
    } catch (error) {
      if (isOvertaken(error)) this.#doubted.set(key, { version });
      else if (isOutcomeUnknown(error)) this.#doubted.set(key, { version, resend: send });
      throw error;
    } finally {
      this.prune(this.identify(base));
    }
  }

  /**
   * Whether `get` may be acted on. If not, the cache has yet to show a change that is known to have happened.
   * Repeats a write of unknown outcome to find out, and throws if that settles nothing.
   */
  async settle(ref: ObjectRef): Promise<boolean> {
    this.prune(ref);
    const key = keyOf(ref);
    const base = this.get(ref);
    const resend = this.#doubted.get(key)?.resend;
    if (base && resend) {
      try {
        await this.write(base, resend);
        this.#doubted.delete(key);
      } catch (error) {
        // An invalid write was just as invalid the first time.
        if (hasCode(error, 422)) this.#doubted.delete(key);
        else if (!isOvertaken(error)) throw error;
      }
    }
    return !this.#doubted.has(key);
  }

  /** Forgets what the cache has moved past. Call it whenever the cached object changes. */
  prune(ref: ObjectRef): void {
    const key = keyOf(ref);
    const object = this.cached.get(ref);
    if (!object || this.#newest(object) === object) this.#written.delete(key);
    const shown = this.get(ref);
    if (this.#doubted.get(key)?.version !== (shown && this.identify(shown).resourceVersion)) this.#doubted.delete(key);
  }

  #newest(object: T): T {
    const written = this.#written.get(keyOf(this.identify(object)));
    return written?.superseded.has(this.identify(object).resourceVersion) ? written.reply : object;
  }
}
