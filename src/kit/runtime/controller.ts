import type { Registry } from "prom-client";
import type { z } from "zod";
import type { ChangeHandler } from "../cache/informer.js";
import type { Source } from "../cache/source.js";
import type { Store } from "../cache/store.js";
import type { Client } from "../client/client.js";
import type { Kind, KubeObject, ObjectOf, ObjectRef, Stored } from "../core/kind.js";
import type { Logger } from "../core/log.js";

export interface Caches {
  /** The cache of a source that is in `watches`. */
  cache<V>(source: Source<V>): Store<V>;
  /** The cache of a `for` or `owns` kind. It always includes the controller's own status and finalizer writes. */
  cache<K extends Kind>(kind: K): Store<ObjectOf<K>>;
}

export interface Context extends Caches {
  client: Client;
  log: Logger;
  /** Aborts when the controller is shutting down. */
  signal: AbortSignal;
  /** Lists a watched source again. Use it before a decision that must not be based on a stale cache. */
  refresh<V>(source: Source<V>): Promise<void>;
}

export type StatusOf<T> = "status" extends keyof T ? NonNullable<T["status"]> : unknown;

export interface EventReport {
  type: "Normal" | "Warning";
  reason: string;
  message: string;
}

/** Do not catch errors from `writeStatus`, `setFinalizer` or `setAnnotation`. The kit reconciles again once it knows the outcome. */
export interface ReconcileContext<T extends KubeObject> extends Context {
  /**
   * Creates or updates a child with server-side apply, in the object's namespace and with the object as its owner. The
   * kind must be in `owns`. Sends nothing if the child already matches. Throws if an object of that name exists and is
   * not this object's child.
   */
  apply<Child extends KubeObject, Input extends KubeObject>(
    kind: Kind<Child, Input>,
    child: NoInfer<Input>,
  ): Promise<Stored<Child>>;
  /** The child of that name, or undefined if the API server has none. Throws as `apply` does. */
  child<Child extends KubeObject>(
    kind: Kind<Child, KubeObject>,
    name: string | ObjectRef,
  ): Promise<Stored<Child> | undefined>;
  /**
   * Replaces the status. Fails with a conflict if someone else has changed the object during this reconcile. Resolves
   * with false, and sends nothing, if the status is unchanged.
   */
  writeStatus(status: StatusOf<T>): Promise<boolean>;
  /**
   * Adds or removes a finalizer, unless there is nothing to change. It can fail with a conflict, like `writeStatus`.
   */
  setFinalizer(name: string, present: boolean): Promise<void>;
  /** Sets an annotation on the object, or removes it if `value` is undefined. Otherwise it is like `setFinalizer`. */
  setAnnotation(key: string, value: string | undefined): Promise<void>;
  /** Records an Event on the object. Never throws or blocks; repeats are counted and bursts are limited. */
  record(event: EventReport): void;
}

/**
 * Results are inferred `as const`, so that "Running" does not widen to string. That also makes their arrays readonly.
 */
type Frozen<T> = { readonly [Key in keyof T]: Frozen<T[Key]> };

export interface ReconcileResult<T> {
  /** Written only if it differs from the stored status. */
  status?: Frozen<StatusOf<T>>;
  /** When to reconcile again even if nothing changes, in epoch milliseconds. It replaces any earlier `wakeAt`. */
  wakeAt?: number;
}

export interface Watch<V = unknown> {
  source: Source<V>;
  affected(next: V | undefined, previous: V | undefined, caches: Caches): Iterable<ObjectRef>;
}

export interface Permission {
  kind: Kind;
  subresource?: string;
  verbs: string[];
}

export interface MetricsContext extends Caches {
  registry: Registry;
  /**
   * Calls `handler` for each object already in a watched source's cache, as if just added, and then for each change.
   */
  subscribe<V>(source: Source<V>, handler: ChangeHandler<V>): void;
  /** The same for a `for` or `owns` kind. */
  subscribe<K extends Kind>(kind: K, handler: ChangeHandler<ObjectOf<K>>): void;
}

// biome-ignore lint/suspicious/noConfusingVoidType: a reconcile need not return
type Outcome<T> = ReconcileResult<T> | void;

export interface ControllerDefinition<T extends KubeObject, Result = Outcome<T>> {
  /** Settings that the user gives as flags or variables. The reconcile gets them as `context.config`. */
  config?: z.ZodObject;
  /** Kinds whose changes reconcile the object that controls them. */
  owns?: Kind[];
  watches?: Watch[];
  /** Rights beyond those that `for`, `owns` and `watches` imply. */
  permissions?: Permission[];
  /** Other objects of the same kind to reconcile when one changes. */
  related?(next: Stored<T> | undefined, previous: Stored<T> | undefined, caches: Caches): Iterable<ObjectRef>;
  /** Registers the controller's own metrics. Called once, on the leader, when the caches are full. */
  metrics?(context: MetricsContext): void;
  /**
   * The kit adds this finalizer before the first reconcile. Once the object is being deleted, `cleanUp` runs instead of
   * `reconcile`, and the finalizer is removed when it succeeds. If it throws, it is retried. If it resolves with
   * "waiting", it runs again when the object or a child changes, or after 30 seconds.
   */
  finalizer?: {
    name: string;
    cleanUp(object: Stored<T>, context: ReconcileContext<Stored<T>>): Promise<void> | Promise<"waiting" | undefined>;
  };
  /** For a controller that sets its finalizers itself: `reconcile` also gets objects that are being deleted. */
  reconcilesDeleted?: boolean;
  /**
   * Never runs twice at once for one object. If it throws, the object gets an Event and is retried with back-off.
   * The object belongs to the cache: do not change it.
   */
  reconcile(object: Stored<T>, context: ReconcileContext<Stored<T>>): Promise<Result>;
  /**
   * Called instead of `reconcile` when the object is not in the cache. The cache may lag, so check with the API server
   * before deleting anything.
   */
  gone?(ref: ObjectRef, context: Context): Promise<Pick<ReconcileResult<T>, "wakeAt"> | undefined>;
}

export interface Controller extends ControllerDefinition<KubeObject> {
  for: Kind;
  owns: Kind[];
  watches: Watch[];
  permissions: Permission[];
}

/** Makes a misspelt status field a compile error. TypeScript would allow it, and the API server would drop it. */
type NoUnknownStatusFields<Result, T> = [UnknownStatusFields<Result, T>] extends [never]
  ? unknown
  : { unknownStatusFields: UnknownStatusFields<Result, T> };
type UnknownStatusFields<Result, T> = Result extends { status: infer Status }
  ? Exclude<keyof Status, keyof StatusOf<T>>
  : never;

/** Describes a controller. Nothing runs until it is part of an operator that runs. */
export function defineController<T extends KubeObject, const Result extends Outcome<T>>(
  definition: { for: Kind<T, KubeObject> } & ControllerDefinition<NoInfer<T>, Result> &
    NoInfer<NoUnknownStatusFields<Result, T>>,
): Controller {
  const { owns = [], watches = [], permissions = [] } = definition;
  // The cast is safe, because the manager only passes a controller objects of its own kind.
  return { ...definition, owns, watches, permissions } as unknown as Controller;
}

/** Reconciles the objects that `affected` names whenever a view in `source` appears, changes or goes. */
export function watch<V>(source: Source<V>, affected: Watch<V>["affected"]): Watch {
  return { source, affected };
}
