import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import http, { type Agent, type IncomingMessage } from "node:http";
import https from "node:https";
import { isIP } from "node:net";
import { delimiter, join } from "node:path";
import tls from "node:tls";
import { hostOf, proxyFor } from "./proxy-choice.js";

// Below the idle limits of the API server and of common load balancers, so that this side closes first.
const IDLE_SOCKET_MS = 30_000;
const MOST_REDIRECTS = 10;

// Where Linux distributions keep the authorities that they trust.
const SYSTEM_BUNDLES = [
  "/etc/ssl/certs/ca-certificates.crt",
  "/etc/pki/tls/certs/ca-bundle.crt",
  "/etc/ssl/ca-bundle.pem",
  "/etc/ssl/cert.pem",
];
const SYSTEM_FOLDERS = ["/etc/ssl/certs", "/etc/pki/tls/certs"];

interface Route {
  /** The authorities to trust, in PEM. By default, those that the system trusts. */
  ca?: string;
  cert?: string;
  key?: string;
  /** The name that the server's certificate must have, if not that of the URL. */
  name?: string;
  insecure?: boolean;
  /** Takes the place of the proxy that the environment names. */
  proxy?: string;
}

/** An agent that reaches `url` as kubectl would: through the same proxy, and trusting the same authorities. */
export async function createAgent(url: URL, route: Route): Promise<Agent> {
  const { ca, cert, key, insecure } = route;
  const name = route.name || hostOf(url);
  const secure = url.protocol === "https:";
  // Without allowPartialTrustChain, OpenSSL trusts an intermediate authority only together with its root.
  const trusting = (ca?: string | string[]) => ({
    secureContext: tls.createSecureContext({ ca, cert, key, allowPartialTrustChain: true }),
    ...(insecure && { rejectUnauthorized: false }),
  });
  const options: https.AgentOptions = {
    keepAlive: true,
    timeout: IDLE_SOCKET_MS,
    ...(secure && {
      ...trusting(ca || insecure ? ca : systemAuthorities()),
      servername: isIP(name) ? "" : name,
      // Given an IP address, Node.js would check the wrong name: in a tunnel, that of the proxy.
      checkServerIdentity: (_, certificate) => tls.checkServerIdentity(name, certificate),
    }),
  };
  const proxy = proxyFor(url, route.proxy);
  if (!proxy) return new (secure ? https : http).Agent(options);
  const toProxy = proxy.protocol === "https:" ? trusting([...(ca ? [ca] : []), ...systemAuthorities()]) : {};
  const { createProxyAgent } = await import("./proxy-agent.js");
  return createProxyAgent(proxy, { secure, toProxy, toServer: options });
}

/** Those that Go programs such as kubectl trust, and those that Node.js does. */
function systemAuthorities(): string[] {
  const { SSL_CERT_FILE, SSL_CERT_DIR, NODE_EXTRA_CA_CERTS = "" } = process.env;
  const folders = SSL_CERT_DIR ? SSL_CERT_DIR.split(delimiter) : SYSTEM_FOLDERS;
  const files = [
    ...(SSL_CERT_FILE ? [SSL_CERT_FILE] : SYSTEM_BUNDLES),
    ...folders.flatMap((folder) => ifReadable(() => readdirSync(folder).map((name) => join(folder, name)))),
    NODE_EXTRA_CA_CERTS,
  ];
  // From Node.js 22.15 on, this reads the keychain of macOS and the certificate store of Windows.
  const { getCACertificates } = tls as { getCACertificates?(type: "system"): string[] };
  const all = [
    ...tls.rootCertificates,
    ...(getCACertificates?.("system") ?? []),
    ...files.flatMap((file) =>
      ifReadable(() => readFileSync(file, "utf8").match(/-+BEGIN CERT[^-]+-+[^-]+-+END[^-]+-+/g) ?? []),
    ),
  ];
  // Most are listed several times, and each is slow to parse.
  return [...new Map(all.map((pem) => [pem.replace(/\s/g, ""), pem])).values()];
}

function ifReadable(read: () => string[]): string[] {
  try {
    return read();
  } catch {
    return [];
  }
}

export interface Fetch {
  /** Makes the request a POST. */
  form?: Record<string, string>;
  /** `user:password`, for basic authentication. */
  auth?: string;
  ca?: string;
  signal?: AbortSignal;
}

/** One request to a server other than the API server. Unlike `fetch`, it heeds proxies and the system's authorities. */
export async function fetchUrl(address: string, { form, auth, ca, signal }: Fetch = {}): Promise<IncomingMessage> {
  let url = new URL(address);
  for (let redirects = 0; redirects <= MOST_REDIRECTS; redirects++) {
    const agent = await createAgent(url, { ca });
    const headers = { "User-Agent": "node", ...(form && { "Content-Type": "application/x-www-form-urlencoded" }) };
    const options = { method: form ? "POST" : "GET", agent, headers, signal, ...(auth && { auth }) };
    const request = (url.protocol === "https:" ? https : http).request(url, options);
    request.setTimeout(IDLE_SOCKET_MS, () => request.destroy(new Error("timed out")));
    // An error after the headers also reaches the response, whose reader reports it.
    request.on("close", () => agent.destroy()).on("error", () => {});
    request.end(form && String(new URLSearchParams(form)));
    const [response] = (await once(request, "response", { signal })) as [IncomingMessage];
    const { location } = response.headers;
    if (form || !location || ![301, 302, 303, 307, 308].includes(response.statusCode ?? 0)) return response;
    response.destroy();
    const next = new URL(location, url);
    if (url.protocol === "https:" && next.protocol !== "https:") {
      throw new Error(`${url.origin} redirects to ${next.origin}, which is not an https:// URL`);
    }
    url = next;
  }
  throw new Error("too many redirects");
}
