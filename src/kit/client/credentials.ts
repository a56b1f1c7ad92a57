import { Agent } from "node:http";
import type { RequestOptions } from "node:https";
import type { KubeConfig } from "@kubernetes/client-node";
import { messageOf, UserError } from "../core/errors.js";

const REFRESH_MS = 30_000;
// Below the idle limits of the API server and of common load balancers, so that this side closes first.
const IDLE_SOCKET_MS = 30_000;

export interface Access {
  agent: Agent;
  headers: Record<string, string>;
  auth?: string;
}

export interface Login {
  config: KubeConfig;
  /** When a plugin's credential runs out. */
  validUntil: number;
}

/** Turns a kubeconfig into headers and a kept-alive agent, and keeps both current as tokens and certificates rotate. */
export class Credentials {
  #login?: Login;
  #access?: Promise<Access>;
  #expiresAt = 0;
  #pool?: { agent: Agent; identity: string };

  constructor(private readonly load: () => Promise<Login>) {}

  current(): Promise<Access> {
    if (!this.#access || Date.now() >= this.#expiresAt) {
      // However long a plugin takes, only one runs.
      this.#expiresAt = Number.POSITIVE_INFINITY;
      this.#access = this.#compute();
    }
    return this.#access;
  }

  /** Drops every cached token, after the server has refused one. */
  forget(): void {
    if (this.#expiresAt === Number.POSITIVE_INFINITY) return;
    this.#login = undefined;
    this.#access = undefined;
  }

  close(): void {
    this.#pool?.agent.destroy();
  }

  async #compute(): Promise<Access> {
    const options: RequestOptions = { timeout: IDLE_SOCKET_MS };
    try {
      if (!this.#login || Date.now() >= this.#login.validUntil) this.#login = await this.load();
      await this.#login.config.applyToHTTPSOptions(options);
    } catch (error) {
      this.#expiresAt = 0;
      throw new UserError(`Cannot get credentials: ${messageOf(error).trim()}\nCheck the kubeconfig, or log in again.`);
    }
    this.#expiresAt = Math.min(Date.now() + REFRESH_MS, this.#login.validUntil);
    const identity = [options.ca, options.cert, options.key].join();
    if (this.#pool?.identity !== identity) {
      if (!(options.agent instanceof Agent)) throw new Error("The kubeconfig gave no HTTP agent.");
      this.#pool = { agent: Object.assign(options.agent, { keepAlive: true }), identity };
    }
    // Token files often end in a newline, which a header cannot hold.
    const headers = Object.entries(options.headers ?? {}).map(([name, value]) => [name, String(value).trim()]);
    return { agent: this.#pool.agent, headers: Object.fromEntries(headers), auth: options.auth ?? undefined };
  }
}
