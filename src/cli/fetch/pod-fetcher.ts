import { randomUUID } from "node:crypto";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import pLimit from "p-limit";
import { sanitizeLine } from "../../kit/commands/sanitize.js";
import { type Client, delayAfter, hasCode, isOutcomeUnknown, messageOf, type ObjectRef } from "../../kit/index.js";
import { cutMessage } from "../../run/status/messages.js";
import { localPathOf, releaseCommand, visitCommand, WAIT_SECONDS } from "../task/fetch-step.js";
import type { OutputFolder } from "./node-folder.js";
import { transfer } from "./transfer.js";

const CONCURRENT_TRANSFERS = 16;
const CONCURRENT_VISITS = 32;
// This many visits stay until their command ends. Other pods are asked in turn, 20 a second in all.
const LONG_VISITS = 64;
const LONG_VISIT_SECONDS = 45;
const MS_PER_VISIT = 50;
// A pod is visited this often within its wait, so that a visit or two may fail.
const VISITS_PER_WAIT = 4;
const TRANSFER_TRIES = 6;
const BACKOFF = { firstMs: 1000, longestMs: 30_000 };
const FAILURES_BEFORE_WARNING = 4;

/** A container with a fetch step. */
export interface FetchSource {
  node: string;
  pod: ObjectRef;
  container: string;
}

export interface Outcome {
  arrived: number;
  problems: string[];
}

interface PodFetcherOptions {
  client: Client;
  paths: string[];
  /** The words that lead from the container to where the task has run. */
  prefix: string[];
  output: OutputFolder;
  /** A folder for unfinished transfers, on the same file system. */
  partial: string;
  /** Something about a path that has arrived all the same. */
  onNote(text: string): void;
  /** Why a pod has refused several calls in a row, and then nothing once it answers again. */
  onObstacle(node: string, text?: string): void;
}

/** Takes pods through their fetch step, with bounds that they all share. */
export class PodFetcher {
  readonly #transfers = pLimit(CONCURRENT_TRANSFERS);
  readonly #visits = pLimit(CONCURRENT_VISITS);
  readonly #longVisits = pLimit(LONG_VISITS);
  /** How many pods have a command that has not ended. */
  #busy = 0;

  constructor(private readonly options: PodFetcherOptions) {}

  /** Fills in `outcome` as it goes. Abort `signal` once the container has ended: until then it keeps trying. */
  async collect(source: FetchSource, outcome: Outcome, signal: AbortSignal): Promise<void> {
    const intervalMs = await this.#awaitCommand(source, signal);
    const fetched = new AbortController();
    const keptWaiting = this.#keepWaiting(source, intervalMs, AbortSignal.any([signal, fetched.signal]));
    try {
      await this.#transfers(() => this.#fetchAll(source, outcome, signal));
    } finally {
      fetched.abort();
      await keptWaiting;
    }
    const command = releaseCommand(cutMessage(outcome.problems.join(" ")) ?? "");
    await this.#retryUntilAborted(source, signal, async () => {
      const { exitCode, stderr } = await this.#visits(() => this.#exec(source, command, signal));
      if (exitCode !== 0) throw new Error(stderr);
    });
  }

  /** Resolves with how often the pod must be visited from now on. */
  async #awaitCommand(source: FetchSource, signal: AbortSignal): Promise<number> {
    this.#busy++;
    try {
      for (;;) {
        const began = Date.now();
        const { hasEnded, intervalMs } = await this.#retryUntilAborted(source, signal, () =>
          this.#longVisits.activeCount + this.#longVisits.pendingCount < LONG_VISITS
            ? this.#longVisits(() => this.#visit(source, LONG_VISIT_SECONDS, signal))
            : this.#visits(() => this.#visit(source, 0, signal)),
        );
        if (hasEnded) return intervalMs;
        const turnMs = Math.min(Math.max(this.#busy * MS_PER_VISIT, BACKOFF.firstMs), intervalMs);
        await sleep(Math.max(0, began + turnMs - Date.now()), undefined, { signal });
      }
    } finally {
      this.#busy--;
    }
  }

  /** Keeps the pod from giving up while it is in the queue or its transfer is under way. */
  async #keepWaiting(source: FetchSource, intervalMs: number, signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      await sleep(intervalMs, undefined, { signal })
        .then(() => this.#visits(() => this.#visit(source, 0, signal)))
        .catch(() => {});
    }
  }

  async #visit(source: FetchSource, seconds: number, signal: AbortSignal) {
    let printed = "";
    const { exitCode, stderr } = await this.#exec(source, visitCommand(seconds), signal, (chunk) => {
      printed ||= chunk.toString();
    });
    if (exitCode > 1) throw new Error(stderr);
    const waitSeconds = Math.min(Math.max(Number(printed) || WAIT_SECONDS, 1), WAIT_SECONDS);
    return { hasEnded: exitCode === 0, intervalMs: (waitSeconds * 1000) / VISITS_PER_WAIT };
  }

  async #fetchAll(source: FetchSource, outcome: Outcome, signal: AbortSignal): Promise<void> {
    for (const path of this.options.paths) {
      try {
        await this.#fetch(source, path, signal);
        outcome.arrived++;
      } catch (error) {
        signal.throwIfAborted();
        outcome.problems.push(sanitizeLine(`Cannot fetch ${path}: ${messageOf(error).replace(/\.$/, "")}.`));
      }
    }
  }

  async #fetch({ node, pod, container }: FetchSource, path: string, signal: AbortSignal): Promise<void> {
    const { client, prefix, output, partial, onNote } = this.options;
    for (let tries = 1; ; tries++) {
      const to = join(partial, randomUUID());
      try {
        signal.throwIfAborted();
        await transfer({
          exec: (options) =>
            client.exec(pod, { ...options, command: [...prefix, ...options.command], container, signal }),
          path,
          to,
          warn: (text) => onNote(`${node}: ${path}: ${text}`),
        });
        signal.throwIfAborted();
        return output.place(`${node}/${localPathOf(path)}`, to);
      } catch (error) {
        if (tries === TRANSFER_TRIES || !(isOutcomeUnknown(error) || hasCode(error, 429))) throw error;
      } finally {
        await rm(to, { recursive: true, force: true });
      }
      await sleep(delayAfter(tries, BACKOFF), undefined, { signal });
    }
  }

  async #retryUntilAborted<T>({ node }: FetchSource, signal: AbortSignal, call: () => Promise<T>): Promise<T> {
    const { onObstacle } = this.options;
    for (let failures = 1; ; failures++) {
      try {
        const result = await call();
        if (failures > FAILURES_BEFORE_WARNING) onObstacle(node);
        return result;
      } catch (error) {
        // A container that has just ended refuses too, and the watch soon says so.
        await sleep(delayAfter(failures, BACKOFF), undefined, { signal });
        if (failures === FAILURES_BEFORE_WARNING) onObstacle(node, `Cannot fetch from ${node}: ${messageOf(error)}`);
      }
    }
  }

  async #exec(
    { pod, container }: FetchSource,
    command: string[],
    signal: AbortSignal,
    onOutput?: (chunk: Buffer) => void,
  ) {
    signal.throwIfAborted();
    return this.options.client.exec(pod, { command, container, signal, onOutput });
  }
}
