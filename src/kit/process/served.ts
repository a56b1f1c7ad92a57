import { type Client, collectionPath } from "../client/client.js";
import { isNotFound, UserError } from "../core/errors.js";
import type { Operator } from "../runtime/operator.js";
import { crdNameOf } from "../schema/crd.js";

/** Throws, naming the CRD, unless the cluster serves each of the operator's kinds. Needs no right to read CRDs. */
export async function requireServed(client: Client, operator: Operator): Promise<void> {
  for (const resource of operator.resources) {
    await client.request({ method: "GET", path: collectionPath(resource), query: { limit: "1" } }).catch((error) => {
      if (!isNotFound(error)) throw error;
      throw new UserError(
        `The CRD ${crdNameOf(resource)} is not installed in context ${client.context}.\n` +
          `Run \`${operator.name} install --crds-only\` first.`,
      );
    });
  }
}
