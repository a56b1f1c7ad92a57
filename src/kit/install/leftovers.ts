// What an earlier install, or a running controller, has put in the cluster and the objects to install may not name.
import type { Client } from "../client/client.js";
import {
  ClusterRole,
  ClusterRoleBinding,
  CustomResourceDefinition,
  Role,
  RoleBinding,
  Service,
} from "../core/builtins.js";
import { isForbidden } from "../core/errors.js";
import type { Kind, KubeObject, Stored } from "../core/kind.js";
import { type Operator, servesWebhooks } from "../runtime/definitions/operator.js";
import { type InstallObject, labelsOf, serviceAccountOf } from "./objects.js";
import { watchRoleName } from "./roles.js";
import { MutatingWebhookConfiguration, ValidatingWebhookConfiguration, webhookNameOf } from "./webhooks.js";
import { NAME_LABEL } from "./workload.js";

const NO_CONVERSION = { strategy: "None", webhook: null };

/** Also those that a controller outside the cluster has made. */
export function findWebhookConfigurations(client: Client, operator: Operator): Promise<InstallObject[]> {
  return findForWebhooks(client, operator, operator.name, [
    ValidatingWebhookConfiguration,
    MutatingWebhookConfiguration,
  ]);
}

/** The rights that depend on the watched namespaces, and the rights and the Service for webhooks. */
export async function findVaryingRights(client: Client, operator: Operator): Promise<InstallObject[]> {
  const kinds = [ClusterRoleBinding, ClusterRole, RoleBinding, Role, Service];
  const found = await findForWebhooks(client, operator, webhookNameOf(operator), kinds);
  if (operator.needsAllNamespaces) return found;
  const { name } = operator;
  for (const kind of [RoleBinding, Role] as Kind[]) {
    const selection = {
      labelSelector: `${NAME_LABEL}=${name}`,
      fieldSelector: `metadata.name=${watchRoleName(operator)}`,
    };
    for (const object of await client.list(kind, selection)) found.push({ kind, object });
  }
  // An operator that has only Roles never made these, so objects of this name may be someone else's.
  const object = { metadata: { name, labels: labelsOf(operator) } };
  return [...found, ...[ClusterRoleBinding, ClusterRole].map((kind) => ({ kind, object, yieldsToExisting: true }))];
}

/** If the operator has no webhooks now, only what `install` has applied counts. The rest may be someone's own work. */
async function findForWebhooks(client: Client, operator: Operator, name: string, kinds: Kind[]) {
  const isOurs = ({ metadata }: Stored<KubeObject>) =>
    metadata.labels?.[NAME_LABEL] === operator.name &&
    (servesWebhooks(operator) || metadata.managedFields?.some(({ manager }) => manager === operator.name));
  const found: InstallObject[] = [];
  for (const kind of kinds) {
    const object = await client.find(kind, { ...serviceAccountOf(operator), name }).catch((error) => {
      // An operator without webhooks must not need rights on them.
      if (!isForbidden(error) || servesWebhooks(operator)) throw error;
    });
    if (object && isOurs(object)) found.push({ kind, object });
  }
  return found;
}

/**
 * Readies a CRD for an apply, given the conversion that is installed. With `keepUrl`, a controller outside the cluster
 * goes on converting.
 */
export async function fitConversion(client: Client, entry: InstallObject, { keepUrl }: { keepUrl: boolean }) {
  if (entry.kind !== CustomResourceDefinition) return entry;
  const ours = entry.object as CustomResourceDefinition & InstallObject["object"];
  const installed = (await client.find(CustomResourceDefinition, ours.metadata))?.spec;
  const conversion = installed?.conversion;
  if (!conversion?.webhook) return entry;
  if (!ours.spec.conversion) {
    // An apply would leave the caBundle, which the pods own, and the API server refuses that without a webhook.
    const patch: object = { spec: { versions: ours.spec.versions, conversion: NO_CONVERSION } };
    await client.patch(CustomResourceDefinition, ours.metadata, patch);
  } else if (keepUrl && conversion.webhook.clientConfig?.url) {
    return { ...entry, object: { ...ours, spec: { ...ours.spec, conversion } } };
  }
  return entry;
}

/** The API server cannot delete objects that it cannot read, so it must stop asking a webhook that has gone. */
export async function stopConversion(client: Client, crds: InstallObject[]): Promise<void> {
  for (const { object } of crds) {
    if (!(await client.find(CustomResourceDefinition, object.metadata))?.spec.conversion?.webhook) continue;
    await client.patch(CustomResourceDefinition, object.metadata, { spec: { conversion: NO_CONVERSION } });
  }
}
