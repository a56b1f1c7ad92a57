import { isDeepStrictEqual } from "node:util";
import type { Client } from "../client/client.js";
import { CustomResourceDefinition, Deployment, Namespace } from "../core/builtins.js";
import { hasCode, isNotFound, UserError } from "../core/errors.js";
import type { Operator } from "../runtime/definitions/operator.js";
import { crdNameOf } from "../schema/crd.js";
import {
  describeFinalizers,
  findWithControllersFinalizers,
  findWithFinalizers,
  stripFinalizers,
  type WithFinalizers,
} from "./finalizers.js";
import { fitCrds } from "./fit-crds.js";
import { findVaryingRights, findWebhookConfigurations, fitConversion, stopConversion } from "./leftovers.js";
import { releaseDroppedVersions } from "./migrate.js";
import {
  type InstallObject,
  type InstallOptions,
  installObjects,
  missingSettings,
  WATCHED_ANNOTATION,
} from "./objects.js";
import { clusterRightsNote } from "./roles.js";
import {
  apply,
  happens,
  isGone,
  nameOf,
  type Reporting,
  remove,
  waitUntil,
  waitUntilUsable,
  yieldsTo,
} from "./steps.js";
import { containerOf, flagsIn, NAME_LABEL, namespaceOf, type Toleration } from "./workload.js";

// How long to wait for finalizers when this command starts no controller that could remove them.
const FINALIZER_GRACE_SECONDS = 5;

export interface UninstallOptions {
  crdsOnly?: boolean;
  /** Strips finalizers without their clean-up. It is also passed to the operator's `beforeUninstall`. */
  force?: boolean;
}

interface UpgradeOptions extends InstallOptions, Reporting {
  allowDowngrade?: boolean;
  /** Forgets the installed settings, where `config` would only add to them. */
  resetConfig?: boolean;
}

/**
 * Installs or upgrades an operator, and resolves once its CRDs are established. Safe to repeat. It deletes the objects
 * of the features in `without`, and the rights and webhook configurations that are no longer needed. If no `image` is
 * given, an existing Deployment keeps its image, which is returned as `keptImage`. It keeps its `tolerations`,
 * `watchNamespaces` and `config` likewise. If a CRD would lose fields, it warns. With the operator's `refuseDowngrades`
 * it throws instead, before any change, unless `allowDowngrade` is set.
 */
