import { isDeepStrictEqual } from "node:util";
import type { Client } from "../client/client.js";
import { CustomResourceDefinition, type Deployment, Namespace } from "../core/builtins.js";
import { UserError } from "../core/errors.js";
import type { Operator } from "../runtime/definitions/operator.js";
import { findOwnDeployment } from "./deployment.js";
import { whatDelaysDeletion } from "./finalizers.js";
import { fitCrds } from "./fit-crds.js";
import { findVaryingRights, findWebhookConfigurations, fitConversion } from "./leftovers.js";
import { releaseDroppedVersions } from "./migrate.js";
import { type InstallObject, type InstallOptions, installObjects, missingSettings } from "./objects.js";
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
import { containerOf, flagsIn, namespaceOf, type Toleration } from "./workload.js";

// How long to wait for finalizers when this command starts no controller that could remove them.
const FINALIZER_GRACE_SECONDS = 5;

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
