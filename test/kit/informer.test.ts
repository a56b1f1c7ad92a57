import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { Informer } from "../../src/kit/cache/informer.js";
import { defineSource } from "../../src/kit/cache/source.js";
import { connect } from "../../src/kit/client/kubeconfig.js";
import { ConfigMap, Namespace, ServiceAccount } from "../../src/kit/core/builtins.js";
import { ConnectionError } from "../../src/kit/core/errors.js";
import { type Sandbox, startSandbox } from "../../src/sandbox/sandbox.js";
import { startFaultProxy } from "../support/fault-proxy.js";

let sandbox: Sandbox;
let namespaces = 0;

beforeAll(async () => {
  // ConfigMaps are served straight from etcd, which forgets old versions within seconds.
  const apiServerFlags = ["--etcd-compaction-interval=2s", "--watch-cache-sizes=configmaps#0"];
  sandbox = await startSandbox({ nodes: 0, simulate: true, apiServerFlags });
});
afterAll(() => sandbox?.stop());

const isWatch = (request) => request.watch;
const isFirstPage = (request) => !request.watch && !request.query.has("continue");

/** An informer behind its own proxy, whose views are "name=value". */
async function setUp({ onTestFinished }, options = {}) {
  const namespace = `informer-${++namespaces}`;
  await sandbox.client.create(Namespace, { metadata: { name: namespace } });
  const proxy = await startFaultProxy(sandbox.kubeconfig);
  const client = connect({ kubeconfig: proxy.kubeconfig });
  const stopping = new AbortController();
  onTestFinished(async () => {
    stopping.abort();
    client.close();
    await proxy.stop();
  });
  const source = defineSource(ConfigMap, {
    namespace,
    labelSelector: "watched=yes",
    project({ metadata, data }) {
      if (data.value === "unreadable") throw new Error("unreadable");
      return `${metadata.name}=${data.value}`;
    },
    index: (view) => view.split("=")[1],
  });
  const informer = new Informer(client, source, { backoff: { firstMs: 20, longestMs: 200 }, ...options });
  const changes = [];
  informer.onChange((next, previous) => changes.push([next, previous]));
  const path = `/api/v1/namespaces/${namespace}/configmaps`;
  return {
    proxy,
    client,
    informer,
    changes,
    namespace,
    start: () => informer.start(stopping.signal),
    cached: () => [...informer.store.values()].sort(),
    remove: (name) => sandbox.client.delete(ConfigMap, { namespace, name }),
    put: (name, value, watched = "yes") =>
      sandbox.client.apply(
        ConfigMap,
        { metadata: { namespace, name, labels: { watched } }, data: { value } },
        { fieldManager: "test" },
      ),
    async expiryOf(query) {
      const code = () => sandbox.client.request({ method: "GET", path, query }).catch((error) => error.code);
      while ((await code()) !== 410) await new Promise((resolve) => setTimeout(resolve, 200));
    },
  };
}

