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
  /** Paths such as ".spec.replicas", for `kubectl scale`. Autoscalers also need `selector`, a string in status. */
  scale?: { spec: string; status: string; selector?: string };
}

/** A custom kind, with the definition that its CRD is made from. */
export interface Resource<T extends KubeObject = KubeObject, Input extends KubeObject = T> extends Kind<T, Input> {
  readonly definition: ResourceDefinition;
}

export function isResource(kind: Kind): kind is Resource {
  return "definition" in kind;
}

export type CustomObject<Spec> = { apiVersion?: string; kind?: string; metadata: ObjectMeta; spec: Spec };

/** Defines a custom kind. Objects are read with their defaults filled in, and may be written without them. */
export function defineResource<Spec extends z.ZodObject, Status extends z.ZodObject>(
  definition: ResourceDefinition<Spec, Status>,
): Resource<CustomObject<z.output<Spec>> & { status?: z.output<Status> }, CustomObject<z.input<Spec>>> {
  const { group, version, kind, plural = pluralOf(kind.toLowerCase()), scope } = definition;
  return { group, version, kind, plural, namespaced: scope !== "Cluster", definition };
}

/** The regular English plural. */
export function pluralOf(noun: string): string {
  if (/(s|x|z|ch|sh)$/.test(noun)) return `${noun}es`;
  return `${noun.replace(/([^aeiou])y$/, "$1ie")}s`;
}
