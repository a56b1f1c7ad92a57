import type { CustomResourceDefinition } from "../core/builtins.js";
import type { Kind } from "../core/kind.js";
import type { FieldSchema } from "./kubernetes-types.js";
import type { Resource, Scale } from "./resource.js";
import { titleOf } from "./schema-number.js";
import { objectSchemaOf } from "./structural.js";
import type { Version } from "./version.js";

type CrdVersion = CustomResourceDefinition["spec"]["versions"][number];

export function crdNameOf({ plural, group }: Kind): string {
  return `${plural}.${group}`;
}

/** The CRD that serves a resource. Throws, naming the field, if the resource has a schema that no CRD can express. */
export function crdOf(resource: Resource): CustomResourceDefinition {
  return crdWithVersions(resource);
}

/**
 * The CRD that serves a resource, and those of the `versions` that belong to it. The stored version comes first. It
 * does not say how to reach the conversion webhook.
 */
export function crdWithVersions(resource: Resource, versions: Version[] = []): CustomResourceDefinition {
  const { group, kind, plural, namespaced } = resource;
  const { shortNames } = resource.definition;
  const others = [...new Set(versions)]
    .filter(({ stored }) => crdNameOf(stored) === crdNameOf(resource))
    .map((version) => ({
      ...servedVersionOf(version, `${kind}(${version.version})`),
      storage: false,
      ...(version.deprecated !== undefined && { deprecated: true }),
      ...(version.deprecated && { deprecationWarning: version.deprecated }),
    }));
  return {
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    metadata: { name: crdNameOf(resource) },
    spec: {
      group,
      scope: namespaced ? "Namespaced" : "Cluster",
      names: { kind, listKind: `${kind}List`, plural, singular: kind.toLowerCase(), ...(shortNames && { shortNames }) },
      versions: [servedVersionOf(resource, kind), ...others],
    },
  };
}

function servedVersionOf({ version, definition }: Resource, label: string): CrdVersion {
  const { columns, scale } = definition;
  const schema = objectSchemaOf(definition, label);
  return {
    name: version,
    served: true,
    storage: true,
    subresources: { status: {}, ...(scale && { scale: scaleOf(scale, schema, label) }) },
    ...(columns && { additionalPrinterColumns: columns }),
    schema: { openAPIV3Schema: { title: titleOf(schema), ...(schema as object) } },
  };
}

/** The API server accepts a path to a field that does not exist, and fails only when someone scales. */
function scaleOf(scale: Scale, schema: FieldSchema, label: string) {
  function checked(key: keyof Scale, type: string, roots: string[]): string {
    const path = scale[key] ?? "";
    const [start, ...names] = path.split(".");
    const field = names.reduce<FieldSchema | undefined>((parent, name) => parent?.properties?.[name], schema);
    if (start === "" && roots.includes(names[0] ?? "") && field?.type === type) return path;
    throw new Error(
      `${label}: scale.${key} is "${path}", which is no ${type} field of ${roots.join(" or ")}. ` +
        `Give the path of one, such as ".${roots[0]}.${key === "selector" ? key : "replicas"}".`,
    );
  }
  return {
    specReplicasPath: checked("spec", "integer", ["spec"]),
    statusReplicasPath: checked("status", "integer", ["status"]),
    ...(scale.selector !== undefined && { labelSelectorPath: checked("selector", "string", ["status", "spec"]) }),
  };
}
