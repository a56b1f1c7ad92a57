import { once } from "node:events";
import { createServer } from "node:http";
import https from "node:https";
import { text } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import { expect, onTestFinished, test } from "vitest";
import { issue, listen, startProxies } from "../../../test/support/gateway.js";
import { Pod } from "../core/builtins.js";
import { isOutcomeUnknown } from "../core/errors.js";
import { Client } from "./client.js";
import { Credentials } from "./connection/credentials.js";
import { Transport } from "./transport.js";

const WRITE = { method: "POST", path: "/write", body: {} };

/** A transport to a server that answers only when told to, and a fork of it that `fence.closed` stops. */
async function setUp() {
  const unanswered = [];
  const server = createServer((_, response) => unanswered.push(response)).listen(0, "127.0.0.1");
  await once(server, "listening");
  const url = `http://127.0.0.1:${server.address().port}`;
  const transport = new Transport(url, new Credentials(new URL(url)));
  onTestFinished(() => {
    transport.close();
    server.close().closeAllConnections();
  });
  const fence = { closed: false, closeAfterCheck: false };
  const fenced = transport.fork({
    beforeSend() {
      if (fence.closed) throw new Error("fenced");
      fence.closed = fence.closeAfterCheck;
    },
  });
  return { transport, fenced, fence, unanswered };
}

test("queued requests are held back, and never delay those of another fork", async () => {
  const { transport, fenced, fence, unanswered } = await setUp();
  const outcomes = Promise.allSettled(Array.from({ length: 40 }, () => fenced.request(WRITE)));
  await expect.poll(() => unanswered.length).toBe(32);
  const renewal = transport.request(WRITE);
  await expect.poll(() => unanswered.length).toBe(33);
  fence.closed = true;
  for (const response of unanswered) response.end();
  await renewal;
  expect((await outcomes).filter(({ status }) => status === "rejected")).toHaveLength(8);
  expect(unanswered).toHaveLength(33);
});

test("a retry is held back", async () => {
  const { fenced, fence, unanswered } = await setUp();
  const reply = fenced.request(WRITE);
  await expect.poll(() => unanswered.length).toBe(1);
  fence.closed = true;
  unanswered[0].writeHead(429, { "Retry-After": "0.01" }).end();
  await expect(reply).rejects.toThrow("fenced");
  expect(unanswered).toHaveLength(1);
});

test("a request that was still connecting is held back", async () => {
  const { fenced, fence, unanswered } = await setUp();
  fence.closeAfterCheck = true;
  await expect(fenced.request(WRITE)).rejects.toThrow("fenced");
  expect(unanswered).toHaveLength(0);
});

