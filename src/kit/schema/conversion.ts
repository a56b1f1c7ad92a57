// Wraps an author's conversion function in what every conversion needs: copies, defaults, and safe metadata.
import { isDeepStrictEqual } from "node:util";
import { asJson, isObject } from "../core/json.js";
import { apiVersionOf, type KubeObject } from "../core/kind.js";
import type { FieldSchema } from "./kubernetes-types.js";
import type { Resource } from "./resource.js";
import { objectSchemaOf } from "./structural.js";

type WholeObject = KubeObject & { spec?: unknown; status?: unknown };

const schemas = new WeakMap<Resource, FieldSchema>();

export function cachedSchemaOf(resource: Resource): FieldSchema {
  const schema = schemas.get(resource) ?? objectSchemaOf(resource.definition, resource.kind);
  schemas.set(resource, schema);
  return schema;
}

/** The schema of an object's field, whether it is a named field or a record's value. */
export function fieldOf({ properties = {}, additionalProperties }: FieldSchema, name: string): FieldSchema | undefined {
  return Object.hasOwn(properties, name) ? properties[name] : additionalProperties;
}

/**
 * Fills in defaults as the API server does. Unlike parsing with zod, it keeps unknown fields and refuses nothing: an
 * object that was stored under older rules must still convert.
 */
export function withDefaults<T>(value: T, schema: FieldSchema | undefined): T {
  if (!schema) return value;
  if (Array.isArray(value)) return value.map((item) => withDefaults(item, schema.items)) as T;
  if (!isObject(value)) return value;
  const names = new Set([...Object.keys(value), ...Object.keys(schema.properties ?? {})]);
  const fields = [...names].map((name) => {
    const field = fieldOf(schema, name);
    const given = Object.hasOwn(value, name) ? value[name] : undefined;
    const isUnset = given === undefined || (given === null && field?.type && !field.nullable);
    return [name, withDefaults(isUnset ? structuredClone(field?.default) : given, field)];
  });
  return Object.fromEntries(fields.filter(([, field]) => field !== undefined));
}

/** Converts a whole object with `change`, which is an author's `fromStored` or `toStored`. */
export function convert(object: WholeObject, from: Resource, to: Resource, change: (object: never) => unknown) {
  const source = cachedSchemaOf(from);
  const { status, ...given }: WholeObject = asJson({
    ...object,
    spec: object.spec ?? {},
    metadata: object.metadata ?? {},
  });
  const { status: filledStatus, ...filled } = withDefaults({ ...given, status }, source);
  // The CRD's default status only says that no controller has written one. Each version has its own.
  const hasStatus = filledStatus !== undefined && !isDeepStrictEqual(filledStatus, source.properties?.status?.default);

  function run(input: WholeObject): WholeObject {
    const output = change(asJson({ ...input, apiVersion: apiVersionOf(from), kind: from.kind }) as never);
    if (!isObject(output) || !isObject(output.spec)) {
      throw new Error(
        `The conversion of ${from.kind} from ${from.version} to ${to.version} must return an object with a spec. ` +
          "It cannot be async.",
      );
    }
    // The API server lets a conversion change no other metadata.
    const metadata = { ...given.metadata };
    for (const key of ["labels", "annotations"] as const) {
      const changes = (output as KubeObject).metadata?.[key];
      if (!changes) continue;
      const merged = asJson({ ...metadata[key], ...changes });
      metadata[key] = Object.keys(merged).length > 0 ? merged : undefined;
    }
    const status = hasStatus ? ("status" in output ? output : input).status : undefined;
    return asJson({ apiVersion: apiVersionOf(to), kind: to.kind, metadata, spec: output.spec, status });
  }

  const result = withDefaults(run({ ...filled, ...(hasStatus && { status: filledStatus }) }), cachedSchemaOf(to));
  if (!given.metadata?.uid || isDeepStrictEqual(given.spec, filled.spec)) return result;

  // A stored object lacks a default only during a server-side apply that drops the field. The API server converts it
  // to learn what to remove, and would keep the old value of any field that we filled in. So we convert it once more
  // without the defaults, to see which fields are copied from them.
  try {
    const sparse = run({ ...given, spec: withoutMissing(filled.spec, given.spec), status });
    return { ...result, spec: withoutMissing(result.spec, sparse.spec) };
  } catch {
    return result;
  }
}

/** `value` without the fields that `sparse` lacks. Objects stay, empty if need be, so that code can look inside them. */
function withoutMissing(value: unknown, sparse: unknown): unknown {
  if (Array.isArray(value) && Array.isArray(sparse)) return value.map((item, at) => withoutMissing(item, sparse[at]));
  if (!isObject(value)) return value;
  const present = isObject(sparse) ? sparse : {};
  const kept = Object.entries(value).filter(([name, field]) => isObject(field) || present[name] !== undefined);
  return Object.fromEntries(kept.map(([name, field]) => [name, withoutMissing(field, present[name])]));
}
