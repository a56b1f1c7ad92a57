import { z } from "zod";

/** A CEL rule that the API server enforces. `fieldPath`, such as ".batch", is the field that the error names. */
export interface Rule {
  rule: string;
  message: string;
  fieldPath?: string;
  /** Runs a rule that reads `oldSelf` on creation too, where `oldSelf.hasValue()` is false. */
  optionalOldSelf?: boolean;
}

/** An OpenAPI schema as written in a CRD. */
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

/**
 * Returns a copy of the schema with CEL rules added. The API server enforces them, and zod does not. Call it after
 * `.extend()`, `.pick()` and the like.
 *
 * @example
 * const range = withRules(z.object({ min: z.int(), max: z.int() }), {
 *   rule: "self.min <= self.max",
 *   message: "min must not be above max",
 * });
 */
export function withRules<Schema extends z.ZodType>(schema: Schema, ...rules: Rule[]): Schema {
  const copy = schema.clone();
  extensions.add<z.ZodType>(copy, { rules: [...(extensions.get<z.ZodType>(schema)?.rules ?? []), ...rules] });
  return copy;
}

/**
 * The schema of an integer or a string, the only union that a CRD can express. Rules on it fit the CEL cost budget more
 * easily with a `maxLength`.
 *
 * @example
 * const spec = z.object({ maxUnavailable: intOrString({ maxLength: 4 }).default("25%") });
 */
export function intOrString(bounds: { maxLength?: number } = {}): z.ZodType<number | string, number | string> {
  const text = bounds.maxLength === undefined ? z.string() : z.string().max(bounds.maxLength);
  return z.union([z.int(), text]).register(extensions, {
    structural: { "x-kubernetes-int-or-string": true, ...bounds },
  });
}
