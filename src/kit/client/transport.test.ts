import { once } from "node:events";
import { createServer } from "node:http";
import { KubeConfig } from "@kubernetes/client-node/dist/config.js";
import { expect, onTestFinished, test } from "vitest";
import { Credentials } from "./credentials.js";
import { Transport } from "./transport.js";

const WRITE = { method: "POST", path: "/write", body: {} };

/** A transport to a server that answers only when told to, and a fork of it that `fence.closed` stops. */
async function setUp() {
  const unanswered = [];
  const server = createServer((_, response) => unanswered.push(response)).listen(0, "127.0.0.1");
  await once(server, "listening");
  const url = `http://127.0.0.1:${server.address().port}`;
  const config = new KubeConfig();
  config.loadFromClusterAndUser({ name: "test", server: url, skipTLSVerify: true }, { name: "test" });
  const transport = new Transport(url, new Credentials(async () => ({ config, validUntil: Infinity })));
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
