import type { Client } from "../client/client.js";
import { CustomResourceDefinition } from "../core/builtins.js";
import { ConnectionError, hasCode, UserError } from "../core/errors.js";
import {
  BATCH_OPENAPI_PATH,
  jobTemplateIn,
  type OpenApiDocument,
  widenKubernetesTypes,
} from "../schema/kubernetes-types.js";
import { allowDowngradeAnnotation, lostFields, schemaNumberOf, schemaOf } from "../schema/schema-number.js";
import type { InstallObject } from "./objects.js";

const MOST_FIELDS_NAMED = 5;

interface FitOptions {
  refuseDowngrades?: boolean;
  allowDowngrade?: boolean;
  /** The caller will not apply a CRD that exists, so it can lose no field. */
  keepInstalled?: boolean;
  progress?: (message: string) => void;
}

/**
 * Returns the objects with their CRDs fitted to this cluster: embedded Kubernetes types gain the fields of the
 * cluster's version. If a CRD would lose fields, it warns or throws, as `install` describes. It writes nothing.
 */
export async function fitCrds(
  client: Client,
  entries: InstallObject[],
  { refuseDowngrades, allowDowngrade, keepInstalled, progress }: FitOptions,
): Promise<InstallObject[]> {
  const jobTemplate = await client
    .request<OpenApiDocument>({ method: "GET", path: BATCH_OPENAPI_PATH })
    .then(jobTemplateIn)
    .catch((error) => {
      if (error instanceof ConnectionError || error instanceof UserError || hasCode(error, 401)) throw error;
      // Some gateways refuse this path, or answer it with a web page.
      progress?.("warning: cannot read the cluster's pod fields from its OpenAPI document. Using the built-in list.");
      return undefined;
    });

  async function fit(entry: InstallObject): Promise<InstallObject> {
    const ours = entry.object as CustomResourceDefinition & InstallObject["object"];
    const found = keepInstalled ? undefined : await client.find(CustomResourceDefinition, ours.metadata);
    const installed = found?.metadata.deletionTimestamp ? undefined : found;
    const openAPIV3Schema = widenKubernetesTypes(schemaOf(ours) ?? {}, schemaOf(installed), jobTemplate);
    const versions = ours.spec.versions.map((version) => ({ ...version, schema: { openAPIV3Schema } }));
    const object = { ...ours, spec: { ...ours.spec, versions } };

    const lost = lostFields(schemaOf(installed), openAPIV3Schema);
    if (installed && lost.length > 0) {
      const more = lost.length > MOST_FIELDS_NAMED ? ` and ${lost.length - MOST_FIELDS_NAMED} more` : "";
      const named = lost.slice(0, MOST_FIELDS_NAMED).join(", ") + more;
      if (refuseDowngrades && !allowDowngrade) {
        throw new UserError(
          `The installed CRD ${ours.metadata.name} is schema ${schemaNumberOf(installed)}. ` +
            `This program has schema ${schemaNumberOf(ours)}, which lacks ${named}.\n` +
            "Use a newer program, or add --allow-downgrade, and stored objects lose those fields.",
        );
      }
      progress?.(`warning: the CRD ${ours.metadata.name} and its stored objects lose ${named}.`);
    }
    if (installed && allowDowngrade) {
      const consent = { [allowDowngradeAnnotation(ours.spec)]: String(schemaNumberOf(installed)) };
      object.metadata = { ...ours.metadata, annotations: { ...ours.metadata.annotations, ...consent } };
    }
    return { ...entry, object };
  }

  const fitted: InstallObject[] = [];
  for (const entry of entries) fitted.push(entry.kind === CustomResourceDefinition ? await fit(entry) : entry);
  return fitted;
}
