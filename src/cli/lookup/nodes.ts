import { type Client, Node } from "../../kit/index.js";
import { type NodeView, viewNode } from "../../nodes/view.js";
import { ignoreForbidden } from "./errors.js";

export async function listNodes(client: Client): Promise<NodeView[]> {
  const nodes: NodeView[] = [];
  for await (const { items } of client.pages(Node)) nodes.push(...items.map((node) => viewNode(node)));
  return nodes;
}

/** Those of the names that no node has. It finds none if the user may not list nodes. */
export async function absentNodes(client: Client, names: readonly string[]): Promise<string[]> {
  const nodes = await listNodes(client).catch(ignoreForbidden);
  const present = new Set(nodes?.map(({ name }) => name));
  return nodes ? names.filter((name) => !present.has(name)) : [];
}
