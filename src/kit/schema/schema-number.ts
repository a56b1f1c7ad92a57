// The API server drops from stored objects every field that their CRD lacks, so applying an older CRD loses data.
import type { CustomResourceDefinition } from "../core/builtins.js";
import type { Kind } from "../core/kind.js";
import { type FieldSchema, kubernetesTypeOf } from "./kubernetes-types.js";

/**
 * Says which schema this is, as in "schema 120". The number counts the operator's own fields and enum values, so it
 * rises by itself when one is added. It goes in the schema's title, because a tool that replaces the schema would
 * leave in place an annotation that another tool had set.
 */
export function titleOf(schema: FieldSchema): string {
  return `schema ${sizeOf(schema)}`;
}

function sizeOf(schema: FieldSchema | undefined): number {
  if (!schema || kubernetesTypeOf(schema)) return 0;
  const fields = Object.values(schema.properties ?? {}).reduce((sum, field) => sum + 1 + sizeOf(field), 0);
  return fields + (schema.enum?.length ?? 0) + sizeOf(schema.items) + sizeOf(schema.additionalProperties);
}

/** The schema of one version. By default it is the first, which in our CRDs is the stored one. */
export function schemaOf(crd: CustomResourceDefinition | undefined, version?: string): FieldSchema | undefined {
  const found = crd?.spec.versions.find(({ name }) => version === undefined || name === version);
  return found?.schema?.openAPIV3Schema as FieldSchema | undefined;
}

/** 0 for a CRD that does not say which schema it is. */
export function schemaNumberOf(crd: CustomResourceDefinition): number {
  return Number(/\d+/.exec(String(schemaOf(crd)?.title))?.[0] ?? 0);
}

/** On a CRD, permits replacing the schema whose number it holds with an older one. */
export function allowDowngradeAnnotation({ group }: Pick<Kind, "group">): string {
  return `${group}/allow-downgrade-from`;
}

/** The fields and enum values that `installed` accepts, and that `next` would drop or refuse. */
export function lostFields(installed: FieldSchema | undefined, next: FieldSchema | undefined, path = ""): string[] {
  if (!installed) return [];
  if (!next) return [path];
  const anyValue = { "x-kubernetes-preserve-unknown-fields": true };
  const unnamed = next.additionalProperties ?? (next["x-kubernetes-preserve-unknown-fields"] ? anyValue : undefined);
  const values = (installed.enum ?? []).filter((value) => next.enum && !next.enum.includes(value));
  return [
    ...values.map((value) => `${path}: ${value}`),
    ...Object.entries(installed.properties ?? {}).flatMap(([name, field]) =>
      lostFields(field, next.properties?.[name] ?? unnamed, path ? `${path}.${name}` : name),
    ),
    ...lostFields(installed.items, next.items ?? unnamed, `${path}[]`),
    ...lostFields(installed.additionalProperties, unnamed, `${path}[*]`),
  ];
}
