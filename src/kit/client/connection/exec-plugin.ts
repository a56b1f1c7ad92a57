import { spawn } from "node:child_process";
import { once } from "node:events";
import { buffer } from "node:stream/consumers";
import { messageOf } from "../../core/errors.js";
import { type Cluster, parseYaml, type User } from "./kubeconfig-file.js";

// Long enough for a login in a browser.
const TIMEOUT_MS = 180_000;

export type PluginCredential = Partial<Record<Secret, string>> & { validUntil: number };
type Secret = "token" | "clientCertificateData" | "clientKeyData";

/** Runs a credential plugin as kubectl does: it learns of the call from its environment, and may talk to the user. */
export async function runExecPlugin(plugin: NonNullable<User["exec"]>, cluster: Cluster, ca?: string) {
  const { command = "", apiVersion, interactiveMode, installHint = "" } = plugin;
  const interactive = interactiveMode !== "Never" && Boolean(process.stdin.isTTY);
  if (interactiveMode === "Always" && !interactive) throw new Error(`the plugin ${command} needs a terminal.`);
  const { extensions, "certificate-authority": _, ...shared } = cluster;
  const config = extensions?.find(({ name }) => name === "client.authentication.k8s.io/exec")?.extension ?? null;
  const info = { ...shared, "certificate-authority-data": ca && Buffer.from(ca).toString("base64"), config };
  const spec = { cluster: plugin.provideClusterInfo ? info : undefined, interactive };
  const child = spawn(command, plugin.args ?? [], {
    stdio: [interactive ? "inherit" : "ignore", "pipe", "inherit"],
    env: {
      ...process.env,
      ...Object.fromEntries((plugin.env ?? []).map(({ name, value = "" }) => [name, value])),
      KUBERNETES_EXEC_INFO: JSON.stringify({ kind: "ExecCredential", apiVersion, spec }),
    },
  });
  const ended = once(child, "close", { signal: AbortSignal.timeout(TIMEOUT_MS) });
  const [output, [code, signal]] = await Promise.all([buffer(child.stdout), ended]).catch((error) => {
    child.stdout.destroy();
    if (error.name !== "AbortError") throw new Error(`cannot run ${command}: ${messageOf(error)}. ${installHint}`);
    child.kill("SIGKILL");
    throw new Error(`the plugin ${command} did not answer.`);
  });
  if (code !== 0) throw new Error(`the plugin ${command} ended with ${signal ?? `exit code ${code}`}.`);
  const credential = credentialIn(output);
  if (credential?.token || (credential?.clientCertificateData && credential.clientKeyData)) return credential;
  throw new Error(`the plugin ${command} printed no ExecCredential with a token or a certificate.`);
}

function credentialIn(output: Buffer): PluginCredential | undefined {
  try {
    const { status } = parseYaml(output);
    return { ...status, validUntil: Date.parse(status.expirationTimestamp) || Number.POSITIVE_INFINITY };
  } catch {
    // The parser's message may quote the output, which may hold a secret.
    return undefined;
  }
}
