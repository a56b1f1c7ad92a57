import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { request as forward } from "node:https";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { findConnection } from "../../src/kit/client/kubeconfig.js";

export interface ProxiedRequest {
  method: string;
  path: string;
  query: URLSearchParams;
  watch: boolean;
  body: string;
  /** The API server's answer, once there is one, even if the client never got it. */
  status?: number;
}

/**
 * A number refuses with that code, in plain text. "drop-reply" forwards and then hangs up, "drop-request" only hangs
 * up, and "silence" does neither. `lateByMs` hangs up, and forwards after that time.
 */
export type Fault = number | "drop-reply" | "drop-request" | "silence" | { lateByMs: number };
export type Match = (request: ProxiedRequest) => boolean;
type Rule = (request: ProxiedRequest) => Fault | undefined | Promise<Fault | undefined>;

export type FaultProxy = Awaited<ReturnType<typeof startFaultProxy>>;

/** A loopback proxy that reaches the API server as the given kubeconfig's user, and misbehaves on request. */
export async function startFaultProxy(upstreamKubeconfig: string) {
  const upstream = findConnection({ kubeconfig: upstreamKubeconfig });
  // The proxy adds credentials, so it serves only those who have read this path from its kubeconfig.
  const prefix = `/${randomUUID()}`;
  const requests: ProxiedRequest[] = [];
  const rules = new Set<Rule>();
  const holds = new Set<Match>();
  const watches = new Map<ProxiedRequest, { flush(): void; cut(): void }>();

  async function handle(incoming: IncomingMessage, outgoing: ServerResponse) {
    if (!incoming.url?.startsWith(`${prefix}/`)) return void outgoing.writeHead(404).end();
    const url = new URL(upstream.server + incoming.url.slice(prefix.length));
    const body = await buffer(incoming);
    const request: ProxiedRequest = {
      method: incoming.method ?? "GET",
      path: url.pathname,
      query: url.searchParams,
      watch: url.searchParams.get("watch") === "true",
      body: body.toString(),
    };
    requests.push(request);
    let fault: Fault | undefined;
    for (const rule of [...rules]) fault ??= await rule(request);
    if (fault === "silence") return;
    if (fault === "drop-request") return void outgoing.destroy();
    if (typeof fault === "number") {
      outgoing.writeHead(fault, { "Content-Type": "text/plain", ...(fault === 429 && { "Retry-After": "1" }) });
      return void outgoing.end("Refused by the fault proxy.\n");
    }
    if (typeof fault === "object") {
      outgoing.destroy();
      await sleep(fault.lateByMs);
    }

    const { agent, headers } = await upstream.credentials.current();
    const onward = forward(url, {
      method: request.method,
      agent,
      headers: { ...incoming.headers, ...headers, host: url.host },
    });
    onward.on("error", () => outgoing.destroy());
    const [reply] = (await once(onward.end(body), "response")) as [IncomingMessage];
    request.status = reply.statusCode;
    if (fault === "drop-reply" || outgoing.destroyed) {
      reply.destroy();
      outgoing.destroy();
    } else {
      relay(request, reply, outgoing);
    }
  }

  function relay(request: ProxiedRequest, reply: IncomingMessage, outgoing: ServerResponse) {
    const backlog: Buffer[] = [];
    const flush = () => {
      if (request.watch && [...holds].some((match) => match(request))) return;
      for (const chunk of backlog.splice(0)) outgoing.write(chunk);
      if (reply.readableEnded) outgoing.end();
    };
    if (request.watch) watches.set(request, { flush, cut: () => outgoing.destroy() });
    outgoing.writeHead(reply.statusCode ?? 502, reply.headers).flushHeaders();
    outgoing.on("close", () => {
      watches.delete(request);
      reply.destroy();
    });
    reply.on("data", (chunk) => {
      backlog.push(chunk);
      flush();
    });
    reply.on("end", flush).on("error", () => outgoing.destroy());
  }

  const server = createServer({ keepAliveTimeout: 120_000 }, (incoming, outgoing) => {
    handle(incoming, outgoing).catch(() => outgoing.destroy());
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const directory = await mkdtemp(join(tmpdir(), "fault-proxy-"));
  const kubeconfig = join(directory, "kubeconfig");
  const address = `http://127.0.0.1:${(server.address() as AddressInfo).port}${prefix}`;
  const config = {
    apiVersion: "v1",
    kind: "Config",
    clusters: [{ name: "proxy", cluster: { server: address } }],
    contexts: [{ name: "proxy", context: { cluster: "proxy", namespace: upstream.namespace } }],
    "current-context": "proxy",
  };
  await writeFile(kubeconfig, JSON.stringify(config), { mode: 0o600 });

  /** Asks `rule` about each request, which waits for its answer, until the returned function is called. */
  function intercept(rule: Rule): () => void {
    rules.add(rule);
    return () => void rules.delete(rule);
  }

  return {
    kubeconfig,
    /** Every request so far, in order of arrival. */
    requests,
    intercept,
    /** Applies a fault to the next `times` matching requests, or until the returned function is called. */
    inject(fault: Fault, match: Match, times = Number.POSITIVE_INFINITY): () => void {
      let left = times;
      return intercept((request) => (match(request) && left-- > 0 ? fault : undefined));
    },
    /** Keeps matching watches open but silent. The returned function delivers what was held back. */
    holdWatches(match: Match): () => void {
      holds.add(match);
      return () => {
        holds.delete(match);
        for (const { flush } of watches.values()) flush();
      };
    },
    /** Hangs up on the matching watches that are open now, and returns their number. */
    cutWatches(match: Match): number {
      const matching = [...watches].filter(([request]) => match(request));
      for (const [, { cut }] of matching) cut();
      return matching.length;
    },
    async stop(): Promise<void> {
      server.close();
      server.closeAllConnections();
      upstream.credentials.close();
      await rm(directory, { recursive: true, force: true });
    },
  };
}
