// How another process adds or restarts a node: HTTP on a socket in the sandbox's folder, which only its owner can enter.

import { once } from "node:events";
import { realpath } from "node:fs/promises";
import { createServer, request as httpRequest, type IncomingMessage } from "node:http";
import { basename, dirname, join } from "node:path";
import { json, text } from "node:stream/consumers";
import pLimit from "p-limit";
import { messageOf, UserError } from "../kit/core/errors.js";
import { DIRECTORY_PREFIX } from "./host/processes.js";
import type { Registration } from "./host/registration.js";
import type { Sandbox } from "./sandbox.js";

export type NodeRequest = { add: Registration } | { restart: string };

// The limit on macOS, which is the lowest. Node.js would cut a longer path short without a word.
const MOST_SOCKET_PATH_BYTES = 103;

async function socketPathIn(directory: string): Promise<string | undefined> {
  const path = join(await realpath(directory), "control.sock");
  return Buffer.byteLength(path) <= MOST_SOCKET_PATH_BYTES ? path : undefined;
}

/**
 * Serves one request at a time, until `signal` aborts. Then call the returned function before stopping the sandbox, or
 * a node that is still joining would write to the removed folder.
 */
export async function serveControlSocket(sandbox: Sandbox, signal: AbortSignal): Promise<() => Promise<void>> {
  const inTurn = pLimit(1);
  const carryOut = async (request: NodeRequest): Promise<string> => {
    signal.throwIfAborted();
    if ("add" in request) return sandbox.addNode(request.add, signal);
    await sandbox.restartNode(request.restart, signal);
    return request.restart;
  };
  const server = createServer(async (incoming, response) => {
    try {
      response.end(await inTurn(carryOut, (await json(incoming)) as NodeRequest));
    } catch (error) {
      response.writeHead(500).end(signal.aborted ? "The sandbox is being removed." : messageOf(error));
    }
  });
  const path = await socketPathIn(sandbox.directory);
  if (path) await once(server.listen(path), "listening");
  return async () => {
    server.close();
    await inTurn(() => {});
    server.closeAllConnections();
  };
}

/** Sends a request to the sandbox that wrote this kubeconfig. Resolves to the node's name when it is Ready. */
export async function askSandbox(kubeconfig: string, request: NodeRequest): Promise<string> {
  const notRunning = (cause: string) =>
    new UserError(
      `${kubeconfig} is not the kubeconfig of a running sandbox: ${cause}.\n` +
        "Start `clusterjob sandbox`, and use the KUBECONFIG that it prints.",
    );
  const file = await realpath(kubeconfig).catch((error: NodeJS.ErrnoException) => {
    throw notRunning(error.code === "ENOENT" ? "there is no such file" : error.message);
  });
  if (!basename(dirname(file)).startsWith(DIRECTORY_PREFIX)) throw notRunning("it is not in a sandbox's folder");
  const socketPath = await socketPathIn(dirname(file));
  if (!socketPath) throw new UserError("The sandbox's path is too long for a socket. Start it with a shorter TMPDIR.");

  const response = await new Promise<IncomingMessage>((resolve, reject) => {
    httpRequest({ socketPath, method: "POST", agent: false }, resolve)
      .on("error", (error) => reject(notRunning(`the sandbox does not answer (${error.message})`)))
      .end(JSON.stringify(request));
  });
  const answer = await text(response);
  if (response.statusCode !== 200) throw new UserError(answer);
  return answer;
}
