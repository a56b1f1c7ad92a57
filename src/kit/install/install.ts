import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import type { Client } from "../client/client.js";
import { CustomResourceDefinition, Deployment, Namespace } from "../core/builtins.js";
import { ApiError, isNotFound, UserError } from "../core/errors.js";
import { apiVersionOf, keyOf } from "../core/kind.js";
import type { Operator } from "../runtime/operator.js";
import { fitCrds } from "./fit-crds.js";
import { type InstallObject, type InstallOptions, installObjects, serviceAccountOf } from "./objects.js";
import { CONTAINER_NAME, type Toleration } from "./workload.js";

const TIMEOUT_SECONDS = 120;

export interface UninstallOptions {
  crdsOnly?: boolean;
  /** Passed to the operator's `beforeUninstall`. */
  force?: boolean;
}

interface Reporting {
  progress?: (message: string) => void;
}

/**
 * Installs or upgrades an operator, and resolves once its CRDs are established. Safe to repeat. It deletes the objects
 * of the features in `without`. If no `image` is given, an existing Deployment keeps its image, which is returned as
 * `keptImage`. It keeps its `tolerations` likewise. If a CRD would lose fields, it warns. With the operator's
 * `refuseDowngrades` it throws instead, before any change, unless `allowDowngrade` is set.
 */
export async function install(
  client: Client,
  operator: Operator,
  options: InstallOptions & Reporting & { allowDowngrade?: boolean } = {},
) {
  const installed = options.crdsOnly ? undefined : await findOwnDeployment(client, operator);
  const pod = installed?.spec?.template.spec;
  const keptImage = options.image ? undefined : pod?.containers.find(({ name }) => name === CONTAINER_NAME)?.image;
  const tolerations = options.tolerations ?? pod?.tolerations;
  const entries = installObjects(operator, { ...options, image: options.image ?? keptImage, tolerations });
  for (const entry of await fitCrds(client, entries, { ...options, refuseDowngrades: operator.refuseDowngrades })) {
    if ((await apply(client, operator, entry)).metadata.deletionTimestamp) {
      options.progress?.(`${nameOf(entry)} is still being deleted; waiting`);
      await waitUntilGone(client, entry);
      await apply(client, operator, entry);
    }
    await waitUntilUsable(client, entry);
    options.progress?.(`${nameOf(entry)} applied`);
  }
  for (const entry of installObjects(operator, { crdsOnly: options.crdsOnly }).reverse()) {
    if (entry.feature && options.without?.includes(entry.feature.name)) await remove(client, entry, options);
  }
  if (!options.withoutDeployment) reportTolerations(pod?.tolerations ?? [], options);
  return { keptImage };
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

async function apply(client: Client, operator: Operator, { kind, object }: InstallObject) {
  try {
    return await client.apply(kind, object, { fieldManager: operator.name });
  } catch (error) {
    // An apply creates what is missing, so a 404 that names no object is about the kind.
    if (!(error instanceof ApiError && isNotFound(error)) || error.details?.name) throw error;
    throw new UserError(
      `The cluster does not serve ${kind.kind} in ${apiVersionOf(kind)}.\n` +
        "Upgrade Kubernetes or turn that API on, then run this command again.",
    );
  }
}

/**
 * Removes an operator and, with its CRDs, every object of its kinds. It resolves once they are gone, the namespace
 * too, so that any tool can install again at once. Safe to repeat, also after a failure.
 */
export async function uninstall(client: Client, operator: Operator, options: UninstallOptions & Reporting = {}) {
  if ((await findOwnDeployment(client, operator)) && options.crdsOnly) {
    throw new UserError("The controller's Deployment is installed and needs the CRDs.\nLeave out --crds-only.");
  }
  const entries = installObjects(operator, options).reverse();
  const crds = entries.filter(({ kind }) => kind === CustomResourceDefinition);
  const found = await Promise.all(crds.map(({ kind, object }) => client.find(kind, object.metadata)));
  const unlessKindIsGone = (error: unknown) => {
    if (!(isNotFound(error) && found.includes(undefined))) throw error;
  };

  await operator.beforeUninstall?.(client, { force: options.force ?? false }).catch(unlessKindIsGone);
  for (const entry of entries) if (entry.kind === Deployment) await remove(client, entry, options);
  await operator.afterUninstall?.(client).catch(unlessKindIsGone);
  for (const entry of entries) if (entry.kind !== Deployment) await remove(client, entry, options);
}

async function remove(client: Client, entry: InstallObject, { progress }: Reporting): Promise<void> {
  const { kind, object } = entry;
  if (!(await client.find(kind, object.metadata))) return;
  // With foreground deletion the Deployment stays until its pods are gone, so waiting for it waits for them too.
  await client.delete(kind, object.metadata, { propagationPolicy: kind === Deployment ? "Foreground" : "Background" });
  if (kind === Namespace) progress?.(`${nameOf(entry)} is being deleted; waiting`);
  await waitUntilGone(client, entry);
  progress?.(`${nameOf(entry)} deleted`);
}

export function listDeployments(client: Client, { name }: Operator, { allowStale = false } = {}) {
  return client.list(Deployment, {
    allowStale,
    fieldSelector: `metadata.name=${name}`,
    labelSelector: `app.kubernetes.io/name=${name}`,
  });
}

/** The namespace of the controller's Deployment, or the default one if there is none or the user may not look. */
export async function installedNamespace(client: Client, operator: Operator): Promise<string> {
  const [deployment] = await listDeployments(client, operator).catch(() => []);
  return deployment?.metadata.namespace ?? serviceAccountOf(operator).namespace;
}

/**
 * Throws if the controller was installed by Helm or in another namespace. A second copy would share its roles but not
 * its Lease, so both would act at once.
 */
async function findOwnDeployment(client: Client, operator: Operator): Promise<Deployment | undefined> {
  const { namespace } = serviceAccountOf(operator);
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

async function waitUntilUsable(client: Client, entry: InstallObject): Promise<void> {
  if (entry.kind === CustomResourceDefinition) await waitUntilEstablished(client, entry);
  const { isInForce } = entry;
  if (isInForce) await waitUntil(entry, "in force", () => isInForce(client));
}

function waitUntilEstablished(client: Client, entry: InstallObject): Promise<void> {
  return waitUntil(entry, "established", async () => {
    const { status } = await client.get(CustomResourceDefinition, entry.object.metadata);
    return status?.conditions?.some(({ type, status }) => type === "Established" && status === "True") ?? false;
  });
}

function waitUntilGone(client: Client, entry: InstallObject): Promise<void> {
  return waitUntil(entry, "gone", async () => !(await client.find(entry.kind, entry.object.metadata)));
}

async function waitUntil(entry: InstallObject, state: string, reached: () => Promise<boolean>): Promise<void> {
  const deadline = Date.now() + TIMEOUT_SECONDS * 1000;
  while (!(await reached())) {
    if (Date.now() > deadline) {
      throw new UserError(
        `${nameOf(entry)} is not ${state} after ${TIMEOUT_SECONDS} s.\n` +
          "See what holds it up with `kubectl describe`, then run this command again.",
      );
    }
    await sleep(100);
  }
}

function nameOf({ kind, object }: InstallObject): string {
  return `${kind.kind} ${keyOf(object.metadata)}`;
}
