import { CLAIM_ANNOTATION, LEFT_CORDONED_ANNOTATION } from "../../api/names.js";
import {
  type Client,
  hasCode,
  isForbidden,
  isOutcomeUnknown,
  isOvertaken,
  messageOf,
  Node,
  OwnWrites,
  type Store,
} from "../../kit/index.js";
import type { NodeChange } from "../../nodes/claim.js";
import { type NodeView, viewNode } from "../../nodes/view.js";
import { SECOND } from "../../time/instants.js";
import type { Nodes } from "../rollout/snapshot.js";
import type { Refusal } from "../task/task.js";

const RETRY_AFTER = 5 * SECOND;

export function explainRefusal(error: unknown): string {
  const remedy = isForbidden(error) ? " Maintenance needs the controller to have the role clusterjob-maintenance." : "";
  return messageOf(error) + remedy;
}

/** Fails with a Conflict if the node has changed since this view of it. */
export async function patchNode(client: Client, node: NodeView, change: NodeChange): Promise<NodeView> {
  const annotations = {
    [CLAIM_ANNOTATION]: change.claim && JSON.stringify(change.claim),
    [LEFT_CORDONED_ANNOTATION]: change.leftCordoned,
  };
  const patch = {
    metadata: { resourceVersion: node.version, annotations },
    spec: { unschedulable: change.unschedulable },
  };
  return viewNode(await client.patch(Node, node, patch));
}

/** The nodes as one run sees them: never older than its own last write to one. */
export class NodeWriter implements Nodes {
  readonly refusals = new Map<string, Refusal>();
  readonly #written = new Set<string>();
  readonly #ownWrites: OwnWrites<NodeView>;

  constructor(
    private readonly client: Client,
    private readonly cached: Store<NodeView>,
  ) {
    this.#ownWrites = new OwnWrites(cached, ({ name, version }) => ({ name, resourceVersion: version }));
  }

  get(name: string): NodeView | undefined {
    return this.#written.has(name) ? this.#ownWrites.get({ name }) : this.cached.get({ name });
  }

  *values(): Iterable<NodeView> {
    for (const node of this.cached.values()) yield this.#written.has(node.name) ? (this.get(node.name) ?? node) : node;
  }

  /** False while the cache does not show a change that we know of. Do not decide anything then. */
  async confirmWrites(): Promise<boolean> {
    for (const name of this.#written) {
      if (!(await this.#ownWrites.settle({ name }))) return false;
      if (this.get(name) === this.cached.get({ name })) this.#written.delete(name);
    }
    return true;
  }

  async write(node: NodeView, change: NodeChange): Promise<void> {
    this.#written.add(node.name);
    try {
      await this.#ownWrites.write(node, () => this.#patch(node, change));
      this.refusals.delete(node.name);
    } catch (error) {
      if (isOvertaken(error) || isOutcomeUnknown(error)) return;
      this.refusals.set(node.name, {
        message: explainRefusal(error),
        permanent: false,
        retryAt: Date.now() + RETRY_AFTER,
      });
    }
  }

  /** After a 500 the write may or may not have happened. If the node is unchanged, treat it as refused. */
  async #patch(node: NodeView, change: NodeChange): Promise<NodeView> {
    try {
      return await patchNode(this.client, node, change);
    } catch (error) {
      const current = hasCode(error, 500) ? await this.client.find(Node, node) : undefined;
      throw current?.metadata.resourceVersion === node.version ? new Error(messageOf(error)) : error;
    }
  }
}
