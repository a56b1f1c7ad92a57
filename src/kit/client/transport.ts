import { setMaxListeners } from "node:events";
import http, { type IncomingMessage } from "node:http";
import https from "node:https";
import type { Socket } from "node:net";
import type { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { TLSSocket } from "node:tls";
import pLimit from "p-limit";
import { ApiError, ConnectionError, messageOf } from "../core/errors.js";
import type { Credentials } from "./credentials.js";

const CONCURRENCY = 32;
const CONNECT_TIMEOUT_MS = 10_000;
// Slightly longer than the API server's own timeout, so that we get its error instead of ours.
const REPLY_TIMEOUT_MS = 65_000;
const THROTTLED_RETRIES = 8;
const LONGEST_RETRY_AFTER_SECONDS = 30;

export interface ApiRequest {
  method: "GET" | "POST" | "PUT" | "PATCH" | "DELETE";
  path: string;
  query?: Record<string, string | number | boolean | undefined>;
  body?: unknown;
  contentType?: string;
  signal?: AbortSignal;
  retry?: boolean;
}

export interface TransportHooks {
  /**
   * Throw from this to stop a request. It is called before connecting, and again just before the first byte is sent.
   */
  beforeSend?(): void;
  /** `code` is undefined if no answer came. */
  onReply?(request: ApiRequest, code?: number): void;
}

/** Sends HTTP requests to one API server. A write is retried only if the server has said that it was not applied. */
export class Transport {
  readonly #limit = pLimit(CONCURRENCY);
  readonly #pending = new Set<Promise<unknown>>();
  readonly #closed = new AbortController();

  constructor(
    readonly server: string,
    private readonly credentials: Credentials,
    private readonly hooks: TransportHooks = {},
  ) {
    setMaxListeners(0, this.#closed.signal);
  }

  fork(hooks: TransportHooks): Transport {
    const fork = new Transport(this.server, this.credentials, hooks);
    this.#closed.signal.addEventListener("abort", () => fork.close());
    return fork;
  }

  /** Resolves with the whole reply: parsed if it is JSON, else as text. */
  request<R>(request: ApiRequest): Promise<R> {
    const reply = this.#limit(async () => {
      const response = await this.#open(request);
      const body = await this.#read(response, request);
      return response.headers["content-type"]?.includes("json") ? JSON.parse(body) : body;
    });
    this.#pending.add(reply);
    return reply.finally(() => this.#pending.delete(reply));
  }

  async settled(): Promise<void> {
    await Promise.allSettled(this.#pending);
  }

  /** Resolves once the headers arrive. The body has no timeout, so the caller must set its own. */
  async stream(request: ApiRequest): Promise<Readable> {
    const response = await this.#open(request);
    response.socket?.setTimeout(0);
    return response;
  }

  close(): void {
    this.#closed.abort(new ConnectionError(`The connection to ${this.server} has been closed.`));
    this.credentials.close();
  }

  async #open(request: ApiRequest): Promise<IncomingMessage> {
    for (let retries = 0; ; retries++) {
      const response = await this.#send(request);
      const code = response.statusCode ?? 0;
      if (code >= 200 && code < 300) return response;
      const error = apiErrorFrom(code, await this.#read(response, request));
      // An eviction that a disruption budget blocks also gets 429, but with a cause. That is not throttling: no retry.
      if (code === 429 && request.retry !== false && !error.details?.causes?.length && retries < THROTTLED_RETRIES) {
        const seconds = Math.min(Number(response.headers["retry-after"]) || 1, LONGEST_RETRY_AFTER_SECONDS);
        await sleep(seconds * 1000, undefined, { signal: request.signal ?? this.#closed.signal });
      } else if (code === 401 && retries === 0) {
        this.credentials.forget();
      } else {
        throw error;
      }
    }
  }

  /** Every request and retry goes through here after any queueing, so `beforeSend` is checked as late as possible. */
  async #send(request: ApiRequest): Promise<IncomingMessage> {
    const { method, body, contentType = "application/json", signal } = request;
    const { agent, auth, headers } = await this.credentials.current();
    this.#closed.signal.throwIfAborted();
    signal?.throwIfAborted();
    this.hooks.beforeSend?.();
    const url = this.#url(request);
    const payload = body === undefined ? undefined : Buffer.from(JSON.stringify(body));
    const content = payload && { "Content-Type": contentType, "Content-Length": payload.length };
    const outgoing = (url.protocol === "https:" ? https : http).request(url, {
      method,
      agent,
      auth,
      headers: { ...headers, ...content, Accept: "application/json, */*" },
      timeout: CONNECT_TIMEOUT_MS,
    });
    // Node's own `signal` option would stay bound to the socket, which later requests share.
    const abort = () => outgoing.destroy(new Error("aborted"));
    signal?.addEventListener("abort", abort);
    outgoing.on("close", () => signal?.removeEventListener("abort", abort));
    outgoing.setTimeout(REPLY_TIMEOUT_MS, () => outgoing.destroy(new Error("timed out")));
    return new Promise((resolve, reject) => {
      let answered = false;
      outgoing.on("response", (response) => {
        answered = true;
        this.hooks.onReply?.(request, response.statusCode);
        resolve(response);
      });
      outgoing.on("error", (error: NodeJS.ErrnoException) => {
        if (answered) return;
        this.hooks.onReply?.(request);
        // The server may close an idle connection just as it is reused. Only a read is safe to repeat.
        if (method === "GET" && outgoing.reusedSocket && error.code === "ECONNRESET") resolve(this.#send(request));
        else reject(this.#noAnswer(error, request));
      });
      const send = () => {
        try {
          this.hooks.beforeSend?.();
          outgoing.end(payload);
        } catch (error) {
          reject(error);
          outgoing.destroy();
        }
      };
      // Wait for the connection first. Node.js would buffer an earlier write, and send it long after `beforeSend`.
      outgoing.on("socket", (socket) => (outgoing.reusedSocket ? send() : whenConnected(socket, send)));
    });
  }

  async #read(response: IncomingMessage, request: ApiRequest): Promise<string> {
    try {
      return await text(response);
    } catch (error) {
      throw this.#noAnswer(error, request);
    }
  }

  #url({ path, query = {} }: ApiRequest): URL {
    const url = new URL(this.server + path);
    for (const [name, value] of Object.entries(query)) {
      if (value !== undefined) url.searchParams.set(name, String(value));
    }
    return url;
  }

  #noAnswer(cause: unknown, { signal }: ApiRequest): unknown {
    if (signal?.aborted) return signal.reason;
    return new ConnectionError(`No answer from ${this.server}: ${messageOf(cause)}`, { cause });
  }
}

function whenConnected(socket: Socket, then: () => void): void {
  if (socket instanceof TLSSocket && !socket.getPeerFinished()) socket.once("secureConnect", then);
  else if (socket.connecting) socket.once("connect", then);
  else then();
}

function apiErrorFrom(code: number, body: string): ApiError {
  try {
    const status = JSON.parse(body);
    if (status.kind === "Status") return new ApiError({ message: `HTTP ${code}`, ...status, code });
  } catch {
    // Flow control and proxies answer in plain text.
  }
  return new ApiError({ code, message: body.trim().slice(0, 500) || `HTTP ${code}` });
}
