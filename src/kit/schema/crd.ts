import type { CustomResourceDefinition } from "../core/builtins.js";
import type { Kind } from "../core/kind.js";
import type { Resource } from "./resource.js";
import { titleOf } from "./schema-number.js";
import { structuralSchemaOf } from "./structural.js";
import type { Version } from "./version.js";

export function crdNameOf({ plural, group }: Kind): string {
  return `${plural}.${group}`;
}

/** The CRD that serves a resource, and those of the `versions` that belong to it. */
export function crdWithVersions(resource: Resource, _versions: Version[] = []): CustomResourceDefinition {
  return crdOf(resource);
}

/** The CRD that serves a resource. Throws, naming the field, if the resource has a schema that no CRD can express. */
export function crdOf(resource: Resource): CustomResourceDefinition {
  const { group, version, kind, plural, namespaced } = resource;
  const { shortNames, description, spec, status, rules, columns } = resource.definition;
  // Flux treats an object without a status as healthy. With this default it waits until the controller has seen it.
  const { data: unobserved } = "observedGeneration" in status.shape ? status.safeParse({ observedGeneration: -1 }) : {};
  const statusSchema = structuralSchemaOf(status, `${kind}.status`);
  if (unobserved) statusSchema.default = unobserved;
  const openAPIV3Schema = {
    type: "object",
    ...(description && { description }),
    required: ["spec"],
    properties: {
      apiVersion: { type: "string" },
      kind: { type: "string" },
      metadata: { type: "object" },
      spec: structuralSchemaOf(spec, `${kind}.spec`),
      status: statusSchema,
    },
    ...(rules && { "x-kubernetes-validations": rules }),
  };
  return {
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    metadata: { name: crdNameOf(resource) },
    spec: {
      group,
      scope: namespaced ? "Namespaced" : "Cluster",
      names: { kind, listKind: `${kind}List`, plural, singular: kind.toLowerCase(), ...(shortNames && { shortNames }) },
      versions: [
        {
          name: version,
          served: true,
          storage: true,
          subresources: { status: {} },
          ...(columns && { additionalPrinterColumns: columns }),
          schema: { openAPIV3Schema: { title: titleOf(openAPIV3Schema), ...openAPIV3Schema } },
        },
      ],
    },
  };
}
