import https from "node:https";
import { PassThrough } from "node:stream";
import { expect, test } from "vitest";
import { WebSocketServer } from "ws";
import { issue, listen, startProxies } from "../../../test/support/gateway.js";
import { Client } from "./client.js";
import { Credentials } from "./connection/credentials.js";
import { Transport } from "./transport.js";

const POD = { name: "p" };
const SUCCESS = '\x03{"status":"Success"}';
const tls = await issue("server", undefined, ["127.0.0.1"]);

/** A client for a server that calls `serve` with each WebSocket, unless `refuse` gives an HTTP reply. */
async function setUp(context, serve, { refuse = () => "", proxy = "", protocol = "v5.channel.k8s.io" } = {}) {
  const requests = [];
  const sockets = new WebSocketServer({ noServer: true, handleProtocols: () => protocol });
  const server = https.createServer(tls).on("upgrade", (request, socket, head) => {
    const refusal = refuse(requests.push(request));
    if (refusal) socket.end(refusal);
    else sockets.handleUpgrade(request, socket, head, (ws) => serve((text) => ws.send(Buffer.from(text)), ws));
  });
  const port = await listen(server, context);
  const proxies = await startProxies(context, tls, () => port);
  const url = `https://127.0.0.1:${port}`;
  const route = proxy && { "proxy-url": `${proxy === "socks" ? "socks5" : proxy}://${proxies[proxy]}` };
  const credentials = new Credentials(
    new URL(url),
    { "insecure-skip-tls-verify": true, ...route },
    { user: { token: "t" } },
  );
  const client = new Client(new Transport(url, credentials), "test", "default");
  context.onTestFinished(() => client.close());
  return { client, requests, routes: proxies.routes };
}

const reply = (code, body) =>
  `HTTP/1.1 ${code} No\r\nConnection: close\r\nContent-Length: ${body.length}\r\n\r\n${body}`;

test.for([
  { protocol: "v5.channel.k8s.io", proxy: "" },
  { protocol: "v4.channel.k8s.io", proxy: "http" },
  { protocol: "v5.channel.k8s.io", proxy: "socks" },
])("carries the streams and the exit code: %o", async (options, context) => {
  const { client, requests, routes } = await setUp(
    context,
    (send, ws) => {
      for (const message of ["\x01", "\x01name?", `\x02${"x".repeat(9000)}`, "\x02oops"]) send(message);
      ws.on("message", (answer) => {
        send(`\x01${answer.subarray(1)} on ${answer[0]}`);
        send('\x03{"status":"Failure","details":{"causes":[{"reason":"ExitCode","message":"3"}]}}');
      });
    },
    options,
  );
  const stdin = new PassThrough();
  const output = [];
  const onOutput = (chunk) => output.push(String(chunk)) === 1 && stdin.write("me");
  const result = await client.exec(POD, { command: ["echo", "a&b ü"], container: "c", stdin, onOutput });
  expect(result).toEqual({ exitCode: 3, stderr: "oops".padStart(4096, "x") });
  expect(output).toEqual(["name?", "me on 0"]);
  const query = "command=echo&command=a%26b+%C3%BC&container=c&stdin=true&stdout=true&stderr=true";
  expect(requests.map(({ url, headers }) => [url, headers.authorization])).toEqual([
    [`/api/v1/namespaces/default/pods/p/exec?${query}`, "Bearer t"],
  ]);
  expect(routes.size).toBe(options.proxy ? 1 : 0);
});

test("logs in again after a 401, and gives the server's own refusal", async (context) => {
  const refuse = (count) => (count === 1 ? reply(401, "who?") : reply(403, '{"kind":"Status","message":"not you"}'));
  const { client } = await setUp(context, () => {}, { refuse });
  await expect(client.exec(POD, { command: ["x"] })).rejects.toMatchObject({ code: 403, message: "not you" });
});

test.for([
  ["ends without a status", (_, ws) => ws.close(), "closed before the command had ended"],
  ["is cut", (_, ws) => ws.terminate(), "closed before the command had ended"],
  ["stalls", () => {}, "nothing came for 0.5 seconds"],
  ["has a huge message", (send) => send("\x01".repeat(2_000_000)), "Max payload size exceeded"],
  ["could not start", (send) => send('\x03{"status":"Failure","message":"no such program"}'), "no such program"],
])("a stream that %s is an error", async ([name, serve, message], context) => {
  const { client } = await setUp(context, serve);
  await expect(client.exec(POD, { command: ["x"], stallMs: name === "stalls" ? 500 : 60_000 })).rejects.toThrow(
    message,
  );
});

test("an abort and a close each end a stream", async (context) => {
  const { client } = await setUp(context, (send) => send("\x01hello"));
  const stop = new AbortController();
  const onOutput = () => stop.abort(new Error("enough"));
  await expect(client.exec(POD, { command: ["x"], signal: stop.signal, onOutput })).rejects.toThrow("enough");
  await expect(client.exec(POD, { command: ["x"], onOutput: () => client.close() })).rejects.toThrow("was lost");
});

test("a slow reader holds the sender back", async (context) => {
  const chunk = Buffer.alloc(32_768, 1);
  const total = 2000;
  let sent = 0;
  const { client } = await setUp(context, (send, ws) => {
    const next = () => (sent++ < total ? ws.send(chunk, () => setImmediate(next)) : send(SUCCESS));
    next();
  });
  let received = 0;
  let furthestAhead = 0;
  async function onOutput() {
    // Let the sender get as far as it can.
    for (let before = -1; received === 0 && before !== sent; ) {
      before = sent;
      await new Promise((resolve) => setTimeout(resolve, 100));
    }
    furthestAhead = Math.max(furthestAhead, sent - ++received);
  }
  await client.exec(POD, { command: ["x"], onOutput });
  expect(received).toBe(total);
  expect(furthestAhead).toBeLessThan(total * 0.75);
});
