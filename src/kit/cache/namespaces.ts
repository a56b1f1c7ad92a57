import type { Client } from "../client/client.js";
import { Informer, type InformerOptions } from "./informer.js";
import type { Source } from "./source.js";

export type AnyInformer<V> = Pick<Informer<V>, "store" | "onChange" | "start" | "refresh">;

/**
 * Caches a source in these namespaces only, with one watch for each and one store for all. The list is ignored if it is
 * empty, if the kind is cluster-scoped, or if the source names a namespace of its own.
 */
export function informerIn<V>(
  namespaces: string[],
  client: Client,
  source: Source<V>,
  options: InformerOptions,
): AnyInformer<V> {
  if (namespaces.length === 0 || !source.kind.namespaced || source.namespace) {
    return new Informer(client, source, options);
  }
  const informers = new Map(
    namespaces.map((namespace) => [namespace, new Informer(client, { ...source, namespace }, options)]),
  );
  const all = [...informers.values()];
  return {
    store: {
      get: (ref) => informers.get(ref.namespace ?? "")?.store.get(ref),
      values: () => chain(all.map(({ store }) => store.values())),
      indexed: (key) => chain(all.map(({ store }) => store.indexed(key))),
    },
    onChange(handler, options) {
      for (const informer of all) informer.onChange(handler, options);
    },
    async start(signal) {
      for (const informer of all) await informer.start(signal);
    },
    async refresh() {
      await Promise.all(all.map((informer) => informer.refresh()));
    },
  };
}

function* chain<V>(parts: Iterable<V>[]): Iterable<V> {
  for (const part of parts) yield* part;
}
