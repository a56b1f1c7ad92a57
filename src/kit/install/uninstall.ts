import type { Client } from "../client/client.js";
import { CustomResourceDefinition, Deployment, Namespace } from "../core/builtins.js";
import { isNotFound, UserError } from "../core/errors.js";
import type { Operator } from "../runtime/definitions/operator.js";
import { crdNameOf } from "../schema/crd.js";
import { findOwnDeployment, stopPods } from "./deployment.js";
import {
  describeFinalizers,
  findWithControllersFinalizers,
  findWithFinalizers,
  isUnconvertible,
  stripFinalizers,
  type WithFinalizers,
  whatDelaysDeletion,
} from "./finalizers.js";
import { findVaryingRights, findWebhookConfigurations, stopConversion } from "./leftovers.js";
import { installObjects, WATCHED_ANNOTATION } from "./objects.js";
import { nameOf, type Reporting, remove, waitUntil } from "./steps.js";
import { flagsIn, namespaceOf } from "./workload.js";

export interface UninstallOptions {
  crdsOnly?: boolean;
  /** Strips finalizers without their clean-up. It is also passed to the operator's `beforeUninstall`. */
  force?: boolean;
}

/**
 * Removes an operator and, with its CRDs, every object of its kinds. It resolves once they are gone, the namespace
 * too, so that any tool can install again at once. Safe to repeat, also after a failure. It throws before any change
 * if an object has a finalizer, unless `force` is set or the operator has an `afterUninstall` to deal with them.
 */
export async function uninstall(client: Client, operator: Operator, options: UninstallOptions & Reporting = {}) {
  const { crdsOnly, force = false, progress } = options;
  const deployment = await findOwnDeployment(client, operator);
  if (deployment && crdsOnly) {
    throw new UserError("The controller's Deployment is installed and needs the CRDs.\nLeave out --crds-only.");
  }
  const entries = installObjects(operator, { crdsOnly }).reverse();
  const crds = entries.filter(({ kind }) => kind === CustomResourceDefinition);
  const found = await Promise.all(crds.map(({ object }) => client.find(CustomResourceDefinition, object.metadata)));
  const unlessKindIsGone = (error: unknown) => {
    if (!(isNotFound(error) && found.includes(undefined))) throw error;
  };
  const resourceOf = (crd: string) => operator.resources.find((resource) => crdNameOf(resource) === crd);
  const findOnOtherKinds = () => findWithControllersFinalizers(client, operator, (crd) => !resourceOf(crd));

  if (!force && !operator.afterUninstall) await refuseIfFinalizers(client, operator, await findOnOtherKinds());
  await operator.beforeUninstall?.(client, { force }).catch(unlessKindIsGone);

  // First, since a configuration without its server would refuse every write that it matches.
  for (const entry of await findWebhookConfigurations(client, operator)) await remove(client, entry, options);
  try {
    // A controller that still runs must not be given unconverted objects. Deleting its Deployment would not do: that needs
    // the garbage collector, which before Kubernetes 1.32 can wait for ever for a conversion webhook that does not answer.
    if (mayRunController(deployment) && found.some((crd) => crd?.spec.conversion?.webhook))
      await stopPods(client, operator);
    await stopConversion(client, crds);
    for (const entry of entries) if (entry.kind === Deployment) await remove(client, entry, options);
    await operator.afterUninstall?.(client).catch(unlessKindIsGone);

    if (force)
      await waitUntil("Stripping finalizers", "done", async () => stripFinalizers(client, await findOnOtherKinds()));
    else refuseToAbandon(operator, await findWithControllersFinalizers(client, operator, () => true));
  } catch (error) {
    // The objects stay. A write in another version must then fail, since without conversion it would lose fields.
    for (const crd of found) {
      if (!crd?.spec.conversion?.webhook) continue;
      await client.patch(CustomResourceDefinition, crd.metadata, { spec: { conversion: crd.spec.conversion } });
    }
    throw error;
  }

  const namespace = namespaceOf(operator);
  const home = crdsOnly ? undefined : await client.find(Namespace, { name: namespace });
  const keepsNamespace =
    home?.metadata.annotations?.[WATCHED_ANNOTATION] ||
    flagsIn(deployment, operator).watchNamespaces.includes(namespace);
  const roles = crdsOnly ? [] : await findVaryingRights(client, operator);
  const others = entries.filter((entry) => !roles.some((role) => nameOf(role) === nameOf(entry)));
  for (const entry of [...roles, ...others]) {
    if (entry.kind === Deployment || (entry.kind === Namespace && keepsNamespace)) continue;
    const resource = entry.kind === CustomResourceDefinition && resourceOf(entry.object.metadata.name);
    let hasLooked = false;
    async function meanwhile(): Promise<void> {
      // Strip only once the objects are being deleted, when nobody can add a finalizer again.
      if (resource && force) await stripFinalizers(client, await findWithFinalizers(client, resource).catch(noneYet));
      if (force || hasLooked) return;
      hasLooked = true;
      // This is only for the message, so a failure must not stop the uninstall.
      const cause = await whatDelaysDeletion(client, operator, entry).catch(() => undefined);
      if (cause) progress?.(`${nameOf(entry)} is being deleted; waiting for ${cause}. --force does not wait.`);
    }
    await remove(client, entry, { progress, meanwhile });
  }
  if (keepsNamespace) progress?.(`note: the namespace ${namespace} stays, because it was watched.`);

  function noneYet(error: unknown): WithFinalizers[] {
    if (!isUnconvertible(operator, error)) throw error;
    return [];
  }
}

/** Kubernetes does not scale a Deployment that is being deleted, so there a pod that is not ready counts as stopped. */
function mayRunController(deployment: Deployment | undefined): boolean {
  return Boolean(deployment && (!deployment.metadata?.deletionTimestamp || deployment.status?.readyReplicas));
}

async function refuseIfFinalizers(client: Client, operator: Operator, onOtherKinds: WithFinalizers[]): Promise<void> {
  const objects: WithFinalizers[] = [];
  for (const resource of operator.resources) {
    const found = await findWithFinalizers(client, resource).catch((error) => {
      if (!isUnconvertible(operator, error)) throw error;
      throw new UserError(
        `Cannot look for finalizers on ${crdNameOf(resource)}: ${error.message}\n` +
          "Start the controller, which converts them, or add --force to delete them without any clean-up.",
      );
    });
    objects.push(...found);
  }
  if (objects.length + onOtherKinds.length === 0) return;
  throw new UserError(
    `These objects have finalizers: ${describeFinalizers([...objects, ...onOtherKinds])}.\n` +
      "Delete them while the controller runs, or add --force to skip their clean-up.",
  );
}

/** For objects that got a finalizer while the controller was being removed, or that `afterUninstall` has left. */
function refuseToAbandon({ name }: Operator, objects: WithFinalizers[]): void {
  if (objects.length === 0) return;
  throw new UserError(
    `The controller is gone, and these objects still have its finalizers: ${describeFinalizers(objects)}.\n` +
      `Run \`${name} install\` and delete them, or add --force to skip their clean-up.`,
  );
}
