import type { Client } from "../client/client.js";
import { CustomResourceDefinition } from "../core/builtins.js";
import { hasCode, UserError } from "../core/errors.js";
import {
  BATCH_OPENAPI_PATH,
  jobTemplateIn,
  type OpenApiDocument,
  widenKubernetesTypes,
} from "../schema/kubernetes-types.js";
import { allowDowngradeAnnotation, lostFields, schemaNumberOf, schemaOf } from "../schema/schema-number.js";
import type { InstallObject } from "./objects.js";

const MOST_FIELDS_NAMED = 5;

/**
 * Returns the objects with their CRDs fitted to this cluster: embedded Kubernetes types gain the fields of the
 * cluster's version. Throws if a CRD would lose fields, unless `allowDowngrade` is set. It writes nothing.
 */
export async function fitCrds(
  client: Client,
  entries: InstallObject[],
  { allowDowngrade }: { allowDowngrade?: boolean },
): Promise<InstallObject[]> {
  const jobTemplate = await client
    .request<OpenApiDocument>({ method: "GET", path: BATCH_OPENAPI_PATH })
    // Some gateways do not pass this path on. The built-in schemas then have to do.
    .then(jobTemplateIn, (error) => (hasCode(error, 403, 404) ? undefined : Promise.reject(error)));

  async function fit(entry: InstallObject): Promise<InstallObject> {
    const ours = entry.object as CustomResourceDefinition & InstallObject["object"];
    const found = await client.find(CustomResourceDefinition, ours.metadata);
    const installed = found?.metadata.deletionTimestamp ? undefined : found;
    const openAPIV3Schema = widenKubernetesTypes(schemaOf(ours) ?? {}, schemaOf(installed), jobTemplate);
    const versions = ours.spec.versions.map((version) => ({ ...version, schema: { openAPIV3Schema } }));
    const object = { ...ours, spec: { ...ours.spec, versions } };

    const lost = lostFields(schemaOf(installed), openAPIV3Schema);
    if (installed && allowDowngrade) {
      const consent = { [allowDowngradeAnnotation(ours.spec)]: String(schemaNumberOf(installed)) };
      object.metadata = { ...ours.metadata, annotations: { ...ours.metadata.annotations, ...consent } };
    } else if (installed && lost.length > 0) {
      const more = lost.length > MOST_FIELDS_NAMED ? ` and ${lost.length - MOST_FIELDS_NAMED} more` : "";
      throw new UserError(
        `The installed CRD ${ours.metadata.name} is schema ${schemaNumberOf(installed)}. ` +
          `This program has schema ${schemaNumberOf(ours)}, which lacks ${lost.slice(0, MOST_FIELDS_NAMED).join(", ")}${more}.\n` +
          "Use a newer program, or add --allow-downgrade, and stored objects lose those fields.",
      );
    }
    return { ...entry, object };
  }

  const fitted: InstallObject[] = [];
  for (const entry of entries) fitted.push(entry.kind === CustomResourceDefinition ? await fit(entry) : entry);
  return fitted;
}
