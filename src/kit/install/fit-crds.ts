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
import { firstFew } from "./steps.js";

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
    const versions = ours.spec.versions.map((version) => {
      const before = schemaOf(installed, version.name);
      const openAPIV3Schema = widenKubernetesTypes(schemaOf(ours, version.name) ?? {}, before, jobTemplate);
      return { ...version, schema: { openAPIV3Schema } };
    });
    const object = { ...ours, spec: { ...ours.spec, versions } };

    if (installed) refuseToDropStored(installed, object);
    const lost = (installed?.spec.versions ?? []).flatMap(({ name }) => {
      if (!schemaOf(object, name)) return `the version ${name}`;
      const fields = lostFields(schemaOf(installed, name), schemaOf(object, name));
      return versions.length > 1 ? fields.map((field) => `${field} in ${name}`) : fields;
    });
    if (installed && lost.length > 0) {
      const named = firstFew(lost);
      if (refuseDowngrades && !allowDowngrade) {
        throw new UserError(
          `The installed CRD ${ours.metadata.name} is schema ${schemaNumberOf(installed)}. ` +
            `This program has schema ${schemaNumberOf(ours)}, which lacks ${named}.\n` +
            "Use a newer program, or add --allow-downgrade, and stored objects lose those fields.",
        );
      }
      const losesData = lost.some((each) => !each.startsWith("the version "));
      progress?.(
        `warning: the CRD ${ours.metadata.name} ${losesData ? "and its stored objects lose" : "loses"} ${named}.`,
      );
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

export function storageVersionOf(crd: CustomResourceDefinition): string | undefined {
  return crd.spec.versions.find(({ storage }) => storage)?.name;
}

/** The API server would refuse too, but only after other objects had been changed, and without the way out. */
function refuseToDropStored(installed: CustomResourceDefinition, ours: CustomResourceDefinition): void {
  const dropped = (installed.status?.storedVersions ?? []).filter((version) => !schemaOf(ours, version));
  if (dropped.length === 0) return;
  const first = dropped.some((version) => version === storageVersionOf(installed))
    ? `First install a program that stores ${storageVersionOf(ours)} and still serves ${dropped.join(", ")}, and run its \`migrate\`.`
    : "First run `migrate` with the program that is installed now.";
  throw new UserError(
    `Objects of ${installed.metadata?.name} may still be stored as ${dropped.join(", ")}, which this program lacks.\n${first}`,
  );
}
