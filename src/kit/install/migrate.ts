import { createHash } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import pLimit from "p-limit";
import type { Client } from "../client/client.js";
import { CustomResourceDefinition } from "../core/builtins.js";
import { ApiError, hasCode, isConflict, isNotFound, UserError } from "../core/errors.js";
import { apiVersionOf, type Kind, type KubeObject, keyOf, type ObjectMeta, type Stored } from "../core/kind.js";
import { MANAGED_BY_LABEL } from "../core/owner.js";
import type { Operator } from "../runtime/definitions/operator.js";
import { crdNameOf } from "../schema/crd.js";
import type { Resource } from "../schema/resource.js";
import { storageVersionOf } from "./fit-crds.js";
import type { InstallObject } from "./objects.js";
import { firstFew, type Reporting, waitUntil } from "./steps.js";

const COLLECTOR_LOOKUP_MS = 1000;
const CONCURRENT_WRITES = 8;
const MOST_PASSES = 5;

/**
 * Rewrites every object in its kind's stored version, and then takes the other versions out of the CRD's
 * `status.storedVersions`. The conversion webhook must be running. Safe to repeat, and while others edit the objects.
 */
export async function migrate(client: Client, operator: Operator, { progress }: Reporting = {}): Promise<void> {
  for (const resource of operator.resources) {
    const count = await migrateKind(client, operator, resource);
    const rewritten = count === undefined ? "nothing to do" : `${count} rewritten`;
    progress?.(`${crdNameOf(resource)}: ${rewritten}; all are stored as ${resource.version}.`);
  }
}

async function migrateKind(client: Client, operator: Operator, resource: Resource): Promise<number | undefined> {
  const ref = { name: crdNameOf(resource) };
  const { version } = resource;
  for (let pass = 0; pass < MOST_PASSES; pass++) {
    const before = await client.get(CustomResourceDefinition, ref);
    if (storageVersionOf(before) !== version) {
      throw new UserError(
        `The installed CRD ${ref.name} stores ${storageVersionOf(before)}, and this program stores ${version}.\n` +
          `Run \`${operator.name} install\` first, or use the program that is installed.`,
      );
    }
    if (before.status?.storedVersions?.every((stored) => stored === version)) return undefined;
    await waitUntil(ref.name, `stored as ${version}`, () => isStorageInForce(client, resource));
    const count = await rewriteAll(client, operator, resource);
    // The resourceVersion makes this fail if the CRD has changed, since it may have stored another version meanwhile.
    const trim = {
      metadata: { resourceVersion: before.metadata.resourceVersion },
      status: { storedVersions: [version] },
    };
    try {
      await client.patch(CustomResourceDefinition, ref, trim, { subresource: "status" });
      return count;
    } catch (error) {
      if (!isConflict(error)) throw error;
    }
  }
  throw new UserError(`The CRD ${ref.name} keeps changing.\nRun this command again once it has come to rest.`);
}

/** The API server takes a moment to follow a changed CRD. Its discovery document has a hash of what it stores. */
async function isStorageInForce(client: Client, resource: Resource): Promise<boolean> {
  const path = `/apis/${apiVersionOf(resource)}`;
  const discovery = await client
    .request<{ resources: { name: string; storageVersionHash?: string }[] }>({ method: "GET", path })
    .catch((error) => (isNotFound(error) ? undefined : Promise.reject(error)));
  const served = discovery?.resources.find(({ name }) => name === resource.plural);
  const digest = createHash("sha256")
    .update(`${apiVersionOf(resource)}/${resource.kind}`)
    .digest();
  return (
    served !== undefined && [undefined, digest.subarray(0, 8).toString("base64")].includes(served.storageVersionHash)
  );
}

async function rewriteAll(client: Client, operator: Operator, resource: Resource): Promise<number> {
  const objects = await client.list(resource).catch((error) => {
    if (!(error instanceof ApiError) || (error.code < 500 && error.code !== 429)) throw error;
    throw new UserError(
      `Cannot list ${crdNameOf(resource)}: ${error.message}\nThe controller converts them, so it must be running.`,
    );
  });
  const limit = pLimit(CONCURRENT_WRITES);
  const refused = new Map<string, string>();
  await Promise.all(
    objects.map(({ metadata }) =>
      // An empty patch makes the API server store the latest object again, so it cannot undo anyone's edit.
      limit(() => client.patch(resource, metadata, {})).catch((error) => {
        if (!(error instanceof ApiError)) throw error;
        if (!isNotFound(error)) refused.set(keyOf(metadata), error.message);
      }),
    ),
  ).finally(limit.clearQueue);
  if (refused.size === 0) return objects.length;
  throw new UserError(
    `Cannot rewrite the ${resource.kind} ${firstFew([...refused.keys()])}: ${[...refused.values()][0]}\n` +
      `Correct or delete what was refused, then run \`${operator.name} migrate\` again.`,
  );
}

