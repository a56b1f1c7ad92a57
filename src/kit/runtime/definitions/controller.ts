import type { Registry } from "prom-client";
import type { z } from "zod";
import type { ChangeHandler } from "../../cache/informer.js";
import type { ReadOnly } from "../../cache/read-only.js";
import type { Source } from "../../cache/source.js";
import type { Store } from "../../cache/store.js";
import type { Client, DeleteOptions } from "../../client/client.js";
import { UserError } from "../../core/errors.js";
import type { Kind, KubeObject, ObjectOf, ObjectRef, Stored } from "../../core/kind.js";
import type { Logger } from "../../core/log.js";
import type { NoUnknownVerbs } from "../../core/verb.js";
import type { Reference } from "./references.js";

export interface Caches {
  /** The cache of a source that is in `watches`. */
  cache<V>(source: Source<V>): Store<V>;
  /** The cache of a `for` or `owns` kind. It always includes the controller's own status and finalizer writes. */
  cache<K extends Kind>(kind: K): Store<ReadOnly<ObjectOf<K>>>;
}

export interface Context<Config = unknown> extends Caches {
  client: Client;
  log: Logger;
  /** The settings that the controller's `config` describes. */
  config: Config;
  /** Aborts when the controller is shutting down, or when a reconcile of this object passes `timeoutMs`. */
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
export interface ReconcileContext<T extends KubeObject, Config = unknown> extends Context<Config> {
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
   * The object's children of an `owns` kind, by name. They come from the cache, which holds what `apply` made, and may
   * lag: when it catches up, the object is reconciled again.
   */
  children<Child extends KubeObject>(kind: Kind<Child, KubeObject>): ReadOnly<Stored<Child>>[];
  /**
   * Deletes the object's child of that name, in the object's namespace. Resolves with true if there was one, even if it
   * was already being deleted. An object that this one does not control is left alone, and the result is false.
   */
  deleteChild(
    kind: Kind,
    name: string | ObjectRef,
    options?: Pick<DeleteOptions, "propagationPolicy" | "gracePeriodSeconds">,
  ): Promise<boolean>;
  /**
   * Reads an object of a kind that is in `references` from the API server, in this object's namespace. Resolves with
   * undefined if there is none.
   */
  referenced<Other extends KubeObject>(
    kind: Kind<Other, KubeObject>,
    name: string | ObjectRef,
  ): Promise<Stored<Other> | undefined>;
  /**
   * Replaces the whole status, with what others wrote.
   * Fails with a conflict if someone else has changed the object during this reconcile. Resolves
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

/** When to reconcile again even if nothing changes. Each result replaces the last one's. If both are set, the earlier wins. */
export interface Wake {
  /** A time in epoch milliseconds. 0 or a recent time means at once. A duration such as 30_000 is an error. */
  wakeAt?: number;
  /** A delay from now. */
  requeueAfterMs?: number;
  /** Not supported: the unit belongs in the name. Use `requeueAfterMs`. */
  requeueAfter?: never;
}

export interface ReconcileResult<T> extends Wake {
  /**
   * This controller's part of the status, written only if it changes something. A field or a condition that it leaves
   * out is removed if this controller wrote it, and kept if someone else did. Conditions are matched by type.
   */
  status?: Frozen<StatusOf<T>>;
}

export interface Watch<V = unknown> {
  source: Source<V>;
  affected(next: V | undefined, previous: V | undefined, caches: Caches): Iterable<ObjectRef>;
}

export interface Permission<Verbs extends string = string> {
  kind: Kind;
  subresource?: string;
  verbs: Verbs[];
}

export interface MetricsContext<Config = unknown> extends Caches {
  /** What /metrics serves. Give a new metric `registers: [registry]`, or call `registry.registerMetric(metric)`. */
  registry: Registry;
  config: Config;
  /**
   * Calls `handler` for each object already in a watched source's cache, as if just added, and then for each change.
   */
  subscribe<V>(source: Source<V>, handler: ChangeHandler<V>): void;
  /** The same for a `for` or `owns` kind. */
  subscribe<K extends Kind>(kind: K, handler: ChangeHandler<ReadOnly<ObjectOf<K>>>): void;
}

// biome-ignore lint/suspicious/noConfusingVoidType: a reconcile need not return
type Outcome<T> = ReconcileResult<T> | void;

/**
 * Read-only, except in a function that makes controllers for any `T extends KubeObject`. There TypeScript cannot tell
 * that a read-only T is still a T, so the function could not pass the object on.
 */
type Cached<T extends KubeObject> = { known: ReadOnly<Stored<T>>; any: Stored<T> }[Specificity<T>];
type Specificity<T> = T extends unknown ? (keyof T extends keyof KubeObject ? "any" : "known") : never;

export interface ControllerDefinition<
  T extends KubeObject,
  Result = Outcome<T>,
  Schema extends z.ZodObject = z.ZodObject,
  Config = unknown,
> {
  /**
   * Labels the controller's metrics, and marks the status fields that it writes. Default: the kind in lower case, and
   * for further controllers of that kind "-2", "-3" and so on. Name those, so that their order does not matter.
   */
  name?: string;
  /** Settings that the user gives as flags or variables. The reconcile gets them as `context.config`. */
  config?: Schema;
  /**
   * Caches and reconciles only the objects that match, such as "tier=gold". One that stops matching is treated as gone,
   * and keeps its finalizer and its children.
   */
  labelSelector?: string;
  /**
   * Whether a change to the object itself is worth a reconcile, as with `generationChanged`. New objects, deletions,
   * children, watches and wake-ups are not filtered.
   */
  filter?(next: Cached<T>, previous: Cached<T>): boolean;
  /** The keys under which `cache(Kind).indexed(key)` finds an object of this controller's kind. */
  index?(object: Cached<T>): string | readonly string[] | undefined;
  /**
   * How many objects are reconciled at once. Default: 16; Infinity for no limit. The client limits its requests either
   * way, so Infinity suits a controller that talks only to the API server: objects that wait there then delay no other.
   */
  concurrency?: number;
  /**
   * How long a reconcile may take. Default: five minutes; Infinity for no limit. Then `context.signal` aborts, the
   * object gets an Event, and another takes its place. It is retried only once that reconcile has ended.
   */
  timeoutMs?: number;
  /**
   * A reconcile gets its own copy of the object's status. Set this to false to save that work if the status is very
   * large. A status that is changed in place is then never written.
   */
  copyStatus?: boolean;
  /** Kinds whose changes reconcile the object that controls them. */
  owns?: Kind[];
  /** What `watch` and `references` return. */
  watches?: (Watch | Reference<Cached<T>>)[];
  /** Rights beyond those that `for`, `owns` and `watches` imply. */
  permissions?: Permission[];
  /** Other objects of the same kind to reconcile when one changes. */
  related?(next: Cached<T> | undefined, previous: Cached<T> | undefined, caches: Caches): Iterable<ObjectRef>;
  /** Registers the controller's own metrics. Called once, on the leader, when the caches are full. */
  metrics?(context: MetricsContext<Config>): void;
  /**
   * The kit adds this finalizer before the first reconcile. Once the object is being deleted, `cleanUp` runs instead of
   * `reconcile`, and the finalizer is removed when it succeeds. If it throws, it is retried. If it resolves with
   * "waiting", it runs again when the object or a child changes, or after 30 seconds.
   */
  finalizer?: {
    name: string;
    cleanUp(
      object: Cached<T>,
      context: ReconcileContext<Stored<T>, Config>,
    ): Promise<void> | Promise<"waiting" | undefined>;
  };
  /** For a controller that sets its finalizers itself: `reconcile` also gets objects that are being deleted. */
  reconcilesDeleted?: boolean;
  /**
   * Never runs twice at once for one object. If it throws, the object gets an Event and is retried with back-off,
   * unless the error is a `TerminalError`. The object belongs to the cache: do not change it.
   */
  reconcile(object: Cached<T>, context: ReconcileContext<Stored<T>, Config>): Promise<Result>;
  /**
   * Called instead of `reconcile` when the object is not in the cache. The cache may lag, so check with the API server
   * before deleting anything.
   */
  gone?(ref: ObjectRef, context: Context<Config>): Promise<Wake | undefined>;
}

export interface Controller extends ControllerDefinition<KubeObject> {
  for: Kind;
  owns: Kind[];
  watches: Watch[];
  /** The `references` among the definition's watches. Their sources are in `watches` too. */
  references?: Reference<Stored<KubeObject>>[];
  permissions: Permission[];
}

/** Makes a misspelt status field a compile error. TypeScript would allow it, and the API server would drop it. */
type NoUnknownStatusFields<Result, T> = [UnknownStatusFields<Result, T>] extends [never]
  ? unknown
  : { unknownStatusFields: UnknownStatusFields<Result, T> };
type UnknownStatusFields<Result, T> = Result extends { status: infer Status }
  ? Exclude<keyof Status, keyof StatusOf<T>>
  : never;

/**
 * Describes a controller. Nothing runs until it is part of an operator that runs. Throws if `name`, `concurrency` or
 * `timeoutMs` is not valid.
 *
 * @example
 * const Greeting = defineResource({
 *   group: "example.com", version: "v1", kind: "Greeting",
 *   spec: z.object({ text: z.string().optional() }),
 *   status: z.object({ published: z.boolean().optional() }),
 * });
 * defineController({
 *   for: Greeting,
 *   owns: [ConfigMap],
 *   config: z.object({ key: z.string().default("text") }),
 *   async reconcile({ metadata: { name }, spec }, { apply, deleteChild, config }) {
 *     if (spec.text) await apply(ConfigMap, { metadata: { name }, data: { [config.key]: spec.text } });
 *     else await deleteChild(ConfigMap, name);
 *     return { status: { published: Boolean(spec.text) }, requeueAfterMs: 60_000 };
 *   },
 * });
 */
export function defineController<
  T extends KubeObject,
  const Result extends Outcome<T>,
  Schema extends z.ZodObject = z.ZodObject<Record<never, never>>,
  Verbs extends string = string,
>(
  definition: { for: Kind<T, KubeObject>; permissions?: Permission<Verbs>[] } & ControllerDefinition<
    NoInfer<T>,
    Result,
    Schema,
    NoInfer<ConfigOf<Schema>>
  > &
    NoInfer<NoUnknownStatusFields<Result, T> & NoUnknownVerbs<Verbs>>,
): Controller {
  const { name, concurrency = 1, timeoutMs = 1, owns = [], watches: all = [], permissions = [] } = definition;
  const refuse = (problem: string) => new UserError(`The controller for ${definition.for.kind}: ${problem}.`);
  if (name !== undefined && !/^[\w.-]{1,63}$/.test(name)) {
    throw refuse("name must be 1 to 63 letters, digits, dots, dashes or underscores");
  }
  if (!(concurrency > 0 && (Number.isInteger(concurrency) || concurrency === Infinity))) {
    throw refuse("concurrency must be a whole number above 0, or Infinity");
  }
  // A timer overflows at 2^31 ms.
  if (!(timeoutMs > 0 && (timeoutMs < 2 ** 31 || timeoutMs === Infinity))) {
    throw refuse("timeoutMs must be above 0 and below 24 days, or Infinity");
  }
  const references = all.filter((each) => typeof each === "function");
  const watches = all.map((each) => (typeof each === "function" ? watch(each.source, () => []) : each));
  // The cast is safe, because the manager only passes a controller objects of its own kind.
  return { ...definition, owns, watches, references, permissions } as unknown as Controller;
}

/** zod's type for an object without fields would let any key be read. */
type ConfigOf<Schema extends z.ZodObject> = keyof Schema["shape"] extends never ? unknown : Readonly<z.output<Schema>>;

/**
 * For `watches`: reconciles the objects that `affected` names whenever a view in `source` appears, changes or goes. The
 * operator gets the rights to list and watch the source's kind, and `context.cache(source)` holds its views.
 *
 * @example
 * const pods = defineSource(Pod, { labelSelector: "app", project: ({ metadata }) => metadata });
 * watch(pods, (next, previous) =>
 *   [next, previous].flatMap((pod) => (pod?.labels?.app ? { namespace: pod.namespace, name: pod.labels.app } : [])),
 * );
 */
export function watch<V>(source: Source<V>, affected: Watch<V>["affected"]): Watch {
  return { source, affected };
}

/**
 * A `filter` that lets through changes to the spec, and not those to the status, labels or annotations. It lets every
 * change through for a kind that has no generation, such as ConfigMap.
 *
 * @example
 * defineController({ for: Deployment, filter: generationChanged, async reconcile() {} });
 */
export function generationChanged(next: KubeObject, previous: KubeObject): boolean {
  return next.metadata?.generation === undefined || next.metadata.generation !== previous.metadata?.generation;
}
