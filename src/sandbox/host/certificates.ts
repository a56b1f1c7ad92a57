import { KeyObject, webcrypto } from "node:crypto";
import { isIP } from "node:net";
import * as x509 from "@peculiar/x509";

const ALGORITHM = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };
const DAY = 24 * 60 * 60 * 1000;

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

/** Creates a certificate authority whose key exists only in memory. */
export async function createAuthority(): Promise<Authority> {
  const generateKeys = () => webcrypto.subtle.generateKey(ALGORITHM, true, ["sign", "verify"]);
  const common = {
    signingAlgorithm: ALGORITHM,
    notBefore: new Date(Date.now() - DAY),
    notAfter: new Date(Date.now() + 365 * DAY),
  };
  const keys = await generateKeys();
  const root = await x509.X509CertificateGenerator.createSelfSigned({
    ...common,
    name: "CN=sandbox-ca",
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
      const names = hosts.map((value): x509.JsonGeneralName => ({ type: isIP(value) ? "ip" : "dns", value }));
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
