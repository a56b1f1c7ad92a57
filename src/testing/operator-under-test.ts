import { setTimeout as sleep } from "node:timers/promises";
import { pino } from "pino";
import { Registry } from "prom-client";
import { connect } from "../kit/client/kubeconfig.js";
import { isForbidden } from "../kit/core/errors.js";
import { type Operator, servesWebhooks } from "../kit/runtime/definitions/operator.js";
import { runControllers } from "../kit/runtime/manager.js";
import { Metrics } from "../kit/runtime/metrics.js";
import { LOOPBACK } from "../sandbox/host/network.js";

const POLL_MS = 20;
// A new role takes effect only after a moment, so a 403 is retried for this long.
const ROLE_TIMEOUT_MS = 5000;
const IDLE_TIMEOUT_MS = 30_000;

interface Settings {
  /** Already parsed. */
  config?: Record<string, unknown>;
  namespaces?: string[];
  /** Default: a free one. */
  webhookPort?: number;
}

/** Runs an operator's webhooks and controllers in this process, and notes what they write and how they fail. */
export class OperatorUnderTest {
  readonly writes: string[] = [];
  readonly errors: string[] = [];
  readonly #log = pino({ level: "error" }, { write: (line) => this.#noteError(line) });
  readonly #webhookMetrics = new Registry();
  #metrics?: Metrics;
  #stopControllers = async (): Promise<void> => {};
  #stopWebhooks = async (): Promise<void> => {};

  constructor(
    private readonly operator: Operator,
    private readonly kubeconfig: string,
    private readonly settings: Settings = {},
  ) {}

  /** Resolves once the API server calls the webhooks and the caches are full. */
  async start(): Promise<void> {
    // Webhooks go first, since filling a cache may need a conversion.
    if (servesWebhooks(this.operator)) await onceAllowed(() => this.#startWebhooks());
    await onceAllowed(() => this.#startControllers());
  }

  async stop(): Promise<void> {
    await this.#stopControllers();
    await this.#stopWebhooks();
  }

  /** The webhooks keep serving, as another replica's would. */
  async reconcileAll(): Promise<void> {
    await this.#stopControllers();
    const isIdle = await onceAllowed(() => this.#startControllers());
    for (const deadline = Date.now() + IDLE_TIMEOUT_MS; !isIdle(); await sleep(POLL_MS)) {
      if (Date.now() > deadline)
        throw new Error(`The operator does not come to rest. Its last write: ${this.writes.at(-1)}`);
    }
  }

  async metrics(): Promise<string> {
    return Registry.merge([this.#webhookMetrics, ...(this.#metrics ? [this.#metrics.registry] : [])]).metrics();
  }

  async #startWebhooks(): Promise<void> {
    const { serveWebhooks } = await import("../kit/webhooks/serve.js");
    const { config, namespaces, webhookPort: port = 0 } = this.settings;
    const registry = this.#webhookMetrics;
    // A start that was refused has left its metrics behind.
    registry.clear();
    const client = connect({ kubeconfig: this.kubeconfig });
    try {
      const { signal } = new AbortController();
      const options = {
        client,
        log: this.#log,
        signal,
        config,
        namespaces,
        registry,
        address: { host: LOOPBACK, port },
      };
      const server = await serveWebhooks(this.operator, options);
      this.#stopWebhooks = () => server.close().finally(() => client.close());
    } catch (error) {
      client.close();
      throw error;
    }
  }

  /** Resolves once the caches are full, with a function that tells whether no reconcile is due. */
  #startControllers(): Promise<() => boolean> {
    const { name, controllers } = this.operator;
    const { config, namespaces } = this.settings;
    const connection = connect({ kubeconfig: this.kubeconfig });
    // A new registry, since each start registers the controllers' own metrics again.
    const metrics = new Metrics(name);
    this.#metrics = metrics;
    metrics.leader.set(1);
    const client = connection.fork({
      onReply: ({ method, path }, code) => {
        metrics.apiRequests.inc({ method, code: code ?? "none" });
        if (method !== "GET") this.writes.push(`${method} ${path}`);
      },
    });
    const stopping = new AbortController();
    const options = { name, client, log: this.#log, controllers, config, namespaces, metrics, signal: stopping.signal };
    return new Promise((onStarted, reject) => {
      const ended = runControllers({ ...options, onStarted })
        .catch(reject)
        .finally(() => connection.close());
      this.#stopControllers = () => {
        stopping.abort();
        return ended;
      };
    });
  }

  #noteError(line: string): void {
    const { err, msg, kind, object } = JSON.parse(line);
    this.errors.push(err?.message ?? msg);
    // Print the error, or a test that waits for this reconcile would time out without saying why.
    console.error(`${this.operator.name}: ${[kind, object, msg].filter(Boolean).join(" ")}: ${this.errors.at(-1)}`);
  }
}

async function onceAllowed<T>(start: () => Promise<T>): Promise<T> {
  for (const deadline = Date.now() + ROLE_TIMEOUT_MS; ; await sleep(POLL_MS)) {
    try {
      return await start();
    } catch (error) {
      const refused = isForbidden(error) || (error instanceof Error && isForbidden(error.cause));
      if (!refused || Date.now() > deadline) throw error;
    }
  }
}
