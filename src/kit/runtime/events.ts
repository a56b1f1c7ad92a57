import { randomBytes } from "node:crypto";
import pLimit, { type LimitFunction } from "p-limit";
import type { Client } from "../client/client.js";
import { Event } from "../core/builtins.js";
import { isNotFound, messageOf } from "../core/errors.js";
import { apiVersionOf, type Kind, type KubeObject, type Stored } from "../core/kind.js";
import type { Logger } from "../core/log.js";
import type { EventReport } from "./definitions/controller.js";

// The rate limit is per object and reason, so that a flood of one Event does not suppress others.
const BURST = 25;
const REFILL_MS = 60_000;
const MAX_CACHED = 2000;
const MAX_QUEUED = 1000;
const LONGEST_MESSAGE = 1024;

/** The occurrences of one message on one object. */
interface Series {
  event: Event & { metadata: { name: string; namespace: string }; count: number };
  created: boolean;
}

/**
 * Writes Events in the background, in order within each namespace, so that a backlog in one delays no other. They are best
 * effort: one that cannot be written is logged and lost.
 */
export class EventRecorder {
  readonly #series = new Map<string, Series>();
  readonly #buckets = new Map<string, { left: number; at: number }>();
  readonly #queues = new Map<string, LimitFunction>();

  constructor(
    private readonly client: Client,
    private readonly component: string,
    private readonly log: Logger,
  ) {}

  record(kind: Kind, object: Stored<KubeObject>, { type, reason, message }: EventReport): void {
    const { name, namespace, uid } = object.metadata;
    const now = new Date().toISOString();
    const shortened = message.slice(0, LONGEST_MESSAGE);
    const series = getOrCreate(this.#series, `${uid} ${type} ${reason} ${shortened}`, () => ({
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
    const { namespace: key } = series.event.metadata;
    const inOrder = this.#queues.get(key) ?? pLimit(1);
    if (inOrder.pendingCount >= MAX_QUEUED || !this.#takeToken(`${uid} ${reason}`)) return;
    this.#queues.set(key, inOrder);
    void inOrder(async () => {
      await this.#write(series).catch((error) => {
        this.log.warn({ error: messageOf(error), reason }, "cannot record an event");
      });
      if (inOrder.pendingCount === 0) this.#queues.delete(key);
    });
  }

  /** Resolves when every Event recorded so far has been written or lost. */
  async flush(): Promise<void> {
    await Promise.all([...this.#queues.values()].map((inOrder) => inOrder(() => {})));
  }

  #takeToken(key: string): boolean {
    const now = performance.now();
    const bucket = getOrCreate(this.#buckets, key, () => ({ left: BURST, at: now }));
    bucket.left = Math.min(BURST, bucket.left + (now - bucket.at) / REFILL_MS);
    bucket.at = now;
    if (bucket.left < 1) return false;
    bucket.left--;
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

/** Gets or creates an entry in an LRU cache, and evicts the oldest when there are too many. */
function getOrCreate<V>(entries: Map<string, V>, key: string, make: () => V): V {
  const entry = entries.get(key) ?? make();
  entries.delete(key);
  entries.set(key, entry);
  const [oldest = key] = entries.keys();
  if (entries.size > MAX_CACHED) entries.delete(oldest);
  return entry;
}
