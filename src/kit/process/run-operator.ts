import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { collectDefaultMetrics } from "prom-client";
import { type Client, collectionPath } from "../client/client.js";
import type { ApiRequest } from "../client/transport.js";
import { ConnectionError, isNotFound, isTransient, UserError } from "../core/errors.js";
import type { Logger } from "../core/log.js";
import { installedNamespace } from "../install/deployment.js";
import { type Operator, servesWebhooks } from "../runtime/definitions/operator.js";
import { runControllers } from "../runtime/manager.js";
import { Metrics } from "../runtime/metrics.js";
import { crdNameOf } from "../schema/crd.js";
import type { WebhookOptions, WebhookServer } from "../webhooks/serve.js";
import { Election } from "./election.js";
import { type BindAddress, type Routes, serve } from "./endpoints.js";

// On shutdown, running reconciles get FINISH_MS to end. Then requests that were already sent get DRAIN_MS.
const FINISH_MS = 1000;
const DRAIN_MS = 5000;

interface RunOptions {
  client: Client;
  log: Logger;
  signal: AbortSignal;
  /** By default the Lease is where the operator is installed, else in `<name>-system`, and lasts 15 seconds. */
  election?: false | { namespace?: string; durationSeconds?: number; holderPrefix?: string };
  /** Called with each other holder of the Lease that this process has to wait for. */
  onStandby?(holder: string): void;
  /** Watch namespaced kinds only here. The controllers then need no rights in other namespaces. */
  namespaces?: string[];
  /** The parsed settings of the whole operator. */
  config?: Record<string, unknown>;
  webhooks?: WebhookOptions;
  metricsAddress?: BindAddress | false;
  probeAddress?: BindAddress | false;
}

/**
 * Waits until this process is the leader, then runs the operator's controllers until `signal` aborts. Rejects if it
 * cannot start, or loses the Lease. Webhooks are served from before the election until after the Lease is handed over.
 * Close the client afterwards.
 */
export async function runOperator(operator: Operator, options: RunOptions): Promise<void> {
  const { log, signal, metricsAddress, probeAddress } = options;
  const metrics = new Metrics(operator.name);
  const { registry } = metrics;
  let state: "starting" | "running" | "stopping" = "starting";
  let webhooks: WebhookServer | undefined;
  // With webhooks, readiness must not wait for the caches: filling them may need a ready pod, to convert objects.
  const isReady = () => state !== "stopping" && !signal.aborted && (webhooks?.isReady() ?? state === "running");
  const probes: Routes = {
    "/healthz": () => ({ body: "ok\n" }),
    "/readyz": () => (isReady() ? { body: "ok\n" } : { code: 503, body: "starting or stopping\n" }),
  };
  const closers: (() => void)[] = [];
  try {
    if (probeAddress) closers.push(await serve(probeAddress, probes, log));
    if (metricsAddress) {
      collectDefaultMetrics({ register: registry });
      const scrape = async () => ({ contentType: registry.contentType, body: await registry.metrics() });
      closers.push(await serve(metricsAddress, { "/metrics": scrape }, log));
    }
    if (servesWebhooks(operator)) {
      const { serveWebhooks } = await import("../webhooks/serve.js");
      const { client, config, namespaces } = options;
      try {
        webhooks = await serveWebhooks(operator, {
          ...options.webhooks,
          client,
          log,
          signal,
          config,
          namespaces,
          registry,
        });
      } catch (error) {
        if (signal.aborted) return;
        throw error;
      }
    }
    // Check the CRDs first, so that a controller that cannot work does not take the Lease.
    await Promise.race([requireCrds(operator, options).catch(ignoreTransient), aborted(signal)]);
    await lead(operator, options, metrics, () => {
      if (state === "starting") state = "running";
    });
  } finally {
    state = "stopping";
    await webhooks?.close();
    for (const close of closers) close();
  }
}

async function lead(operator: Operator, options: RunOptions, metrics: Metrics, onReady: () => void): Promise<void> {
  const { log, namespaces, config, signal: interrupted } = options;
  let lastUnconfirmedWriteAt = -Infinity;
  function onReply({ method }: ApiRequest, code?: number): void {
    metrics.apiRequests.inc({ method, code: code ?? "none" });
    if (method !== "GET" && (code ?? 504) === 504) lastUnconfirmedWriteAt = performance.now();
  }
  const election = await electionFor(operator, options, options.client.fork({ onReply }));
  await election?.win(interrupted, (holder) => {
    onReady();
    options.onStandby?.(holder);
  });

  let stopped = false;
  function beforeSend(): void {
    if (stopped) throw new ConnectionError("The controller is stopping.");
    election?.assertLeading();
  }
  const client = options.client.fork({ onReply, beforeSend });
  const signal = election ? AbortSignal.any([interrupted, election.lost]) : interrupted;
  const { name, controllers } = operator;
  try {
    if (interrupted.aborted) return;
    const onStarted = (): void => {
      // Set only now, so that a leader that cannot fill its caches shows up as no leader.
      metrics.leader.set(1);
      onReady();
    };
    await Promise.race([
      runControllers({ name, client, log, controllers, namespaces, config, signal, metrics, onStarted }),
      aborted(signal).then(() => sleep(FINISH_MS, undefined, { ref: false })),
    ]);
    election?.lost.throwIfAborted();
  } finally {
    stopped = true;
    metrics.leader.set(0);
    // Release the Lease only if no write can be in flight. It could land after the next leader has filled its caches.
    const drained = election && !election.lost.aborted && (await drain(client));
    await election?.resign({ release: drained === true && performance.now() - lastUnconfirmedWriteAt > DRAIN_MS });
  }
}

async function electionFor(operator: Operator, { election = {}, log }: RunOptions, client: Client) {
  if (!election) return undefined;
  const { namespace = await installedNamespace(client, operator), durationSeconds = 15, holderPrefix } = election;
  return new Election(client, { lease: { name: operator.name, namespace }, durationSeconds, holderPrefix }, log);
}

function drain(client: Client): Promise<boolean> {
  return Promise.race([client.settled().then(() => true), sleep(DRAIN_MS, false, { ref: false })]);
}

async function aborted(signal: AbortSignal): Promise<void> {
  if (!signal.aborted) await once(signal, "abort");
}

function ignoreTransient(error: unknown): void {
  if (!isTransient(error)) throw error;
}

/** Throws, naming the CRD, unless the cluster serves each of the operator's kinds. Needs no right to read CRDs. */
async function requireCrds(operator: Operator, { client, namespaces }: RunOptions): Promise<void> {
  for (const resource of operator.resources) {
    const path = collectionPath(resource, namespaces?.[0]);
    await client.request({ method: "GET", path, query: { limit: "1" } }).catch((error) => {
      if (!isNotFound(error)) throw error;
      throw new UserError(
        `The CRD ${crdNameOf(resource)} is not installed in context ${client.context}.\n` +
          `Run \`${operator.name} install --crds-only\` first.`,
      );
    });
  }
}
