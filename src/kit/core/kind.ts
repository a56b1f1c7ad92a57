import type { V1ObjectMeta } from "@kubernetes/client-node";

/**
 * A type of @kubernetes/client-node as it appears in JSON. Timestamps are strings, not Dates, and the fields that the
 * library renames have their real names, such as `from` for `_from`.
 */
export type Wire<T> = T extends Date
  ? string
  : T extends object
    ? keyof T & keyof WireNames extends never
      ? { [K in keyof T]: Wire<T[K]> }
      : { [K in keyof T as WireName<K, T>]: Wire<T[K]> }
    : T;

/** @inline */
interface WireNames {
  _continue: "continue";
  _default: "default";
  _enum: "enum";
  _from: "from";
  _int: "int";
  x_kubernetes_embedded_resource: "x-kubernetes-embedded-resource";
  x_kubernetes_int_or_string: "x-kubernetes-int-or-string";
  x_kubernetes_list_map_keys: "x-kubernetes-list-map-keys";
  x_kubernetes_list_type: "x-kubernetes-list-type";
  x_kubernetes_map_type: "x-kubernetes-map-type";
  x_kubernetes_preserve_unknown_fields: "x-kubernetes-preserve-unknown-fields";
  x_kubernetes_validations: "x-kubernetes-validations";
}

// Other types have a field that really is called "schema". Only a JSON schema's stands for "$schema".
type WireName<Key, T> = Key extends keyof WireNames
  ? WireNames[Key]
  : Key extends "ref" | "schema"
    ? "x_kubernetes_list_type" extends keyof T
      ? `$${Key}`
      : Key
    : Key;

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

/** The type of a kind's objects as they are read, as in `ObjectOf<typeof Pod>`. */
export type ObjectOf<K extends Kind> = Stored<NonNullable<K["types"]>["object"]>;
/** The type of a kind's objects as they are written, in which fields with a default are optional. */
export type InputOf<K extends Kind> = NonNullable<K["types"]>["input"];

/**
 * The `apiVersion` of a kind's objects: "group/version", or only the version in the core group.
 *
 * @example
 * apiVersionOf(Deployment); // "apps/v1"
 */
export function apiVersionOf({ group, version }: Kind): string {
  return group ? `${group}/${version}` : version;
}

/**
 * The key of an object in a cache: "namespace/name", or only the name if it has no namespace.
 *
 * @example
 * keyOf({ namespace: "shop", name: "web" }); // "shop/web"
 */
export function keyOf({ namespace, name }: ObjectRef): string {
  return namespace ? `${namespace}/${name}` : name;
}
