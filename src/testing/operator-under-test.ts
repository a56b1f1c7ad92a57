import { setTimeout as sleep } from "node:timers/promises";
import { pino } from "pino";
import { connect } from "../kit/client/kubeconfig.js";
import { isForbidden } from "../kit/core/errors.js";
import { runControllers } from "../kit/runtime/manager.js";
import type { Operator } from "../kit/runtime/operator.js";

const POLL_MS = 20;
// A new role takes effect only after a moment, so a 403 is retried for this long.
const ROLE_TIMEOUT_MS = 5000;
const IDLE_TIMEOUT_MS = 30_000;

/** Runs an operator's controllers in this process, and notes what they write and how they fail. */
export class OperatorUnderTest {
  readonly writes: string[] = [];
  readonly errors: string[] = [];
  #stop = async (): Promise<void> => {};

  constructor(
    private readonly operator: Operator,
    private readonly kubeconfig: string,
  ) {}

  /** Resolves once the caches are full, with a function that tells whether no reconcile is due. */
  async start(): Promise<() => boolean> {
    for (const deadline = Date.now() + ROLE_TIMEOUT_MS; ; await sleep(POLL_MS)) {
      try {
        return await this.#startOnce();
      } catch (error) {
        if (!isForbidden(error) || Date.now() > deadline) throw error;
      }
    }
  }

  stop(): Promise<void> {
    return this.#stop();
  }

  async reconcileAll(): Promise<void> {
    await this.stop();
    const isIdle = await this.start();
    for (const deadline = Date.now() + IDLE_TIMEOUT_MS; !isIdle(); await sleep(POLL_MS)) {
      if (Date.now() > deadline)
        throw new Error(`The operator does not come to rest. Its last write: ${this.writes.at(-1)}`);
    }
  }

  #startOnce(): Promise<() => boolean> {
    const { name, controllers } = this.operator;
    const connection = connect({ kubeconfig: this.kubeconfig });
    const client = connection.fork({
      onReply: ({ method, path }) => method === "GET" || this.writes.push(`${method} ${path}`),
    });
    const log = pino({ level: "error" }, { write: (line) => this.#noteError(line) });
    const stopping = new AbortController();
    return new Promise((onStarted, reject) => {
      const ended = runControllers({ name, client, log, controllers, signal: stopping.signal, onStarted })
        .catch(reject)
        .finally(() => connection.close());
      this.#stop = () => {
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
