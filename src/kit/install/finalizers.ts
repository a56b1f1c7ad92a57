// The objects whose finalizers would keep a CRD from being deleted, or would wait for a controller that has gone.
import type { Client } from "../client/client.js";
import { CustomResourceDefinition } from "../core/builtins.js";
import { hasCode, isNotFound } from "../core/errors.js";
import { type Kind, keyOf, type ObjectRef } from "../core/kind.js";
import type { Operator } from "../runtime/definitions/operator.js";
import { crdNameOf } from "../schema/crd.js";
import type { InstallObject } from "./objects.js";
import { firstFew } from "./steps.js";

// The garbage collector removes these.
const BUILT_IN = ["orphan", "foregroundDeletion"];

export interface WithFinalizers {
  kind: Kind;
  ref: ObjectRef & { resourceVersion: string };
  /** The finalizers that are in the way, and the object's others. */
  blocking: string[];
  others: string[];
}

/** The objects of a kind that have a finalizer. With `only`, just those finalizers count. */
export async function findWithFinalizers(client: Client, kind: Kind, only?: string[]): Promise<WithFinalizers[]> {
  const blocks = (finalizer: string) => only?.includes(finalizer) ?? !BUILT_IN.includes(finalizer);
  const objects: WithFinalizers[] = [];
  try {
    for await (const { items } of client.pages(kind)) {
      for (const { name, namespace, resourceVersion, finalizers = [] } of items.map(({ metadata }) => metadata)) {
        const [blocking, others] = [finalizers.filter(blocks), finalizers.filter((each) => !blocks(each))];
        if (blocking.length > 0) objects.push({ kind, ref: { name, namespace, resourceVersion }, blocking, others });
      }
    }
  } catch (error) {
    if (!isNotFound(error)) throw error;
  }
  return objects;
}

/** The objects with a finalizer that one of the controllers declares, of the kinds that `picks` accepts. */
export async function findWithControllersFinalizers(
  client: Client,
  { controllers }: Operator,
  picks: (crd: string) => boolean,
) {
  const objects: WithFinalizers[] = [];
  for (const { for: kind, finalizer } of controllers) {
    if (finalizer && picks(crdNameOf(kind)))
      objects.push(...(await findWithFinalizers(client, kind, [finalizer.name])));
  }
  return objects;
}

/** Tells whether every object could be written. One that has changed meanwhile is left for the next try. */
export async function stripFinalizers(client: Client, objects: WithFinalizers[]): Promise<boolean> {
  let isDone = true;
  for (const { kind, ref, others } of objects) {
    const metadata = { resourceVersion: ref.resourceVersion, finalizers: others };
    await client.patch(kind, ref, { metadata }).catch((error) => {
      if (!hasCode(error, 404, 409)) throw error;
      isDone = false;
    });
  }
  return isDone;
}

export function describeFinalizers(objects: WithFinalizers[]): string {
  return firstFew(objects.map(({ kind, ref, blocking }) => `${kind.kind} ${keyOf(ref)} (${blocking.join(", ")})`));
}

/** For a CRD that is being deleted: what it waits for, if that takes a running controller. */
export async function whatDelaysDeletion(client: Client, operator: Operator, { kind, object }: InstallObject) {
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

/** A list fails like this when some objects are stored in another version and the webhook does not answer. */
export function isUnconvertible({ versions = [] }: Operator, error: unknown): boolean {
  return versions.length > 0 && hasCode(error, 429, 500, 503, 504);
}
