import { type Client, Node } from "../../kit/index.js";
import { type NodeView, viewNode } from "../../nodes/view.js";

export async function listNodes(client: Client): Promise<NodeView[]> {
  const nodes: NodeView[] = [];
  for await (const { items } of client.pages(Node)) nodes.push(...items.map((node) => viewNode(node)));
  return nodes;
}
