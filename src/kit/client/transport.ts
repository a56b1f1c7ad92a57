import { setMaxListeners } from "node:events";
import http, { type ClientRequest, type IncomingMessage, type RequestOptions } from "node:http";
import https from "node:https";
import type { Socket } from "node:net";
import { parse } from "node:path";
import { addAbortSignal, type Duplex, pipeline, type Readable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { TLSSocket } from "node:tls";
import { createGunzip } from "node:zlib";
import { ApiError, ConnectionError, messageOf } from "../core/errors.js";
import type { KubeObject } from "../core/kind.js";
import type { Credentials } from "./connection/credentials.js";
import { Slots } from "./slots.js";

const CONNECT_TIMEOUT_MS = 10_000;
// Slightly longer than the API server's own timeout, so that we get its error instead of ours.
const REPLY_TIMEOUT_MS = 65_000;
const MOST_RETRIES = 10;
const LONGEST_RETRY_AFTER_SECONDS = 30;
// Warnings and the cookies of a gateway can pass Node's default of 16 KiB.
const MAX_HEADER_BYTES = 1024 * 1024;
// The API server sends 32 KiB at a time. The library would accept 100 MiB.
const MAX_MESSAGE_BYTES = 1024 * 1024;
const DEFAULT_USER_AGENT = encodeURIComponent(parse(process.argv[1] ?? "node").name);

export interface ApiRequest {
  method: "GET" | "POST" | "PUT" | "PATCH" | "DELETE";
  path: string;
  query?: Record<string, string | string[] | number | boolean | undefined>;
  body?: unknown;
  contentType?: string;
  /** The Accept header. By default, JSON. */
  accept?: string;
  signal?: AbortSignal;
  /** If false, an answer with Retry-After is thrown at once, for a caller that retries in its own time. */
  retry?: boolean;
}

export interface TransportOptions {
  /** The server records the part before "/" as the field manager of our writes. By default, the script's name. */
  userAgent?: string;
  /** Gets each warning of each reply. The text is the server's, and may hold control characters. */
  onWarning?(text: string): void;
}

export interface TransportHooks {
  /**
   * Throw from this to stop a request. It is called before connecting, and again just before the first byte is sent.
   */
  beforeSend?(): void;
  /** `code` is undefined if no answer came. */
  onReply?(request: ApiRequest, code?: number): void;
}

/** Makes a request, and leaves it to the caller to send it. */
type StartRequest = (url: URL, options: RequestOptions) => ClientRequest;

const startPlain: StartRequest = (url, options) => (url.protocol === "https:" ? https : http).request(url, options);

/**
 * Sends HTTP requests to one API server. Like client-go, it retries a 429 or a 5xx that has a Retry-After header. A write
 * that got a 5xx may have been applied, so if its retry fails too, the 5xx is thrown and `isOutcomeUnknown` holds.
 */
export class Transport {
  readonly #slots = new Slots();
  readonly #pending = new Set<Promise<unknown>>();
  readonly #closed = new AbortController();

  constructor(
    readonly server: string,
    private readonly credentials: Credentials,
    private readonly options: TransportOptions = {},
    private readonly hooks: TransportHooks = {},
  ) {
    setMaxListeners(0, this.#closed.signal);
  }

  fork(hooks: TransportHooks): Transport {
    const fork = new Transport(this.server, this.credentials, this.options, hooks);
    this.#closed.signal.addEventListener("abort", () => fork.close());
    return fork;
  }

  /** Resolves with the whole reply: parsed if it is JSON, else as text. */
  request<R>(request: ApiRequest): Promise<R> {
    const reply = this.#slots.use(request, async () => {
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
    return bodyOf(response);
  }

  /** Opens a WebSocket, as a stream of whole messages. It has no timeout. Destroy it after use. */
  async upgrade(target: Pick<ApiRequest, "path" | "query" | "signal">, protocols: string[]): Promise<Duplex> {
    const { WebSocket, createWebSocketStream } = await import("ws");
    let messages!: Duplex;
    await this.#open({ ...target, method: "GET", retry: false }, (url, { agent, headers, maxHeaderSize }) => {
      let handshake!: ClientRequest;
      const options = { agent, headers, maxHeaderSize, perMessageDeflate: false, maxPayload: MAX_MESSAGE_BYTES };
      const socket = new WebSocket(url, protocols, { ...options, finishRequest: (request) => (handshake = request) });
      // Without a listener, the library would drop a refusal before we have read it.
      socket.on("unexpected-response", () => {});
      // An error in the handshake also reaches the request, and a later one reaches the stream's reader.
      messages = createWebSocketStream(socket, { readableObjectMode: true }).on("error", () => {});
      return handshake;
    });
    // After an upgrade the socket has left the agent, so closing that would not end it.
    for (const signal of [this.#closed.signal, target.signal]) if (signal) addAbortSignal(signal, messages);
    return messages;
  }

  close(): void {
    this.#closed.abort(new ConnectionError(`The connection to ${this.server} has been closed.`));
    this.credentials.close();
  }

  async #open(request: ApiRequest, start = startPlain): Promise<IncomingMessage> {
    let unconfirmed: ApiError | undefined;
    let loggedInAgain = false;
    try {
      for (let retries = 0; ; retries++) {
        const response = await this.#send(request, start);
        const code = response.statusCode ?? 0;
        if (start === startPlain ? code >= 200 && code < 300 : code === 101) return response;
        const error = apiErrorFrom(code, await this.#read(response, request));
        const seconds = Number(response.headers["retry-after"] || Number.NaN);
        if (code === 401 && !loggedInAgain) {
          loggedInAgain = true;
          this.credentials.forget();
        } else if (seconds >= 0 && retries < MOST_RETRIES && mayRetry(request, code)) {
          if (code >= 500 && request.method !== "GET") unconfirmed ??= error;
          await this.#pause(Math.min(seconds, LONGEST_RETRY_AFTER_SECONDS), request);
        } else {
          throw error;
        }
      }
    } catch (error) {
      // A Conflict or AlreadyExists may be the work of our own first try.
      throw unconfirmed ?? error;
    }
  }

  async #pause(seconds: number, request: ApiRequest): Promise<void> {
    const signal = request.signal ? AbortSignal.any([request.signal, this.#closed.signal]) : this.#closed.signal;
    await sleep(seconds * 1000, undefined, { signal }).catch(() => signal.throwIfAborted());
  }

  /** Every request and retry goes through here after any queueing, so `beforeSend` is checked as late as possible. */
  async #send(request: ApiRequest, start: StartRequest): Promise<IncomingMessage> {
    const { method, body, contentType = "application/json", accept = "application/json, */*", signal } = request;
    const { agent, headers } = await this.credentials.current();
    this.#closed.signal.throwIfAborted();
    signal?.throwIfAborted();
    this.hooks.beforeSend?.();
    const url = this.#url(request);
    const payload = body === undefined ? undefined : Buffer.from(JSON.stringify(body));
    const content = payload && { "Content-Type": contentType, "Content-Length": payload.length };
    // Lists gain from compression. The reply to a write does not gain enough to pay for it on every status update.
    const gzip = method === "GET" && !this.credentials.cluster["disable-compression"] && { "Accept-Encoding": "gzip" };
    const { userAgent = DEFAULT_USER_AGENT, onWarning } = this.options;
    const outgoing = start(url, {
      method,
      agent,
      headers: { ...headers, ...content, ...gzip, Accept: accept, "User-Agent": userAgent },
      maxHeaderSize: MAX_HEADER_BYTES,
      timeout: CONNECT_TIMEOUT_MS,
    });
    // Node's own `signal` option would stay bound to the socket, which later requests share.
    const abort = () => {
      outgoing.destroy(new Error("aborted"));
      // While a proxy is still opening the tunnel there is no socket, and Node.js would report nothing until there is.
      if (!outgoing.socket) outgoing.emit("error", new Error("aborted"));
    };
    signal?.addEventListener("abort", abort);
    outgoing.on("close", () => signal?.removeEventListener("abort", abort));
    outgoing.setTimeout(REPLY_TIMEOUT_MS, () => outgoing.destroy(new Error("timed out")));
    return new Promise((resolve, reject) => {
      let ended = false;
      const onReply = (response: IncomingMessage) => {
        ended = true;
        if (response.headers.warning) for (const text of warningsIn(response.headers.warning)) onWarning?.(text);
        this.hooks.onReply?.(request, response.statusCode);
        resolve(response);
      };
      outgoing.on("response", onReply);
      if (start !== startPlain) outgoing.on("upgrade", onReply);
      outgoing.on("error", (error: NodeJS.ErrnoException) => {
        if (ended) return;
        ended = true;
        this.hooks.onReply?.(request);
        // The server may close an idle connection just as it is reused. Only a read is safe to repeat.
        const isRead = method === "GET" && start === startPlain;
        if (isRead && outgoing.reusedSocket && error.code === "ECONNRESET") resolve(this.#send(request, start));
        else reject(this.#noAnswer(error, request));
      });
      const send = () => {
        try {
          // Closing the agent does not end a tunnel that a proxy is still opening.
          this.#closed.signal.throwIfAborted();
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
      return Buffer.concat(await bodyOf(response).toArray()).toString();
    } catch (error) {
      throw this.#noAnswer(error, request);
    }
  }

  #url({ path, query = {} }: ApiRequest): URL {
    const url = new URL(this.server + path);
    for (const [name, value] of Object.entries(query)) {
      for (const each of [value ?? []].flat()) url.searchParams.append(name, String(each));
    }
    return url;
  }

  #noAnswer(cause: unknown, { signal }: ApiRequest): unknown {
    if (signal?.aborted) return signal.reason;
    return new ConnectionError(`No answer from ${this.server}: ${messageOf(cause)}`, { cause });
  }
}

function mayRetry(request: ApiRequest, code: number): boolean {
  return request.retry !== false && (code === 429 || (code >= 500 && isRepeatable(request)));
}

/** Whether a second try is harmless if the first was applied after all. */
function isRepeatable({ method, path, body, contentType }: ApiRequest): boolean {
  type DeleteOptions = { preconditions?: { uid?: string } };
  const sent = body as (Partial<KubeObject> & DeleteOptions & { deleteOptions?: DeleteOptions }) | undefined;
  // Without a UID, these would also remove a replacement of the same name, such as a StatefulSet's pod.
  if (method === "DELETE") return Boolean(sent?.preconditions?.uid);
  if (method === "POST" && path.endsWith("/eviction")) return Boolean(sent?.deleteOptions?.preconditions?.uid);
  // With a generated name, a create would make a second object.
  if (method === "POST") return Boolean(sent?.metadata?.name);
  return contentType !== "application/json-patch+json";
}

function bodyOf(response: IncomingMessage): Readable {
  // The pipeline passes any error on to the stream that it returns.
  return response.headers["content-encoding"] === "gzip" ? pipeline(response, createGunzip(), () => {}) : response;
}

/** Reads `299 - "text", 299 - "text"`. Other codes come from caches, not from Kubernetes. */
function warningsIn(header: string): string[] {
  // Node.js reads headers as Latin-1, and the server writes UTF-8.
  const warnings = Buffer.from(header, "latin1")
    .toString()
    .matchAll(/(\d{3}) \S+ "((?:[^"\\]|\\.)*)"/g);
  return [...warnings].flatMap(([, code, text]) => (code === "299" && text ? text.replace(/\\(.)/g, "$1") : []));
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
