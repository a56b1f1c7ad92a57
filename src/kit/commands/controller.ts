import { type Command, InvalidArgumentError, Option } from "commander";
import type { Client } from "../client/client.js";
import { UserError } from "../core/errors.js";
import type { Logger } from "../core/log.js";
import type { BindAddress } from "../process/endpoints.js";
import type { Operator } from "../runtime/definitions/operator.js";
import { parseNamespace } from "./install-flags.js";
import { interruption } from "./interruption.js";
import { addOperatorFlags } from "./operator-flags.js";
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
  webhookBindAddress?: BindAddress;
  webhookUrl?: string;
  logLevel: (typeof LEVELS)[number];
}

export function addControllerCommand(program: Command, loadOperator: LoadOperator): void {
  const command = program.command("controller");
  const chosen = addOperatorFlags(command, loadOperator, { ifServingWebhooks: webhookOptions() });
  command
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
      const { parseConfig } = await import("../runtime/definitions/config.js");
      const config = parseConfig(operator, chosen().config, { env: process.env });
      const namespaces = namespacesToWatch(operator, chosen().watchNamespaces, program.opts().namespace, log);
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
          namespaces,
          config,
          webhooks: { address: flags.webhookBindAddress, url: flags.webhookUrl },
          metricsAddress: flags.metricsBindAddress,
          probeAddress: flags.healthProbeBindAddress,
        });
      };
      await withClient(program, run, warningLogger(log));
    });
}

function webhookOptions(): Option[] {
  return [
    new Option(
      "--webhook-bind-address <address>",
      "[HOST]:PORT for webhooks (default: :9443 in a pod, else 127.0.0.1:9443)",
    ).argParser((text) => {
      const address = parseBindAddress(text);
      if (address) return address;
      throw new InvalidArgumentError("The webhooks cannot be turned off. Give HOST:PORT or :PORT.");
    }),
    new Option(
      "--webhook-url <url>",
      "how the API server reaches a controller outside the cluster (default: https://127.0.0.1:PORT)",
    ).argParser((text) => {
      if (/^https:\/\/[^?#@]+$/.test(text) && URL.canParse(text)) return text;
      throw new InvalidArgumentError("Give an https:// URL with no user, query or fragment.");
    }),
  ];
}

/** `-n` is short for `--watch-namespace` with one name. An operator that needs all namespaces only warns of it. */
export function namespacesToWatch(
  { needsAllNamespaces }: Operator,
  watched: string[] | undefined,
  namespace: string | undefined,
  log: Pick<Logger, "warn">,
): string[] | undefined {
  if (!namespace) return watched;
  if (needsAllNamespaces) {
    log.warn({ namespace }, "--namespace does not limit this controller: it serves all namespaces");
    return undefined;
  }
  if (!watched || watched.includes(namespace)) return watched ?? [namespace];
  throw new UserError(`--watch-namespace does not include the --namespace ${namespace}. Give only one of the two.`);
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
