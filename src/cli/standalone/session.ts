// Runs the controller inside a command, whenever no operator is at work and the Lease can be had.

import { once } from "node:events";
import { hostname } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { type Logger, pino } from "pino";
import type { WaitReason } from "../../api/reasons.js";
import { sanitizeLine } from "../../kit/commands/sanitize.js";
import { type Client, hasCode, isOutcomeUnknown, keyOf, messageOf } from "../../kit/index.js";
import { LeaseLost } from "../../kit/process/election.js";
import { runOperator } from "../../kit/process/run-operator.js";
import { operator } from "../../operator.js";
import { findOperator, type Presence, STANDALONE_HOLDER } from "./presence.js";
import { checkScope, RUN_KINDS } from "./requirements.js";
import { controllersFor, namespaceOf, type Scope } from "./scope.js";

// The next command waits this long after one that was killed. Renewals may stall for two thirds of it.
const LEASE_SECONDS = 8;
const LOOK_AGAIN_MS = 2000;
const MOST_WARNINGS = 20;

const pause = (signal: AbortSignal) => sleep(LOOK_AGAIN_MS, undefined, { signal }).catch(() => {});

/** Such as the network of a laptop that has just woken up. */
const isTemporary = (error: unknown): boolean => isOutcomeUnknown(error) || hasCode(error, 429);

export class Session {
  /** Who carries on if this command stops, as far as it knows. */
  otherDriver?: "operator" | "command";
  readonly #said = new Set<string>();
  readonly #log: Logger;
  /** The names under which any command, and this one, hold the Lease for this target. They go on with a host's name. */
  readonly #anyHolder: string;
  readonly #ownHolder: string;
  #presence: Presence;
  #warnings = 0;

  private constructor(
    private readonly client: Client,
    private readonly scope: Scope,
    presence: Presence,
  ) {
    this.#presence = presence;
    if (presence.isRunning) this.otherDriver = "operator";
    this.#anyHolder = `${STANDALONE_HOLDER}${keyOf(scope.target)}:`;
    this.#ownHolder = `${this.#anyHolder}${process.pid}@`;
    this.#log = pino({ level: "warn" }, { write: (line) => this.#warn(line) });
  }

  /** Changes nothing. Throws if no operator is at work and this command could not stand in for one. */
  static async open(client: Client, scope: Scope): Promise<Session> {
    const presence = await findOperator(client);
    if (!presence.isRunning) await checkScope(client, scope, presence);
    return new Session(client, scope, presence);
  }

  /**
   * Drives while `use` runs, and gives the Lease up afterwards. The signal that `use` gets also aborts, with the cause,
   * if the controller cannot go on.
   */
  async during<T>(interrupted: AbortSignal, use: (signal: AbortSignal) => Promise<T>): Promise<T> {
    const over = new AbortController();
    const signal = AbortSignal.any([interrupted, over.signal]);
    const driving = this.#drive(signal).catch((error) => over.abort(error));
    try {
      return await use(signal);
    } finally {
      over.abort();
      await driving;
    }
  }

  async #drive(signal: AbortSignal): Promise<void> {
    let isChecked = !this.#presence.isRunning;
    while (!signal.aborted) {
      this.otherDriver = this.#presence.isRunning ? "operator" : undefined;
      try {
        if (this.#presence.isRunning) this.#say("The operator is running, so this command only follows.");
        else {
          if (!isChecked) await checkScope(this.client, this.scope, this.#presence);
          isChecked = true;
          this.#say("No operator is running, so this command runs the controller. Keep it open.");
          await this.#lead(signal);
        }
      } catch (error) {
        if (error instanceof LeaseLost) {
          console.error("This command lost the Lease, as when a machine sleeps. It carries on once it has it back.");
        } else if (isTemporary(error)) this.#say(`warning: ${messageOf(error)}. Trying again.`);
        else throw error;
      }
      if (this.#presence.isRunning) this.otherDriver = "operator";
      await this.#lookAgain(signal);
    }
  }

  async #lookAgain(signal: AbortSignal): Promise<void> {
    await pause(signal);
    if (signal.aborted) return;
    // The controller's own requests report a cluster that cannot be reached. One that hangs must not delay a Ctrl-C.
    const seen = new AbortController();
    const found = findOperator(this.client).then(
      (presence) => (this.#presence = presence),
      () => {},
    );
    await Promise.race([found, once(signal, "abort", { signal: seen.signal })]).finally(() => seen.abort());
  }

  /** Waits for the Lease and runs the controllers, until `stopped` aborts or it is better to make way. */
  async #lead(stopped: AbortSignal): Promise<void> {
    const { client, scope } = this;
    const { lease } = this.#presence;
    const over = new AbortController();
    const signal = AbortSignal.any([stopped, over.signal]);
    let lockWaitSince = Infinity;
    const controllers = controllersFor(scope, ({ status }) => {
      this.otherDriver = undefined;
      const waits = status?.reason === ("WaitingForLock" satisfies WaitReason);
      lockWaitSince = waits ? Math.min(lockWaitSince, Date.now()) : Infinity;
    });

    const makeWayWhenDue = async (): Promise<void> => {
      while (!signal.aborted) {
        await this.#lookAgain(signal);
        if (this.#presence.isRunning || this.#presence.lease.namespace !== lease.namespace) over.abort();
        // The run that is ahead for the lock may itself be waiting for the Lease.
        if (Date.now() - lockWaitSince > LOOK_AGAIN_MS) {
          this.#say("Another run is ahead for the lock. It too moves only while a command drives it.");
          over.abort();
        }
      }
    };
    const looking = makeWayWhenDue();
    const namespace = namespaceOf(scope);
    try {
      await runOperator(
        { ...operator, resources: RUN_KINDS, controllers },
        {
          client,
          log: this.#log,
          signal,
          namespaces: namespace === undefined ? undefined : [namespace],
          election: { namespace: lease.namespace, durationSeconds: LEASE_SECONDS, holderPrefix: this.#ownHolder },
          onStandby: (holder) => this.#sayWhoHolds(holder),
        },
      );
    } finally {
      over.abort();
      await looking;
    }
  }

  #sayWhoHolds(holder: string): void {
    if (holder.startsWith(this.#ownHolder + hostname())) return;
    this.otherDriver = holder.startsWith(this.#anyHolder) ? "command" : undefined;
    const [, target, pid, host] = holder.match(`^${STANDALONE_HOLDER}(.*?):(\\d+)@(.*)_`) ?? [];
    const who = target
      ? `another --standalone command holds for ${target} (process ${pid} on ${host})`
      : `${holder} holds`;
    this.#say(`Waiting for the Lease, which ${who}.`);
  }

  #warn(logLine: string): void {
    const { msg, err, error = err?.message } = JSON.parse(logLine);
    const text = `warning: ${msg}${error ? `: ${error}` : ""}`;
    if (this.#said.has(text) || ++this.#warnings > MOST_WARNINGS) return;
    this.#say(text);
    if (this.#warnings === MOST_WARNINGS) this.#say("Further warnings are left out. See the run's Events.");
  }

  #say(text: string): void {
    if (!this.#said.has(text)) console.error(sanitizeLine(text));
    this.#said.add(text);
  }
}
