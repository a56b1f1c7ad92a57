import { existsSync } from "node:fs";
import { isIPv6 } from "node:net";
import { homedir } from "node:os";
import { delimiter, join } from "node:path";
import { UserError } from "../core/errors.js";
import { Client } from "./client.js";
import { Credentials } from "./connection/credentials.js";
import { dataOrFile, readKubeconfig } from "./connection/kubeconfig-file.js";
import { Transport, type TransportOptions } from "./transport.js";

/** The `context` of a client that uses its pod's service account. */
export const IN_CLUSTER_CONTEXT = "inClusterContext";
const SERVICE_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount";

export type ConnectOptions = TransportOptions & { kubeconfig?: string; context?: string; namespace?: string };

/** Makes a client for the cluster that kubectl would use, else for the one this pod runs in. Sends nothing yet. */
export function connect(options: ConnectOptions = {}): Client {
  const { server, context, namespace, credentials } = findConnection(options);
  return new Client(new Transport(server, credentials, options), context, options.namespace || namespace);
}

export function findConnection(options: ConnectOptions) {
  const listed = process.env.KUBECONFIG?.split(delimiter).filter(Boolean) ?? [];
  const candidates = listed.length > 0 ? listed : [join(homedir(), ".kube", "config")];
  const files = options.kubeconfig ? [options.kubeconfig] : candidates.filter((file) => existsSync(file));
  // Lookups take the first entry of a name, so the earliest file wins, as it does for kubectl.
  const parts = files.map((file) => ({ file, ...readKubeconfig(file) }));
  const name = options.context ?? parts.find((part) => part["current-context"])?.["current-context"];
  const pod = podConnection();
  if (pod && (name === undefined || (name === pod.context && files.length === 0))) return pod;
  if (files.length === 0) {
    throw new UserError(`There is no kubeconfig at ${candidates.join(" or ")}. Set KUBECONFIG or pass --kubeconfig.`);
  }
  const contexts = parts.flatMap((part) => part.contexts);
  const context = contexts.find((each) => each.name === name)?.context;
  if (!name || !context) {
    const problem = name ? `The kubeconfig has no context "${name}"` : "The kubeconfig has no current context";
    const known = contexts.map((each) => each.name).join(", ") || "none";
    throw new UserError(`${problem}. Choose one with --context (it has: ${known}).`);
  }
  const cluster = parts.flatMap((part) => part.clusters).find((each) => each.name === context.cluster)?.cluster;
  const users = parts.flatMap(({ file, users }) => users.map((entry) => ({ file, ...entry })));
  const user = users.find((each) => each.name === context.user);
  const address = cluster?.server?.includes("://") ? cluster.server : `http://${cluster?.server ?? ""}`;
  if (!cluster || (context.user && !user && /^https:/i.test(address))) {
    const missing = cluster ? `user "${context.user}"` : `cluster "${context.cluster ?? ""}"`;
    throw new UserError(`The context "${name}" names the ${missing}, which the kubeconfig lacks. Add it there.`);
  }
  if (!/^https?:/i.test(address) || !URL.canParse(address)) {
    throw new UserError(
      `The server "${cluster.server ?? ""}" of context "${name}" is not an https:// URL. Correct it.`,
    );
  }
  const server = address.replace(/\/*([?#].*)?$/, "");
  const namespace = context.namespace?.trim() || pod?.namespace || "default";
  return { server, context: name, namespace, credentials: new Credentials(new URL(server), cluster, user) };
}

function podConnection() {
  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port, POD_NAMESPACE } = process.env;
  const mounted = (name: string) => [join(SERVICE_ACCOUNT, name)].find((path) => existsSync(path));
  const tokenFile = mounted("token");
  if (!host || !port) return undefined;
  // A `kubectl proxy` sidecar speaks plain HTTP, and has the credentials itself.
  const isSidecar = ["localhost", "127.0.0.1", "::1"].includes(host) && ["80", "8001", "8080"].includes(port);
  if (!tokenFile && !isSidecar) return undefined;
  const server = `${isSidecar ? "http" : "https"}://${isIPv6(host) ? `[${host}]` : host}:${port}`;
  const namespace = POD_NAMESPACE || dataOrFile(undefined, mounted("namespace"))?.trim() || "default";
  const cluster = { "certificate-authority": mounted("ca.crt") };
  const credentials = new Credentials(new URL(server), cluster, { user: { tokenFile } });
  return { server, context: IN_CLUSTER_CONTEXT, namespace, credentials };
}