/** A client of a server that gives these answers in turn, each as `[code, headers, body]`, and then 200. */
async function scripted(...answers) {
  const seen = [];
  const server = createServer((request, response) => {
    const [code = 200, headers = {}, body = ""] = answers[seen.push(request) - 1] ?? [];
    response.writeHead(code, headers).end(body);
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  const url = `http://127.0.0.1:${server.address().port}`;
  const client = new Client(new Transport(url, new Credentials(new URL(url))), "test", "default");
  onTestFinished(() => {
    client.close();
    server.close().closeAllConnections();
  });
  return { client, seen };
}

const AT_ONCE = { "Retry-After": "0" };
const POD = { name: "a" };

test.for([
  ["a named create", (client) => client.create(Pod, { metadata: POD })],
  ["a delete with a UID", (client) => client.delete(Pod, POD, { uid: "1" })],
])("%s is retried after a 5xx", async ([, write]) => {
  const { client, seen } = await scripted([503, AT_ONCE]);
  await write(client);
  expect(seen).toHaveLength(2);
});

test.for([409, 404, 403, 422])("the outcome of a write stays unknown if its retry gets %i", async (code) => {
  const { client, seen } = await scripted([504, AT_ONCE], [code]);
  await expect(client.create(Pod, { metadata: POD })).rejects.toSatisfy(isOutcomeUnknown);
  expect(seen).toHaveLength(2);
});

test("a write that was only throttled, and a read, end with the last answer", async () => {
  const { client } = await scripted([429, AT_ONCE], [409], [503, AT_ONCE], [404]);
  await expect(client.create(Pod, { metadata: POD })).rejects.toMatchObject({ code: 409 });
  expect(await client.find(Pod, POD)).toBeUndefined();
});

test.for([
  ["a create with a generated name", (client) => client.create(Pod, { metadata: { generateName: "a-" } })],
  ["a JSON patch", (client) => client.patch(Pod, POD, [], { type: "json" })],
  ["a delete by name alone", (client) => client.delete(Pod, POD)],
  ["an eviction by name alone", (client) => client.post(Pod, POD, "eviction", { metadata: POD })],
])("%s could take effect twice, so it is retried after a 429 but not after a 5xx", async ([, write]) => {
  const { client, seen } = await scripted([429, AT_ONCE], [500, AT_ONCE]);
  await expect(write(client)).rejects.toMatchObject({ code: 500 });
  expect(seen).toHaveLength(2);
});

test("a caller can do without retries, or abort the wait for one", async () => {
  const { client, seen } = await scripted([429, AT_ONCE], [429, { "Retry-After": "30" }]);
  await expect(client.post(Pod, POD, "eviction", {}, { retry: false })).rejects.toMatchObject({ code: 429 });
  const stop = new AbortController();
  const watched = client.fork({ onReply: () => setImmediate(() => stop.abort(new Error("stopped"))) });
  await expect(watched.post(Pod, POD, "eviction", {}, { signal: stop.signal })).rejects.toThrow("stopped");
  expect(seen).toHaveLength(2);
});

test("a 401 is retried once, even after another retry", async () => {
  const { client, seen } = await scripted([429, AT_ONCE], [401], [401]);
  await expect(client.get(Pod, POD)).rejects.toMatchObject({ code: 401 });
  expect(seen).toHaveLength(3);
});

test("a patch can name its field manager, and asks for no compression", async () => {
  const { client, seen } = await scripted();
  await client.patch(Pod, POD, {}, { fieldManager: "me" });
  expect(seen[0].url).toBe("/api/v1/namespaces/default/pods/a?fieldManager=me");
  expect(seen[0].headers).not.toHaveProperty("accept-encoding");
});

test("streams and errors are decompressed, and a damaged reply counts as none", async () => {
  const gzip = { "Content-Encoding": "gzip" };
  const { client } = await scripted([200, gzip, gzipSync("log")], [403, gzip, gzipSync("no")], [200, gzip, "damaged"]);
  expect(await text(await client.stream({ path: "/log" }))).toBe("log");
  await expect(client.get(Pod, POD)).rejects.toMatchObject({ code: 403, message: "no" });
  await expect(client.get(Pod, POD)).rejects.toMatchObject({ name: "ConnectionError" });
});

test("a request ends when it is aborted, even while a silent proxy keeps it waiting", async () => {
  const proxy = createServer().listen(0, "127.0.0.1");
  await once(proxy, "listening");
  const url = "https://127.0.0.1:1";
  const cluster = { "proxy-url": `http://127.0.0.1:${proxy.address().port}`, "insecure-skip-tls-verify": true };
  const stop = new AbortController();
  const reply = new Transport(url, new Credentials(new URL(url), cluster)).request({ ...WRITE, signal: stop.signal });
  const [, socket] = await once(proxy, "connect");
  onTestFinished(() => {
    socket.destroy();
    proxy.close();
  });
  stop.abort(new Error("stopped"));
  await expect(reply).rejects.toThrow("stopped");
  expect(socket.readableEnded).toBe(false);
});

test("a write is not sent if the client closes while a proxy opens the tunnel", async (context) => {
  const { key, cert } = await issue("server");
  const seen = [];
  const server = https.createServer({ key, cert }, ({ url }, response) => response.end(String(seen.push(url))));
  const port = await listen(server, context);
  const proxies = await startProxies(context, { key, cert }, () => {
    transport.close();
    return port;
  });
  const url = `https://127.0.0.1:${port}`;
  const cluster = { "proxy-url": `http://${proxies.http}`, "insecure-skip-tls-verify": true };
  const transport = new Transport(url, new Credentials(new URL(url), cluster));
  await expect(transport.request(WRITE)).rejects.toThrow("has been closed");
  expect(seen).toEqual([]);
});
