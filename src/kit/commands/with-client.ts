import type { Command } from "commander";
import type { Client } from "../client/client.js";
import type { ConnectOptions } from "../client/kubeconfig.js";
import { sanitizeLine } from "./sanitize.js";

const printedWarnings = new Set<string>();

/**
 * Calls `use` with a client for the cluster and namespace that the global flags choose, then closes the client. By
 * default, each of the server's warnings is printed once, on standard error.
 */
export async function withClient<T>(
  program: Command,
  use: (client: Client) => Promise<T>,
  onWarning = printWarning,
): Promise<T> {
  const { connect } = await import("../client/kubeconfig.js");
  const userAgent = `${program.name()}/${program.version()} (${process.platform}/${process.arch})`;
  const client = connect({ ...program.opts<ConnectOptions>(), userAgent, onWarning });
  try {
    return await use(client);
  } finally {
    client.close();
  }
}

function printWarning(text: string): void {
  if (!printedWarnings.has(text)) console.error(`warning: ${sanitizeLine(text)}`);
  printedWarnings.add(text);
}