export async function install(client: Client, operator: Operator, options: UpgradeOptions = {}) {
  const { crdsOnly, progress } = options;
  const installed = crdsOnly ? undefined : await findOwnDeployment(client, operator);
  const keptImage = options.image ? undefined : containerOf(installed)?.image;
  const keptTolerations = installed?.spec?.template.spec?.tolerations;
  const kept = flagsIn(installed, operator);
  const wanted = {
    ...options,
    image: options.image ?? keptImage,
    tolerations: options.tolerations ?? keptTolerations,
    watchNamespaces: options.watchNamespaces ?? kept.watchNamespaces,
    config: { ...(!options.resetConfig && kept.config), ...options.config },
  };
  const entries = installObjects(operator, wanted);
  const startsController = !crdsOnly && !options.withoutDeployment;
  if (startsController) requireSettings(operator, wanted, entries.at(-1)?.object, installed);
  await requireNamespaces(client, operator, entries);

  const fitted = await fitCrds(client, entries, { ...options, refuseDowngrades: operator.refuseDowngrades });
  for (const entry of fitted)
    if (entry.kind === CustomResourceDefinition) await releaseDroppedVersions(client, operator, entry);
  async function applyAnew(entry: InstallObject, { mayDefer }: { mayDefer: boolean }): Promise<boolean> {
    const fit = await fitConversion(client, entry, { keepUrl: !startsController });
    if ((await apply(client, operator, fit)).metadata.deletionTimestamp) {
      if (mayDefer && (await whatDelaysDeletion(client, operator, entry))) return false;
      await waitOutDeletion(client, operator, entry, { progress, startsController });
      await apply(client, operator, entry);
    }
    await waitUntilUsable(client, entry);
    progress?.(`${nameOf(entry)} applied`);
    return true;
  }
  // A CRD whose deletion waits for finalizers comes last, since only the controller can remove those.
  const deferred: InstallObject[] = [];
  for (const entry of fitted) {
    if (entry.yieldsToExisting && yieldsTo(entry, await client.find(entry.kind, entry.object.metadata))) {
      progress?.(`note: ${nameOf(entry)} is someone else's, and stays as it is.`);
    } else if (!(await applyAnew(entry, { mayDefer: true }))) {
      deferred.push(entry);
    }
  }
  for (const entry of deferred) await applyAnew(entry, { mayDefer: false });

  if (crdsOnly) return { keptImage };
  const turnedOff = installObjects(operator).filter(
    ({ feature }) => feature && options.without?.includes(feature.name),
  );
  const found = [
    ...(await findWebhookConfigurations(client, operator)),
    ...(await findVaryingRights(client, operator)),
  ];
  for (const entry of [...turnedOff.reverse(), ...found]) {
    if (!entries.some((each) => nameOf(each) === nameOf(entry))) await remove(client, entry, options);
  }
  if (startsController) reportTolerations(keptTolerations ?? [], options);
  if (!options.watchNamespaces && kept.watchNamespaces.length > 0) {
    progress?.(`note: the controller still watches only ${kept.watchNamespaces.join(", ")}.`);
  }
  const keptFields = Object.keys(wanted.config).filter((field) => options.config?.[field] === undefined);
  if (keptFields.length > 0) progress?.(`note: the controller keeps its settings for ${keptFields.join(", ")}.`);
  for (const note of clusterRightsNote(operator, wanted.watchNamespaces)) progress?.(note);
  return { keptImage };
}

function requireSettings(operator: Operator, options: InstallOptions, ...deployments: (Deployment | undefined)[]) {
  const flags = missingSettings(operator, options, deployments).map(({ flag }) => flag);
  if (flags.length === 0) return;
  throw new UserError(`The controller cannot start without ${flags.join(", ")}.\nGive this command the same flags.`);
}

/** The namespaces that get Roles are the user's, so they are neither created nor deleted. */
async function requireNamespaces(client: Client, operator: Operator, entries: InstallObject[]): Promise<void> {
  for (const name of new Set(entries.flatMap(({ object }) => object.metadata.namespace ?? []))) {
    if (name === namespaceOf(operator)) continue;
    const found = await client.find(Namespace, { name });
    if (found && !found.metadata.deletionTimestamp) continue;
    throw new UserError(
      `The controller is to watch the namespace ${name}, which ${found ? "is being deleted" : "does not exist"}.\n` +
        "Create it, or name the right namespaces with --watch-namespace.",
    );
  }
}

/** For a CRD that is being deleted: what it waits for, if that takes a running controller. */
async function whatDelaysDeletion(client: Client, operator: Operator, { kind, object }: InstallObject) {
  const resource = operator.resources.find((each) => crdNameOf(each) === object.metadata.name);
  if (kind !== CustomResourceDefinition || !resource) return undefined;
  try {
    const objects = await findWithFinalizers(client, resource);
    return objects.length > 0 ? `the finalizers of ${describeFinalizers(objects)}` : undefined;
  } catch (error) {
    if (!isUnconvertible(operator, error)) throw error;
    return "the conversion webhook";
  }
}

async function waitOutDeletion(
  client: Client,
  operator: Operator,
  entry: InstallObject,
  { progress, startsController }: Reporting & { startsController: boolean },
): Promise<void> {
  const cause = await whatDelaysDeletion(client, operator, entry);
  progress?.(`${nameOf(entry)} is still being deleted; waiting${cause ? ` for ${cause}` : ""}`);
  if (!cause) return waitUntil(nameOf(entry), "gone", () => isGone(client, entry));
  if (await happens(() => isGone(client, entry), startsController ? undefined : FINALIZER_GRACE_SECONDS)) return;
  const start = startsController ? "See why the controller does not clean up" : `Run \`${operator.name} controller\``;
  throw new UserError(
    `${nameOf(entry)} is being deleted, and waits for ${cause}.\n` +
      `${start}, or skip the clean-up with \`${operator.name} uninstall --force\`. Then run this command again.`,
  );
}

