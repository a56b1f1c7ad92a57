import type { Selection } from "../client/client.js";
import type { Kind, KubeObject, Stored } from "../core/kind.js";

/** What to cache, and how much of each object to keep. Those who use the same Source share one watch. */
export interface Source<V> extends Selection {
  readonly kind: Kind;
  project(object: Stored<KubeObject>, previous?: V): V | undefined;
  index?(view: V): string | undefined;
}

interface SourceOptions<V> extends Selection {
  /** The key under which `Store.indexed` finds a view. */
  index?: (view: V) => string | undefined;
}

/**
 * `project` reduces an object to the view that is kept, and also gets the view that this one replaces.
 * Returning undefined, or throwing, drops that object.
 */
export function defineSource<T extends KubeObject, V>(
  kind: Kind<T, KubeObject>,
  options: SourceOptions<NoInfer<V>> & { project: (object: Stored<T>, previous?: NoInfer<V>) => V | undefined },
): Source<V>;
/** Keeps whole objects, less their managedFields. */
export function defineSource<T extends KubeObject>(
  kind: Kind<T, KubeObject>,
  options?: SourceOptions<Stored<T>>,
): Source<Stored<T>>;
export function defineSource(kind: Kind, options: Partial<Source<unknown>> = {}): Source<unknown> {
  return { ...options, kind, project: options.project ?? withoutManagedFields };
}

export function withoutManagedFields<T extends Stored<KubeObject>>(object: T): T {
  const { managedFields: _, ...metadata } = object.metadata;
  return { ...object, metadata };
}
