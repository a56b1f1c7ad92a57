import { KeyObject, webcrypto } from "node:crypto";
import { once } from "node:events";
import http from "node:http";
import https from "node:https";
import net from "node:net";
import * as x509 from "@peculiar/x509";

const ALGORITHM = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };

/** A certificate for `hosts`, or without them that of an authority. It signs itself unless it has an `issuer`. */
export async function issue(name, issuer = undefined, hosts = undefined) {
  const keys = await webcrypto.subtle.generateKey(ALGORITHM, true, ["sign", "verify"]);
  const names = hosts?.map((value) => ({ type: net.isIP(value) ? "ip" : "dns", value }));
  const certificate = await x509.X509CertificateGenerator.create({
    subject: `CN=${name}`,
    issuer: `CN=${issuer?.name ?? name}`,
    notBefore: new Date(Date.now() - 86_400_000),
    signingAlgorithm: ALGORITHM,
    publicKey: keys.publicKey,
    signingKey: (issuer?.keys ?? keys).privateKey,
    extensions: [
      names
        ? new x509.SubjectAlternativeNameExtension(names)
        : new x509.BasicConstraintsExtension(true, undefined, true),
    ],
  });
  const key = KeyObject.from(keys.privateKey).export({ type: "pkcs8", format: "pem" });
  return { name, keys, key, cert: `${certificate.toString("pem")}\n` };
}

/** Listens on loopback until the test ends, and gives the port. */
export async function listen(server, { onTestFinished }) {
  const sockets = [];
  server.on("connection", (socket) => sockets.push(socket.on("error", () => {})));
  onTestFinished(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return server.address().port;
}

/**
 * A front for the API server of `upstream`, as a load balancer is, with the certificate in `tls` or in plain HTTP. It
 * notes each request, and passes it on with the credentials of `upstream` unless `intercept` has answered it.
 */
export async function startGateway(context, upstream, tls, intercept = (_request, _response) => {}) {
  const requests = [];
  async function handle(request, response) {
    requests.push(request);
    await intercept(request, response);
    if (response.headersSent) return;
    const { agent } = await upstream.credentials.current();
    const passed = Object.entries(request.headers).filter(([name]) => /^(accept|content|user-agent)/.test(name));
    const options = { method: request.method, agent, headers: Object.fromEntries(passed) };
    const onward = https.request(upstream.server + request.url, options, (reply) => {
      request.replyHeaders = reply.headers;
      response.writeHead(reply.statusCode, reply.headers);
      if (request.url.includes("watch=true")) response.flushHeaders();
      reply.on("error", () => response.destroy()).pipe(response);
    });
    response.on("close", () => response.writableEnded || onward.destroy());
    request.pipe(onward.on("error", () => response.destroy()));
  }
  const server = tls ? https.createServer(tls, handle) : http.createServer(handle);
  return { requests, port: await listen(server, context) };
}

/**
 * An HTTP, an HTTPS and a SOCKS proxy. Whatever they are asked for, they lead to the loopback port that `portFor` gives
 * for it, and refuse if it gives none. `routes` has a line for each thing asked, such as "CONNECT api.test".
 */
export async function startProxies(context, tls, portFor) {
  const routes = new Set();
  function tunnel(socket, port, greeting) {
    const onward = net.connect(port, "127.0.0.1").on("error", () => socket.destroy());
    socket
      .on("error", () => {})
      .on("close", () => onward.destroy())
      .write(greeting);
    socket.pipe(onward).pipe(socket);
  }
  function note(verb, url, { "proxy-authorization": login }) {
    routes.add(`${verb} ${url.hostname}${login ? ` as ${atob(login.split(" ")[1])}` : ""}`);
    return portFor(Number(url.port));
  }
  const proxying = (server) =>
    server
      .on("connect", ({ url, headers }, socket) => {
        const port = note("CONNECT", new URL(`https://${url}`), headers);
        if (port) tunnel(socket, port, "HTTP/1.1 200 OK\r\n\r\n");
        else socket.end("HTTP/1.1 404 Not Found\r\n\r\n");
      })
      .on("request", ({ method, url, headers }, response) => {
        const { pathname, search } = new URL(url);
        const port = note(method, new URL(url), headers);
        http
          .get({ host: "127.0.0.1", port, path: pathname + search, headers }, (reply) =>
            reply.pipe(response.writeHead(reply.statusCode, reply.headers)),
          )
          .on("error", () => response.destroy());
      });
  const socks = net.createServer((socket) =>
    socket.once("data", () => {
      socket.write(Buffer.from([5, 0]));
      socket.once("data", (request) => {
        const isName = request[3] === 3;
        routes.add(`SOCKS ${isName ? request.subarray(5, -2) : request.subarray(4, -2).join(".")}`);
        tunnel(socket, portFor(request.readUInt16BE(request.length - 2)), Buffer.from([5, 0, 0, 1, 0, 0, 0, 0, 0, 0]));
      });
    }),
  );
  return {
    routes,
    http: `127.0.0.1:${await listen(proxying(http.createServer()), context)}`,
    https: `127.0.0.1:${await listen(proxying(https.createServer(tls)), context)}`,
    socks: `127.0.0.1:${await listen(socks, context)}`,
  };
}
