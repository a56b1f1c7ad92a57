import {
  CLAIM_ANNOTATION,
  LEFT_CORDONED_ANNOTATION,
  NODE_FIELD_MANAGER,
  REBOOT_PENDING_ANNOTATION,
} from "../../../api/names.js";
import {
  ApiError,
  type Client,
  isForbidden,
  isOutcomeUnknown,
  isOvertaken,
  messageOf,
  Node,
  OwnWrites,
  type Store,
} from "../../../kit/index.js";
import type { NodeChange } from "../../../nodes/claim.js";
import { guardPatch } from "../../../nodes/guards.js";
import { type NodeView, viewNode } from "../../../nodes/view.js";
import { SECOND } from "../../../time/instants.js";
import type { Nodes } from "../../rollout/state/snapshot.js";
import type { Refusal } from "../../task/task.js";

const RETRY_AFTER = 5 * SECOND;

export function explainRefusal(error: unknown): string {
  const remedy = isForbidden(error) ? " The controller may lack the role clusterjob-maintenance." : "";
  return messageOf(error) + remedy;
}

/** Fails with a Conflict if the node has changed since this view of it. */
export async function patchNode(client: Client, node: NodeView, change: NodeChange): Promise<NodeView> {
  const guards = guardPatch(node, change);
  const annotations = {
    ...guards?.annotations,
    [CLAIM_ANNOTATION]: change.claim && JSON.stringify(change.claim),
    [LEFT_CORDONED_ANNOTATION]: change.leftCordoned,
    [REBOOT_PENDING_ANNOTATION]: change.pendingReboot && JSON.stringify(change.pendingReboot),
  };
  const patch = {
    metadata: { resourceVersion: node.version, annotations, labels: guards?.labels },
    spec: { unschedulable: change.unschedulable },
  };
  const reply = await client.patch(Node, node, patch, { fieldManager: NODE_FIELD_MANAGER });
  return viewNode(reply, { seenAt: Date.now(), previous: node });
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

  /** Whether the cache may still lack a write of ours to this node. */
  isUnsettled(name: string): boolean {
    return this.#written.has(name);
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

  /**
   * After a 500, or when a write is repeated because its reply was lost, an error does not say whether the node was
   * written. If the node is unchanged it was not. OwnWrites takes a 422 to mean that, and stops repeating the write.
   */
  async #patch(node: NodeView, change: NodeChange): Promise<NodeView> {
    try {
      return await patchNode(this.client, node, change);
    } catch (error) {
      if (!(error instanceof ApiError) || isOvertaken(error)) throw error;
      const current = await this.client.get(Node, node).catch(() => undefined);
      if (!current) throw error;
      const isUnchanged = current.metadata.resourceVersion === node.version;
      if (!isUnchanged) throw new ApiError({ code: 409, reason: "Conflict", message: messageOf(error) });
      throw new ApiError({ code: 422, message: explainRefusal(error) });
    }
  }
}
