import { once } from "node:events";
import type { IncomingMessage } from "node:http";
import { createServer, type Server } from "node:https";
import type { AddressInfo } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { Counter, Histogram, type Registry } from "prom-client";
import { messageOf, UserError } from "../core/errors.js";
import type { Logger } from "../core/log.js";
import { metricPrefixOf } from "../runtime/metrics.js";
import type { Identity } from "./authority.js";
import { type Answer, BadReview } from "./review.js";

const MIB = 1024 * 1024;
// Longer than the API server's 90 s, so that we never close an idle connection just as it is reused.
const KEEP_ALIVE_MS = 120_000;
const REQUEST_TIMEOUT_MS = 30_000;
const HANDSHAKE_TIMEOUT_MS = 10_000;
const FINISH_MS = 8000;

interface ReviewRoute {
  largestMiB: number;
  answer(body: unknown): Answer | Promise<Answer>;
}

type Reply = { code: number; result: string; body: string };

/** Takes reviews over HTTPS. It completes no handshake until it is given a certificate. */
export class ReviewServer {
  readonly routes = new Map<string, ReviewRoute>();
  readonly #server: Server;
  readonly #log: Logger;
  readonly #requests: Counter<"webhook" | "result">;
  readonly #duration: Histogram<"webhook">;
  readonly #underWay = new Set<Promise<void>>();
  #lastRequestAt = -Infinity;
  #keepsConnections = true;

  constructor(operatorName: string, log: Logger, registry?: Registry) {
    this.#log = log;
    const prefix = `${metricPrefixOf(operatorName)}_webhook`;
    const registers = registry ? [registry] : [];
    this.#requests = new Counter({
      name: `${prefix}_requests_total`,
      help: "Reviews, by result: allowed, refused, converted, failed or malformed.",
      labelNames: ["webhook", "result"],
      registers,
    });
    this.#duration = new Histogram({
      name: `${prefix}_duration_seconds`,
      help: "How long one review took.",
      labelNames: ["webhook"],
      buckets: [0.001, 0.005, 0.025, 0.1, 0.25, 1, 2.5, 10],
      registers,
    });
    const timeouts = {
      keepAliveTimeout: KEEP_ALIVE_MS,
      requestTimeout: REQUEST_TIMEOUT_MS,
      handshakeTimeout: HANDSHAKE_TIMEOUT_MS,
    };
    this.#server = createServer(timeouts, async (request, response) => {
      const ended = new Promise<void>((resolve) => response.once("close", resolve));
      this.#underWay.add(ended);
      void ended.then(() => this.#underWay.delete(ended));
      const { code, body } = await this.#handle(request);
      const contentType = code === 200 ? "application/json" : "text/plain; charset=utf-8";
      response.writeHead(code, {
        "Content-Type": contentType,
        ...(!this.#keepsConnections && { Connection: "close" }),
      });
      response.end(body);
    });
  }

  async listen(address: { host?: string; port: number }): Promise<AddressInfo> {
    try {
      await once(this.#server.listen(address), "listening");
    } catch (error) {
      throw new UserError(`Cannot serve webhooks: ${messageOf(error)}.\nChoose another --webhook-bind-address.`);
    }
    this.#server.on("error", (err) => this.#log.error({ err }, "cannot accept a connection"));
    this.#log.info({ address: this.#server.address(), paths: [...this.routes.keys()] }, "listening");
    return this.#server.address() as AddressInfo;
  }

  /** Connections that are open stay so. */
  useCertificate({ certificate, key }: Identity): void {
    this.#server.setSecureContext({ cert: certificate, key });
  }

  /**
   * Goes on serving until no request has come for `quietMs`, but no longer than `longestMs`. Meanwhile each answer ends
   * its connection, or the API server would keep using it after the Service has dropped this pod.
   */
  async drain({ quietMs, longestMs }: { quietMs: number; longestMs: number }): Promise<void> {
    this.#keepsConnections = false;
    const start = performance.now();
    const leftMs = () =>
      Math.min(Math.max(start, this.#lastRequestAt) + quietMs, start + longestMs) - performance.now();
    while (leftMs() > 0) await sleep(leftMs());
  }

  /** Lets the requests that are under way finish. */
  async close(): Promise<void> {
    this.#keepsConnections = false;
    this.#server.close();
    await Promise.race([Promise.all(this.#underWay), sleep(FINISH_MS, undefined, { ref: false })]);
    this.#server.closeAllConnections();
  }

  async #handle(request: IncomingMessage): Promise<Omit<Reply, "result">> {
    const webhook = (request.url ?? "").replace(/\?.*/, "");
    const route = this.routes.get(webhook);
    if (!route) return { code: 404, body: "This operator has no such webhook.\n" };
    if (request.method !== "POST") return { code: 405, body: "Send a review with POST.\n" };
    this.#lastRequestAt = performance.now();
    const stopTimer = this.#duration.startTimer({ webhook });
    const reply = await this.#review(route, request).catch((err): Reply => {
      if (err instanceof BadReview || !request.complete) {
        return { code: 400, result: "malformed", body: `This is not a valid review: ${messageOf(err)}\n` };
      }
      this.#log.error({ err, webhook }, "cannot answer a review");
      return { code: 500, result: "failed", body: "See the controller's log.\n" };
    });
    stopTimer();
    this.#requests.inc({ webhook, result: reply.result });
    return reply;
  }

  async #review({ largestMiB, answer }: ReviewRoute, request: IncomingMessage): Promise<Reply> {
    const chunks: Buffer[] = [];
    let size = 0;
    // Read to the end even past the limit. A client that is cut off while it sends never sees the answer.
    for await (const chunk of request as AsyncIterable<Buffer>) {
      size += chunk.length;
      if (size <= largestMiB * MIB) chunks.push(chunk);
    }
    if (size > largestMiB * MIB) {
      return { code: 413, result: "malformed", body: `The review is larger than ${largestMiB} MiB.\n` };
    }
    const { result, review } = await answer(parseJson(Buffer.concat(chunks).toString()));
    return { code: 200, result, body: JSON.stringify(review) };
  }
}

function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch (error) {
    throw new BadReview(messageOf(error));
  }
}
