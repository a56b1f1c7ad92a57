import { type Command, InvalidArgumentError, Option } from "commander";
import type { Client } from "../client/client.js";
import type { Logger } from "../core/log.js";
import type { BindAddress } from "../process/endpoints.js";
import { interruption } from "./interruption.js";
import { examples, type LoadOperator } from "./program.js";
import { withClient } from "./with-client.js";

const LEVELS = ["debug", "info", "warn", "error"] as const;
const HOUR_MS = 3_600_000;
const MOST_WARNINGS_PER_HOUR = 20;

interface Flags {
  leaderElect: boolean;
  leaderElectNamespace?: string;
  leaderElectLeaseDuration?: number;
  metricsBindAddress?: BindAddress | false;
  healthProbeBindAddress?: BindAddress | false;
  logLevel: (typeof LEVELS)[number];
}

export function addControllerCommand(program: Command, loadOperator: LoadOperator): void {
  program
    .command("controller")
    .description("run the operator until interrupted, in the cluster or from this machine")
    .option("--no-leader-elect", "act without holding the Lease; safe only if no other controller runs")
    .option(
      "--leader-elect-namespace <name>",
      `where the Lease is (default: the pod's namespace, else ${program.name()}-system)`,
      parseNamespace,
    )
    .option(
      "--leader-elect-lease-duration <seconds>",
      "how long a standby waits for a silent leader (default: 15)",
      parseSeconds,
    )
    .option("--metrics-bind-address <address>", "[HOST]:PORT for /metrics (default: 0, none)", parseBindAddress)
    .option(
      "--health-probe-bind-address <address>",
      "[HOST]:PORT for /healthz and /readyz (default: 0, none)",
      parseBindAddress,
    )
    .addOption(new Option("--log-level <level>", "the least severe messages to log").choices(LEVELS).default("info"))
    .addHelpText(
      "after",
      examples(program, "controller --context staging --log-level debug", "controller --metrics-bind-address :8080"),
    )
    .action(async (flags: Flags) => {
      const signal = interruption();
      const operator = await loadOperator();
      const { IN_CLUSTER_CONTEXT } = await import("../client/kubeconfig.js");
      const { createLogger } = await import("../core/log.js");
      const { runOperator } = await import("../process/run-operator.js");
      (await import("../process/small-heap.js")).keepHeapSmall();
      const log = createLogger(flags.logLevel);
      const run = (client: Client) => {
        const podNamespace = client.context === IN_CLUSTER_CONTEXT ? client.namespace : undefined;
        return runOperator(operator, {
          client,
          log,
          signal,
          election: flags.leaderElect && {
            namespace: flags.leaderElectNamespace ?? podNamespace,
            durationSeconds: flags.leaderElectLeaseDuration,
          },
          metricsAddress: flags.metricsBindAddress,
          probeAddress: flags.healthProbeBindAddress,
        });
      };
      await withClient(program, run, warningLogger(log));
    });
}

/** Logs each of the server's warnings once an hour. One that names the pod differs for every node, hence the limit. */
export function warningLogger(log: Pick<Logger, "warn">): (warning: string) => void {
  const logged = new Set<string>();
  let since = 0;
  return (warning) => {
    if (Date.now() - since >= HOUR_MS) {
      since = Date.now();
      logged.clear();
    }
    if (logged.has(warning) || logged.size === MOST_WARNINGS_PER_HOUR) return;
    logged.add(warning);
    log.warn({ warning }, "the API server sent a warning");
    if (logged.size === MOST_WARNINGS_PER_HOUR)
      log.warn("further warnings of the API server are dropped for up to an hour");
  };
}

function parseNamespace(text: string): string {
  if (/^[a-z\d]([a-z\d-]{0,61}[a-z\d])?$/.test(text)) return text;
  throw new InvalidArgumentError("Give a namespace's name: lower-case letters, digits and dashes.");
}

function parseSeconds(text: string): number {
  const seconds = Number(text);
  if (Number.isInteger(seconds) && seconds >= 1 && seconds <= 3600) return seconds;
  throw new InvalidArgumentError("Give a whole number of seconds from 1 to 3600.");
}

/** Reads a flag's `HOST:PORT`, `[IPV6]:PORT` or `:PORT`. `0` gives false, for no server. */
function parseBindAddress(text: string): BindAddress | false {
  if (text === "0") return false;
  const [, ipv6, host, port] = /^(?:\[([\da-f:.]+)\]|([\w.-]*)):(\d+)$/i.exec(text) ?? [];
  if (!port || Number(port) > 65535) {
    throw new InvalidArgumentError("Give HOST:PORT or :PORT, with a port up to 65535, or 0 for none.");
  }
  return { host: ipv6 || host || undefined, port: Number(port) };
}
