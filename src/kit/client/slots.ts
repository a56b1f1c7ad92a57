import pLimit, { type LimitFunction } from "p-limit";

const SLOTS_IN_ONE_NAMESPACE = 32;
// Half of the roughly 250 requests that a default API server lets all service accounts have in flight together.
const SLOTS_IN_ALL_NAMESPACES = 128;

const RESOURCE_PATH = /^\/(?:api|apis\/[^/]+)\/[^/]+(?:\/namespaces\/([^/]+))?\/([^/]+)(?:\/[^/]+(\/[^/]+)?)?/;

/**
 * Bounds the requests that are in flight. An admission webhook is chosen by verb, resource and namespace, so each such
 * combination queues by itself. It also has one slot that no other namespace can take, so a webhook that hangs in many
 * namespaces stops no request that it does not see.
 */
export class Slots {
  readonly #queues = new Map<string, { limit: LimitFunction; users: number }>();

  use<T>({ method, path }: { method: string; path: string }, send: () => Promise<T>): Promise<T> {
    const [, namespace = "", resource = "", subresource = ""] = RESOURCE_PATH.exec(path) ?? [];
    const anywhere = `${method} ${resource}${subresource}`;
    const here = `${anywhere} in ${namespace}`;
    return this.#inQueue(here, SLOTS_IN_ONE_NAMESPACE, () => {
      return new Promise<T>((resolve, reject) => {
        this.#inFirstFreeSlot(here, anywhere, [() => Promise.resolve().then(send).then(resolve, reject)]);
      });
    });
  }

  /** The first slot empties `unsent`, so the entry that stays in the other queue keeps no request or reply in memory. */
  #inFirstFreeSlot(here: string, anywhere: string, unsent: (() => Promise<void>)[]): void {
    const sendOnce = async (): Promise<void> => unsent.pop()?.();
    void this.#inQueue(`reserved for ${here}`, 1, sendOnce);
    void this.#inQueue(anywhere, SLOTS_IN_ALL_NAMESPACES, sendOnce);
  }

  async #inQueue<T>(key: string, slots: number, work: () => Promise<T>): Promise<T> {
    const queue = this.#queues.get(key) ?? { limit: pLimit(slots), users: 0 };
    this.#queues.set(key, queue);
    queue.users++;
    try {
      return await queue.limit(work);
    } finally {
      if (--queue.users === 0) this.#queues.delete(key);
    }
  }
}
