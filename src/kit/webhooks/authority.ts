import { KeyObject, webcrypto } from "node:crypto";
import { isIP } from "node:net";
import type { JsonGeneralName } from "@peculiar/x509";

const ALGORITHM = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };
const DAY_MS = 24 * 60 * 60 * 1000;
/** A certificate is valid from this long before it is made, since the clock of whoever checks it may be behind. */
export const BACKDATE_MS = DAY_MS;

/** A certificate and its private key, in PEM. */
export interface Identity {
  certificate: string;
  key: string;
}

export interface Authority {
  certificate: string;
  /** Issues a certificate for both client and server use. Kubernetes reads CN as the user and O as the group. */
  issue(subject: string, hosts?: string[]): Promise<Identity>;
}

/** Creates a certificate authority whose key exists only in memory. What it issues expires when it does. */
export async function createAuthority(name: string, lifetimeMs = 365 * DAY_MS): Promise<Authority> {
  // A large library, which a pod needs about once a year.
  const x509 = await import("@peculiar/x509");
  const generateKeys = () => webcrypto.subtle.generateKey(ALGORITHM, true, ["sign", "verify"]);
  const common = {
    signingAlgorithm: ALGORITHM,
    notBefore: new Date(Date.now() - BACKDATE_MS),
    notAfter: new Date(Date.now() + lifetimeMs),
  };
  const keys = await generateKeys();
  const root = await x509.X509CertificateGenerator.createSelfSigned({
    ...common,
    name: `CN=${name}`,
    keys,
    extensions: [
      new x509.BasicConstraintsExtension(true, undefined, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign, true),
    ],
  });

  return {
    certificate: root.toString("pem"),
    async issue(subject, hosts = []) {
      const { publicKey, privateKey } = await generateKeys();
      const names = hosts.map((value): JsonGeneralName => ({ type: isIP(value) ? "ip" : "dns", value }));
      const certificate = await x509.X509CertificateGenerator.create({
        ...common,
        subject,
        issuer: root.subject,
        publicKey,
        signingKey: keys.privateKey,
        extensions: [
          new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
          new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.serverAuth, x509.ExtendedKeyUsage.clientAuth]),
          ...(names.length > 0 ? [new x509.SubjectAlternativeNameExtension(names)] : []),
        ],
      });
      const key = KeyObject.from(privateKey).export({ type: "sec1", format: "pem" }).toString();
      return { certificate: certificate.toString("pem"), key };
    },
  };
}
