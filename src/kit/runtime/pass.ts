import { isDeepStrictEqual } from "node:util";
import pLimit from "p-limit";
import { isOvertaken, type OwnWrites } from "../cache/own-writes.js";
import { withoutManagedFields } from "../cache/source.js";
import { collectionPath } from "../client/client.js";
import { messageWithCauses } from "../core/errors.js";
import { asJson } from "../core/json.js";
import { apiVersionOf, type Kind, type KubeObject, type ObjectRef, type Stored } from "../core/kind.js";
import { isResource } from "../schema/resource.js";
import type { Context, Controller, EventReport, ReconcileContext, Wake } from "./definitions/controller.js";
import { asRef, locate } from "./definitions/references.js";
import type { EventRecorder } from "./events.js";
import { type OwnedChildren, OwnerDeleted } from "./owned-children.js";
import { isSameKind } from "./shared-caches.js";
import { type Authors, authorsOf, fieldManagerOf, leavesOut, mergeStatus, type StatusWriter } from "./shared-status.js";

// A clean-up may be waiting for something that we do not watch, so it is also retried on a timer.
const CLEAN_UP_RECHECK_MS = 30_000;

// In 1973. A smaller wakeAt is a duration, or a time in seconds.
const EARLIEST_TIME = 1e11;

type Reconciled = Stored<KubeObject> & { status?: unknown };

interface PassServices {
  controller: Controller;
  context: Context;
  objects: OwnWrites<Reconciled>;
  recorder: EventRecorder;
  children: OwnedChildren;
  writer?: StatusWriter;
}

/** For each version of an object that needed them. The cache holds no managedFields, so they cost a request. */
const knownAuthors = new WeakMap<Reconciled, Map<StatusWriter, Authors>>();

const NO_AUTHORS: Authors = { ours: [], others: [] };

export function failureEvent(error: unknown): EventReport {
  return { type: "Warning", reason: "ReconcileFailed", message: messageWithCauses(error) };
}

/** When a result asks for the next reconcile, in epoch milliseconds. Throws if it confuses times and durations. */
export function wakeTimeOf({ wakeAt, requeueAfterMs, requeueAfter }: Wake): number | undefined {
  if (requeueAfter !== undefined) throw new Error("A result has no requeueAfter. Return requeueAfterMs.");
  if (wakeAt !== undefined && wakeAt > 0 && wakeAt < EARLIEST_TIME && Date.now() > EARLIEST_TIME) {
    throw new Error(
      `wakeAt is a time in epoch milliseconds, and ${wakeAt} is long past. For a delay, use requeueAfterMs.`,
    );
  }
  if (requeueAfterMs === undefined) return wakeAt;
  if (typeof requeueAfterMs !== "number" || Number.isNaN(requeueAfterMs)) {
    throw new Error(`requeueAfterMs is ${requeueAfterMs}. Give a number of milliseconds.`);
  }
  return Math.min(wakeAt ?? Infinity, Date.now() + requeueAfterMs);
}

/**
 * One reconcile ("pass") of one object, including its finalizer and status writes. Each write uses the resourceVersion
 * that the previous one returned.
 */
export class Pass {
  readonly #inOrder = pLimit(1);
  #object: Reconciled;
  #hadConflict = false;

  constructor(
    object: Reconciled,
    private readonly services: PassServices,
  ) {
    this.#object = object;
  }

  /** Whether one of the pass's writes found the object changed or gone. */
  get hadConflict(): boolean {
    return this.#hadConflict;
  }

