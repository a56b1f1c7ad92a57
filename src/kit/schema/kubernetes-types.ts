const QUANTITY = String.raw`^[+-]?(\d+(\.\d*)?|\.\d+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?\d+)?$`;
const text = { type: "string" };
const textMap = { type: "object", additionalProperties: text };

const REPLACEMENTS = {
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

/** Inlines one of the API server's OpenAPI schemas for use in a CRD: no references, descriptions or defaults. */
export function embed(schema, schemas) {
  const reference = (schema.allOf?.[0] ?? schema).$ref?.split("/").at(-1);
  if (reference) return REPLACEMENTS[reference.split(".").at(-1)] ?? embed(schemas[reference], schemas);
  const { type, format, required, properties, additionalProperties, items } = schema;
  return {
    type,
    format,
    enum: schema.enum,
    required,
    properties:
      properties &&
      Object.fromEntries(Object.entries(properties).map(([name, field]) => [name, embed(field, schemas)])),
    additionalProperties: additionalProperties && embed(additionalProperties, schemas),
    items: items && embed(items, schemas),
    // Not "map": such a list ignores order when compared, and refuses the duplicate env names that Jobs accept.
    "x-kubernetes-list-type": items && "atomic",
  };
}
