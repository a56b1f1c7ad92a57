import { randomBytes } from "node:crypto";
import pLimit from "p-limit";
import type { Client } from "../client/client.js";
import { Event } from "../core/builtins.js";
import { isNotFound, messageOf } from "../core/errors.js";
import { apiVersionOf, type Kind, type KubeObject, type Stored } from "../core/kind.js";
import type { Logger } from "../core/log.js";
import type { EventReport } from "./controller.js";

// Each reason on each object has its own allowance, so that a flood of one does not hide another.
const BURST = 25;
const REFILL_MS = 60_000;
const REMEMBERED = 2000;
const BACKLOG = 1000;
const LONGEST_MESSAGE = 1024;

/** The occurrences of one message on one object. */
interface Series {
  event: Event & { metadata: { name: string; namespace: string }; count: number };
  created: boolean;
}

/** Writes Events in the background, in order. They are best effort: one that cannot be written is logged and lost. */
export class EventRecorder {
  readonly #series = new Map<string, Series>();
  readonly #allowances = new Map<string, { left: number; at: number }>();
  readonly #inOrder = pLimit(1);

  constructor(
    private readonly client: Client,
    private readonly component: string,
    private readonly log: Logger,
  ) {}

  record(kind: Kind, object: Stored<KubeObject>, { type, reason, message }: EventReport): void {
    const { name, namespace, uid } = object.metadata;
    const now = new Date().toISOString();
    const shortened = message.slice(0, LONGEST_MESSAGE);
    const series = recall(this.#series, `${uid} ${type} ${reason} ${shortened}`, () => ({
      created: false,
      event: {
        metadata: { name: eventName(name), namespace: namespace ?? "default" },
        involvedObject: { apiVersion: apiVersionOf(kind), kind: kind.kind, name, namespace, uid },
        source: { component: this.component },
        reportingComponent: this.component,
        type,
        reason,
        message: shortened,
        firstTimestamp: now,
        count: 0,
      },
    }));
    series.event.count++;
    series.event.lastTimestamp = now;
    if (this.#inOrder.pendingCount >= BACKLOG || !this.#spend(`${uid} ${reason}`)) return;
    this.#inOrder(() => this.#write(series)).catch((error) => {
      this.log.warn({ error: messageOf(error), reason }, "cannot record an event");
    });
  }

  /** Resolves when every Event recorded so far has been written or lost. */
  flush(): Promise<void> {
    return this.#inOrder(() => {});
  }

  #spend(key: string): boolean {
    const now = performance.now();
    const allowance = recall(this.#allowances, key, () => ({ left: BURST, at: now }));
    allowance.left = Math.min(BURST, allowance.left + (now - allowance.at) / REFILL_MS);
    allowance.at = now;
    if (allowance.left < 1) return false;
    allowance.left--;
    return true;
  }

  async #write(series: Series): Promise<void> {
    const { metadata, count, lastTimestamp } = series.event;
    if (series.created) {
      try {
        await this.client.patch(Event, metadata, { count, lastTimestamp });
        return;
      } catch (error) {
        // Events expire after an hour.
        if (!isNotFound(error)) throw error;
      }
    }
    series.created = true;
    await this.client.create(Event, series.event);
  }
}

function eventName(objectName: string): string {
  return `${objectName.slice(0, 200).replace(/[.-]+$/, "")}.${randomBytes(8).toString("hex")}`;
}

/** Gets or makes an entry, and forgets the least recently used one when there are too many. */
function recall<V>(entries: Map<string, V>, key: string, make: () => V): V {
  const entry = entries.get(key) ?? make();
  entries.delete(key);
  entries.set(key, entry);
  const [oldest = key] = entries.keys();
  if (entries.size > REMEMBERED) entries.delete(oldest);
  return entry;
}
