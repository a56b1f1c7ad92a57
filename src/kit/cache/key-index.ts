import { type KubeObject, keyOf, type ObjectRef, type Stored } from "../core/kind.js";

/** Finds objects by keys that are computed from them. An object may have any number of keys. */
export class KeyIndex {
  readonly #members = new Map<string, Map<string, ObjectRef>>();
  readonly #keys = new Map<string, string[]>();

  constructor(private readonly keysOf: (object: Stored<KubeObject>) => string[]) {}

  get(key: string): ObjectRef[] {
    return [...(this.#members.get(key)?.values() ?? [])];
  }

  /** A change handler for the objects' cache. If `keysOf` throws, the object is left with no keys. */
  readonly update = (next: Stored<KubeObject> | undefined, previous: Stored<KubeObject> | undefined): void => {
    if (previous) this.#remove(keyOf(previous.metadata));
    if (!next) return;
    const ref = { name: next.metadata.name, namespace: next.metadata.namespace };
    const keys = this.keysOf(next);
    if (keys.length > 0) this.#keys.set(keyOf(ref), keys);
    for (const key of keys) this.#members.set(key, (this.#members.get(key) ?? new Map()).set(keyOf(ref), ref));
  };

  #remove(member: string): void {
    for (const key of this.#keys.get(member) ?? []) {
      const members = this.#members.get(key);
      members?.delete(member);
      if (members?.size === 0) this.#members.delete(key);
    }
    this.#keys.delete(member);
  }
}
