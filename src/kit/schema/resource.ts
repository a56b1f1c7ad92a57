import type { z } from "zod";
import type { Kind, KubeObject, ObjectMeta } from "../core/kind.js";
import type { Rule } from "./extensions.js";

/** A column of `kubectl get`. One with a priority above 0 shows only with `-o wide`. */
export interface Column {
  name: string;
  type: "string" | "integer" | "number" | "boolean" | "date";
  jsonPath: string;
  priority?: number;
  description?: string;
}

/** The fields behind the scale subresource, each as a path such as ".spec.replicas". */
export interface Scale {
  /** The wanted number of replicas, an integer in spec. Give it a default: an object that lacks it cannot be scaled. */
  spec: string;
  /** The present number, an integer in status. */
  status: string;
  /** A label selector for the pods, as a string such as "app=web". Autoscalers need it. */
  selector?: string;
}

export interface ResourceDefinition<Spec extends z.ZodObject = z.ZodObject, Status extends z.ZodObject = z.ZodObject> {
  group: string;
  version: string;
  kind: string;
  /** Default: the kind in lower case, as a regular English plural. */
  plural?: string;
  shortNames?: string[];
  /** Default: Namespaced. */
  scope?: "Namespaced" | "Cluster";
  description?: string;
  spec: Spec;
  status: Status;
  /** Rules on the whole object, for those that need both spec and status. */
  rules?: Rule[];
  columns?: Column[];
  /** Lets `kubectl scale` and autoscalers work on the kind. */
  scale?: Scale;
}

/** A custom kind, with the definition that its CRD is made from. */
export interface Resource<T extends KubeObject = KubeObject, Input extends KubeObject = T> extends Kind<T, Input> {
  readonly definition: ResourceDefinition;
}

export function isResource(kind: Kind): kind is Resource {
  return "definition" in kind;
}

export type CustomObject<Spec> = { apiVersion?: string; kind?: string; metadata: ObjectMeta; spec: Spec };

/**
 * Defines a custom kind, which gives both its types and its CRD. Objects are read with their defaults filled in, and
 * may be written without them. If no CRD can express the schemas, making the CRD throws an error that names the field.
 *
 * A default is written into the CRD, so it must be the same for every object. A list is replaced as a whole, unless
 * its `.meta()` has an "x-kubernetes-list-type" of "set", or of "map" with "x-kubernetes-list-map-keys".
 *
 * @example
 * const Pool = defineResource({
 *   group: "demo.example.com",
 *   version: "v1",
 *   kind: "Pool",
 *   spec: z.object({
 *     replicas: z.int32().min(0).default(1),
 *     users: z
 *       .array(z.object({ name: z.string(), admin: z.boolean().default(false) }))
 *       .meta({ "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"] }),
 *   }),
 *   status: z.object({ replicas: z.int32(), selector: z.string() }),
 *   scale: { spec: ".spec.replicas", status: ".status.replicas", selector: ".status.selector" },
 * });
 */
export function defineResource<Spec extends z.ZodObject, Status extends z.ZodObject>(
  definition: ResourceDefinition<Spec, Status>,
): Resource<CustomObject<z.output<Spec>> & { status?: z.output<Status> }, CustomObject<z.input<Spec>>> {
  return { ...defineKind<never>(definition), definition };
}

/**
 * Names a kind that somebody else provides: a built-in one that the kit does not export, or another operator's. No CRD
 * is installed for it. `T` is the type of its objects, and needs only the fields that you use. Nothing checks it
 * against the cluster. The core group is "".
 *
 * @example
 * import type { V1Ingress } from "@kubernetes/client-node";
 *
 * const Ingress = defineKind<Wire<V1Ingress>>({ group: "networking.k8s.io", version: "v1", kind: "Ingress" });
 * const Issuer = defineKind<{ spec: { ca?: { secretName: string } } }>({
 *   group: "cert-manager.io",
 *   version: "v1",
 *   kind: "ClusterIssuer",
 *   scope: "Cluster",
 * });
 */
export function defineKind<T extends object = Record<string, unknown>>(
  definition: Pick<ResourceDefinition, "group" | "version" | "kind" | "plural" | "scope">,
): Kind<KubeObject & T> {
  const { group, version, kind, plural = pluralOf(kind.toLowerCase()), scope } = definition;
  return { group, version, kind, plural, namespaced: scope !== "Cluster" };
}

/** The regular English plural. */
export function pluralOf(noun: string): string {
  if (/(s|x|z|ch|sh)$/.test(noun)) return `${noun}es`;
  return `${noun.replace(/([^aeiou])y$/, "$1ie")}s`;
}
