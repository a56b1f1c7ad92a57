import { readFile } from "node:fs/promises";
import { parseAllDocuments } from "yaml";
import { CustomResourceDefinition } from "../kit/core/builtins.js";
import { messageOf, UserError } from "../kit/core/errors.js";
import { decodeText } from "../kit/core/text.js";
import { crdOf } from "../kit/schema/crd.js";
import type { Resource } from "../kit/schema/resource.js";

/** A CRD, a kind from `defineResource`, or the path of a YAML or JSON file, whose other objects are skipped. */
export type CrdSource = CustomResourceDefinition | Resource | string | URL;

export async function crdsFrom(source: CrdSource): Promise<CustomResourceDefinition[]> {
  if (typeof source !== "string" && !(source instanceof URL)) return ["definition" in source ? crdOf(source) : source];
  try {
    return crdsIn(decodeText(await readFile(source)));
  } catch (error) {
    throw new UserError(`Cannot read CRDs from ${source}: ${messageOf(error)}`);
  }
}

function crdsIn(text: string): CustomResourceDefinition[] {
  const objects = parseAllDocuments(text, { merge: true }).flatMap((document) => {
    if (document.errors[0]) throw document.errors[0];
    const object = document.toJS();
    return object?.items ?? object;
  });
  const crds = objects.filter((object) => object?.kind === CustomResourceDefinition.kind);
  if (crds.length === 0) throw new Error("it has no CustomResourceDefinition.");
  // What `kubectl get` prints has a resourceVersion, which a create refuses.
  return crds.map((crd) => ({ ...crd, metadata: { ...crd.metadata, resourceVersion: undefined } }));
}
