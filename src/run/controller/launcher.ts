import type { Client } from "../../kit/index.js";
import { delayAfter, hasCode, isAlreadyExists, isOutcomeUnknown, messageOf } from "../../kit/index.js";
import { SECOND } from "../../time/instants.js";
import type { Refusal } from "../rollout/snapshot.js";
import type { Child } from "../task/child-view.js";
import type { Manifest } from "../task/executor.js";
import { type ChildRef, createChild, findChild } from "./child-requests.js";

const REFUSAL_BACKOFF = { firstMs: 500, longestMs: 15 * SECOND };

// A relist can skip a child that came and went, so one that no watch has shown for this long is looked up.
const WATCH_PATIENCE = 30 * SECOND;

/** A create that may have made a child, with what to tell the user if it turns out not to have. */
interface UnconfirmedCreate {
  ref: ChildRef;
  node: string;
  error: unknown;
}

/** Creates the children of one run, and remembers what the watches cannot show yet. */
export class Launcher {
  readonly refusals = new Map<string, Refusal & { count: number }>();
  lastCreatedAt = 0;
  readonly #unseen = new Map<string, Child>();
  readonly #doubts = new Set<UnconfirmedCreate>();

  constructor(
    private readonly client: Client,
    private readonly runUid: string,
  ) {}

  /** Never rejects: the outcome shows in `withUnseen` or `refusals` once `settle` has passed. */
  async launch(node: string, manifest: Manifest): Promise<void> {
    const ref = { kind: manifest.kind, name: manifest.metadata?.name ?? "", namespace: manifest.metadata?.namespace };
    try {
      this.#note(await createChild(this.client, manifest));
      this.lastCreatedAt = Date.now();
    } catch (error) {
      if (isAlreadyExists(error) || isOutcomeUnknown(error)) this.#doubts.add({ ref, node, error });
      else this.#refuse(node, messageOf(error), hasCode(error, 400, 413, 422));
    }
  }

  /** Finds out what became of every create. Nothing may be decided about the run while this rejects. */
  async settle(): Promise<void> {
    const overdue = [...this.#unseen.values()].filter(({ seenAt }) => Date.now() >= seenAt + WATCH_PATIENCE);
    for (const child of overdue) await this.refresh(child);
    for (const doubt of this.#doubts) {
      const child = await findChild(this.client, doubt.ref);
      if (child?.genuine && !child.orphaned && child.runUid === this.runUid) this.#note(child);
      else this.#refuse(doubt.node, messageOf(doubt.error), child !== undefined);
      this.#doubts.delete(doubt);
    }
  }

  /** Reads a child again if no watch has shown it yet. */
  async refresh({ kind, namespace, name, uid }: Child): Promise<void> {
    if (!this.#unseen.has(uid)) return;
    const child = await findChild(this.client, { kind, namespace, name });
    if (this.#unseen.delete(uid) && child?.uid === uid && (child.hasResultFinalizer || !child.finished))
      this.#unseen.set(uid, child);
  }

  /** The cached children, and those that the caches have yet to show. */
  withUnseen(cached: Child[]): Child[] {
    if (this.#unseen.size === 0) return cached;
    for (const { uid } of cached) this.#unseen.delete(uid);
    return [...cached, ...this.#unseen.values()];
  }

  /** A child that leaves a watch while it is held may only have lost its label, so it is looked up from then on. */
  observe(next: Child | undefined, previous: Child | undefined): void {
    if (next) this.#unseen.delete(next.uid);
    else if (previous?.hasResultFinalizer && previous.deleteBy === undefined && previous.runUid === this.runUid) {
      this.#unseen.set(previous.uid, { ...previous, seenAt: 0 });
    }
  }

  /** When `settle` next has something to look up. */
  wakeAt(): number {
    return [...this.#unseen.values()].reduce((at, { seenAt }) => Math.min(at, seenAt + WATCH_PATIENCE), Infinity);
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
