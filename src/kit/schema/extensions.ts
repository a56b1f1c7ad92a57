import { z } from "zod";

/** A CEL rule that the API server enforces. `fieldPath`, such as ".batch", is the field that the error names. */
export interface Rule {
  rule: string;
  message: string;
  fieldPath?: string;
  /** Runs a rule that reads `oldSelf` on creation too, where `oldSelf.hasValue()` is false. */
  optionalOldSelf?: boolean;
}

/**
 * An OpenAPI schema as written in a CRD. The client library's type does not fit: it renames the `x-kubernetes-` keys.
 */
export type StructuralSchema = Record<string, unknown>;

interface Extensions {
  rules?: Rule[];
  /** Used in the CRD instead of the schema that would be derived from zod. */
  structural?: StructuralSchema;
  /** The fields that identify an item in a list of these: `x-kubernetes-list-map-keys`. */
  listMapKeys?: string[];
}

/** CRD features that zod cannot express, by schema. A derived schema inherits those of its original. */
export const extensions = z.registry<Extensions>();

/** Returns a copy of the schema with CEL rules added. Call it after `.extend()`, `.pick()` and the like. */
export function withRules<Schema extends z.ZodType>(schema: Schema, ...rules: Rule[]): Schema {
  const copy = schema.clone();
  extensions.add<z.ZodType>(copy, { rules: [...(extensions.get<z.ZodType>(schema)?.rules ?? []), ...rules] });
  return copy;
}

/** An integer or a string. Rules on it fit the CEL cost budget more easily with a `maxLength`. */
export function intOrString(bounds: { maxLength?: number } = {}): z.ZodType<number | string, number | string> {
  const text = bounds.maxLength === undefined ? z.string() : z.string().max(bounds.maxLength);
  return z.union([z.int(), text]).register(extensions, {
    structural: { "x-kubernetes-int-or-string": true, ...bounds },
  });
}
