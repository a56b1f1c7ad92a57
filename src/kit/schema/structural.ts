import { z } from "zod";
import { extensions, type StructuralSchema } from "./extensions.js";

type Schema = z.core.$ZodType;

/** Converts a zod schema for use in a CRD. Throws, naming the field under `path`, if no CRD can express it. */
export function structuralSchemaOf(schema: Schema, path: string): StructuralSchema {
  const { structural, rules = [] } = extensions.get(schema) ?? {};
  const description = z.globalRegistry.get(schema)?.description;
  const result = { ...(structural ?? convert(schema, path)) };
  if (description) result.description = description;
  if (rules.length > 0) result[RULES] = [result[RULES] ?? [], rules].flat();
  return result;
}

const RULES = "x-kubernetes-validations";

function convert(schema: Schema, path: string): StructuralSchema {
  const { type, checks = [] } = schema._zod.def;
  if (checks.some(({ _zod }) => ["custom", "overwrite"].includes(_zod.def.check))) {
    throw inexpressible(path, "a check written in JavaScript", "Use withRules() instead.");
  }
  if (schema instanceof z.ZodOptional) return structuralSchemaOf(schema.unwrap(), path);
  if (schema instanceof z.ZodNullable) return { ...structuralSchemaOf(schema.unwrap(), path), nullable: true };
  if (schema instanceof z.ZodDefault || schema instanceof z.ZodPrefault) {
    return { ...structuralSchemaOf(schema.unwrap(), path), default: schema.def.defaultValue };
  }
  if (schema instanceof z.ZodObject) return convertObject(schema, path);
  if (schema instanceof z.ZodArray) return convertArray(schema, path);
  if (schema instanceof z.ZodRecord) return convertRecord(schema, path);
  if (["string", "number", "boolean", "enum", "literal"].includes(type)) return convertScalar(schema, path);
  if (type === "unknown" || type === "any") return { "x-kubernetes-preserve-unknown-fields": true };
  throw inexpressible(path, `zod's ${type} type`, "Use objects, arrays, records, scalars or intOrString().");
}

const objectsInProgress = new Set<Schema>();

function convertObject(schema: z.ZodObject, path: string): StructuralSchema {
  const catchall = schema.def.catchall?._zod.def.type ?? "never";
  if (catchall !== "never" && catchall !== "unknown") {
    throw inexpressible(path, "named fields beside a catch-all", "Move the other keys into a z.record() field.");
  }
  if (objectsInProgress.has(schema)) throw inexpressible(path, "a recursive type", "End it with z.unknown().");
  objectsInProgress.add(schema);
  try {
    const fields = Object.entries<Schema>(schema.shape);
    const required = fields.filter(([, field]) => !field._zod.optin).map(([name]) => name);
    return {
      type: "object",
      ...(required.length > 0 && { required }),
      ...(catchall === "unknown" && { "x-kubernetes-preserve-unknown-fields": true }),
      properties: Object.fromEntries(
        fields.map(([name, field]) => [name, structuralSchemaOf(field, `${path}.${name}`)]),
      ),
    };
  } finally {
    objectsInProgress.delete(schema);
  }
}

function convertArray(schema: z.ZodArray, path: string): StructuralSchema {
  const items = structuralSchemaOf(schema.element, `${path}[]`);
  const keys = extensions.get(schema.element)?.listMapKeys;
  return {
    ...openApiOf(z.array(z.unknown()).check(...checksOf(schema))),
    items,
    // Atomic lists keep their order when compared, and managedFields does not repeat their items.
    "x-kubernetes-list-type": keys ? "map" : "atomic",
    ...(keys && { "x-kubernetes-list-map-keys": keys }),
  };
}

function checksOf(schema: z.ZodArray): z.core.$ZodCheck<unknown[]>[] {
  return (schema.def.checks ?? []) as z.core.$ZodCheck<unknown[]>[];
}

function convertRecord(schema: z.ZodRecord, path: string): StructuralSchema {
  if (Object.keys(openApiOf(schema.keyType)).some((key) => key !== "type" && key !== "description")) {
    throw inexpressible(path, "a limit on a record's keys", "Use z.string() keys and withRules().");
  }
  return { type: "object", additionalProperties: structuralSchemaOf(schema.valueType, `${path}[*]`) };
}

function convertScalar(schema: Schema, path: string): StructuralSchema {
  const result = openApiOf(schema);
  if (!result.type) throw inexpressible(path, "values of several types", "Use one type, or intOrString().");
  if (result.type === "integer") {
    result.format = schema instanceof z.ZodNumber && schema.format === "int32" ? "int32" : "int64";
    if (result.minimum === Number.MIN_SAFE_INTEGER) delete result.minimum;
    if (result.maximum === Number.MAX_SAFE_INTEGER) delete result.maximum;
  }
  // The API server checks timestamps by their format.
  if (result.format === "date-time") delete result.pattern;
  if (result.allOf) throw inexpressible(path, "several patterns or divisors", "Merge them, or use withRules().");
  if (typeof result.pattern === "string" && (NOT_IN_RE2.test(result.pattern) || hasRegexFlags(schema))) {
    throw inexpressible(path, "a pattern with flags, look-around or back-references", "Rewrite it in RE2 syntax.");
  }
  return result;
}

const NOT_IN_RE2 = /(?<!\\)(?:\\\\)*(?:\(\?<?[=!]|\\[1-9k])/;

function hasRegexFlags(schema: Schema): boolean {
  return (schema._zod.def.checks ?? []).some(
    (check) => check instanceof z.core.$ZodCheckRegex && /[ims]/.test(check._zod.def.pattern.flags),
  );
}

function openApiOf(schema: Schema): StructuralSchema {
  return { ...z.toJSONSchema(schema, { target: "openapi-3.0", metadata: z.registry() }) };
}

function inexpressible(path: string, what: string, advice: string): Error {
  return new Error(`${path}: a CRD cannot express ${what}. ${advice}`);
}
