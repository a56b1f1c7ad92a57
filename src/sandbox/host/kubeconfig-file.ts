import { writeFile } from "node:fs/promises";
import { stringify } from "yaml";
import type { Authority, Identity } from "./certificates.js";

export interface Access {
  server: string;
  authority: Authority;
  user: Identity | { token: string };
}

/** Writes a self-contained kubeconfig that only its owner can read, and returns its path. */
export async function writeKubeconfig(path: string, { server, authority, user }: Access): Promise<string> {
  const name = "sandbox";
  const credentials =
    "token" in user ? user : { "client-certificate-data": btoa(user.certificate), "client-key-data": btoa(user.key) };
  const config = {
    apiVersion: "v1",
    kind: "Config",
    clusters: [{ name, cluster: { server, "certificate-authority-data": btoa(authority.certificate) } }],
    users: [{ name, user: credentials }],
    contexts: [{ name, context: { cluster: name, user: name } }],
    "current-context": name,
  };
  await writeFile(path, stringify(config, { lineWidth: 0 }), { mode: 0o600 });
  return path;
}
