import pLimit from "p-limit";
import { type Client, hasCode, messageOf, Pod } from "../../kit/index.js";
import { type NodePod, viewNodePod } from "../../nodes/drain-rules.js";
import type { DrainProgress } from "../maintenance/facts.js";
import { explainRefusal } from "./node-writer.js";

const CONCURRENT_EVICTIONS = 8;

function isRefusedForGood(error: unknown): boolean {
  const message = messageOf(error);
  if (hasCode(error, 500)) return message.includes("more than one PodDisruptionBudget");
  // A pod whose namespace is being deleted is about to go by itself.
  return hasCode(error, 400, 403, 422) && !message.includes("being terminated");
}

/** Evicts pods for one run, and remembers what is left on each node. */
export class NodeDrainer {
  readonly drains = new Map<string, DrainProgress>();
  readonly #limit = pLimit(CONCURRENT_EVICTIONS);

  constructor(private readonly client: Client) {}

  /** Evicts these pods, then lists the node's pods again. */
  async drain(node: string, evict: readonly NodePod[]): Promise<void> {
    const refused = new Map<string, { message: string; permanent: boolean }>();
    const evictOne = (pod: NodePod): Promise<unknown> =>
      this.#evict(pod).catch((error) =>
        refused.set(pod.uid, { message: explainRefusal(error), permanent: isRefusedForGood(error) }),
      );
    await Promise.all(evict.map((pod) => this.#limit(evictOne, pod)));

    const listedAt = Date.now();
    const before = this.drains.get(node)?.pods;
    const listed = await this.client.list(Pod, { fieldSelector: `spec.nodeName=${node}` }).catch(messageOf);
    if (typeof listed === "string")
      return void this.drains.set(node, { pods: before, refused, listedAt, error: listed });
    // As with kubectl, a pod that arrives in spite of the cordon is left alone.
    const pods = listed.map(viewNodePod).filter(({ uid }) => before?.some((pod) => pod.uid === uid) ?? true);
    for (const { uid, deleting } of pods) {
      // Without this, a pod that outlives an accepted eviction would be evicted in a tight loop.
      if (!deleting && !refused.has(uid) && evict.some((pod) => pod.uid === uid))
        refused.set(uid, { message: "not gone yet", permanent: false });
    }
    this.drains.set(node, { pods, refused, listedAt });
  }

  async #evict({ namespace, name, uid }: NodePod): Promise<void> {
    const body = {
      apiVersion: "policy/v1",
      kind: "Eviction",
      metadata: { namespace, name },
      deleteOptions: { preconditions: { uid } },
    };
    try {
      await this.client.post(Pod, { namespace, name }, "eviction", body);
    } catch (error) {
      if (!hasCode(error, 404, 409)) throw error;
    }
  }
}
