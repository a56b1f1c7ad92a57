import { statSync } from "node:fs";
import { ClusterCronJob } from "../../api/cluster-cron-job.js";
import { ClusterJob } from "../../api/cluster-job.js";
import { NodeSetup } from "../../api/node-setup.js";
import { type ConnectOptions, connect } from "../../kit/client/kubeconfig.js";
import { type Client, type Kind, Namespace, Node } from "../../kit/index.js";

const KINDS = { ClusterJob, ClusterCronJob, NodeSetup, Node, Namespace };

export type KindName = keyof typeof KINDS;

interface Name {
  value: string;
  description?: string;
}

/** The objects' names, as commands take them. A kind that cannot be listed has none, and does not hide the others. */
export async function clusterNames(options: ConnectOptions, kinds: KindName[]): Promise<Name[]> {
  // Reading a pipe or a terminal would block, where no deadline can end it.
  if (options.kubeconfig && !statSync(options.kubeconfig).isFile()) return [];
  const client = connect(options);
  try {
    return (await Promise.all(kinds.map((kind) => namesOf(client, KINDS[kind]).catch(() => [])))).flat();
  } finally {
    client.close();
  }
}

async function namesOf(client: Client, kind: Kind): Promise<Name[]> {
  const objects = await client.list(kind, { namespace: client.namespace, allowStale: true });
  const prefix = kind === NodeSetup ? "nsu/" : "";
  const description = kind.namespaced ? kind.kind : undefined;
  return objects.map(({ metadata }) => ({ value: prefix + metadata.name, description }));
}
