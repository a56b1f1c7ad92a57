import { type Client, isForbidden, Node } from "../../kit/index.js";
import { type NodeView, viewNode } from "../../nodes/view.js";

export async function listNodes(client: Client): Promise<NodeView[]> {
  const nodes: NodeView[] = [];
  for await (const { items } of client.pages(Node)) nodes.push(...items.map((node) => viewNode(node)));
  return nodes;
}

/** Those of the names that no node has. It finds none if the user may not list nodes. */
export async function absentNodes(client: Client, names: readonly string[]): Promise<string[]> {
  try {
    const present = new Set((await listNodes(client)).map(({ name }) => name));
    return names.filter((name) => !present.has(name));
  } catch (error) {
    if (!isForbidden(error)) throw error;
    return [];
  }
}
