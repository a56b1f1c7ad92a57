import { X509Certificate } from "node:crypto";
import { once } from "node:events";
import { request } from "node:https";
import { connect as connectTcp, createServer } from "node:net";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { connect as connectTls } from "node:tls";
import { pino } from "pino";
import { Registry } from "prom-client";
import { afterAll, beforeAll, describe, test } from "vitest";
import { connect, IN_CLUSTER_CONTEXT } from "../../src/kit/client/kubeconfig.js";
import { ClusterRole, CustomResourceDefinition } from "../../src/kit/core/builtins.js";
import {
  ConfigMap,
  defineController,
  defineOperator,
  defineResource,
  defineVersion,
  defineWebhook,
  Namespace,
  Secret,
  Service,
  z,
} from "../../src/kit/index.js";
import { install } from "../../src/kit/install/install.js";
import { installObjects, serviceAccountOf } from "../../src/kit/install/objects.js";
import { uninstall } from "../../src/kit/install/uninstall.js";
import { MutatingWebhookConfiguration, ValidatingWebhookConfiguration } from "../../src/kit/install/webhooks.js";
import { runOperator } from "../../src/kit/process/run-operator.js";
import { createAuthority } from "../../src/kit/webhooks/authority.js";
import { certificatesIn, toBase64 } from "../../src/kit/webhooks/ca-bundles.js";
import { serveWebhooks } from "../../src/kit/webhooks/serve.js";
import { startSandbox } from "../../src/sandbox/sandbox.js";

const FREE_PORT = { host: "127.0.0.1", port: 0 };
const CONFIGURATIONS = [MutatingWebhookConfiguration, ValidatingWebhookConfiguration];
const ROTATE = "kit.cluster-batch.beer1.com/rotate";

let sandbox;
let client;
beforeAll(async () => {
  // Without this routing, an ExternalName Service can lead the API server to loopback.
  sandbox = await startSandbox({ nodes: 0, simulate: true, apiServerFlags: ["--enable-aggregator-routing=false"] });
  client = sandbox.client;
});
afterAll(() => sandbox?.stop());

/** An operator with a group of its own, whose Cache has three versions. */
function cacheOperator(name, moreWebhooks = []) {
  const status = z.object({ size: z.int().optional() });
  const Cache = defineResource({
    group: `${name}.example.com`,
    version: "v1",
    kind: "Cache",
    spec: z.object({ size: z.int().min(0), owner: z.string().optional() }),
    status,
    scale: { spec: ".spec.size", status: ".status.size" },
  });
  const renamed = (version, field) =>
    defineVersion(Cache, {
      version,
      spec: z.object({ [field]: z.int(), owner: z.string().optional() }),
      status,
      fromStored: ({ spec }) => ({ spec: { [field]: spec.size, owner: spec.owner } }),
      toStored({ spec }) {
        if (spec.owner === "unconvertible") throw new Error("no such owner");
        return { spec: { size: spec[field], owner: spec.owner } };
      },
    });
  const [V2, V3] = [renamed("v2", "replicas"), renamed("v3", "members")];
  const defaulted = [];
  const rules = { largest: 9 };
  const caches = defineWebhook(Cache, {
    timeoutSeconds: 5,
    default(cache, { config }) {
      defaulted.push(cache.metadata.name);
      cache.spec.owner ??= config.owner;
    },
    async validate({ spec }, { old, warn, user, dryRun }) {
      if (spec.owner === "throws") throw new Error("out of luck");
      if (spec.owner === "hangs") await new Promise(() => {});
      if (spec.owner === "false") return false;
      if (spec.size === 0) warn(`empty,\nsays ${user.username} with dryRun ${dryRun}`);
      return [
        ...(spec.size > rules.largest ? ["too large"] : []),
        ...(old && old.spec.size > spec.size ? [`smaller than ${old.spec.size}`] : []),
      ];
    },
    validateDelete: ({ spec }) => (spec.owner === "keeper" ? "still needed" : undefined),
  });
  const operator = defineOperator({
    name,
    controllers: [defineController({ for: Cache, reconcile() {} })],
    webhooks: [caches, ...moreWebhooks],
    versions: [V2, V3],
  });
  const lines = [];
  const log = pino({}, { write: (line) => lines.push(JSON.parse(line)) });
  const options = { log, signal: new AbortController().signal, config: { owner: "nobody" }, address: FREE_PORT };
  const create = (name, spec, kind = Cache, metadata = {}) =>
    client.create(kind, { metadata: { name, ...metadata }, spec });
  const crd = () => client.get(CustomResourceDefinition, { name: `caches.${name}.example.com` });
  const asOperator = async () => connect({ kubeconfig: await sandbox.kubeconfigFor(serviceAccountOf(operator)) });
  return { operator, Cache, V2, V3, defaulted, rules, lines, options, create, crd, asOperator };
}

