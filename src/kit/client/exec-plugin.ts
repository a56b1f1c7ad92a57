import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { text } from "node:stream/consumers";
import type { Cluster } from "@kubernetes/client-node";
import { messageOf } from "../core/errors.js";

// Long enough for a login in a browser.
const TIMEOUT_MS = 180_000;

/** A user's `exec` in a kubeconfig. */
export interface ExecPlugin {
  command: string;
  apiVersion?: string;
  args?: string[] | null;
  env?: { name: string; value: string }[] | null;
  installHint?: string;
  interactiveMode?: "Never" | "IfAvailable" | "Always";
  provideClusterInfo?: boolean;
}

interface PluginCredential {
  token?: string;
  clientCertificateData?: string;
  clientKeyData?: string;
  expirationTimestamp?: string;
}

/** Runs a credential plugin as kubectl does: it learns of the call from its environment, and may talk to the user. */
export async function runExecPlugin(
  plugin: ExecPlugin,
  cluster: Cluster & { pluginConfig?: unknown },
): Promise<PluginCredential> {
  const { command, apiVersion, interactiveMode, installHint = "" } = plugin;
  const interactive = interactiveMode !== "Never" && Boolean(process.stdin.isTTY);
  if (interactiveMode === "Always" && !interactive) throw new Error(`the plugin ${command} needs a terminal.`);
  const spec = { cluster: plugin.provideClusterInfo ? clusterInfo(cluster) : undefined, interactive };
  const child = spawn(command, plugin.args ?? [], {
    stdio: [interactive ? "inherit" : "ignore", "pipe", "inherit"],
    env: {
      ...process.env,
      ...Object.fromEntries((plugin.env ?? []).map(({ name, value }) => [name, value])),
      KUBERNETES_EXEC_INFO: JSON.stringify({ kind: "ExecCredential", apiVersion, spec }),
    },
  });
  const ended = once(child, "close", { signal: AbortSignal.timeout(TIMEOUT_MS) });
  const [output, [code, signal]] = await Promise.all([text(child.stdout), ended]).catch((error) => {
    child.stdout.destroy();
    if (error.name !== "AbortError") throw new Error(`cannot run ${command}: ${messageOf(error)}. ${installHint}`);
    child.kill("SIGKILL");
    throw new Error(`the plugin ${command} did not answer.`);
  });
  if (code !== 0) throw new Error(`the plugin ${command} ended with ${signal ?? `exit code ${code}`}.`);
  const credential = statusOf(output);
  if (credential?.token || (credential?.clientCertificateData && credential.clientKeyData)) return credential;
  throw new Error(`the plugin ${command} printed no ExecCredential with a token or a certificate.`);
}

function statusOf(output: string): PluginCredential | undefined {
  try {
    return JSON.parse(output).status;
  } catch {
    // The parser's message would quote the output, which may hold a secret.
    return undefined;
  }
}

function clusterInfo(cluster: Cluster & { pluginConfig?: unknown }) {
  return {
    server: cluster.server,
    "tls-server-name": cluster.tlsServerName,
    "insecure-skip-tls-verify": cluster.skipTLSVerify || undefined,
    "certificate-authority-data": cluster.caData ?? (cluster.caFile && readFileSync(cluster.caFile, "base64")),
    "proxy-url": cluster.proxyUrl,
    config: cluster.pluginConfig ?? null,
  };
}
