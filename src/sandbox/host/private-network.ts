import type { ChildProcess } from "node:child_process";
import { connect, type Server } from "node:net";
import { WEBHOOK_PORT } from "../../kit/install/webhooks.js";
import { API_SERVICE_ADDRESS, LOOPBACK, listenOnLoopback, type Network } from "./network.js";
import type { Processes } from "./processes.js";

export const BRIDGE_ADDRESS = "10.200.0.1";
export const MAX_REAL_NODES = 250;
const API_PORT = 443;

// The bridge has the API server's Service address, so no kube-proxy is needed. It gets a fixed MAC address, since it
// would otherwise borrow a node's, which changes when that node restarts.
const SET_UP = `set -e
ip link set lo up
ip link add bridge0 address 02:00:00:00:00:01 type bridge
ip address add ${BRIDGE_ADDRESS}/16 dev bridge0
ip address add ${API_SERVICE_ADDRESS}/32 dev bridge0
ip link set bridge0 up
echo 1 > /proc/sys/net/ipv4/ip_forward
exec "$@"`;

// The relay forwards connections from the machine's loopback to the API server in the private network. It runs inside
// that network, and is handed a listening socket that was opened outside: a socket stays in its namespace. It is a
// separate process, so that it keeps working while our event loop is blocked. It answers with a socket that listens
// inside, for the connections that go the other way.
const RELAY = `
const { connect, createServer } = require("node:net");
process.once("message", (_, server) => {
  server.on("connection", (outer) => {
    const inner = connect(${API_PORT}, "${BRIDGE_ADDRESS}");
    for (const [from, to] of [[outer, inner], [inner, outer]]) {
      from.setNoDelay().on("error", () => to.destroy()).pipe(to);
    }
  });
  const webhooks = createServer().listen(${WEBHOOK_PORT}, "${LOOPBACK}", () => {
    process.send("listening", webhooks, () => webhooks.close());
  });
});`;

export interface PrivateNetwork extends Network {
  /** A path that names the network namespace. */
  namespace: string;
}

/** The addresses of the node with this index, from 0. */
export function addressesOf(index: number) {
  return {
    address: `10.200.1.${index + 1}`,
    mac: `02:00:00:00:01:${(index + 1).toString(16).padStart(2, "0")}`,
    podRange: `10.244.${index + 1}.0/24`,
  };
}

/** Starts a network namespace with a bridge for nodes to join. The machine sees only one loopback port. */
export async function startPrivateNetwork(
  processes: Processes,
  env: Record<string, string>,
  signal?: AbortSignal,
): Promise<PrivateNetwork> {
  const server = await listenOnLoopback(0);
  try {
    const bound = server.address();
    if (!bound || typeof bound === "string") throw new Error("The relay has no port.");
    const command = ["unshare", "--net", "/bin/sh", "-c", SET_UP, "network", process.execPath, "-e", RELAY];
    const { child } = processes.start("network", command, { env, ipc: true });
    let listening = false;
    child.once("message", (_, webhooks: Server) => {
      forwardWebhookCalls(webhooks, child);
      listening = true;
    });
    child.send("listen", server);
    await processes.waitFor("network", async () => listening, signal);

    const namespace = `/proc/${child.pid}/ns/net`;
    return {
      namespace,
      enter: ["nsenter", `--net=${namespace}`],
      bindAddress: "0.0.0.0",
      address: BRIDGE_ADDRESS,
      port: API_PORT,
      url: `https://${LOOPBACK}:${bound.port}`,
    };
  } finally {
    server.close();
  }
}

/** Lets the API server reach the machine's webhook port as its own, for as long as the network exists. */
function forwardWebhookCalls(server: Server, network: ChildProcess): void {
  network.once("exit", () => server.close());
  server.on("connection", (inner) => {
    const outer = connect(WEBHOOK_PORT, LOOPBACK);
    for (const [from, to] of [
      [inner, outer],
      [outer, inner],
    ] as const) {
      from
        .setNoDelay()
        .unref()
        .on("error", () => to.destroy())
        .pipe(to);
    }
  });
}
