import { isObject } from "../../../kit/core/json.js";
import { UserError } from "../../../kit/index.js";
import { hiddenCharacterAdvice } from "./yaml-scalars.js";

/** The parts of a CRD's structural schema that say which fields exist, and their types. */
export interface Shape {
  type?: string;
  properties?: Record<string, Shape>;
  additionalProperties?: Shape;
  items?: Shape;
  required?: string[];
  enum?: unknown[];
}

export const TEXT: Shape = { type: "string" };
export const TEXTS: Shape = { type: "object", additionalProperties: TEXT };

const TYPES: Record<string, { name: string; test(value: unknown): boolean }> = {
  object: { name: "a map", test: isObject },
  array: { name: "a list", test: Array.isArray },
  string: { name: "a string", test: (value) => typeof value === "string" },
  integer: { name: "a whole number", test: Number.isSafeInteger },
  number: { name: "a number", test: Number.isFinite },
  boolean: { name: "true or false", test: (value) => typeof value === "boolean" },
};

const SELECTS_NODES = /^spec\.(clusterJobTemplate\.spec\.)?node(Names|LabelSelector)|\.spec\.nodeSelector\./;

function wrongType(path: string, wanted: string, value: unknown): UserError {
  const isCollection = typeof value === "object" && value !== null;
  const found = isCollection ? (Array.isArray(value) ? "a list" : "a map") : JSON.stringify(value).slice(0, 60);
  let advice = wanted === "a string" && !isCollection ? "Put it in quotes." : "Correct it.";
  if (/^"(\d+|true|false)"$/.test(found)) advice = "Remove the quotes, or correct it.";
  const hidden = hiddenCharacterAdvice(value);
  if (hidden) advice = `It ${hidden}`;
  return new UserError(`${path} must be ${wanted}, not ${found}. ${advice}`);
}

/** A copy of `value` without null fields, which the API server drops too. Throws at the first field that does not fit. */
export function conform(value: unknown, shape: Shape, path = ""): unknown {
  const type = TYPES[shape.type ?? ""];
  if (type && !type.test(value)) throw wrongType(path, type.name, value);
  if (shape.enum && !shape.enum.includes(value)) throw wrongType(path, `one of ${shape.enum.join(", ")}`, value);
  if (!type && typeof value !== "string" && !Number.isFinite(value))
    throw wrongType(path, "a number or a string", value);
  if (Array.isArray(value)) return value.map((item, index) => conform(item, shape.items ?? {}, `${path}[${index}]`));
  if (!isObject(value)) return value;

  const { properties, additionalProperties, required = [] } = shape;
  if (!properties && !additionalProperties) return value;
  const pathOf = (key: string): string => (path ? `${path}.${key}` : key);
  const fields = Object.entries(value).flatMap(([key, field]) => {
    const fieldShape = properties && Object.hasOwn(properties, key) ? properties[key] : additionalProperties;
    if (!fieldShape) throw new UserError(`unknown field ${pathOf(key)}. Check its spelling and indentation.`);
    if (field === null && SELECTS_NODES.test(pathOf(key))) {
      throw new UserError(`${pathOf(key)} is blank, which would select more nodes. Fill it in, or remove it.`);
    }
    return field === null ? [] : [[key, conform(field, fieldShape, pathOf(key))]];
  });
  const missing = required.find((key) => (value[key] ?? null) === null);
  if (missing) throw new UserError(`${pathOf(missing)} is missing. Add it.`);
  return Object.fromEntries(fields);
}
