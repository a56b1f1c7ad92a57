import { randomUUID } from "node:crypto";
import { hostname } from "node:os";
import type { Client } from "../client/client.js";
import { pause } from "../core/backoff.js";
import type { Lease } from "../core/builtins.js";
import { Deadline } from "../core/deadline.js";
import { hasCode, isConflict, isTransient, messageOf, UserError } from "../core/errors.js";
import { keyOf, type ObjectRef, type Stored } from "../core/kind.js";
import type { Logger } from "../core/log.js";
import { LeaseRecord, microTimeNow } from "./lease.js";

const RELEASE_TRIES = 3;

interface ElectionOptions {
  lease: Required<ObjectRef>;
  durationSeconds: number;
  /** Goes in front of this process's name in the Lease, so that others can tell what it is. */
  holderPrefix?: string;
}

export class LeaseLost extends UserError {}

/** Leader election on a Lease. A process that has lost the Lease never tries to win it back. */
export class Election {
  readonly #identity: string;
  readonly #lost = new AbortController();
  readonly #resigned = new AbortController();
  /** Aborts, with the cause, when the lease is lost. */
  readonly lost: AbortSignal = this.#lost.signal;
  readonly #record: LeaseRecord;
  readonly #log: Logger;
  readonly #durationSeconds: number;
  readonly #renewDeadlineMs: number;
  readonly #retryMs: number;
  #deadline = new Deadline(0);
  #renewing?: Promise<void>;

  /** Give it a client of its own, so that renewals wait behind no other request. */
  constructor(client: Client, { lease, durationSeconds, holderPrefix = "" }: ElectionOptions, log: Logger) {
    this.#identity = `${holderPrefix}${hostname()}_${randomUUID()}`;
    this.#durationSeconds = durationSeconds;
    this.#renewDeadlineMs = (durationSeconds * 2000) / 3;
    this.#retryMs = (durationSeconds * 2000) / 15;
    this.#record = new LeaseRecord(client, lease, this.#renewDeadlineMs / 2);
    this.#log = log.child({ lease: keyOf(lease) });
  }

  /** Resolves once this process is the leader, or once `signal` aborts. The Lease is then renewed in the background. */
  async win(signal: AbortSignal, onStandby: (holder: string) => void): Promise<void> {
    let seen: { version?: string; holder?: string; expiresAt: number } = { expiresAt: 0 };
    while (!signal.aborted) {
      try {
        const lease = await this.#record.read();
        // If the Lease was deleted, still wait until it would have expired: its holder may not have noticed yet.
        if (lease && lease.metadata.resourceVersion !== seen.version) {
          const { holderIdentity: holder, leaseDurationSeconds = this.#durationSeconds } = lease.spec ?? {};
          const taken = holder && holder !== this.#identity;
          if (taken && holder !== seen.holder) {
            onStandby(holder);
            this.#log.info({ holder }, "waiting for the lease");
          }
          // The holder's clock may differ from ours, so the time counts from when we saw the change.
          const expiresAt = taken ? performance.now() + leaseDurationSeconds * 1000 : 0;
          seen = { version: lease.metadata.resourceVersion, holder, expiresAt };
        }
        const leftMs = seen.expiresAt - performance.now();
        if (leftMs <= 0) return await this.#take(lease);
        await (lease ? this.#record.changed(lease, leftMs, signal) : pause(this.#retryMs, signal));
      } catch (error) {
        if (signal.aborted) return;
        if (hasCode(error, 409)) continue;
        // If the Lease could never be read and the error is not temporary, the setup is wrong. Do not retry.
        if (!seen.version && !isTransient(error) && !isTimeout(error)) throw error;
        this.#log[hasCode(error, 410) ? "debug" : "warn"](
          { error: messageOf(error) },
          "cannot get the lease; retrying",
        );
        await pause(this.#retryMs, signal);
      }
    }
  }

  /**
   * Throws if another process could be the leader by now. It reads the clock instead of relying on a timer, because
   * timers fire late after the process has been frozen.
   */
  assertLeading(): void {
    if (this.#deadline.hasPassed()) this.#lose("it was not renewed in time");
    this.lost.throwIfAborted();
  }

  /** Stops renewing. `release` also frees the Lease for a standby, which is safe only if no write is in flight. */
  async resign({ release }: { release: boolean }): Promise<void> {
    this.#resigned.abort();
    if (!this.#renewing || !release || this.lost.aborted) return;
    await this.#renewing;
    for (let tries = 1; ; tries++) {
      try {
        const lease = await this.#record.read();
        if (lease?.spec?.holderIdentity !== this.#identity) return;
        await this.#record.write(lease, { holderIdentity: "" });
        return this.#log.info("released the lease");
      } catch (error) {
        if (isConflict(error) && tries < RELEASE_TRIES) continue;
        return this.#log.warn({ error: messageOf(error) }, "cannot release the lease; it will run out");
      }
    }
  }

  async #take(current: Stored<Lease> | undefined): Promise<void> {
    const deadline = new Deadline(this.#renewDeadlineMs);
    const now = microTimeNow();
    const lease = await this.#record.write(current, {
      holderIdentity: this.#identity,
      leaseDurationSeconds: this.#durationSeconds,
      acquireTime: now,
      renewTime: now,
      leaseTransitions: current ? (current.spec?.leaseTransitions ?? 0) + 1 : 0,
    });
    this.#deadline = deadline;
    this.#log.info({ holder: this.#identity }, "won the lease");
    this.#renewing = this.#renew(lease);
  }

  async #renew(won: Stored<Lease>): Promise<void> {
    const ended = AbortSignal.any([this.lost, this.#resigned.signal]);
    let known: Stored<Lease> | undefined = won;
    let pauseMs = this.#retryMs;
    for (await pause(pauseMs, ended); !ended.aborted; await pause(pauseMs, ended)) {
      const startedAt = performance.now();
      try {
        this.assertLeading();
        known ??= await this.#record.read();
        if (!known) return this.#lose("it was deleted");
        if (known.spec?.holderIdentity !== this.#identity) return this.#lose("its holder has changed");
        // Start the deadline before the request, so that it passes before any standby takes over.
        const deadline = new Deadline(this.#renewDeadlineMs);
        this.assertLeading();
        known = await this.#record.write(known, { renewTime: microTimeNow() });
        this.assertLeading();
        this.#deadline = deadline;
        pauseMs = Math.max(0, startedAt + this.#retryMs - performance.now());
      } catch (error) {
        // A conflict may mean that another process leads already, so read the Lease again at once.
        pauseMs = known && isConflict(error) ? 0 : this.#retryMs / 4;
        known = undefined;
        if (!ended.aborted) this.#log.warn({ error: messageOf(error) }, "cannot renew the lease; retrying");
      }
    }
  }

  #lose(why: string): void {
    const message = `Lost the lease ${keyOf(this.#record.ref)}: ${why}.\nStart the controller again, unless Kubernetes does.`;
    this.#lost.abort(new LeaseLost(message));
  }
}

function isTimeout(error: unknown): boolean {
  return error instanceof DOMException && error.name === "TimeoutError";
}
