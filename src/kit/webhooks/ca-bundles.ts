import { X509Certificate } from "node:crypto";
import type { Client } from "../client/client.js";
import { CustomResourceDefinition } from "../core/builtins.js";
import type { Kind } from "../core/kind.js";
import { configurationKindsOf, convertedResourcesOf, type WebhookConfiguration } from "../install/webhooks.js";
import type { Operator } from "../runtime/definitions/operator.js";
import { crdNameOf } from "../schema/crd.js";

/** An object that tells the API server to call the operator's Service, and which authorities to trust there. */
export interface Bundle {
  /** The authorities, in PEM, of each of the object's `caBundle` fields. */
  trusted: string[][];
  /** Sets all of those fields. Fails with a Conflict if the object has changed since it was read. */
  write(authorities: string[]): Promise<unknown>;
}

export function bundleHoldersOf(operator: Operator): { kind: Kind; name: string }[] {
  return [
    ...configurationKindsOf(operator).map((kind) => ({ kind, name: operator.name })),
    ...convertedResourcesOf(operator).map((resource) => ({
      kind: CustomResourceDefinition,
      name: crdNameOf(resource),
    })),
  ];
}

/** Leaves out objects that are missing or do not call the Service. */
export async function readBundles(client: Client, operator: Operator): Promise<Bundle[]> {
  const bundles = await Promise.all(
    bundleHoldersOf(operator).map(({ kind, name }) =>
      kind === CustomResourceDefinition ? bundleOfCrd(client, name) : bundleOfConfiguration(client, kind, name),
    ),
  );
  return bundles.filter((bundle) => bundle !== undefined);
}

async function bundleOfCrd(client: Client, name: string): Promise<Bundle | undefined> {
  const crd = await client.find(CustomResourceDefinition, { name });
  const clientConfig = crd?.spec.conversion?.webhook?.clientConfig;
  if (!crd || !clientConfig?.service) return undefined;
  return {
    trusted: [certificatesIn(clientConfig.caBundle)],
    write: (authorities) =>
      client.patch(
        CustomResourceDefinition,
        { name },
        {
          metadata: { resourceVersion: crd.metadata.resourceVersion },
          spec: { conversion: { webhook: { clientConfig: { caBundle: toBase64(authorities.join("")) } } } },
        },
      ),
  };
}

async function bundleOfConfiguration(
  client: Client,
  kind: Kind<WebhookConfiguration>,
  name: string,
): Promise<Bundle | undefined> {
  const configuration = await client.find(kind, { name });
  const entries = configuration?.webhooks?.filter(({ clientConfig }) => clientConfig.service) ?? [];
  if (!configuration || entries.length === 0) return undefined;
  return {
    trusted: entries.map(({ clientConfig }) => certificatesIn(clientConfig.caBundle)),
    write(authorities) {
      const clientConfig = { caBundle: toBase64(authorities.join("")) };
      const patch = {
        metadata: { resourceVersion: configuration.metadata.resourceVersion },
        webhooks: entries.map((entry) => ({ name: entry.name, clientConfig })),
      };
      return client.patch(kind, { name }, patch, { type: "strategic" });
    },
  };
}

/** The certificates in a base64 field, always spelled the same way. Anything else in it is dropped. */
export function certificatesIn(base64 = ""): string[] {
  const blocks = fromBase64(base64).match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g) ?? [];
  return blocks.flatMap((block) => {
    try {
      return new X509Certificate(block).toString();
    } catch {
      return [];
    }
  });
}

export function toBase64(text: string): string {
  return Buffer.from(text).toString("base64");
}

export function fromBase64(base64 = ""): string {
  return Buffer.from(base64, "base64").toString();
}