describe("with the operator's own rights, outside a pod", () => {
  const labelled = defineWebhook(ConfigMap, {
    matchLabels: { checked: "yes" },
    permissions: [{ kind: Service, verbs: ["get"] }],
    default(map) {
      map.metadata.annotations = { ...map.metadata.annotations, "example.com/seen": "yes" };
    },
    validate: async ({ data, metadata: { namespace } }, { client }) =>
      (await client.find(Service, { name: data.service, namespace })) ? [] : "no such Service",
  });
  const { operator, Cache, V2, V3, defaulted, rules, lines, options, create, asOperator } = cacheOperator("own", [
    labelled,
  ]);
  const registry = new Registry();
  let server;
  let own;
  beforeAll(async () => {
    await install(client, operator, { withoutDeployment: true });
    own = await asOperator();
    // New roles take a moment.
    const mayRead = () => own.get(ValidatingWebhookConfiguration, { name: "own" }).catch(() => false);
    while (!(await mayRead())) await sleep(50);
    server = await serveWebhooks(operator, { ...options, client: own, registry });
  });
  afterAll(() => own.close());

  test.concurrent("defaults, problems and warnings reach the user", async ({ expect }) => {
    expect((await create("a", { size: 5 })).spec).toEqual({ size: 5, owner: "nobody" });
    await expect(create("b", { size: 10 })).rejects.toThrow(/denied the request: too large$/);
    await expect(client.patch(Cache, { name: "a" }, { spec: { size: 4 } })).rejects.toThrow("smaller than 5");
    const warnings = [];
    const warned = connect({ kubeconfig: sandbox.kubeconfig, onWarning: (text) => warnings.push(text) });
    await warned.create(Cache, { metadata: { name: "c" }, spec: { size: 0 } }, { dryRun: true });
    warned.close();
    expect(warnings).toEqual([expect.stringMatching(/^empty, says \S+ with dryRun true$/)]);
    await create("kept", { size: 1, owner: "keeper" });
    await expect(client.delete(Cache, { name: "kept" })).rejects.toThrow("still needed");
    expect(await registry.metrics()).toMatch(/own_webhook_requests_total{webhook="\/validate\/caches.*"refused"} \d/);
  });

  test.concurrent("scaling is validated too", async ({ expect }) => {
    await create("scaled", { size: 2 });
    const scale = (replicas) =>
      client.patch(Cache, { name: "scaled" }, { spec: { replicas } }, { subresource: "scale" });
    await expect(scale(10)).rejects.toThrow("too large");
    await expect(scale(0)).rejects.toThrow("smaller than 2");
    await scale(3);
    expect((await client.get(Cache, { name: "scaled" })).spec.size).toBe(3);
  });

  test.concurrent("a hook that throws, hangs or returns nonsense refuses, and is logged", async ({ expect }) => {
    const causes = { throws: "out of luck", hangs: "it did not end within 4 s", false: "it must return a string" };
    for (const [owner, cause] of Object.entries(causes)) {
      await expect(create(owner, { size: 1, owner })).rejects.toThrow(`validate hook for Cache failed: ${cause}`);
      expect(lines.find(({ object }) => object === `default/${owner}`).err.message).toContain(cause);
    }
  });

  test.concurrent("`default` never gets an ill-typed object, which the schema then refuses", async ({ expect }) => {
    await expect(create("no-spec", undefined)).rejects.toThrow("spec: Required value");
    await expect(create("word", { size: "big" })).rejects.toThrow("must be of type integer");
    await expect(create("negative", { size: -1 })).rejects.toThrow("greater than or equal to 0");
    expect(["no-spec", "word", "negative"].filter((name) => defaulted.includes(name))).toEqual(["negative"]);
  });

  test.concurrent("any version converts to any other, and is admitted in the webhook's", async ({ expect }) => {
    expect((await create("new", { replicas: 3 }, V2)).spec).toEqual({ replicas: 3, owner: "nobody" });
    expect((await client.get(V3, { name: "new" })).spec).toEqual({ members: 3, owner: "nobody" });
    await client.apply(V3, { metadata: { name: "new" }, spec: { members: 4 } }, { fieldManager: "test" });
    expect((await client.get(Cache, { name: "new" })).spec).toEqual({ size: 4, owner: "nobody" });
    await expect(create("large", { members: 10 }, V3)).rejects.toThrow("too large");
    await expect(create("odd", { replicas: 1, owner: "unconvertible" }, V2)).rejects.toThrow(
      "cannot convert Cache default/odd from own.example.com/v2 to own.example.com/v1: no such owner",
    );
  });

  test.concurrent("a built-in kind is checked, except where the operator and the cluster start", async ({ expect }) => {
    const make = (name, namespace, labels = { checked: "yes" }) =>
      client.create(ConfigMap, { metadata: { name, namespace, labels }, data: { service: name } });
    await expect.poll(() => client.find(Service, { name: "kubernetes" })).toBeDefined();
    expect((await make("kubernetes", "default")).metadata.annotations).toEqual({ "example.com/seen": "yes" });
    await expect(make("absent", "default")).rejects.toThrow("no such Service");
    await Promise.all([make("absent", "default", {}), make("absent", "own-system"), make("absent", "kube-system")]);
    await expect(create("system", { size: 10 }, Cache, { namespace: "kube-system" })).rejects.toThrow("too large");
  });

  test.concurrent("a malformed or oversized review gets an error, and the server goes on", async ({ expect }) => {
    const { webhooks } = await client.get(MutatingWebhookConfiguration, { name: "own" });
    const { url, caBundle } = webhooks.find(({ name }) => name.startsWith("caches")).clientConfig;
    const open = (path, options) =>
      request(new URL(path, url), { ca: certificatesIn(caBundle), agent: false, ...options });
    async function send(body, path = url, method = "POST") {
      const [response] = await once(open(path, { method }).end(body), "response");
      return `${response.statusCode} ${await text(response)}`;
    }
    const review = (request) => JSON.stringify({ apiVersion: "admission.k8s.io/v1", kind: "AdmissionReview", request });
    const asked = { uid: "1", operation: "CREATE", userInfo: {} };
    for (const body of ["", "{", "null", "[]", "\xff", review(), review(asked), review({ ...asked, object: 1 })]) {
      for (const path of [url, "/convert"]) expect(await send(body, path)).toMatch(/^400 This is not a valid review/);
    }
    expect(await send(Buffer.alloc(17 * 1024 * 1024, " "))).toMatch(/^413 The review is larger than 16 MiB/);
    expect(await send("{}", "/other")).toMatch(/^404/);
    expect(await send(undefined, url, "GET")).toMatch(/^405/);
    const cut = open(url, { method: "POST", headers: { "Content-Length": 100 } }).on("error", () => {});
    cut.write("{", () => cut.destroy());
    expect((await create("after", { size: 1 })).spec.owner).toBe("nobody");
  });

  test("an object that is no longer valid can still lose its finalizer, and nothing else", async ({ expect }) => {
    const ref = { name: "ending" };
    await create(ref.name, { size: 9 }, Cache, { finalizers: ["example.com/a", "example.com/b"] });
    rules.largest = 8;
    const only = (finalizers, more) => ({ metadata: { finalizers, ...more } });
    await expect(client.patch(Cache, ref, only(["example.com/a"]))).rejects.toThrow("too large");
    await client.delete(Cache, ref);
    await expect(client.patch(Cache, ref, only(["example.com/a"], { labels: { a: "b" } }))).rejects.toThrow(
      "too large",
    );
    await client.patch(Cache, ref, only(["example.com/a"]));
    await client.patch(V2, ref, only(null));
    expect(await client.find(Cache, ref)).toBeUndefined();
  });

  test("closing leaves no webhook in force", async ({ expect }) => {
    await server.close();
    expect((await create("unchecked", { size: 10 })).spec).toEqual({ size: 10 });
    expect(lines.filter(({ level }) => level === 40)).toEqual([]);
  });
});

describe.concurrent("from a laptop", () => {
  test("it takes over, leaves the stored version usable, and can start again", async ({ expect }) => {
    const { operator, Cache, V2, options, create, crd } = cacheOperator("laptop");
    await expect(serveWebhooks(operator, { ...options, client })).rejects.toThrow("install --crds-only");
    await install(client, operator, { crdsOnly: true });
    await client.create(Namespace, { metadata: { name: "unwatched" } });
    for (const name of ["a", "b"]) {
      const server = await serveWebhooks(operator, { ...options, client, namespaces: ["default"] });
      expect((await create(name, { replicas: 1 }, V2)).spec.owner).toBe("nobody");
      await create(name, { size: 10 }, Cache, { namespace: "unwatched" });
      await server.close();
      for (const kind of CONFIGURATIONS) expect(await client.find(kind, { name: "laptop" })).toBeUndefined();
      expect((await crd()).spec.conversion).toEqual({ strategy: "None" });
      expect((await client.patch(Cache, { name }, { spec: { size: 20 } })).spec.size).toBe(20);
      await expect(client.list(V2)).rejects.toMatchObject({ code: 404 });
    }
  });

  test("objects in two stored versions are never served without conversion", async ({ expect }) => {
    const { operator, V2, options, create, crd } = cacheOperator("mixed");
    await install(client, operator, { crdsOnly: true });
    const { metadata } = await crd();
    const status = { storedVersions: ["v2", "v1"] };
    await client.patch(CustomResourceDefinition, metadata, { status }, { subresource: "status" });
    const server = await serveWebhooks(operator, { ...options, client });
    expect((await create("a", { replicas: 1 }, V2)).spec.replicas).toBe(1);
    await server.close();
    expect(Object.keys((await crd()).spec.conversion.webhook.clientConfig)).toEqual(["service"]);
  });

  test("`install` replaces the URL of a process that never closed, which then keeps away", async ({ expect }) => {
    const { operator, options, crd } = cacheOperator("killed");
    await install(client, operator, { crdsOnly: true });
    const server = await serveWebhooks(operator, { ...options, client });
    await install(client, operator, { image: "killed:1" });
    await server.close();
    const { webhooks } = await client.get(ValidatingWebhookConfiguration, { name: "killed" });
    for (const { clientConfig } of [...webhooks, (await crd()).spec.conversion.webhook]) {
      expect(Object.keys(clientConfig)).toEqual(["service"]);
    }
    await expect(serveWebhooks(operator, { ...options, client })).rejects.toThrow("The Deployment killed serves");
  });

  test("it says what to do if the API server cannot call it", async ({ expect, onTestFinished }) => {
    const { operator, options, create } = cacheOperator("far");
    await install(client, operator, { crdsOnly: true });
    const serve = (more) => serveWebhooks(operator, { ...options, client, ...more });
    // Only the name changes. Requests still go to the sandbox.
    const far = Object.assign(client.fork({}), { server: "https://cluster.example.com" });
    await expect(serve({ client: far })).rejects.toThrow("Give --webhook-url");
    await expect(serve({ url: "http://127.0.0.1" })).rejects.toThrow("Give https://HOST:PORT");
    const rude = createServer((socket) => socket.destroy());
    onTestFinished(() => rude.close());
    await once(rude.listen(FREE_PORT), "listening");
    const { port } = rude.address();
    await expect(serve({ address: { ...FREE_PORT, port } })).rejects.toThrow("Choose another --webhook-bind-address");
    await expect(serve({ url: `https://127.0.0.1:${port}` })).rejects.toThrow("cannot reach this process");
    await expect.poll(() => create("usable", { size: 1 })).toBeDefined();
  });
});

/** Installs an operator whose Service leads to replicas in this process, each of which believes that it is a pod. */
async function withPods(name, { onTestFinished, expect }, moreWebhooks = []) {
  const setup = cacheOperator(name, moreWebhooks);
  const namespace = `${name}-system`;
  const ports = [];
  let turn = 0;
  const balancer = createServer((socket) => {
    if (ports.length === 0) return socket.destroy();
    const pod = connectTcp({ ...FREE_PORT, port: ports[turn++ % ports.length] });
    pod.on("error", () => socket.destroy());
    socket
      .on("error", () => pod.destroy())
      .pipe(pod)
      .pipe(socket);
  });
  await once(balancer.listen(FREE_PORT), "listening");
  onTestFinished(() => balancer.close());
  async function applyAll() {
    for (const { kind, object } of installObjects(setup.operator, { withoutDeployment: true })) {
      const routed = JSON.parse(JSON.stringify(object).replaceAll('"port":443', `"port":${balancer.address().port}`));
      if (kind === Service) routed.spec = { type: "ExternalName", externalName: FREE_PORT.host };
      await client.apply(kind, routed, { fieldManager: name });
    }
  }
  await applyAll();
  async function podClient() {
    const pod = Object.assign(await setup.asOperator(), { context: IN_CLUSTER_CONTEXT, namespace });
    onTestFinished(() => pod.close());
    await expect.poll(() => pod.get(ValidatingWebhookConfiguration, { name })).toBeDefined();
    return pod;
  }
  async function startPod(times) {
    const options = { ...setup.options, client: await podClient(), times: { settleMs: 1500, quietMs: 0, ...times } };
    const server = await serveWebhooks(setup.operator, options);
    onTestFinished(() => server.close());
    ports.push(server.port);
    return server;
  }
  async function bundles() {
    const configurations = await Promise.all(CONFIGURATIONS.map((kind) => client.get(kind, { name })));
    const entries = [
      ...configurations.flatMap(({ webhooks }) => webhooks),
      (await setup.crd()).spec.conversion.webhook,
    ];
    return entries.map(({ clientConfig }) => certificatesIn(clientConfig.caBundle));
  }
  /** The serial number that each replica shows. Rejects unless every bundle trusts it. */
  async function served() {
    const certificates = [];
    for (const port of ports) {
      const socket = connectTls({ ...FREE_PORT, port, rejectUnauthorized: false });
      await once(socket, "secureConnect");
      certificates.push(socket.getPeerX509Certificate());
      socket.destroy();
    }
    for (const bundle of await bundles()) {
      const keys = bundle.map((authority) => new X509Certificate(authority).publicKey);
      if (!certificates.every((each) => keys.some((key) => each.verify(key)))) throw new Error("not trusted");
    }
    return certificates.map(({ serialNumber }) => serialNumber);
  }
  const secret = { name: `${name}-webhook`, namespace };
  async function stored() {
    const [certificate] = certificatesIn((await client.find(Secret, secret))?.data?.["tls.crt"]);
    return certificate && new X509Certificate(certificate).serialNumber;
  }
  const rotate = (value) => client.patch(Secret, secret, { metadata: { annotations: { [ROTATE]: value } } });
  const tryWrite = () =>
    client.create(setup.V2, { metadata: { name: "tried" }, spec: { replicas: 1 } }, { dryRun: true });
  return {
    ...setup,
    namespace,
    ports,
    secret,
    applyAll,
    podClient,
    startPod,
    bundles,
    served,
    stored,
    rotate,
    tryWrite,
  };
}

describe.concurrent("in pods", () => {
  test("replicas share one certificate, and no rotation refuses a request", async (context) => {
    const { expect } = context;
    const { secret, startPod, served, stored, rotate, tryWrite, applyAll, lines } = await withPods("shared", context);
    const pods = await Promise.all([startPod(), startPod(), startPod()]);
    expect(pods.map((pod) => pod.isReady())).toEqual([true, true, true]);
    expect(await served()).toEqual(Array(3).fill(await stored()));
    expect(lines.filter(({ msg }) => msg === "made a webhook certificate")).toHaveLength(1);

    await expect.poll(tryWrite).toBeDefined();
    let busy = true;
    const failures = [];
    const traffic = (async () => {
      for (; busy; await sleep(100)) await Promise.all([tryWrite(), served()]).catch((error) => failures.push(error));
    })();
    const authority = await createAuthority("short-lived", 3_600_000);
    const expiring = await authority.issue("CN=webhook", [`${secret.name}.${secret.namespace}.svc`]);
    const setData = (data) =>
      client.patch(Secret, secret, { data: Object.fromEntries(data.map(([key, pem]) => [key, toBase64(pem)])) });
    const upsets = [
      () => rotate("1"),
      () => client.delete(Secret, secret),
      () => setData([["tls.key", expiring.key]]),
      () =>
        setData([
          ["ca.crt", authority.certificate],
          ["tls.crt", expiring.certificate],
          ["tls.key", expiring.key],
        ]),
    ];
    for (const upset of upsets) {
      const old = [await stored(), new X509Certificate(expiring.certificate).serialNumber, undefined];
      await upset();
      await expect.poll(async () => old.includes(await stored())).toBe(false);
      await expect.poll(served).toEqual(Array(3).fill(await stored()));
    }
    await applyAll();
    await Promise.all([tryWrite(), served()]);
    busy = false;
    await traffic;
    expect(failures).toEqual([]);
  });

  test("a new certificate waits for every bundle, the old authority leaves, and a lost bundle returns", async (context) => {
    const { expect } = context;
    const setup = await withPods("waits", context);
    const { startPod, podClient, served, stored, rotate, bundles, applyAll, lines, tryWrite } = setup;
    await startPod({ settleMs: 0, retireMs: 500 });
    const first = await stored();
    const { rules } = await client.get(ClusterRole, { name: "waits-webhook" });
    const readOnly = rules.map((rule, at) => (at === 2 ? { ...rule, verbs: ["get", "list", "watch"] } : rule));
    await client.patch(ClusterRole, { name: "waits-webhook" }, { rules: readOnly });
    const [pod, { metadata }] = await Promise.all([podClient(), setup.crd()]);
    await expect.poll(() => pod.patch(CustomResourceDefinition, metadata, {}).catch(({ code }) => code)).toBe(403);
    await rotate("1");
    await expect.poll(() => lines.filter(({ error }) => error?.includes("cannot patch")).length).toBeGreaterThan(1);
    expect(await stored()).not.toBe(first);
    expect(await served()).toEqual([first]);

    await applyAll();
    await expect.poll(served).toEqual([await stored()]);
    await expect.poll(async () => (await bundles()).map(({ length }) => length)).toEqual([1, 1, 1, 1]);

    for (const kind of CONFIGURATIONS) await client.delete(kind, { name: "waits" });
    await applyAll();
    await expect.poll(served).toEqual([await stored()]);
    await expect.poll(async () => (await tryWrite()).spec.owner).toBe("nobody");
  });

  test("the rights reach only the operator's own Secret, configurations and CRDs", async (context) => {
    const { namespace, podClient } = await withPods("narrow", context);
    const pod = await podClient();
    const other = { name: "other", namespace };
    for (const attempt of [
      () => pod.list(Secret, { namespace }),
      () => pod.apply(Secret, { metadata: other }, { fieldManager: "test" }),
      () => pod.get(Secret, { name: "narrow-webhook", namespace: "default" }),
      ...[...CONFIGURATIONS, CustomResourceDefinition].map((kind) => () => pod.patch(kind, other, {})),
    ]) {
      await context.expect(attempt()).rejects.toMatchObject({ code: 403 });
    }
  });

  test("a standby serves, and a leader that stops hands over the Lease while it still serves", async (context) => {
    const { expect, onTestFinished } = context;
    // This would keep the pods from writing the CRD's bundle, if the operator's own objects were not exempt.
    const crds = defineWebhook(CustomResourceDefinition, {
      matchLabels: { "app.kubernetes.io/name": "pair" },
      validate: () => "no",
    });
    const { operator, options, namespace, ports, podClient, tryWrite } = await withPods("pair", context, [crds]);
    async function run() {
      const lines = [];
      const log = pino({}, { write: (line) => lines.push(JSON.parse(line)) });
      const stop = new AbortController();
      const webhooks = { address: FREE_PORT, times: { settleMs: 0, longestMs: 120_000 } };
      const more = { client: await podClient(), log, signal: stop.signal, webhooks, probeAddress: FREE_PORT };
      const ended = runOperator(operator, {
        config: options.config,
        election: { namespace, durationSeconds: 3600 },
        ...more,
      });
      onTestFinished(() => stop.abort() ?? ended);
      const portOf = (path) => lines.find(({ paths }) => paths?.includes(path))?.address.port;
      const readiness = async () => (await fetch(`http://127.0.0.1:${portOf("/readyz")}/readyz`)).status;
      const logs = (message) => expect.poll(() => lines.map(({ msg }) => msg)).toContain(message);
      await expect.poll(readiness).toBe(200);
      return { stop, ended, readiness, logs, port: portOf("/convert") };
    }
    const leader = await run();
    await leader.logs("won the lease");
    const standby = await run();
    await standby.logs("waiting for the lease");
    ports.push(leader.port);
    await expect.poll(tryWrite).toBeDefined();

    let busy = true;
    const traffic = (async () => {
      for (; busy; await sleep(50)) await tryWrite();
    })();
    leader.stop.abort();
    await standby.logs("won the lease");
    expect(await leader.readiness()).toBe(503);
    await tryWrite();
    ports[0] = standby.port;
    await leader.ended;
    await tryWrite();
    busy = false;
    await traffic;
  });

  test("`uninstall` leaves no webhook, though none answers", async (context) => {
    const { operator, V2, create, startPod } = await withPods("gone", context);
    const pod = await startPod({ settleMs: 0 });
    await context.expect.poll(() => create("kept", { replicas: 1, owner: "keeper" }, V2)).toBeDefined();
    await pod.close();
    await uninstall(client, operator);
    for (const kind of CONFIGURATIONS) context.expect(await client.find(kind, { name: "gone" })).toBeUndefined();
  });
});
