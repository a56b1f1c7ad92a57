import { once } from "node:events";
import { isIPv6 } from "node:net";
import { Gauge, type Registry } from "prom-client";
import type { Client } from "../client/client.js";
import { hostOf } from "../client/connection/proxy-choice.js";
import { IN_CLUSTER_CONTEXT } from "../client/kubeconfig.js";
import { messageOf, UserError } from "../core/errors.js";
import type { Logger } from "../core/log.js";
import { admissionRoutesOf, CONVERSION_PATH, WEBHOOK_PORT } from "../install/webhooks.js";
import type { Operator } from "../runtime/definitions/operator.js";
import { metricPrefixOf } from "../runtime/metrics.js";
import { admit } from "./admission.js";
import { CertificateKeeper } from "./certificate-keeper.js";
import { issueCertificate } from "./certificate-secret.js";
import { convert } from "./conversion.js";
import { Redirect, refuseIfInstalled } from "./redirect.js";
import { ReviewServer } from "./review-server.js";

const LOOPBACK = "127.0.0.1";
// An admission review holds two objects of up to 3 MiB. A conversion review may hold a whole list.
const LARGEST_ADMISSION_MIB = 16;
const LARGEST_CONVERSION_MIB = 64;
// A pod has 30 s to stop. The Lease takes up to 6 of them.
const POD_TIMES = { settleMs: 5000, retireMs: 600_000, quietMs: 5000, longestMs: 15_000 };

export interface WebhookOptions {
  /** Where to listen. Port 0 takes a free one. Default: port 9443, on every interface in a pod and else on loopback. */
  address?: { host?: string; port: number };
  /**
   * Outside a pod: how the API server reaches this process. Default: `https://127.0.0.1:PORT`, if the API server is on
   * loopback.
   */
  url?: string;
}

interface ServeOptions extends WebhookOptions {
  client: Client;
  log: Logger;
  /** Cancels the start. */
  signal: AbortSignal;
  config?: Record<string, unknown>;
  /** Outside a pod: admit only objects in these. In a pod, the installed configurations decide. */
  namespaces?: string[];
  registry?: Registry;
  /** For tests of what a pod does. */
  times?: Partial<typeof POD_TIMES>;
}

export interface WebhookServer {
  port: number;
  /** Whether it serves with a certificate that the API server trusts. */
  isReady(): boolean;
  /** Resolves once the API server has stopped calling, and the port is closed. The client must be open until then. */
  close(): Promise<void>;
}

/**
 * Serves the operator's webhooks and conversions. In a pod, it shares a certificate with the other replicas, and
 * resolves once that is trusted. Elsewhere, it points the API server at this process, and resolves once it is called.
 * Closing then removes the webhooks, and leaves only the stored version of each kind served.
 */
export async function serveWebhooks(operator: Operator, options: ServeOptions): Promise<WebhookServer> {
  const { client, log, registry, url } = options;
  const { versions = [] } = operator;
  const server = new ReviewServer(operator.name, log, registry);
  for (const route of admissionRoutesOf(operator)) {
    server.routes.set(route.path, { largestMiB: LARGEST_ADMISSION_MIB, answer: (body) => admit(route, body, options) });
  }
  if (versions.length > 0) {
    const answer = (body: unknown) => convert(versions, body, log);
    server.routes.set(CONVERSION_PATH, { largestMiB: LARGEST_CONVERSION_MIB, answer });
  }
  options.signal.throwIfAborted();
  const isInPod = client.context === IN_CLUSTER_CONTEXT && url === undefined;
  return isInPod ? serveInPod(operator, server, options) : serveOutside(operator, server, options);
}

async function serveInPod(operator: Operator, server: ReviewServer, options: ServeOptions): Promise<WebhookServer> {
  const { client, log, signal, registry, address = { port: WEBHOOK_PORT } } = options;
  const times = { ...POD_TIMES, ...options.times };
  const expiry = new Gauge({
    name: `${metricPrefixOf(operator.name)}_webhook_certificate_expiry_timestamp_seconds`,
    help: "When the certificate that this process serves expires.",
    registers: registry ? [registry] : [],
  });
  const { port } = await server.listen(address);
  const [serving, stopped] = [new AbortController(), new AbortController()];
  const keeper = new CertificateKeeper(operator, {
    ...times,
    client,
    log,
    namespace: client.namespace,
    serveWith(certificate) {
      server.useCertificate(certificate);
      expiry.set(certificate.expiresAt / 1000);
      serving.abort();
    },
  });
  void keeper.run(stopped.signal);
  try {
    await once(serving.signal, "abort", { signal });
  } catch (error) {
    stopped.abort();
    await server.close();
    throw error;
  }
  return {
    port,
    isReady: () => keeper.isTrusted(),
    async close() {
      await server.drain(times);
      stopped.abort();
      await server.close();
    },
  };
}

async function serveOutside(operator: Operator, server: ReviewServer, options: ServeOptions): Promise<WebhookServer> {
  const { client, log, address } = options;
  const given = options.url === undefined ? undefined : parseUrl(options.url);
  await refuseIfInstalled(client, operator);
  if (!given && !/^(localhost|127(\.\d+){3}|\[::1\])$/.test(new URL(client.server).hostname)) {
    throw new UserError(
      `The API server at ${client.server} must be able to call this process, for its webhooks.\n` +
        "Give --webhook-url https://HOST:9443 and --webhook-bind-address :9443, or run the operator in the cluster.",
    );
  }
  const host = address?.host ?? (address && given ? undefined : LOOPBACK);
  const bound = await server.listen({ host, port: address?.port ?? WEBHOOK_PORT });
  const ownHost = ["0.0.0.0", "::"].includes(bound.address) ? LOOPBACK : bound.address;
  const url = given ?? new URL(`https://${isIPv6(ownHost) ? `[${ownHost}]` : ownHost}:${bound.port}`);
  const certificate = await issueCertificate(hostOf(url));
  server.useCertificate(certificate);

  const redirect = new Redirect(operator, { url: url.origin, authority: certificate.authority }, options);
  async function close(): Promise<void> {
    await redirect.end().catch((error) => {
      log.warn({ error: messageOf(error) }, "cannot remove the webhooks; run the controller, install or uninstall");
    });
    await server.close();
  }
  try {
    await redirect.begin(server);
  } catch (error) {
    await close();
    throw error;
  }
  log.info({ url: url.origin }, "the API server calls the webhooks");
  return { port: bound.port, isReady: () => true, close };
}

function parseUrl(text: string): URL {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (url?.protocol === "https:" && url.href === `${url.origin}/`) return url;
  throw new UserError(`"${text}" cannot be the webhooks' URL. Give https://HOST:PORT, with no path.`);
}
