import { existsSync } from "node:fs";
import type { Agent, OutgoingHttpHeaders } from "node:http";
import { messageOf, UserError } from "../../core/errors.js";
import { createAgent } from "./agent.js";
import { type PluginCredential, runExecPlugin } from "./exec-plugin.js";
import { type Cluster, dataOrFile, type User } from "./kubeconfig-file.js";

const REFRESH_MS = 30_000;

/** Turns a kubeconfig into headers and a kept-alive agent, and keeps both current as tokens and certificates rotate. */
export class Credentials {
  #issued?: PluginCredential;
  #access?: Promise<{ agent: Agent; headers: OutgoingHttpHeaders }>;
  #expiresAt = 0;
  #pool?: { agent: Agent; identity: string };

  constructor(
    private readonly server: URL,
    readonly cluster: Cluster = {},
    private readonly entry: { file?: string; name?: string; user?: User } = {},
  ) {}

  current(): Promise<{ agent: Agent; headers: OutgoingHttpHeaders }> {
    if (this.#access && Date.now() < this.#expiresAt) return this.#access;
    // However long a plugin takes, only one runs.
    this.#expiresAt = Number.POSITIVE_INFINITY;
    this.#access = this.#compute().catch((error) => {
      this.#expiresAt = 0;
      if (error instanceof UserError) throw error;
      throw new UserError(`Cannot get credentials: ${messageOf(error).trim()}\nCheck the kubeconfig, or log in again.`);
    });
    return this.#access;
  }

  /** Drops every cached token, after the server has refused one. */
  forget(): void {
    if (this.#expiresAt === Number.POSITIVE_INFINITY) return;
    this.#issued = undefined;
    this.#access = undefined;
  }

  close(): void {
    this.#pool?.agent.destroy();
  }

  async #compute() {
    // Like kubectl, send no credentials in the clear.
    const secure = this.server.protocol === "https:";
    const cluster: Cluster = secure ? this.cluster : {};
    const user: User = (secure && this.entry.user) || {};
    const ca = dataOrFile(cluster["certificate-authority-data"], cluster["certificate-authority"]);
    let cert = dataOrFile(user["client-certificate-data"], user["client-certificate"]);
    let key = cert && dataOrFile(user["client-key-data"], user["client-key"]);
    let token = tokenOf(user);
    const basic = user.username && `Basic ${Buffer.from(`${user.username}:${user.password ?? ""}`).toString("base64")}`;
    if (user["auth-provider"] && !token && !basic) token = await (await import("./oidc.js")).idTokenOf(this.entry);
    if (user.exec && !token && !basic && !cert) {
      if (!this.#issued || Date.now() >= this.#issued.validUntil) {
        this.#issued = await runExecPlugin(user.exec, this.cluster, ca);
      }
      ({ token, clientCertificateData: cert, clientKeyData: key } = this.#issued);
    }
    const identity = [ca, cert, key].join();
    if (this.#pool?.identity !== identity) {
      const { "proxy-url": proxy, "tls-server-name": name, "insecure-skip-tls-verify": insecure } = this.cluster;
      this.#pool = { agent: await createAgent(this.server, { ca, cert, key, proxy, name, insecure }), identity };
    }
    this.#expiresAt = Math.min(Date.now() + REFRESH_MS, this.#issued?.validUntil ?? Number.POSITIVE_INFINITY);
    return { agent: this.#pool.agent, headers: headersFor(token ? `Bearer ${token.trim()}` : basic, this.entry.user) };
  }
}

/** A token file wins over a token. A missing file is an error only if there is no token to use instead. */
function tokenOf(user: User): string | undefined {
  const file = user.tokenFile || user["token-file"];
  if (!file || (user.token && !existsSync(file))) return user.token;
  return dataOrFile(undefined, file) || user.token;
}

function headersFor(authorization: string | undefined, user: User = {}): OutgoingHttpHeaders {
  const headers: OutgoingHttpHeaders = authorization ? { Authorization: authorization } : {};
  const extra = Object.entries(user["as-user-extra"] ?? {}).map(([key, all]) => [
    `Extra-${encodeURIComponent(key)}`,
    all,
  ]);
  const impersonation = { User: user.as, Uid: user["as-uid"], Group: user["as-groups"], ...Object.fromEntries(extra) };
  for (const [name, value] of Object.entries<string | string[] | undefined>(impersonation)) {
    // Node.js writes headers as Latin-1, and the server reads UTF-8.
    if (value?.length)
      headers[`Impersonate-${name}`] = [value].flat().map((each) => Buffer.from(each).toString("latin1"));
  }
  return headers;
}