describe.concurrent("an informer", () => {
  test("follows additions, changes, and objects that leave its selector or cannot be read", async (context) => {
    const { informer, start, put, remove, cached, changes } = await setUp(context);
    await Promise.all([put("a", "1"), put("bad", "unreadable")]);
    informer.onChange(() => {
      throw new Error("a faulty handler");
    });
    await start();
    expect(cached()).toEqual(["a=1"]);
    const steps = [
      [() => put("a", "é✓"), ["a=é✓", "a=1"]],
      [() => put("b", "2"), ["b=2", undefined]],
      [() => put("c", "2"), ["c=2", undefined]],
      [() => put("a", "é✓", "no"), [undefined, "a=é✓"]],
      [() => remove("b"), [undefined, "b=2"]],
    ];
    for (const [act, change] of steps) {
      changes.length = 0;
      await act();
      await context.expect.poll(() => changes).toEqual([change]);
    }
    expect([...informer.store.indexed("2")]).toEqual(["c=2"]);
    expect([...informer.store.indexed("1")]).toEqual([]);
  });

  test("relists when its version has expired, and reports the difference at once", async (context) => {
    const { proxy, informer, start, put, remove, cached, changes, expiryOf } = await setUp(context);
    await Promise.all(["changed", "recreated", "same", "vanished"].map((name) => put(name, "1")));
    const reconnect = proxy.inject("drop-request", isWatch);
    await start();
    changes.length = 0;
    const seenByHandlers = new Set();
    informer.onChange(() => seenByHandlers.add(cached().join()));
    await Promise.all([put("changed", "2"), remove("vanished"), remove("recreated")]);
    const { metadata } = await put("recreated", "2");
    await expiryOf({ resourceVersion: metadata.resourceVersion, resourceVersionMatch: "Exact" });
    reconnect();
    await context.expect
      .poll(() => changes)
      .toEqual([
        ["changed=2", "changed=1"],
        [undefined, "recreated=1"],
        ["recreated=2", undefined],
        [undefined, "vanished=1"],
      ]);
    expect([...seenByHandlers]).toEqual(["changed=2,recreated=2,same=1"]);
  });

  test("starts its list again when a continue token has expired", async (context) => {
    const { proxy, start, put, remove, cached, changes, expiryOf } = await setUp(context);
    await Promise.all(Array.from({ length: 260 }, (_, index) => put(`item-${index}`, "1")));
    const stopDelaying = proxy.intercept(async ({ query }) => {
      if (!query.has("continue")) return;
      stopDelaying();
      await remove("item-0");
      await expiryOf(Object.fromEntries(query));
    });
    await start();
    expect(proxy.requests.map(({ status }) => status)).toContain(410);
    expect(cached()).toHaveLength(259);
    expect(changes.flat()).not.toContain("item-0=1");
  });

  test.for([
    ["before its reply begins", (proxy) => proxy.inject("silence", isWatch, 1)],
    ["after its reply has begun", (proxy) => proxy.holdWatches((request) => request === proxy.requests.find(isWatch))],
  ])("drops a watch that goes silent %s", async ([, silence], context) => {
    const { proxy, start, put, cached } = await setUp(context, { watchTimeoutSeconds: 1, silenceGraceMs: 500 });
    silence(proxy);
    await start();
    await put("a", "1");
    await context.expect.poll(cached).toEqual(["a=1"]);
    expect(proxy.requests.filter(isWatch).length).toBeGreaterThan(1);
    expect(proxy.requests.find(isWatch).query.get("allowWatchBookmarks")).toBe("true");
  });

  test("waits out a plain-text 429 and a 500", async (context) => {
    const { proxy, start, put, cached } = await setUp(context);
    proxy.inject(429, isFirstPage, 1);
    proxy.inject(500, isFirstPage, 1);
    proxy.inject(429, isWatch, 1);
    await start();
    await put("a", "1");
    await context.expect.poll(cached).toEqual(["a=1"]);
    expect(proxy.requests.slice(0, 4).map(({ status }) => status)).toEqual([undefined, undefined, 200, undefined]);
  });

  test("fails to start without rights, without the kind, or without a server", async (context) => {
    const { proxy, client, start, namespace } = await setUp(context);
    const startOn = (on, kind) => new Informer(on, defineSource(kind)).start(new AbortController().signal);
    await expect(startOn(client, { ...ConfigMap, plural: "nothings" })).rejects.toMatchObject({ code: 404 });
    await sandbox.client.create(ServiceAccount, { metadata: { namespace, name: "powerless" } });
    const kubeconfig = await sandbox.kubeconfigFor({ namespace, name: "powerless" });
    const powerless = connect({ kubeconfig });
    context.onTestFinished(() => powerless.close());
    await expect(startOn(powerless, ConfigMap)).rejects.toMatchObject({ code: 403 });
    proxy.inject("drop-request", () => true);
    await expect(start()).rejects.toBeInstanceOf(ConnectionError);
  });

  test("has a client that lists from the API server's cache only when allowed to", async (context) => {
    const { proxy, client, namespace, put } = await setUp(context);
    await put("one", "1");
    const selection = { namespace, labelSelector: "watched" };
    expect(await client.list(ConfigMap, { ...selection, allowStale: true })).toEqual(
      await client.list(ConfigMap, selection),
    );
    expect(proxy.requests.map(({ query }) => query.get("resourceVersion"))).toEqual(["0", null]);
  });

  test("has a client that lists and patches with only the metadata for an answer", async (context) => {
    const { client, namespace, put } = await setUp(context);
    await put("one", "1");
    const ref = { namespace, name: "one" };
    const patched = await client.patch(ConfigMap, ref, { data: { added: "yes" } }, { metadataOnly: true });
    const listed = await client.list(ConfigMap, { namespace, labelSelector: "watched", metadataOnly: true });
    const { data, ...withoutData } = await client.get(ConfigMap, ref);
    expect(data.added).toBe("yes");
    expect([patched, ...listed]).toEqual([withoutData, withoutData]);
  });

  test("has a client that never repeats a create whose reply was lost", async (context) => {
    const { proxy, client, namespace } = await setUp(context);
    await client.list(ConfigMap, { namespace });
    proxy.inject("drop-reply", ({ method }) => method === "POST", 1);
    const object = { metadata: { namespace, generateName: "once-", labels: { once: "yes" } } };
    await expect(client.create(ConfigMap, object)).rejects.toBeInstanceOf(ConnectionError);
    expect(await client.list(ConfigMap, { namespace, labelSelector: "once" })).toHaveLength(1);
    await expect(client.create(ConfigMap, { ...object, dta: {} })).rejects.toThrow('unknown field "dta"');
    await expect(client.delete(ConfigMap, { namespace, name: "" })).rejects.toThrow("not a valid name");
  });
});

test("an informer survives a restart of the API server", async (context) => {
  const { start, put, remove, cached } = await setUp(context);
  await put("before", "1");
  await start();
  await sandbox.restartApiServer();
  await put("after", "1");
  await remove("before");
  await expect.poll(cached).toEqual(["after=1"]);
});
