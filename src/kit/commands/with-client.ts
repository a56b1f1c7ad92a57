import type { Command } from "commander";
import type { Client } from "../client/client.js";
import type { ConnectOptions } from "../client/kubeconfig.js";

/** Calls `use` with a client for the cluster and namespace that the global flags choose, then closes the client. */
export async function withClient<T>(program: Command, use: (client: Client) => Promise<T>): Promise<T> {
  const { connect } = await import("../client/kubeconfig.js");
  const client = connect(program.opts<ConnectOptions>());
  try {
    return await use(client);
  } finally {
    client.close();
  }
}
