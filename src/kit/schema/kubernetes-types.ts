// A CRD cannot refer to Kubernetes' own types, so it holds a copy of their schemas. Kubernetes keeps adding fields to
// them, and the API server drops any field that the copy lacks.
import generated from "./embedded.generated.json" with { type: "json" };

/** The parts of an OpenAPI schema that say which fields exist and which values they take. */
export interface FieldSchema {
  type?: string;
  enum?: unknown[];
  required?: string[];
  properties?: Record<string, FieldSchema>;
  additionalProperties?: FieldSchema;
  items?: FieldSchema;
  allOf?: FieldSchema[];
  $ref?: string;
  [keyword: string]: unknown;
}

export interface OpenApiDocument {
  components: { schemas: Record<string, FieldSchema> };
}

/** Where the API server describes Jobs, and with them pods. */
export const BATCH_OPENAPI_PATH = "/openapi/v3/apis/batch/v1";

const QUANTITY = String.raw`^[+-]?(\d+(\.\d*)?|\.\d+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?\d+)?$`;
const text = { type: "string" };
const textMap = { type: "object", additionalProperties: text };

const REPLACEMENTS: Record<string, FieldSchema> = {
  IntOrString: { "x-kubernetes-int-or-string": true },
  // Int-or-string would refuse `cpu: 0.5`, which Jobs accept. A structural schema has no "number or string", so
  // this one has no type and rules out every other kind of value.
  Quantity: {
    "x-kubernetes-preserve-unknown-fields": true,
    pattern: QUANTITY,
    maxProperties: 0,
    maxItems: 0,
    not: { enum: [true, false, {}, []] },
  },
  // The fields that people and kubectl write in a template. Any other would be pruned.
  ObjectMeta: {
    type: "object",
    properties: {
      annotations: textMap,
      creationTimestamp: { type: "string", format: "date-time" },
      finalizers: { type: "array", items: text, "x-kubernetes-list-type": "atomic" },
      generateName: text,
      labels: textMap,
      name: text,
      namespace: text,
    },
  },
};

/** The JobTemplateSpec of the API server that served this document, in the form that a CRD needs. */
export function jobTemplateIn({ components: { schemas } }: OpenApiDocument): FieldSchema {
  return { ...inline({ $ref: "io.k8s.api.batch.v1.JobTemplateSpec" }, schemas), required: ["spec"] };
}

/** Resolves references, and leaves out descriptions and defaults. */
function inline(schema: FieldSchema, schemas: Record<string, FieldSchema>): FieldSchema {
  const reference = (schema.allOf?.[0] ?? schema).$ref?.split("/").at(-1);
  if (reference) return REPLACEMENTS[reference.replace(/.*\./, "")] ?? inline(schemas[reference] ?? {}, schemas);
  const { type, format, required, properties, additionalProperties, items } = schema;
  const isFreeForm = !type || (type === "object" && !properties && !additionalProperties);
  return {
    type,
    format,
    enum: schema.enum,
    required,
    properties: properties && mapFields(properties, (field) => inline(field, schemas)),
    additionalProperties: additionalProperties && inline(additionalProperties, schemas),
    items: items && inline(items, schemas),
    // Not "map": such a list ignores order when compared, and refuses the duplicate env names that Jobs accept.
    "x-kubernetes-list-type": items && "atomic",
    "x-kubernetes-preserve-unknown-fields": isFreeForm || undefined,
  };
}

function mapFields(fields: Record<string, FieldSchema>, change: (field: FieldSchema, name: string) => FieldSchema) {
  return Object.fromEntries(Object.entries(fields).map(([name, field]) => [name, change(field, name)]));
}

/** A copy of `schema` with `change` applied to each schema directly inside it, and to its counterpart in `other`. */
function mapParts(
  schema: FieldSchema,
  other: FieldSchema | undefined,
  change: (part: FieldSchema, counterpart: FieldSchema | undefined) => FieldSchema,
): FieldSchema {
  const { properties, items, additionalProperties: values } = schema;
  return {
    ...schema,
    ...(properties && { properties: mapFields(properties, (field, name) => change(field, other?.properties?.[name])) }),
    ...(items && { items: change(items, other?.items) }),
    ...(values && { additionalProperties: change(values, other?.additionalProperties) }),
  };
}

/** A copy of `schema` that also accepts the fields and enum values of `other`, and requires only what both require. */
export function widen(schema: FieldSchema, other: FieldSchema | undefined): FieldSchema {
  if (!other || other.type !== schema.type) return schema;
  const wide = mapParts(schema, other, widen);
  const added = Object.entries(other.properties ?? {}).filter(([name]) => !schema.properties?.[name]);
  if (wide.properties) Object.assign(wide.properties, Object.fromEntries(added));
  if (schema.enum) wide.enum = [...new Set([...schema.enum, ...(other.enum ?? [])])];
  const required = schema.required?.filter((name) => other.required?.includes(name));
  if (required?.length) wide.required = required;
  else delete wide.required;
  return wide;
}

const podSpecIn = (jobTemplate?: FieldSchema) => jobTemplate?.properties?.spec?.properties?.template?.properties?.spec;

/** Each Kubernetes type that the kit exports a generated schema for, by its place in a JobTemplateSpec. */
const KUBERNETES_TYPES = {
  JobTemplateSpec: (jobTemplate?: FieldSchema) => jobTemplate,
  EnvVarSource: (jobTemplate?: FieldSchema) =>
    podSpecIn(jobTemplate)?.properties?.containers?.items?.properties?.env?.items?.properties?.valueFrom,
};

/** Which of those types this part of a CRD is, if any. Copies that add rules or a description share `properties`. */
export function kubernetesTypeOf({ properties }: FieldSchema) {
  return Object.values(KUBERNETES_TYPES).find((pick) => pick(generated.JobTemplateSpec)?.properties === properties);
}

/**
 * Widens each Kubernetes type inside one of our schemas, so that it also accepts what the same part of the `installed`
 * schema does, and what the cluster does in a `jobTemplate`. Our own fields stay as they are.
 */
export function widenKubernetesTypes(
  schema: FieldSchema,
  installed: FieldSchema | undefined,
  jobTemplate?: FieldSchema,
): FieldSchema {
  const pick = kubernetesTypeOf(schema);
  if (pick) return widen(widen(schema, pick(jobTemplate)), installed);
  return mapParts(schema, installed, (part, counterpart) => widenKubernetesTypes(part, counterpart, jobTemplate));
}
