import type { Client } from "../client/client.js";
import type { Logger } from "../core/log.js";
import type { Operator } from "../runtime/operator.js";

export interface WebhookOptions {
  /** Where to listen. Port 0 takes a free one. Default: port 9443, on every interface in a pod and else on loopback. */
  address?: { host?: string; port: number };
  /**
   * Outside a pod: how the API server reaches this process. Default: `https://127.0.0.1:PORT`, if the API server is on
   * loopback.
   */
  url?: string;
}

export interface ServeOptions extends WebhookOptions {
  client: Client;
  log: Logger;
  /** Cancels the start. */
  signal: AbortSignal;
  config?: Record<string, unknown>;
}

/** Serves the operator's webhooks and conversions. Outside a pod, it resolves only once the API server calls them. */
export async function serveWebhooks(_operator: Operator, _options: ServeOptions): Promise<{ close(): Promise<void> }> {
  throw new Error("TODO");
}
