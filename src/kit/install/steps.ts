// What `install`, `uninstall` and `migrate` do to one object, and how they wait for it.
import { setTimeout as sleep } from "node:timers/promises";
import type { Client } from "../client/client.js";
import { CustomResourceDefinition, Deployment, Namespace } from "../core/builtins.js";
import { ApiError, isNotFound, UserError } from "../core/errors.js";
import { apiVersionOf, type KubeObject, keyOf, type ObjectRef } from "../core/kind.js";
import type { Operator } from "../runtime/definitions/operator.js";
import type { InstallObject } from "./objects.js";

const TIMEOUT_SECONDS = 120;
const MOST_NAMED = 5;

export interface Reporting {
  progress?: (message: string) => void;
}

export async function apply(client: Client, operator: Operator, { kind, object }: InstallObject) {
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

/** Whether the entry gives way to the object that was found under its name. */
export function yieldsTo({ object, yieldsToExisting }: InstallObject, found: KubeObject | undefined): boolean {
  if (!yieldsToExisting || !found) return false;
  return Object.entries(object.metadata.labels ?? {}).some(([key, value]) => found.metadata?.labels?.[key] !== value);
}

/** Resolves once the object is gone. `meanwhile` runs each time that it is found to be still there. */
export async function remove(
  client: Client,
  entry: InstallObject,
  { progress, meanwhile }: Reporting & { meanwhile?(): Promise<void> },
): Promise<void> {
  const { kind, object } = entry;
  const found = await client.find(kind, object.metadata);
  if (!found || yieldsTo(entry, found)) return;
  // With foreground deletion the Deployment stays until its pods are gone, so waiting for it waits for them too.
  await client.delete(kind, object.metadata, { propagationPolicy: kind === Deployment ? "Foreground" : "Background" });
  if (kind === Namespace) progress?.(`${nameOf(entry)} is being deleted; waiting`);
  await waitUntil(nameOf(entry), "gone", async () => {
    if (await isGone(client, entry)) return true;
    await meanwhile?.();
    return false;
  });
  progress?.(`${nameOf(entry)} deleted`);
}

export async function isGone(client: Client, { kind, object }: InstallObject): Promise<boolean> {
  return !(await client.find(kind, object.metadata));
}

export async function isEstablished(client: Client, crd: ObjectRef): Promise<boolean> {
  const { status } = await client.get(CustomResourceDefinition, crd);
  return status?.conditions?.some(({ type, status }) => type === "Established" && status === "True") ?? false;
}

export async function waitUntilUsable(client: Client, entry: InstallObject): Promise<void> {
  if (entry.kind === CustomResourceDefinition) {
    await waitUntil(nameOf(entry), "established", () => isEstablished(client, entry.object.metadata));
  }
  const { isInForce } = entry;
  if (isInForce) await waitUntil(nameOf(entry), "in force", () => isInForce(client));
}

export async function waitUntil(name: string, state: string, reached: () => Promise<boolean>): Promise<void> {
  if (await happens(reached)) return;
  throw new UserError(
    `${name} is not ${state} after ${TIMEOUT_SECONDS} s.\n` +
      "See what holds it up with `kubectl describe`, then run this command again.",
  );
}

/** Polls until `reached` says yes, and gives false if it does not in time. */
export async function happens(reached: () => Promise<boolean>, seconds = TIMEOUT_SECONDS): Promise<boolean> {
  for (const deadline = Date.now() + seconds * 1000; !(await reached()); await sleep(100)) {
    if (Date.now() > deadline) return false;
  }
  return true;
}

export function nameOf({ kind, object }: InstallObject): string {
  return `${kind.kind} ${keyOf(object.metadata)}`;
}

export function firstFew(names: string[]): string {
  const more = names.length > MOST_NAMED ? ` and ${names.length - MOST_NAMED} more` : "";
  return names.slice(0, MOST_NAMED).join(", ") + more;
}
