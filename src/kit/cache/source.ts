import type { Selection } from "../client/client.js";
import type { Kind, KubeObject, Stored } from "../core/kind.js";
import type { ReadOnly } from "./read-only.js";

/** Which objects to cache, and which of their fields. Controllers that use the same Source share one watch. */
export interface Source<V> extends Selection {
  readonly kind: Kind;
  readonly optional?: boolean;
  project(object: Stored<KubeObject>, previous?: V): V | undefined;
  index?(view: V): string | undefined;
}

interface SourceOptions<V> extends Selection {
  /** The key under which `Store.indexed` finds a view. */
  index?: (view: V) => string | undefined;
  /** For a kind whose CRD may be missing. The cache is then empty, and fills within seconds of the CRD's arrival. */
  optional?: boolean;
}

/**
 * Describes what to cache, for `watch`.
 * `project` reduces an object to a "view": the fields worth caching. It also gets the object's previous view. If it
 * returns undefined or throws, the object is left out of the cache.
 *
 * @example
 * const podsByNode = defineSource(Pod, {
 *   labelSelector: "app=web",
 *   project: ({ metadata, spec }) => ({ name: metadata.name, node: spec?.nodeName }),
 *   index: (pod) => pod.node,
 * });
 */
export function defineSource<T extends KubeObject, V>(
  kind: Kind<T, KubeObject>,
  options: SourceOptions<NoInfer<V>> & { project: (object: Stored<T>, previous?: NoInfer<V>) => V | undefined },
): Source<V>;
/** Caches whole objects, except for their managedFields. */
export function defineSource<T extends KubeObject>(
  kind: Kind<T, KubeObject>,
  options?: SourceOptions<ReadOnly<Stored<T>>>,
): Source<ReadOnly<Stored<T>>>;
export function defineSource(kind: Kind, options: Partial<Source<unknown>> = {}): Source<unknown> {
  return { ...options, kind, project: options.project ?? withoutManagedFields };
}

export function withoutManagedFields<T extends Stored<KubeObject>>(object: T): T {
  const { managedFields: _, ...metadata } = object.metadata;
  return { ...object, metadata };
}