/** Changes an object's metadata, unless `changeOf` gives nothing, and looks again if someone else was first. */
async function amend(
  client: Client,
  kind: Kind,
  { metadata }: Stored<KubeObject>,
  changeOf: (metadata: ObjectMeta) => ObjectMeta | undefined,
): Promise<void> {
  const change = changeOf(metadata);
  if (!change) return;
  try {
    await client.patch(kind, metadata, { metadata: { resourceVersion: metadata.resourceVersion, ...change } });
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    if (!hasCode(error, 404, 409)) {
      throw new UserError(
        `The metadata of the ${kind.kind} ${keyOf(metadata)} names a version that this program drops, and cannot be changed: ${error.message}\n` +
          "Check that the installed controller runs and accepts the object, then run this command again.",
      );
    }
    const current = await client.find(kind, metadata);
    if (current) await amend(client, kind, current, changeOf);
  }
}

type IsKept = (version?: string) => boolean;

/** The entries, with those that name another version of `kind` than a kept one moved to its version. Undefined if none does. */
function movedTo<Entry extends { apiVersion?: string; kind?: string }>(
  kind: Kind,
  isKept: IsKept,
  entries: Entry[] = [],
) {
  const isStale = ({ apiVersion = "", kind: name = kind.kind }: Entry) =>
    name === kind.kind && apiVersion.startsWith(`${kind.group}/`) && !isKept(apiVersion.split("/")[1]);
  if (!entries.some(isStale)) return undefined;
  return entries.map((each) => (isStale(each) ? { ...each, apiVersion: apiVersionOf(kind) } : each));
}

/**
 * Call this before versions of `kind` stop being served. The garbage collector looks for a child's owner in the version that
 * the reference names. Once that has gone, it deletes the child at once or never.
 */
export async function moveOwnerReferences(
  client: Client,
  operator: Operator,
  kind: Kind,
  { isKept, namespaces = [undefined] }: { isKept: IsKept; namespaces?: (string | undefined)[] },
): Promise<void> {
  const owners = operator.controllers.filter((each) => each.for.group === kind.group && each.for.kind === kind.kind);
  const labelSelector = `${MANAGED_BY_LABEL}=${operator.name}`;
  let hasMoved = false;
  for (const owned of new Set(owners.flatMap(({ owns }) => owns))) {
    const lists = await Promise.all(namespaces.map((namespace) => client.list(owned, { namespace, labelSelector })));
    for (const child of lists.flat()) {
      await amend(client, owned, child, (metadata) => {
        const ownerReferences = movedTo(kind, isKept, metadata.ownerReferences);
        hasMoved ||= ownerReferences !== undefined;
        return ownerReferences && { ownerReferences };
      });
    }
  }
  // The garbage collector may have read a child just before.
  if (hasMoved) await sleep(COLLECTOR_LOOKUP_MS);
}

/**
 * Call this before a CRD is applied. Whatever names a version that it drops is moved to the stored version. Otherwise the
 * API server would refuse every server-side apply to an object with such `managedFields`.
 */
export async function releaseDroppedVersions(client: Client, operator: Operator, { object }: InstallObject) {
  const { group, names, scope, versions } = (object as CustomResourceDefinition).spec;
  const installed = await client.find(CustomResourceDefinition, object.metadata);
  const version = installed && storageVersionOf(installed);
  const isKept: IsKept = (name) => versions.some((each) => each.name === name);
  if (!version || installed.metadata.deletionTimestamp || installed.spec.versions.every(({ name }) => isKept(name)))
    return;
  const kind: Kind = { group, version, kind: names.kind, plural: names.plural, namespaced: scope === "Namespaced" };
  for (const each of await client.list(kind)) {
    await amend(client, kind, each, (metadata) => {
      const managedFields = movedTo(kind, isKept, metadata.managedFields);
      return managedFields && { managedFields };
    });
  }
  await moveOwnerReferences(client, operator, kind, { isKept });
}
