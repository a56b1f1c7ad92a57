import { Informer } from "../cache/informer.js";
import { defineSource } from "../cache/source.js";
import type { Client } from "../client/client.js";
import { delayAfter, pause } from "../core/backoff.js";
import { Secret } from "../core/builtins.js";
import { hasCode, messageOf } from "../core/errors.js";
import type { Kind } from "../core/kind.js";
import type { Logger } from "../core/log.js";
import { webhookNameOf } from "../install/webhooks.js";
import type { Operator } from "../runtime/definitions/operator.js";
import { type Bundle, bundleHoldersOf, readBundles } from "./ca-bundles.js";
import { type ServingCertificate, wantedCertificate } from "./certificate-secret.js";

const RESYNC_MS = 60_000;
const BACKOFF = { firstMs: 100, longestMs: 5000 };
// Something that keeps resetting the Secret must not make a bundle grow without end.
const MOST_OLD_AUTHORITIES = 20;

interface RotationTimes {
  /** How long a new authority is in every bundle before it is used, so that each API server has seen it. */
  settleMs: number;
  /** How long a new certificate is in use before older authorities are dropped, so that each replica has switched. */
  retireMs: number;
}

interface KeeperOptions extends RotationTimes {
  client: Client;
  log: Logger;
  namespace: string;
  serveWith(certificate: ServingCertificate): void;
}

/**
 * Keeps one replica's certificate trusted. Every replica runs this, and none leads. The Secret says which certificate
 * is wanted. A replica adds that one's authority to each bundle, waits, switches, and much later drops the others. Until
 * it switches, it serves what it has in memory, so losing the Secret is only one more rotation.
 */
export class CertificateKeeper {
  #serving?: ServingCertificate & { since: number };
  /** The wanted authority, and since when it has been in every bundle. */
  #trusted?: { authority: string; since: number };
  #confirmedAt = -Infinity;
  #changed = new AbortController();

  constructor(
    private readonly operator: Operator,
    private readonly options: KeeperOptions,
  ) {}

  /** A replica that has lost touch stops being ready before the others could drop its authority. */
  isTrusted(): boolean {
    const isConfirmed = performance.now() - this.#confirmedAt < Math.max(this.options.retireMs / 2, 2 * RESYNC_MS);
    return isConfirmed && Date.now() < (this.#serving?.expiresAt ?? 0);
  }

  /** Runs until `stopped` aborts. It retries every failure, since rights and objects may be applied after the pods. */
  async run(stopped: AbortSignal): Promise<void> {
    const { log, namespace } = this.options;
    stopped.addEventListener("abort", () => this.#changed.abort());
    void this.#watch(Secret, webhookNameOf(this.operator), stopped, namespace);
    for (const { kind, name } of bundleHoldersOf(this.operator)) void this.#watch(kind, name, stopped);
    for (let failures = 0; !stopped.aborted; ) {
      this.#changed = new AbortController();
      try {
        const waitMs = await this.#pass();
        failures = 0;
        await pause(waitMs, this.#changed.signal);
      } catch (error) {
        if (stopped.aborted) return;
        failures++;
        log[hasCode(error, 409) ? "debug" : "warn"](
          { error: messageOf(error) },
          "cannot keep the webhook certificate; retrying",
        );
      }
      await pause(delayAfter(Math.max(failures, 1), BACKOFF), stopped);
    }
  }

  /** Returns how long nothing is due. */
  async #pass(): Promise<number> {
    const { client, log, namespace, settleMs, retireMs, serveWith } = this.options;
    // The bundles come first. Read after the Secret, they could hold a newer authority, which we would drop as old.
    const bundles = await readBundles(client, this.operator);
    const wanted = await wantedCertificate(client, { name: webhookNameOf(this.operator), namespace }, log);
    const { authority } = wanted;
    const serving = this.#serving;
    const isCurrent = serving?.authority === authority && serving.certificate === wanted.certificate;
    const wasTrusted = bundles.every(({ trusted }) => trusted.every((some) => some.includes(authority)));
    if (!wasTrusted) this.#trusted = undefined;

    const needed = [...new Set([serving?.authority ?? authority, authority])];
    const dropsOthers = isCurrent && performance.now() - serving.since >= retireMs;
    // One object that cannot be written must not keep the others from being mended.
    const writes = await Promise.allSettled(bundles.map((bundle) => updateBundle(bundle, needed, dropsOthers)));
    for (const write of writes) if (write.status === "rejected") throw write.reason;
    this.#confirmedAt = performance.now();
    if (isCurrent) return dropsOthers ? RESYNC_MS : Math.min(RESYNC_MS, serving.since + retireMs - performance.now());

    if (this.#trusted?.authority !== authority) this.#trusted = { authority, since: performance.now() };
    // A pod that starts long after the last rotation has nothing to wait for.
    const isEstablished = !serving && wasTrusted && Date.now() - wanted.issuedAt > retireMs;
    const leftMs = isEstablished ? 0 : this.#trusted.since + settleMs - performance.now();
    if (leftMs > 0) return leftMs;
    serveWith(wanted);
    this.#serving = { ...wanted, since: performance.now() };
    log.info({ expires: new Date(wanted.expiresAt) }, "serving webhooks with a trusted certificate");
    return Math.min(RESYNC_MS, retireMs);
  }

  async #watch(kind: Kind, name: string, stopped: AbortSignal, namespace?: string): Promise<void> {
    const { client, log } = this.options;
    const source = defineSource(kind, { namespace, fieldSelector: `metadata.name=${name}`, project: () => name });
    const informer = new Informer(client, source, { log });
    informer.onChange(() => this.#changed.abort());
    while (!stopped.aborted) {
      try {
        await informer.start(stopped);
        // The object may have been deleted between a pass and the first list.
        return this.#changed.abort();
      } catch (error) {
        if (!stopped.aborted) log.warn({ error: messageOf(error), watching: kind.plural }, "list failed; retrying");
        await pause(BACKOFF.longestMs, stopped);
      }
    }
  }
}

async function updateBundle({ trusted, write }: Bundle, needed: string[], dropsOthers: boolean): Promise<void> {
  const others = [...new Set(trusted.flat())].filter((authority) => !needed.includes(authority));
  const isComplete = trusted.every((some) => needed.every((authority) => some.includes(authority)));
  if (isComplete && !(dropsOthers && others.length > 0)) return;
  await write([...(dropsOthers ? [] : others.slice(-MOST_OLD_AUTHORITIES)), ...needed]);
}
