import { existsSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { basename, delimiter, dirname, join, resolve } from "node:path";
import type { Cluster, User } from "@kubernetes/client-node";
// The package's index would also load its WebSocket, tar and metrics code.
import { KubeConfig } from "@kubernetes/client-node/dist/config.js";
import { parse } from "yaml";
import { messageOf, UserError } from "../core/errors.js";
import { Client } from "./client.js";
import { Credentials, type Login } from "./credentials.js";
import { runExecPlugin } from "./exec-plugin.js";
import { Transport } from "./transport.js";

// To ignore these would be to act with other rights than the kubeconfig asks for.
const UNSUPPORTED_USER_FIELDS = ["as-groups", "as-uid", "as-user-extra"] as const;

/** The parts of a kubeconfig that the library drops. */
interface Document {
  users?: {
    user?: { tokenFile?: string } & Partial<Record<(typeof UNSUPPORTED_USER_FIELDS)[number], object | string>>;
  }[];
  clusters?: { cluster?: { extensions?: { name: string; extension: unknown }[] } }[];
}

export interface ConnectOptions {
  kubeconfig?: string;
  context?: string;
  namespace?: string;
}

export interface Connection {
  server: string;
  context: string;
  namespace: string;
  credentials: Credentials;
}

/** Makes a client for the cluster that kubectl would use, else for the one this pod runs in. Sends nothing yet. */
export function connect(options: ConnectOptions = {}): Client {
  const { server, context, namespace, credentials } = findConnection(options);
  return new Client(new Transport(server, credentials), context, options.namespace || namespace);
}

export function findConnection(options: ConnectOptions): Connection {
  const config = load(options.kubeconfig);
  const name = options.context ?? config.currentContext;
  const context = config.getContextObject(name);
  if (!context) {
    const problem = name ? `The kubeconfig has no context "${name}"` : "The kubeconfig has no current context";
    const known = config.contexts.map((each) => each.name).join(", ") || "none";
    throw new UserError(`${problem}. Choose one with --context (it has: ${known}).`);
  }
  const cluster = config.getCluster(context.cluster);
  const user = context.user ? config.getUser(context.user) : undefined;
  if (!cluster || user === null) {
    const missing = cluster ? `user "${context.user}"` : `cluster "${context.cluster}"`;
    throw new UserError(`The context "${name}" names the ${missing}, which the kubeconfig lacks. Add it there.`);
  }
  if (!/^https?:\/\//.test(cluster.server) || !URL.canParse(cluster.server)) {
    throw new UserError(`The server "${cluster.server}" of context "${name}" is not an https:// URL. Correct it.`);
  }
  if (user && "unsupported" in user && user.unsupported) {
    throw new UserError(
      `The kubeconfig's user "${user.name}" sets ${user.unsupported}, which is not supported.\n` +
        "Impersonate with `as` alone, or choose another --context.",
    );
  }
  const credentials = new Credentials(() => logIn(cluster, user));
  return { server: cluster.server, context: name, namespace: context.namespace?.trim() || "default", credentials };
}

async function logIn(cluster: Cluster, user: User | undefined): Promise<Login> {
  // Like kubectl, send no credentials in the clear. The library accepts plain HTTP only with skipTLSVerify.
  const plain = cluster.server.startsWith("http:");
  const { exec, ...own }: User = user && !plain ? user : { name: "anonymous" };
  const hasCredential = own.token || own.authProvider || own.username || own.certData || own.certFile;
  const issued = exec && !hasCredential ? await runExecPlugin(exec, cluster) : undefined;
  const config = new KubeConfig();
  config.loadFromClusterAndUser(
    { ...cluster, skipTLSVerify: plain || cluster.skipTLSVerify },
    {
      ...own,
      ...(issued && {
        token: issued.token,
        certData: issued.clientCertificateData && btoa(issued.clientCertificateData),
        keyData: issued.clientKeyData && btoa(issued.clientKeyData),
      }),
    },
  );
  return { config, validUntil: Date.parse(issued?.expirationTimestamp ?? "") || Number.POSITIVE_INFINITY };
}

function load(explicit: string | undefined): KubeConfig {
  const listed = process.env.KUBECONFIG?.split(delimiter).filter(Boolean) ?? [];
  const candidates = listed.length > 0 ? listed : [join(homedir(), ".kube", "config")];
  const files = explicit ? [explicit] : candidates.filter((file) => existsSync(file));
  const config = new KubeConfig();
  if (files.length > 0) {
    // Lookups take the first entry of a name, so the earliest file wins, as it does for kubectl.
    for (const part of files.map(read)) {
      config.clusters.push(...part.clusters);
      config.users.push(...part.users);
      config.contexts.push(...part.contexts);
      config.currentContext ||= part.currentContext;
    }
  } else if (process.env.KUBERNETES_SERVICE_HOST) {
    config.loadFromCluster();
  } else {
    throw new UserError(`There is no kubeconfig at ${candidates.join(" or ")}. Set KUBECONFIG or pass --kubeconfig.`);
  }
  return config;
}

function read(file: string): KubeConfig {
  const config = new KubeConfig();
  const directory = dirname(resolve(file));
  try {
    const document: Document = parse(readFileSync(file, "utf8"), { prettyErrors: false, merge: true }) ?? {};
    if (typeof document !== "object") throw new Error("it is not a YAML mapping");
    config.loadFromString(JSON.stringify(document));
    config.makePathsAbsolute(directory);
    config.clusters = config.clusters.map((cluster, position) => {
      const extensions = document.clusters?.[position]?.cluster?.extensions;
      const pluginConfig = extensions?.find(({ name }) => name === "client.authentication.k8s.io/exec")?.extension;
      return { ...cluster, pluginConfig };
    });
    // The library ignores tokenFile, and looks for a plugin's relative path in the working directory.
    config.users = config.users.map((known, position) => {
      const { tokenFile, ...fields } = document.users?.[position]?.user ?? {};
      const unsupported = UNSUPPORTED_USER_FIELDS.find((field) => Object.keys(fields[field] ?? {}).length > 0);
      const user = { ...known, unsupported };
      if (tokenFile) {
        return { ...user, token: undefined, authProvider: { config: { tokenFile: resolve(directory, tokenFile) } } };
      }
      const command: string | undefined = user.exec?.command;
      if (!command || command === basename(command)) return user;
      return { ...user, exec: { ...user.exec, command: resolve(directory, command) } };
    });
  } catch (error) {
    throw new UserError(`Cannot read the kubeconfig ${file}: ${messageOf(error)}. Correct it, or name another.`);
  }
  return config;
}
