import { createHash } from "node:crypto";
import type { KeyIndex } from "../cache/key-index.js";
import type { Client, DeleteOptions } from "../client/client.js";
import { hasCode, messageOf } from "../core/errors.js";
import { asJson } from "../core/json.js";
import { type Kind, type KubeObject, keyOf, type ObjectRef, type Stored } from "../core/kind.js";
import { MANAGED_BY_LABEL, ownerReferenceTo } from "../core/owner.js";
import type { Controller } from "./definitions/controller.js";
import { hasDrifted, hasExtraItems, partSetBy } from "./drift.js";
import { isSameKind, type SharedCaches } from "./shared-caches.js";

type AnyObject = Stored<KubeObject>;

// A hash of what was last applied. It reveals that a field is no longer wanted, which comparing fields would miss.
const APPLIED_ANNOTATION = "kit.cluster-batch.beer1.com/applied";

const hashOf = (value: unknown): string =>
  createHash("sha256").update(JSON.stringify(value)).digest("hex").slice(0, 32);

const isSecret = ({ group, kind }: Kind): boolean => kind === "Secret" && !group;

const controllerUids = ({ metadata }: AnyObject): string[] =>
  (metadata.ownerReferences ?? []).flatMap(({ controller, uid }) => (controller ? uid : []));

/** The owner was deleted during its reconcile. No retry is needed, because the deletion triggers another reconcile. */
export class OwnerDeleted extends Error {
  override name = "OwnerDeleted";
}

/** Moves a Secret's stringData into data, as the API server does, so that it can be compared with the stored Secret. */
function withStringsAsData<T extends KubeObject>(secret: T & { data?: object; stringData?: object }): T {
  const encoded = Object.entries(secret.stringData ?? {}).map(([key, text]) => [
    key,
    Buffer.from(text).toString("base64"),
  ]);
  return { ...secret, stringData: undefined, data: { ...secret.data, ...Object.fromEntries(encoded) } };
}

/** Applies the children of one controller's objects, and skips the write when a child already matches. */
export class OwnedChildren {
  /**
   * The API server normalizes some values, such as 1024Mi to 1Gi. This keeps a fingerprint of each such child, by UID,
   * so that the difference is not taken for drift.
   */
  readonly #normalized = new Map<string, string>();
  /** For each kind that `list` was asked for: its objects by the UID of their controller. */
  readonly #byOwner = new Map<unknown, KeyIndex>();

  constructor(
    private readonly controller: Controller,
    private readonly caches: SharedCaches,
    private readonly client: Client,
    private readonly manager: string,
  ) {
    for (const kind of controller.owns) {
      caches.subscribe(caches.owned(kind).source, (next, previous) => {
        if (!next && previous) this.#normalized.delete(previous.metadata.uid);
      });
    }
  }

  /** Throws if the object is not this owner's child. Applying it would adopt it, and later delete it with the owner. */
  async find(owner: AnyObject, kind: Kind, child: Partial<ObjectRef>): Promise<AnyObject | undefined> {
    const ref = this.#refTo(owner, kind, child);
    const found = this.caches.owned(kind).objects.get(ref) ?? (await this.client.find(kind, ref));
    if (!found) return undefined;
    const { ownerReferences, labels } = found.metadata;
    const controller = ownerReferences?.find(({ controller }) => controller);
    if (controller ? controller.uid === owner.metadata.uid : labels?.[MANAGED_BY_LABEL] === this.manager) return found;
    const whose = controller
      ? `belongs to another ${controller.kind}, ${controller.name}`
      : `was not made by ${this.manager}`;
    throw new Error(`The ${kind.kind} ${keyOf(ref)} ${whose}. Delete it, or choose another name.`);
  }

  list(owner: AnyObject, kind: Kind): AnyObject[] {
    this.#requireOwned(kind);
    const cache = this.caches.owned(kind);
    const index = this.#byOwner.get(cache.source) ?? this.caches.indexOf(cache, controllerUids);
    this.#byOwner.set(cache.source, index);
    return index
      .get(owner.metadata.uid)
      .flatMap((ref) => cache.objects.get(ref) ?? [])
      .sort((a, b) => (keyOf(a.metadata) < keyOf(b.metadata) ? -1 : 1));
  }

  /** Resolves with whether the owner had such a child. */
  async delete(owner: AnyObject, kind: Kind, child: ObjectRef, options: DeleteOptions = {}): Promise<boolean> {
    const ref = this.#refTo(owner, kind, child);
    // Not from the cache: it may lack a new child, or still show the owner of one that has been orphaned.
    const found = await this.client.find(kind, ref);
    if (!found || !controllerUids(found).includes(owner.metadata.uid)) return false;
    const { uid, deletionTimestamp } = found.metadata;
    if (!deletionTimestamp) await this.client.delete(kind, ref, { ...options, uid });
    return true;
  }

