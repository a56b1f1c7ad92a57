import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import { extensions, type StructuralSchema } from "./extensions.js";
import type { FieldSchema } from "./kubernetes-types.js";
import type { ResourceDefinition } from "./resource.js";

type Schema = z.core.$ZodType;

/** The schema of a whole object, as its CRD has it. Errors name the field under `path`. */
export function objectSchemaOf({ description, spec, status, rules }: ResourceDefinition, path: string): FieldSchema {
  // Flux treats an object without a status as healthy. With this default it waits until the controller has seen it.
  const { data: unobserved } = "observedGeneration" in status.shape ? status.safeParse({ observedGeneration: -1 }) : {};
  return {
    type: "object",
    ...(description && { description }),
    required: ["spec"],
    properties: {
      apiVersion: { type: "string" },
      kind: { type: "string" },
      metadata: { type: "object" },
      spec: structuralSchemaOf(spec, `${path}.spec`),
      status: { ...structuralSchemaOf(status, `${path}.status`), ...(unobserved && { default: unobserved }) },
    },
    ...(rules && { [RULES]: rules }),
  };
}

/** Converts a zod schema for use in a CRD. Throws, naming the field under `path`, if no CRD can express it. */
export function structuralSchemaOf(schema: Schema, path: string): StructuralSchema {
  const { structural, rules = [] } = extensions.get(schema) ?? {};
  const { description, ...meta } = z.globalRegistry.get(schema) ?? {};
  const result = { ...(structural ?? convert(schema, path)) };
  addMergeSettings(result, meta, path);
  if (description) result.description = description;
  if (rules.length > 0) result[RULES] = [result[RULES] ?? [], rules].flat();
  return result;
}

const RULES = "x-kubernetes-validations";
const LIST_TYPE = "x-kubernetes-list-type";
const LIST_KEYS = "x-kubernetes-list-map-keys";
const MAP_TYPE = "x-kubernetes-map-type";

/** Takes from a schema's `.meta()` how server-side apply merges the field. */
function addMergeSettings(result: StructuralSchema, meta: Record<string, unknown>, path: string): void {
  const settings = Object.entries(meta).filter(([key]) => key.startsWith("x-kubernetes-"));
  if (settings.length === 0) return;
  const allowed: Record<string, string[]> = { array: [LIST_TYPE, LIST_KEYS], object: [MAP_TYPE] };
  for (const [key, value] of settings) {
    if (!allowed[String(result.type)]?.includes(key)) {
      throw new Error(
        `${path}: .meta() cannot set ${key} here. It takes ${LIST_TYPE} and ${LIST_KEYS} on an array, and ${MAP_TYPE} ` +
          "on an object. For the others, use withRules(), intOrString() or z.looseObject().",
      );
    }
    result[key] = value;
  }
  if (result[LIST_TYPE] !== "map" && !meta[LIST_KEYS]) delete result[LIST_KEYS];
  const problem = mergeProblemOf(result);
  if (problem) throw new Error(`${path}: ${problem}.`);
}

function mergeProblemOf(schema: FieldSchema): string | undefined {
  if (schema.type === "object") {
    return ["atomic", "granular"].includes(String(schema[MAP_TYPE])) ? undefined : `${MAP_TYPE} is atomic or granular`;
  }
  const { [LIST_TYPE]: type, [LIST_KEYS]: keys, items = {} } = schema;
  if (type !== "map") {
    if (type !== "atomic" && type !== "set") return `${LIST_TYPE} is atomic, set or map`;
    if (keys) return `${LIST_KEYS} needs an ${LIST_TYPE} of map`;
    const hasParts = items.type === "object" && items[MAP_TYPE] !== "atomic";
    return type === "set" && hasParts ? `a set cannot hold objects. Use an ${LIST_TYPE} of map` : undefined;
  }
  if (!Array.isArray(keys) || keys.length === 0) return `a map list needs ${LIST_KEYS}, such as ["name"]`;
  const wrong = keys.find((key) => {
    const field = items.properties?.[key];
    const isAlwaysSet = items.required?.includes(key) || field?.default !== undefined;
    return !isAlwaysSet || field?.nullable || field?.type === "object" || field?.type === "array";
  });
  return wrong && `the list's key "${wrong}" must be a scalar field of its items that is required or has a default`;
}

function convert(schema: Schema, path: string): StructuralSchema {
  const { type, checks = [] } = schema._zod.def;
  if (checks.some(({ _zod }) => ["custom", "overwrite"].includes(_zod.def.check))) {
    throw inexpressible(path, "a check written in JavaScript", "Use withRules() instead.");
  }
  if (schema instanceof z.ZodOptional) return structuralSchemaOf(schema.unwrap(), path);
  if (schema instanceof z.ZodNullable) return { ...structuralSchemaOf(schema.unwrap(), path), nullable: true };
  if (schema instanceof z.ZodDefault || schema instanceof z.ZodPrefault) {
    return { ...structuralSchemaOf(schema.unwrap(), path), default: fixedDefaultOf(schema, path) };
  }
  if (schema instanceof z.ZodObject) return convertObject(schema, path);
  if (schema instanceof z.ZodArray) return convertArray(schema, path);
  if (schema instanceof z.ZodRecord) return convertRecord(schema, path);
  if (["string", "number", "boolean", "enum", "literal"].includes(type)) return convertScalar(schema, path);
  if (type === "unknown" || type === "any") return { "x-kubernetes-preserve-unknown-fields": true };
  throw inexpressible(path, `zod's ${type} type`, "Use objects, arrays, records, scalars or intOrString().");
}

/** zod hides whether a default comes from a function, so this looks at the values that it gives. */
function fixedDefaultOf({ def }: z.ZodDefault | z.ZodPrefault, path: string): unknown {
  const [first, ...others] = Array.from({ length: 30 }, () => def.defaultValue);
  if (others.some((other) => !isDeepStrictEqual(other, first)) || holdsPresentTime(first)) {
    const advice = "Make the field optional, and fill it in with a webhook or in the reconcile.";
    throw inexpressible(path, "a default that is random or reads the clock", advice);
  }
  return first;
}

/** Whether the value has a time since this program started, as a timestamp or in epoch seconds or milliseconds. */
function holdsPresentTime(value: unknown): boolean {
  if (value && typeof value === "object") return Object.values(value).some(holdsPresentTime);
  const times = [Date.parse(String(value)), Number(value), Number(value) * 1000];
  return times.some((time) => time >= performance.timeOrigin - 1000 && time <= Date.now() + 1000);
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
    [LIST_TYPE]: keys ? "map" : "atomic",
    ...(keys && { [LIST_KEYS]: keys }),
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
