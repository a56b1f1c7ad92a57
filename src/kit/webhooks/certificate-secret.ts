import { createPrivateKey, randomUUID, X509Certificate } from "node:crypto";
import type { Client } from "../client/client.js";
import { Secret } from "../core/builtins.js";
import type { ObjectRef } from "../core/kind.js";
import type { Logger } from "../core/log.js";
import { BACKDATE_MS, createAuthority, type Identity } from "./authority.js";
import { certificatesIn, fromBase64, toBase64 } from "./ca-bundles.js";

/** A user sets this on the Secret, to any new value, to have the certificate replaced. */
const ROTATE = "kit.cluster-batch.beer1.com/rotate";
/** The value of ROTATE that was last acted on. */
const ROTATED = "kit.cluster-batch.beer1.com/rotated";
const RENEW_BEFORE_MS = 120 * 24 * 60 * 60 * 1000;

/** Each certificate has an authority of its own, whose key is thrown away. */
export interface ServingCertificate extends Identity {
  authority: string;
  issuedAt: number;
  expiresAt: number;
}

export async function issueCertificate(host: string): Promise<Identity & { authority: string }> {
  // Some TLS clients try only the first authority of a name, and a bundle may hold several of ours.
  const authority = await createAuthority(`webhook-ca-${randomUUID()}`);
  return { ...(await authority.issue("CN=webhook", [host])), authority: authority.certificate };
}

/**
 * The certificate that all replicas should serve. It is made anew if the Secret is missing or spoiled, if it expires
 * soon, or if the user asks. If replicas race, one wins and the others get a Conflict.
 */
export async function wantedCertificate(
  client: Client,
  ref: Required<ObjectRef>,
  log: Logger,
): Promise<ServingCertificate> {
  const host = `${ref.name}.${ref.namespace}.svc`;
  const secret =
    (await client.find(Secret, ref)) ?? (await client.apply(Secret, { metadata: ref }, { fieldManager: ref.name }));
  const { resourceVersion, annotations = {} } = secret.metadata;
  const stored = certificateIn(secret, host);
  const isForced = annotations[ROTATE] !== undefined && annotations[ROTATE] !== annotations[ROTATED];
  if (stored && !isForced && stored.expiresAt - Date.now() > RENEW_BEFORE_MS) return stored;

  const { authority, certificate, key } = await issueCertificate(host);
  const written = await client.patch(Secret, ref, {
    metadata: { resourceVersion, ...(isForced && { annotations: { [ROTATED]: annotations[ROTATE] } }) },
    data: { "ca.crt": toBase64(authority), "tls.crt": toBase64(certificate), "tls.key": toBase64(key) },
  });
  const reason = !stored ? "there was no usable one" : isForced ? "a rotation was asked for" : "it expires soon";
  log.info({ reason }, "made a webhook certificate");
  const made = certificateIn(written, host);
  if (!made) throw new Error(`Something changes the Secret ${ref.name} as it is written.`);
  return made;
}

function certificateIn({ data = {} }: Secret, host: string): ServingCertificate | undefined {
  const [authority = ""] = certificatesIn(data["ca.crt"]);
  const [certificate = ""] = certificatesIn(data["tls.crt"]);
  const key = fromBase64(data["tls.key"]);
  try {
    const [root, leaf] = [new X509Certificate(authority), new X509Certificate(certificate)];
    const validFrom = Date.parse(leaf.validFrom);
    const fits = leaf.checkHost(host) && leaf.verify(root.publicKey) && leaf.checkPrivateKey(createPrivateKey(key));
    if (!fits || validFrom > Date.now()) return undefined;
    const expiresAt = Math.min(Date.parse(root.validTo), Date.parse(leaf.validTo));
    return { authority, certificate, key, issuedAt: validFrom + BACKDATE_MS, expiresAt };
  } catch {
    return undefined;
  }
}
