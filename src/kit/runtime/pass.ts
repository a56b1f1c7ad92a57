import { isDeepStrictEqual } from "node:util";
import pLimit from "p-limit";
import { isOvertaken, type OwnWrites } from "../cache/own-writes.js";
import { withoutManagedFields } from "../cache/source.js";
import { messageOf } from "../core/errors.js";
import type { KubeObject, Stored } from "../core/kind.js";
import { isResource } from "../schema/resource.js";
import type { Context, Controller, ReconcileContext } from "./controller.js";
import { asJson } from "./drift.js";
import type { EventRecorder } from "./events.js";
import { type OwnedChildren, OwnerDeleted } from "./owned-children.js";

// A clean-up may be waiting for something that we do not watch, so it is also retried on a timer.
const CLEAN_UP_RECHECK_MS = 30_000;

type Reconciled = Stored<KubeObject> & { status?: unknown };

export interface PassServices {
  controller: Controller;
  context: Context;
  objects: OwnWrites<Reconciled>;
  recorder: EventRecorder;
  children: OwnedChildren;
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

  /** Resolves with the time to wake at, if any. */
  async run(): Promise<number | undefined> {
    try {
      return await this.#reconcile();
    } catch (error) {
      // Someone else changed or deleted the object. That triggers another reconcile once it reaches the cache.
      if (error instanceof OwnerDeleted || (this.#hadConflict && isOvertaken(error))) return undefined;
      const { controller, recorder, context } = this.services;
      const event = { type: "Warning", reason: "ReconcileFailed", message: messageOf(error) } as const;
      if (!context.signal.aborted) recorder.record(controller.for, this.#object, event);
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
      child: (kind, name) =>
        children.find(this.#object, kind, typeof name === "string" ? { name } : name) as Promise<never>,
      writeStatus: (status) => this.#inOrder(() => this.#writeStatus(status)),
      setFinalizer: (name, present) => this.#inOrder(() => this.#setFinalizer(name, present)),
      setAnnotation: (key, value) => this.#inOrder(() => this.#setAnnotation(key, value)),
      record: (event) => recorder.record(controller.for, this.#object, event),
    };
    const { finalizer } = controller;
    if (finalizer && this.#object.metadata.deletionTimestamp) {
      if (!this.#object.metadata.finalizers?.includes(finalizer.name)) return undefined;
      const outcome = await finalizer.cleanUp(this.#object, context);
      if (outcome === "waiting") return Date.now() + CLEAN_UP_RECHECK_MS;
      await context.setFinalizer(finalizer.name, false);
      return undefined;
    }
    // Do not reconcile an object that is being deleted: recreating its children would block a foreground deletion.
    if (this.#object.metadata.deletionTimestamp && !controller.reconcilesDeleted) return undefined;
    if (finalizer) await context.setFinalizer(finalizer.name, true);
    const { status, wakeAt } = (await controller.reconcile(this.#object, context)) ?? {};
    if (status !== undefined) await context.writeStatus(this.#asStored(status));
    return wakeAt;
  }

  /** Prunes and defaults the status as the API server would. Otherwise it could look changed on every reconcile. */
  #asStored(status: unknown): unknown {
    const kind = this.services.controller.for;
    return (isResource(kind) && kind.definition.status.safeParse(status).data) || status;
  }

  async #writeStatus(status: unknown): Promise<boolean> {
    if (isDeepStrictEqual(asJson(status), this.#object.status)) return false;
    const { controller, context } = this.services;
    const object = { ...this.#object, status };
    await this.#write(() => context.client.replace(controller.for, object, { subresource: "status" }));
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
