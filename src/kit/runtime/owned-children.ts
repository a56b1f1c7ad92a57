import { createHash } from "node:crypto";
import type { Client } from "../client/client.js";
import { hasCode, messageOf } from "../core/errors.js";
import { type Kind, type KubeObject, keyOf, type ObjectRef, type Stored } from "../core/kind.js";
import { MANAGED_BY_LABEL, ownerReferenceTo } from "../core/owner.js";
import type { Controller } from "./controller.js";
import { asJson, hasDrifted, hasExtraItems, partSetBy } from "./drift.js";
import type { SharedCaches } from "./shared-caches.js";

type AnyObject = Stored<KubeObject>;

// A field that is no longer wanted shows in no comparison with the stored child, but it changes this hash.
const APPLIED_ANNOTATION = "kit.cluster-batch.beer1.com/applied";

const hashOf = (value: unknown): string =>
  createHash("sha256").update(JSON.stringify(value)).digest("hex").slice(0, 32);

const isSecret = ({ group, kind }: Kind): boolean => kind === "Secret" && !group;

/** The owner was deleted while its pass ran. That change starts the next pass. */
export class OwnerDeleted extends Error {
  override name = "OwnerDeleted";
}

/** The server keeps a Secret's stringData only as data. */
function withStringsAsData<T extends KubeObject>(secret: T & { data?: object; stringData?: object }): T {
  const encoded = Object.entries(secret.stringData ?? {}).map(([key, text]) => [
    key,
    Buffer.from(text).toString("base64"),
  ]);
  return { ...secret, stringData: undefined, data: { ...secret.data, ...Object.fromEntries(encoded) } };
}

/** Keeps the children of one controller's objects as they are wanted, and writes only when they are not. */
export class OwnedChildren {
  /** By UID, how the server stored a child that it does not store as written, such as 1024Mi as 1Gi. */
  readonly #storedAs = new Map<string, string>();

  constructor(
    private readonly controller: Controller,
    private readonly caches: SharedCaches,
    private readonly client: Client,
    private readonly manager: string,
  ) {
    for (const kind of controller.owns) {
      caches.subscribe(caches.of(kind).source, (next, previous) => {
        if (!next && previous) this.#storedAs.delete(previous.metadata.uid);
      });
    }
  }

  /** Throws if the object of that name is not the owner's, since an apply would take it over and delete it in the end. */
  async find(owner: AnyObject, kind: Kind, child: Partial<ObjectRef>): Promise<AnyObject | undefined> {
    const ref = this.#refTo(owner, kind, child);
    const found = this.caches.of(kind).objects.get(ref) ?? (await this.client.find(kind, ref));
    if (!found) return undefined;
    const { ownerReferences, labels } = found.metadata;
    const controller = ownerReferences?.find(({ controller }) => controller);
    if (controller ? controller.uid === owner.metadata.uid : labels?.[MANAGED_BY_LABEL] === this.manager) return found;
    const whose = controller
      ? `belongs to another ${controller.kind}, ${controller.name}`
      : `was not made by ${this.manager}`;
    throw new Error(`The ${kind.kind} ${keyOf(ref)} ${whose}. Delete it, or choose another name.`);
  }

  async apply(owner: AnyObject, kind: Kind, child: KubeObject): Promise<AnyObject> {
    const ref = this.#refTo(owner, kind, child.metadata ?? {});
    const wanted = this.#marked(owner, kind, ref, isSecret(kind) ? withStringsAsData(child) : child);
    const fingerprintOf = (stored: AnyObject): string => hashOf([wanted, partSetBy(wanted, stored)]);
    const before = await this.find(owner, kind, ref);
    if (before && !hasDrifted(wanted, before)) return before;
    if (before && this.#storedAs.get(before.metadata.uid) === fingerprintOf(before)) return before;

    await this.#requireAlive(owner);
    // A Secret has no lists, and the refusal of a merge patch may quote its data.
    const after = await (before && !isSecret(kind) ? this.#restore(kind, ref, wanted) : this.#apply(kind, wanted));
    if (hasDrifted(wanted, after)) this.#storedAs.set(after.metadata.uid, fingerprintOf(after));
    return after;
  }

  /** The cache may lag. A write would hand an orphaned child back to the garbage collector, or remake a collected one. */
  async #requireAlive({ metadata }: AnyObject): Promise<void> {
    const live = (await this.client.find(this.controller.for, metadata))?.metadata;
    if (live?.uid !== metadata.uid || (live.deletionTimestamp && !metadata.deletionTimestamp)) {
      throw new OwnerDeleted(`${keyOf(metadata)} has been deleted.`);
    }
  }

  /** An apply leaves the list items of others alone, and is refused if they clash with ours. A merge patch replaces lists. */
  async #restore(kind: Kind, ref: ObjectRef, wanted: KubeObject): Promise<AnyObject> {
    const { metadata: _, ...body } = wanted;
    try {
      const applied = await this.#apply(kind, wanted);
      if (!hasExtraItems(body, applied)) return applied;
    } catch (error) {
      // Two ports of a Service with one nodePort are refused as an internal error.
      if (!hasCode(error, 422) && !messageOf(error).includes("duplicate nodePort")) throw error;
    }
    await this.client.patch(kind, ref, body);
    return this.#apply(kind, wanted);
  }

  #apply(kind: Kind, wanted: KubeObject): Promise<AnyObject> {
    return this.client.apply(kind, wanted, { fieldManager: this.manager });
  }

  #marked(owner: AnyObject, kind: Kind, ref: ObjectRef, child: KubeObject & { data?: object }): KubeObject {
    // A hash of a weak password would give it away. A changed value shows without one.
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

  #refTo(owner: AnyObject, kind: Kind, { name, namespace = owner.metadata.namespace }: Partial<ObjectRef>): ObjectRef {
    const { owns, for: ownerKind } = this.controller;
    if (!owns.some((owned) => owned.group === kind.group && owned.kind === kind.kind)) {
      throw new Error(`This controller does not own the kind ${kind.kind}. Add it to owns.`);
    }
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
