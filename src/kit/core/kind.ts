import type { V1ObjectMeta } from "@kubernetes/client-node";

/** A Kubernetes type as it appears in JSON: timestamps are strings, not the client library's Dates. */
export type Wire<T> = T extends Date ? string : T extends object ? { [K in keyof T]: Wire<T[K]> } : T;

export type ObjectMeta = Wire<V1ObjectMeta>;

export interface KubeObject {
  apiVersion?: string;
  kind?: string;
  metadata?: ObjectMeta;
}

/** An object as the API server returns it. `namespace` is absent on cluster-scoped kinds. */
export type Stored<T extends KubeObject> = T & {
  metadata: ObjectMeta & { name: string; uid: string; resourceVersion: string; creationTimestamp: string };
};

export interface ObjectRef {
  name: string;
  namespace?: string;
}

/** Identifies a kind in the API. `T` is the type that reads return. `Input` is what writes take, before defaulting. */
export interface Kind<T extends KubeObject = KubeObject, Input extends KubeObject = T> {
  readonly group: string;
  readonly version: string;
  readonly kind: string;
  readonly plural: string;
  readonly namespaced: boolean;
  /** Never set: it only carries the types. */
  readonly types?: { object: T; input: Input };
}

export type ObjectOf<K extends Kind> = Stored<NonNullable<K["types"]>["object"]>;
export type InputOf<K extends Kind> = NonNullable<K["types"]>["input"];

export function apiVersionOf({ group, version }: Kind): string {
  return group ? `${group}/${version}` : version;
}

export function keyOf({ namespace, name }: ObjectRef): string {
  return namespace ? `${namespace}/${name}` : name;
}
