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
 * Returns a copy of an item's schema, whose lists hold each combination of these fields once. The fields must be required
 * or have defaults. Call it after `.extend()`, which drops the keys.
 *
 * @example
 * const disks = z.array(withListKeys(z.object({ name: z.string(), size: z.int() }), "name"));
 */
export function withListKeys<Schema extends z.ZodObject>(
  schema: Schema,
  ...listMapKeys: (keyof Schema["shape"] & string)[]
): Schema {
  const copy = schema.clone();
  extensions.add<z.ZodType>(copy, { listMapKeys });
  return copy;
}

/**
 * The schema of an integer or a string, the only union that a CRD can express. Rules on it fit the CEL cost budget more
 * easily with a `maxLength`. Kubernetes 1.30 ignores that in its estimate, so in a list use `pattern`, not `matches()`.
 *
 * @example
 * const spec = z.object({ maxUnavailable: intOrString({ maxLength: 4 }).default("25%") });
 */
export function intOrString(
  bounds: { maxLength?: number; pattern?: string } = {},
): z.ZodType<number | string, number | string> {
  let text = z.string();
  if (bounds.maxLength !== undefined) text = text.max(bounds.maxLength);
  if (bounds.pattern !== undefined) text = text.regex(new RegExp(bounds.pattern));
  return z.union([z.int(), text]).register(extensions, {
    structural: { "x-kubernetes-int-or-string": true, ...bounds },
  });
}
