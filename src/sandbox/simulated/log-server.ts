// The part of a kubelet that the API server calls for a pod's log. One server answers for all simulated nodes.

import { once } from "node:events";
import type { ServerResponse } from "node:http";
import { createServer } from "node:https";
import type { AddressInfo } from "node:net";
import type { Authority } from "../host/certificates.js";
import { LOOPBACK } from "../host/network.js";
import type { Kubelet } from "./kubelet.js";
import type { LogRequest } from "./scripts.js";

export interface LogServer {
  port: number;
  stop(): void;
}

/** Only callers with a certificate from `authority` get in. */
export async function startLogServer(kubelet: Kubelet, authority: Authority): Promise<LogServer> {
  const { certificate, key } = await authority.issue("CN=simulated-kubelet", [LOOPBACK]);
  const tls = { cert: certificate, key, ca: authority.certificate, requestCert: true };
  const server = createServer({ ...tls, keepAliveTimeout: 0 }, (request, response) => {
    answer(kubelet, new URL(request.url ?? "", `https://${LOOPBACK}`), response).catch((error) => {
      process.emitWarning(`A simulated node could not serve ${request.url}: ${error}`);
      response.destroy();
    });
  });
  await once(server.listen(0, LOOPBACK), "listening");
  return {
    port: (server.address() as AddressInfo).port,
    stop() {
      server.close();
      server.closeAllConnections();
    },
  };
}

async function answer(kubelet: Kubelet, url: URL, response: ServerResponse): Promise<void> {
  const [, namespace = "", pod = "", container = ""] =
    /^\/containerLogs\/([^/]+)\/([^/]+)\/([^/]+)$/.exec(url.pathname) ?? [];
  const query = url.searchParams;
  const bound = kubelet.findPod(namespace, pod);
  if (!bound) return void response.writeHead(404).end(`pod "${pod}" does not exist`);
  const latest = bound.logs.get(container);
  const log = query.get("previous") === "true" ? latest?.previous : latest;

  const request: LogRequest = {
    node: bound.view.node,
    pod,
    container,
    query,
    response,
    async body() {
      if (query.get("follow") === "true") await log?.ended;
      return log?.read(query) ?? Buffer.alloc(0);
    },
    async serve() {
      if (!log) return void response.writeHead(400).end(`container "${container}" in pod "${pod}" is waiting to start`);
      response.flushHeaders();
      response.end(await request.body());
    },
  };
  const script = kubelet.scripts.logs.get(namespace);
  await (script ? script(request) : request.serve());
}