/** A list fails like this when some objects are stored in another version and the webhook does not answer. */
function isUnconvertible({ versions = [] }: Operator, error: unknown): boolean {
  return versions.length > 0 && hasCode(error, 429, 500, 503, 504);
}

/**
 * Applies those of the CRDs, and of the extras that go before them, that the cluster lacks, and resolves once all can be
 * used. It leaves the others as they are. Safe to repeat, and to run twice at once.
 */
export async function installMissingCrds(
  client: Client,
  operator: Operator,
  { progress, signal }: Reporting & { signal?: AbortSignal } = {},
): Promise<void> {
  const isMissing = async ({ kind, object }: InstallObject) => !(await client.find(kind, object.metadata));
  const entries = installObjects(operator, { crdsOnly: true });
  for (const entry of await fitCrds(client, entries, { progress, keepInstalled: true })) {
    signal?.throwIfAborted();
    if (await isMissing(entry)) await apply(client, operator, entry);
    await waitUntilUsable(client, entry);
  }
}

function reportTolerations(before: Toleration[], { tolerations, progress }: InstallOptions & Reporting): void {
  const keysOf = (some: Toleration[]) => some.map(({ key }) => key || "every taint").join(", ");
  const covers = (next: Toleration, old: Toleration) =>
    isDeepStrictEqual(next, old) || isDeepStrictEqual(next, { key: old.key, operator: "Exists" });
  const lost = before.filter((old) => tolerations && !tolerations.some((next) => covers(next, old)));
  if (lost.length > 0) progress?.(`warning: the controller no longer tolerates ${keysOf(lost)}.`);
  if (!tolerations && before.length > 0) progress?.(`note: the controller still tolerates ${keysOf(before)}.`);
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
    // A controller that still runs must not be given unconverted objects. One that does not run converts nothing.
    if (!deployment?.status?.readyReplicas) await stopConversion(client, crds);
    for (const entry of entries) if (entry.kind === Deployment) await remove(client, entry, options);
    await stopConversion(client, crds);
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

export function listDeployments(client: Client, { name }: Operator, { allowStale = false } = {}) {
  return client.list(Deployment, {
    allowStale,
    fieldSelector: `metadata.name=${name}`,
    labelSelector: `${NAME_LABEL}=${name}`,
  });
}

/** The namespace of the controller's Deployment, or the default one if there is none or the user may not look. */
export async function installedNamespace(client: Client, operator: Operator): Promise<string> {
  const [deployment] = await listDeployments(client, operator).catch(() => []);
  return deployment?.metadata.namespace ?? namespaceOf(operator);
}

/**
 * Throws if the controller was installed by Helm or in another namespace. A second copy would share its roles but not
 * its Lease, so both would act at once.
 */
async function findOwnDeployment(client: Client, operator: Operator): Promise<Deployment | undefined> {
  const namespace = namespaceOf(operator);
  const deployments = await listDeployments(client, operator);
  for (const { metadata } of deployments) {
    const release = metadata.annotations?.["meta.helm.sh/release-name"];
    if (release) {
      throw new UserError(
        `The Helm release ${release} in the namespace ${metadata.namespace} runs the controller.\n` +
          "Use `helm upgrade`, or run `helm uninstall` and then this command again.",
      );
    }
    if (metadata.namespace !== namespace) {
      throw new UserError(
        `The controller is installed in the namespace ${metadata.namespace}, not ${namespace}.\n` +
          "Upgrade it in the way it was installed, or delete its Deployment and run this command again.",
      );
    }
  }
  return deployments[0];
}