  async apply(owner: AnyObject, kind: Kind, child: KubeObject): Promise<AnyObject> {
    const ref = this.#refTo(owner, kind, child.metadata ?? {});
    const wanted = this.#withOwnerMetadata(owner, kind, ref, isSecret(kind) ? withStringsAsData(child) : child);
    const fingerprintOf = (stored: AnyObject): string => hashOf([wanted, partSetBy(wanted, stored)]);
    const before = await this.find(owner, kind, ref);
    if (before && !hasDrifted(wanted, before)) return before;
    if (before && this.#normalized.get(before.metadata.uid) === fingerprintOf(before)) return before;

    await this.#requireOwnerExists(owner);
    // Never merge-patch a Secret: it has no lists to restore, and an error from the patch could quote its data.
    const after = await (before && !isSecret(kind) ? this.#restore(kind, ref, wanted) : this.#apply(kind, wanted));
    if (hasDrifted(wanted, after)) this.#normalized.set(after.metadata.uid, fingerprintOf(after));
    return after;
  }

  /**
   * Checks with the API server that the owner still exists, because the cache may lag. Otherwise a write could recreate
   * a garbage-collected child, or put the owner reference back on a child that was orphaned on purpose.
   */
  async #requireOwnerExists({ metadata }: AnyObject): Promise<void> {
    const live = (await this.client.find(this.controller.for, metadata))?.metadata;
    if (live?.uid !== metadata.uid || (live.deletionTimestamp && !metadata.deletionTimestamp)) {
      throw new OwnerDeleted(`${keyOf(metadata)} has been deleted.`);
    }
  }

  /**
   * Undoes someone else's edit. Server-side apply keeps the list items that others added, and fails if they clash with
   * ours. In both cases a merge patch follows, since that replaces whole lists.
   */
  async #restore(kind: Kind, ref: ObjectRef, wanted: KubeObject): Promise<AnyObject> {
    const { metadata: _, ...body } = wanted;
    try {
      const applied = await this.#apply(kind, wanted);
      if (!hasExtraItems(body, applied)) return applied;
    } catch (error) {
      // The API server reports a duplicate nodePort as a 500, not as a 422.
      if (!hasCode(error, 422) && !messageOf(error).includes("duplicate nodePort")) throw error;
    }
    await this.client.patch(kind, ref, body);
    return this.#apply(kind, wanted);
  }

  #apply(kind: Kind, wanted: KubeObject): Promise<AnyObject> {
    return this.client.apply(kind, wanted, { fieldManager: this.manager });
  }

  #withOwnerMetadata(owner: AnyObject, kind: Kind, ref: ObjectRef, child: KubeObject & { data?: object }): KubeObject {
    // Hash only a Secret's keys, since a hash of a weak password can be cracked. Values are compared directly.
    const hashed = isSecret(kind) ? { ...child, data: Object.keys(child.data ?? {}) } : child;
    const { labels, annotations, ownerReferences = [] } = child.metadata ?? {};
    const others = ownerReferences.filter(({ uid }) => uid !== owner.metadata.uid);
    const metadata = {
      ...child.metadata,
      ...ref,
      labels: { ...labels, [MANAGED_BY_LABEL]: this.manager },
      annotations: { ...annotations, [APPLIED_ANNOTATION]: hashOf(hashed) },
      ownerReferences: [...others, ownerReferenceTo(this.controller.for, owner)],
    };
    return asJson({ ...child, metadata });
  }

  #requireOwned(kind: Kind): void {
    const isOwned = this.controller.owns.some((owned) => isSameKind(owned, kind));
    if (!isOwned) throw new Error(`This controller does not own the kind ${kind.kind}. Add it to owns.`);
  }

  #refTo(owner: AnyObject, kind: Kind, { name, namespace = owner.metadata.namespace }: Partial<ObjectRef>): ObjectRef {
    this.#requireOwned(kind);
    const ownerKind = this.controller.for;
    if (!name) throw new Error(`Give the ${kind.kind} a name in its metadata.`);
    // The garbage collector does not follow an owner reference out of a namespace.
    if (ownerKind.namespaced && (!kind.namespaced || namespace !== owner.metadata.namespace)) {
      throw new Error(`The ${kind.kind} ${name} cannot have an owner in another namespace. Put it in its owner's.`);
    }
    if (kind.namespaced && !namespace)
      throw new Error(`Give the ${kind.kind} ${name} a namespace: its owner has none.`);
    return kind.namespaced ? { name, namespace } : { name };
  }
}