  /** Resolves with the time to wake at, if any. */
  async run(): Promise<number | undefined> {
    try {
      return await this.#reconcile();
    } catch (error) {
      // Someone else changed or deleted the object. That triggers another reconcile once it reaches the cache.
      if (error instanceof OwnerDeleted || (this.#hadConflict && isOvertaken(error))) return undefined;
      const { controller, recorder, context } = this.services;
      if (!context.signal.aborted) recorder.record(controller.for, this.#object, failureEvent(error));
      throw error;
    } finally {
      // Wait for writes that the controller did not await, so that they cannot overlap the next reconcile.
      await this.#inOrder(() => {});
    }
  }

  async #reconcile(): Promise<number | undefined> {
    const { controller, recorder, children } = this.services;
    const context: ReconcileContext<Stored<KubeObject>> = {
      ...this.services.context,
      // The server answers with objects of the kind that was asked for.
      apply: (kind, child) => children.apply(this.#object, kind, child) as Promise<never>,
      child: (kind, name) => children.find(this.#object, kind, asRef(name)) as Promise<never>,
      children: (kind) => children.list(this.#object, kind) as never[],
      deleteChild: (kind, name, options) => children.delete(this.#object, kind, asRef(name), options),
      referenced: (kind, name) => this.#referenced(kind, name) as Promise<never>,
      writeStatus: (status) => this.#inOrder(() => this.#writeStatus(status)),
      setFinalizer: (name, present) => this.#inOrder(() => this.#setFinalizer(name, present)),
      setAnnotation: (key, value) => this.#inOrder(() => this.#setAnnotation(key, value)),
      record: (event) => recorder.record(controller.for, this.#object, event),
    };
    const { finalizer } = controller;
    if (finalizer && this.#object.metadata.deletionTimestamp) {
      if (!this.#object.metadata.finalizers?.includes(finalizer.name)) return undefined;
      const outcome = await finalizer.cleanUp(this.#objectToHandOut(), context);
      if (outcome === "waiting") return Date.now() + CLEAN_UP_RECHECK_MS;
      await context.setFinalizer(finalizer.name, false);
      return undefined;
    }
    // Do not reconcile an object that is being deleted: recreating its children would block a foreground deletion.
    if (this.#object.metadata.deletionTimestamp && !controller.reconcilesDeleted) return undefined;
    if (finalizer) await context.setFinalizer(finalizer.name, true);
    const result = (await controller.reconcile(this.#objectToHandOut(), context)) ?? {};
    if (result.status !== undefined) await this.#inOrder(() => this.#mergeStatus(result.status));
    return wakeTimeOf(result);
  }

  /** A status that was changed in place would equal the cached one, and so would never be written. */
  #objectToHandOut(): Reconciled {
    const { status } = this.#object;
    if (status === undefined || this.services.controller.copyStatus === false) return this.#object;
    return { ...this.#object, status: asJson(status) };
  }

  async #referenced(kind: Kind, name: string | ObjectRef): Promise<Stored<KubeObject> | undefined> {
    const { controller, context } = this.services;
    if (!controller.references?.some(({ source }) => isSameKind(source.kind, kind))) {
      throw new Error(`This controller does not refer to the kind ${kind.kind}. Add references(…) to watches.`);
    }
    return name === "" ? undefined : context.client.find(kind, locate(kind, name, this.#object));
  }

  async #mergeStatus(returned: unknown): Promise<void> {
    const { writer } = this.services;
    const stored = this.#object.status;
    if (isDeepStrictEqual(asJson(this.#asStored(returned)), stored)) return;
    const authors = writer && leavesOut(returned, stored) ? await this.#authors(writer) : NO_AUTHORS;
    await this.#writeStatus(this.#asStored(mergeStatus(returned, stored, authors, Boolean(writer?.siblings.length))));
  }

  async #authors(writer: StatusWriter): Promise<Authors> {
    const { controller, context } = this.services;
    const known = knownAuthors.get(this.#object) ?? new Map<StatusWriter, Authors>();
    const remembered = known.get(writer);
    if (remembered) return remembered;
    const live = (await context.client.find(controller.for, this.#object.metadata))?.metadata;
    // The authors of another version say nothing of this one. The write that follows will meet a conflict.
    if (live?.resourceVersion !== this.#object.metadata.resourceVersion) return NO_AUTHORS;
    const authors = authorsOf(live, writer);
    knownAuthors.set(this.#object, known.set(writer, authors));
    return authors;
  }

  /** Prunes and defaults the status as the API server would. Otherwise it could look changed on every reconcile. */
  #asStored(status: unknown): unknown {
    const kind = this.services.controller.for;
    return (isResource(kind) && kind.definition.status.safeParse(status).data) || status;
  }

  async #writeStatus(status: unknown): Promise<boolean> {
    if (isDeepStrictEqual(asJson(status), this.#object.status)) return false;
    const { controller, context, writer } = this.services;
    const { for: kind } = controller;
    const { namespace, name } = this.#object.metadata;
    const request = {
      method: "PUT",
      path: `${collectionPath(kind, namespace)}/${encodeURIComponent(name)}/status`,
      query: { fieldManager: writer && fieldManagerOf(writer) },
      body: { apiVersion: apiVersionOf(kind), kind: kind.kind, ...this.#object, status },
    } as const;
    await this.#write(() => context.client.request(request));
    return true;
  }

  async #setFinalizer(name: string, present: boolean): Promise<void> {
    const { finalizers: before = [] } = this.#object.metadata;
    if (before.includes(name) === present) return;
    await this.#patchMetadata({ finalizers: present ? [...before, name] : before.filter((other) => other !== name) });
  }

  async #setAnnotation(key: string, value: string | undefined): Promise<void> {
    if (this.#object.metadata.annotations?.[key] === value) return;
    await this.#patchMetadata({ annotations: { [key]: value ?? null } });
  }

  async #patchMetadata(change: object): Promise<void> {
    const { controller, context } = this.services;
    const { metadata } = this.#object;
    const patch = { metadata: { resourceVersion: metadata.resourceVersion, ...change } };
    await this.#write(() => context.client.patch(controller.for, metadata, patch));
  }

  async #write(send: () => Promise<Reconciled>): Promise<void> {
    try {
      this.#object = await this.services.objects.write(this.#object, () => send().then(withoutManagedFields));
    } catch (error) {
      this.#hadConflict ||= isOvertaken(error);
      throw error;
    }
  }
}
