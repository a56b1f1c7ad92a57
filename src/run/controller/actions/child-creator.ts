import { type Client, delayAfter, hasCode, isAlreadyExists, isOutcomeUnknown, messageOf } from "../../../kit/index.js";
import { SECOND } from "../../../time/instants.js";
import type { Child } from "../../task/child-view.js";
import { isQuotaRefusal } from "../../task/executor.js";
import type { Action, Refusal } from "../../task/task.js";
import type { BulkSender } from "./bulk-sender.js";
import { type ChildRef, createChild, findChild } from "./child-requests.js";
import { mayArriveUntil } from "./late-create.js";

export type Create = Extract<Action, { type: "create" }>;

const RETRIES_PER_FREED_POD = 2;
const QUOTA_LAG_MS = 200;

const REFUSAL_BACKOFF = { firstMs: 500, longestMs: 15 * SECOND };

// A relist misses a child that was created and deleted in between. So we look up one that no watch has shown by then.
const LONGEST_WATCH_DELAY = 30 * SECOND;

/** A create that may or may not have been carried out. If it was not, `error` is shown to the user. */
interface UnconfirmedCreate {
  ref: ChildRef;
  node: string;
  error: unknown;
  mayArriveUntil: number;
  /** We have looked for it, and no watch has shown it since. */
  isAwaited?: boolean;
}

/** Creates the children of one run, and remembers what the watches cannot show yet. */
export class ChildCreator {
  readonly refusals = new Map<string, Refusal & { count: number }>();
  /** Children that exist, but that no watch shows, by UID. */
  readonly #unseen = new Map<string, Child>();
  readonly #unconfirmed = new Set<UnconfirmedCreate>();
  /** The nodes whose create the last pass had no time for, longest waiting first. */
  #passedOver: string[] = [];

  constructor(
    private readonly client: Client,
    private readonly sender: BulkSender,
    private readonly runUid: string,
    private readonly onCreated: () => void,
  ) {}

  /** Sends as many as there is time for. Never rejects: outcomes show in `withUnseen` or `refusals` after `confirmCreates`. */
  async create(creates: readonly Create[]): Promise<void> {
    const places = new Map(this.#passedOver.map((node, index) => [node, index]));
    const placeOf = ({ node }: Create): number => places.get(node) ?? places.size;
    const inOrder = creates.toSorted((a, b) => placeOf(a) - placeOf(b));
    const sent = await this.sender.send(inOrder, (create) => this.#send(create));
    this.#passedOver = inOrder.slice(sent).map(({ node }) => node);
  }

  async #send({ node, manifest }: Create): Promise<void> {
    const ref = { kind: manifest.kind, name: manifest.metadata?.name ?? "", namespace: manifest.metadata?.namespace };
    try {
      this.#note(await createChild(this.client, manifest));
      this.onCreated();
    } catch (error) {
      if (isAlreadyExists(error) || isOutcomeUnknown(error))
        this.#unconfirmed.add({ ref, node, error, mayArriveUntil: mayArriveUntil(error) });
      else this.#refuse(node, messageOf(error), hasCode(error, 400, 413, 422));
    }
  }

  /**
   * Finds out what became of every create. Do not decide anything about the run if this rejects, or resolves with a time:
   * until then a create may yet arrive, and its node must not be given up or sent another.
   */
  async confirmCreates(): Promise<number | undefined> {
    const overdue = [...this.#unseen.values()].filter(({ seenAt }) => Date.now() >= seenAt + LONGEST_WATCH_DELAY);
    for (const child of overdue) await this.refresh(child);
    for (const create of this.#unconfirmed) {
      const mayArrive = Date.now() < create.mayArriveUntil;
      if (mayArrive && create.isAwaited) return create.mayArriveUntil;
      create.isAwaited = true;
      const child = await findChild(this.client, create.ref);
      if (mayArrive && !child) return create.mayArriveUntil;
      if (child?.genuine && !child.orphaned && child.runUid === this.runUid) this.#note(child);
      else this.#refuse(create.node, messageOf(create.error), child !== undefined);
      this.#unconfirmed.delete(create);
    }
    return undefined;
  }

  /** Reads a child again if no watch has shown it yet. */
  async refresh(previous: Child): Promise<void> {
    const { kind, namespace, name, uid } = previous;
    if (!this.#unseen.has(uid)) return;
    const child = await findChild(this.client, { kind, namespace, name }, previous);
    if (this.#unseen.delete(uid) && child?.uid === uid && (child.hasResultFinalizer || !child.finished))
      this.#unseen.set(uid, child);
  }

  /** The cached children, and those that the caches have yet to show. */
  withUnseen(cached: Child[]): Child[] {
    if (this.#unseen.size === 0) return cached;
    for (const { uid } of cached) this.#unseen.delete(uid);
    return [...cached, ...this.#unseen.values()];
  }

  /** A child with our finalizer cannot be gone. If it leaves the watch it has lost its label, so we poll it instead. */
  observe(next: Child | undefined, previous: Child | undefined): void {
    for (const create of this.#unconfirmed) if (create.ref.name === next?.name) create.isAwaited = false;
    if (next) this.#unseen.delete(next.uid);
    else if (previous?.hasResultFinalizer && previous.deleteBy === undefined && previous.runUid === this.runUid) {
      this.#unseen.set(previous.uid, { ...previous, seenAt: 0 });
    }
  }

  /** A pod has ended and freed its share of a quota, so a few refused creates need not wait out their back-off. */
  retryQuotaRefusalsSoon(): void {
    const waiting = [...this.refusals].filter(([, { message }]) => isQuotaRefusal(message));
    for (const [node, refusal] of waiting.slice(0, RETRIES_PER_FREED_POD)) {
      // This moves it to the end of the map, so that the next freed pod gives others their chance.
      this.refusals.delete(node);
      this.refusals.set(node, { ...refusal, count: 0, retryAt: Math.min(refusal.retryAt, Date.now() + QUOTA_LAG_MS) });
    }
  }

  /** When `confirmCreates` next has something to look up. */
  wakeAt(): number {
    return [...this.#unseen.values()].reduce((at, { seenAt }) => Math.min(at, seenAt + LONGEST_WATCH_DELAY), Infinity);
  }

  #note(child: Child): void {
    this.#unseen.set(child.uid, child);
    this.refusals.delete(child.node);
  }

  #refuse(node: string, message: string, permanent: boolean): void {
    const count = (this.refusals.get(node)?.count ?? 0) + 1;
    this.refusals.set(node, { message, permanent, count, retryAt: Date.now() + delayAfter(count, REFUSAL_BACKOFF) });
  }
}
