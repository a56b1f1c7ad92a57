import { randomInt } from "node:crypto";
import { once } from "node:events";
import { createServer, type Server } from "node:net";

export const LOOPBACK = "127.0.0.1";
export const SERVICE_RANGE = "10.96.0.0/16";
export const API_SERVICE_ADDRESS = "10.96.0.1";

/** Where the control plane runs, and how its API server is reached. */
export interface Network {
  /** Put before a command to run it in this network. */
  enter: string[];
  bindAddress: string;
  /** The API server's address and port within this network. */
  address: string;
  port: number;
  /** The API server's URL on this machine. */
  url: string;
}

export async function listenOnLoopback(port: number): Promise<Server> {
  const server = createServer().listen(port, LOOPBACK);
  await once(server, "listening");
  return server;
}

/**
 * The machine's own loopback, with a port that was free a moment ago. The port is below the range that the
 * kernel hands out, so no outgoing connection takes it while the API server starts or restarts.
 */
export async function loopbackNetwork(): Promise<Network> {
  for (let attempt = 1; ; attempt++) {
    const port = randomInt(15_000, 30_000);
    try {
      await once((await listenOnLoopback(port)).close(), "close");
      return { enter: [], bindAddress: LOOPBACK, address: LOOPBACK, port, url: `https://${LOOPBACK}:${port}` };
    } catch (error) {
      if (attempt === 20) throw error;
    }
  }
}
