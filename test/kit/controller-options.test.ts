// Each test runs its own controllers, in a namespace of its own.
import { pino } from "pino";
import { afterAll, beforeAll, describe, test } from "vitest";
import { connect } from "../../src/kit/client/kubeconfig.js";
import { CustomResourceDefinition } from "../../src/kit/core/builtins.js";
import {
  ConfigMap,
  Counter,
  condition,
  conditionFor,
  defineController,
  defineResource,
  defineSource,
  Event,
  generationChanged,
  Namespace,
  ownerReferenceTo,
  references,
  Secret,
  TerminalError,
  watch,
  z,
} from "../../src/kit/index.js";
import { runControllers } from "../../src/kit/runtime/manager.js";
import { Metrics } from "../../src/kit/runtime/metrics.js";
import { crdOf } from "../../src/kit/schema/crd.js";
import { type Sandbox, startSandbox } from "../../src/sandbox/sandbox.js";
import { latch } from "../support/cluster.js";
import { startFaultProxy } from "../support/fault-proxy.js";

const resource = (kind, conditions = condition) =>
  defineResource({
    group: "kit.example.com",
    version: "v1",
    kind,
    spec: z.object({ text: z.string().default("hello") }),
    status: z.object({
      text: z.string().optional(),
      count: z.int().default(0),
      parts: z.record(z.string(), z.string()).optional(),
      conditions: z.array(conditions).optional(),
    }),
  });
const Note = resource("Note");
const Memo = resource("Memo", z.object({ type: z.string(), status: z.string() }));

let sandbox: Sandbox;
let namespaceCount = 0;

beforeAll(async () => {
  sandbox = await startSandbox({ nodes: 0, simulate: true, crds: [crdOf(Note), crdOf(Memo)] });
});
afterAll(() => sandbox?.stop());

async function newNamespace() {
  const name = `options-${++namespaceCount}`;
  await sandbox.client.create(Namespace, { metadata: { name } });
  return name;
}

async function setUp({ expect, onTestFinished }, kind = Note) {
  const { client } = sandbox;
  const namespace = await newNamespace();
  const proxy = await startFaultProxy(sandbox.kubeconfig);
  const stops = [];
  const errors = [];
  onTestFinished(async () => {
    await Promise.all(stops.map((stop) => stop()));
    await proxy.stop();
  });

  /** Resolves once the caches are full. A definition is for the test's kind unless it says otherwise. */
  function run(definitions, options = {}) {
    const controllers = [definitions].flat().map((definition) => defineController({ for: kind, ...definition }));
    const log = pino({ level: "error" }, { write: (line) => errors.push(JSON.parse(line).err.message) });
    const own = connect({ kubeconfig: proxy.kubeconfig });
    const stopping = new AbortController();
    return new Promise((resolve, reject) => {
      const common = { name: "notes", client: own, log, controllers, namespaces: [namespace], signal: stopping.signal };
      const onStarted = (isIdle) => resolve({ stop, idle: () => expect.poll(isIdle).toBe(true) });
      const ended = runControllers({ ...common, onStarted, ...options })
        .catch(reject)
        .finally(() => own.close());
      function stop() {
        stopping.abort();
        return ended;
      }
      stops.push(stop);
    });
  }

  const statusOf = async (name) => (await client.get(kind, { namespace, name })).status;
  return {
    client,
    namespace,
    proxy,
    errors,
    run,
    statusOf,
    typesOf: async (name) => (await statusOf(name))?.conditions?.map(({ type }) => type).sort(),
    create: (name, text, metadata) =>
      client.create(kind, { metadata: { namespace, name, ...metadata }, spec: { text } }),
    patch: (name, change, options) => client.patch(kind, { namespace, name }, change, options),
    eventsOf: async (name) =>
      (await client.list(Event, { namespace, fieldSelector: `involvedObject.name=${name}` })).map((e) => e.message),
    statusWrites: () => proxy.requests.filter(({ path }) => path.endsWith("/status")),
  };
}

const holds = (object, type) => conditionFor(object, { type, status: "True", reason: "Checked", message: "" });
const copyText = async ({ spec }) => ({ status: { text: spec.text } });

/** Reconciles without pause, and counts its passes. */
function restless(statusFor) {
  const controller = {
    passes: 0,
    async reconcile(object) {
      controller.passes++;
      return { status: statusFor(object), requeueAfterMs: 20 };
    },
  };
  return controller;
}

async function expectNoMoreWrites(expect, statusWrites, controllers) {
  const passMore = async () => {
    const goals = controllers.map(({ passes }) => passes + 5);
    await expect.poll(() => controllers.every(({ passes }, at) => passes >= goals[at])).toBe(true);
  };
  await passMore();
  const before = statusWrites().length;
  await passMore();
  expect(statusWrites()).toHaveLength(before);
}

describe.concurrent("a returned status", () => {
  test.for([
    ["one operator", Note, ["notes"]],
    ["two operators", Note, ["notes", "other"]],
    ["one operator, with conditions of their own making", Memo, ["notes"]],
  ])("is merged with that of another controller in %s", async ([, kind, operators], context) => {
    const { run, create, statusOf, typesOf, statusWrites, errors } = await setUp(context, kind);
    const a = restless((note) => ({ count: 7, parts: { a: "1" }, conditions: [holds(note, "A")] }));
    const b = restless((note) => ({ text: "b", parts: { b: "2" }, conditions: [holds(note, "B")] }));
    if (operators.length === 1) await run([a, b]);
    else await Promise.all([a, b].map((controller, at) => run(controller, { name: operators[at] })));
    await create("shared");
    await context.expect.poll(() => typesOf("shared")).toEqual(["A", "B"]);
    await expectNoMoreWrites(context.expect, statusWrites, [a, b]);
    context.expect(await statusOf("shared")).toMatchObject({ count: 7, text: "b", parts: { a: "1", b: "2" } });
    context.expect(errors).toEqual([]);
  });

  // The released kit sent no User-Agent.
  test.for(["notes/1.0", ""])("drops what its controller wrote as %j, not a stranger's", async (userAgent, context) => {
    const { expect } = context;
    const { run, create, patch, statusOf, typesOf } = await setUp(context);
    const note = await create("kept");
    const old = { text: "old", conditions: [holds(note, "Old")] };
    const earlier = connect({ kubeconfig: sandbox.kubeconfig, userAgent });
    await earlier.patch(Note, note.metadata, { status: old }, { subresource: "status" }).finally(() => earlier.close());
    const added = [{ op: "add", path: "/status/conditions/-", value: holds(note, "Theirs") }];
    await patch("kept", added, { type: "json", subresource: "status", fieldManager: "stranger" });

    const returning = (types) => ({
      reconcile: async (note) => ({ status: { conditions: types?.map((type) => holds(note, type)) } }),
    });
    for (const types of [["Degraded", "Ready"], ["Ready"], undefined]) {
      const { stop } = await run(returning(types));
      await expect.poll(() => typesOf("kept")).toEqual([...(types ?? []), "Theirs"]);
      await stop();
    }
    expect((await statusOf("kept")).text).toBeUndefined();
    await run({ reconcile: async (_, { writeStatus }) => void (await writeStatus({ count: 0 })) });
    await expect.poll(() => statusOf("kept")).toEqual({ count: 0 });
  });

  test("is written although it was changed in place", async (context) => {
    const { run, create, statusOf } = await setUp(context);
    await run({
      async reconcile({ status = { count: 0 } }) {
        if (status.count < 3) status.count++;
        return { status };
      },
    });
    await create("counter");
    await context.expect.poll(() => statusOf("counter")).toEqual({ count: 3 });
  });
});

describe.concurrent("a controller", () => {
  test("lists and deletes its own children, and nobody else's", async (context) => {
    const { expect } = context;
    const { client, namespace, run, create, patch, statusOf } = await setUp(context);
    const answers = {};
    await client.create(ConfigMap, { metadata: { namespace, name: "theirs" } });
    await client.create(ConfigMap, { metadata: { namespace: "default", name: "one-b" } });
    await run({
      owns: [ConfigMap],
      async reconcile({ metadata, spec }, { apply, children, deleteChild }) {
        const nameOf = (letter) => `${metadata.name}-${letter}`;
        for (const letter of spec.text) await apply(ConfigMap, { metadata: { name: nameOf(letter) } });
        if (spec.text === "a") {
          for (const name of ["one-b", "two-b", "theirs", "none"]) answers[name] ||= await deleteChild(ConfigMap, name);
        }
        return { status: { text: String(children(ConfigMap).map((child) => child.metadata.name)) } };
      },
    });
    await Promise.all([create("one", "ba"), create("two", "b")]);
    await expect.poll(() => statusOf("one")).toMatchObject({ text: "one-a,one-b" });
    await expect.poll(() => statusOf("two")).toMatchObject({ text: "two-b" });
    await patch("one", { spec: { text: "a" } });
    await expect.poll(() => statusOf("one")).toMatchObject({ text: "one-a" });
    expect(answers).toEqual({ "one-b": true, "two-b": false, theirs: false, none: false });
    const left = (await client.list(ConfigMap, { namespace })).map(({ metadata }) => metadata.name);
    expect(left).toEqual(expect.arrayContaining(["one-a", "theirs", "two-b"]));
    expect(await client.find(ConfigMap, { namespace: "default", name: "one-b" })).toBeDefined();
  });

  test("sees a child that a client made only if it has the operator's label", async (context) => {
    const { expect } = context;
    const { client, namespace, run, create, statusOf } = await setUp(context);
    await run({
      owns: [ConfigMap],
      async reconcile(_, { children }) {
        return { status: { text: String(children(ConfigMap).map((child) => child.metadata.name)) } };
      },
    });
    const ownerReferences = [ownerReferenceTo(Note, await create("one", "a"))];
    await expect.poll(() => statusOf("one")).toMatchObject({ text: "" });
    const labels = { "app.kubernetes.io/managed-by": "notes" };
    await client.create(ConfigMap, { metadata: { namespace, name: "bare", ownerReferences } });
    await client.create(ConfigMap, { metadata: { namespace, name: "labelled", ownerReferences, labels } });
    await expect.poll(() => statusOf("one")).toMatchObject({ text: "labelled" });
  });

  test.for([
    ["a duration as wakeAt", () => ({ wakeAt: 30_000 }), "use requeueAfterMs"],
    ["a missing index", ({ cache }) => cache(ConfigMap).indexed("a"), "use context.children(ConfigMap)"],
    ["a kind that it does not own", ({ children }) => children(Secret), "Add it to owns"],
    ["a kind that it does not refer to", ({ referenced }) => referenced(Secret, "a"), "Add references"],
    ["the cause of an error", () => Promise.reject(new Error("a", { cause: new Error("b") })), "a: b"],
  ])("tells in an Event of %s", async ([, act, message], context) => {
    const { run, create, eventsOf } = await setUp(context);
    await run({ owns: [ConfigMap], reconcile: async (_, given) => act(given) });
    await create("wrong");
    await context.expect.poll(() => eventsOf("wrong")).toEqual([context.expect.stringContaining(message)]);
  });

  test("does not retry a terminal error until the object changes", async (context) => {
    const { expect } = context;
    const { run, create, patch, statusOf, eventsOf, errors } = await setUp(context);
    await run({
      async reconcile(note) {
        if (note.spec.text === "fixed") return copyText(note);
        throw note.metadata.name === "hopeless" ? new TerminalError("never") : new Error("later");
      },
    });
    await create("hopeless");
    await expect.poll(() => eventsOf("hopeless")).toEqual(["never"]);
    await create("retried");
    await expect.poll(() => errors.length).toBeGreaterThan(4);
    expect(errors.filter((message) => message === "never")).toHaveLength(1);
    await patch("hopeless", { spec: { text: "fixed" } });
    await expect.poll(() => statusOf("hopeless")).toMatchObject({ text: "fixed" });
  });

  test("aborts a reconcile that hangs, serves others, and retries only once it has ended", async (context) => {
    const { expect } = context;
    const { run, create, patch, statusOf, eventsOf } = await setUp(context);
    const released = latch();
    context.onTestFinished(() => released.open());
    const signals = [];
    await run({
      concurrency: 1,
      timeoutMs: 1000,
      async reconcile(note, { signal }) {
        if (note.metadata.name === "healthy") return { status: { text: `aborted: ${signals[0].aborted}` } };
        signals.push(signal);
        return signals.length === 1 ? released.opened : copyText(note);
      },
    });
    await create("hangs");
    await expect.poll(() => signals).toHaveLength(1);
    await patch("hangs", { spec: { text: "edited" } });
    await create("healthy");
    await expect.poll(() => statusOf("healthy")).toMatchObject({ text: "aborted: true" });
    await expect.poll(() => eventsOf("hangs")).toEqual(["The reconcile did not end within 1 seconds."]);
    expect(signals).toHaveLength(1);
    released.open();
    await expect.poll(() => statusOf("hangs")).toMatchObject({ text: "edited" });
    expect(signals[1]).not.toBe(signals[0]);
  });

  test("may keep its signal after a reconcile, to learn of the shutdown", async (context) => {
    const { run, create } = await setUp(context);
    let kept;
    const { stop, idle } = await run({
      async reconcile(_, { signal }) {
        kept = signal;
      },
    });
    await create("background");
    await context.expect.poll(() => kept).toBeDefined();
    await idle();
    context.expect(kept.aborted).toBe(false);
    await stop();
    context.expect(kept.aborted).toBe(true);
  });

  test("skips what its filter drops, but not a deletion or the retry after a conflict", async (context) => {
    const { expect } = context;
    const { client, namespace, run, create, patch, statusOf, statusWrites } = await setUp(context);
    let passes = 0;
    const { idle } = await run({
      filter: generationChanged,
      finalizer: { name: "kit.example.com/clean-up", async cleanUp() {} },
      async reconcile(note) {
        if (note.metadata.name === "quiet" && ++passes === 1)
          await patch("quiet", { metadata: { labels: { a: "1" } } });
        return copyText(note);
      },
    });
    await create("quiet");
    await expect.poll(() => statusOf("quiet")).toMatchObject({ text: "hello" });
    expect(statusWrites()[0].status).toBe(409);
    const afterMarker = async (name) => {
      await create(name);
      await expect.poll(() => statusOf(name)).toBeDefined();
      await idle();
      return passes;
    };
    const before = await afterMarker("first");
    await patch("quiet", { metadata: { labels: { a: "2" } } });
    expect(await afterMarker("second")).toBe(before);
    await client.delete(Note, { namespace, name: "quiet" });
    await expect.poll(() => client.find(Note, { namespace, name: "quiet" })).toBeUndefined();
  });

  test("sees only the objects that match its selector, by its own index", async (context) => {
    const { run, create, statusOf } = await setUp(context);
    const tier = (name, index) => ({
      labelSelector: `tier=${name}`,
      index,
      reconcile: async (_, { cache }) => ({ status: { text: name, count: [...cache(Note).indexed("x")].length } }),
    });
    await create("unlabelled", "x");
    for (const [name, text] of Object.entries({ a: "xy", b: "x", c: "y" })) {
      await create(name, text, { labels: { tier: "gold" } });
    }
    await create("d", "y", { labels: { tier: "tin" } });
    const { idle } = await run([tier("gold", ({ spec }) => [...spec.text]), tier("tin", () => "x")]);
    await idle();
    context
      .expect(await Promise.all(["a", "d", "unlabelled"].map(statusOf)))
      .toEqual([{ text: "gold", count: 2 }, { text: "tin", count: 1 }, undefined]);
  });

  test("follows the Secret that an object names, in that object's namespace", async (context) => {
    const { expect } = context;
    const { client, namespace, run, create, patch, statusOf } = await setUp(context);
    const elsewhere = await newNamespace();
    const put = (name, token, where = namespace) =>
      client.apply(
        Secret,
        { metadata: { namespace: where, name }, data: { token: btoa(token) } },
        { fieldManager: "t" },
      );
    const controller = {
      watches: [references(Secret, ({ spec }) => spec.text)],
      async reconcile({ spec }, { referenced }) {
        const secret = await referenced(Secret, spec.text);
        return { status: { text: secret ? atob(secret.data.token) : "missing" } };
      },
    };
    await run(controller, { namespaces: [elsewhere, namespace] });
    await put("first", "not ours", elsewhere);
    const steps = [
      [() => create("user", "first"), "missing"],
      [() => put("first", "1"), "1"],
      [() => put("first", "2"), "2"],
      [() => patch("user", { spec: { text: "second" } }), "missing"],
      [() => put("second", "3"), "3"],
      [() => client.delete(Secret, { namespace, name: "second" }), "missing"],
    ];
    for (const [act, text] of steps) {
      await act();
      await expect.poll(() => statusOf("user")).toMatchObject({ text });
    }
  });

  test("watches each of its namespaces and no other, and cluster-scoped kinds whole", async (context) => {
    const { expect } = context;
    const { client, namespace, proxy, run, create, statusOf } = await setUp(context);
    const [second, outside] = [await newNamespace(), await newNamespace()];
    const maps = defineSource(ConfigMap, { labelSelector: "counted", index: () => "all" });
    const spaces = defineSource(Namespace);
    const controller = {
      watches: [watch(maps, () => []), watch(spaces, () => [])],
      async reconcile(_, { cache, refresh }) {
        await refresh(maps);
        const text = cache(spaces).get({ name: outside })?.metadata.name;
        return { status: { text, count: [...cache(maps).indexed("all")].length } };
      },
    };
    await run(controller, { namespaces: [namespace, second, second] });
    context.onTestFinished(proxy.holdWatches(({ path }) => path.endsWith("/configmaps")));
    for (const where of [namespace, second, outside]) {
      await client.create(ConfigMap, { metadata: { namespace: where, name: "a", labels: { counted: "" } } });
    }
    await create("here");
    for (const where of [outside, second]) await create("there", "", { namespace: where });
    const there = async (where) => (await client.get(Note, { namespace: where, name: "there" })).status;
    await expect.poll(() => statusOf("here")).toEqual({ text: outside, count: 2 });
    await expect.poll(() => there(second)).toEqual({ text: outside, count: 2 });
    expect(await there(outside)).toBeUndefined();
    const scopes = proxy.requests.map(({ path }) => path.match(/namespaces\/([^/]+)\//)?.[1] ?? path);
    expect(new Set(scopes)).toEqual(new Set([namespace, second, "/api/v1/namespaces"]));
  });

  test("names a watched kind that is missing, or waits for it if it is optional", async (context) => {
    const { expect } = context;
    const { client, namespace, run, create, statusOf } = await setUp(context);
    const Late = resource("Late");
    const watching = (source) => ({
      watches: [watch(source, () => [{ namespace, name: "waits" }])],
      reconcile: async (_, { cache }) => ({ status: { count: [...cache(source).values()].length } }),
    });
    await expect(run(watching(defineSource(Late)))).rejects.toThrow(/kind Late \(lates.kit.example.com.*optional/s);
    await create("waits");
    await run(watching(defineSource(Late, { optional: true })));
    await expect.poll(() => statusOf("waits")).toEqual({ count: 0 });
    const crd = await client.create(CustomResourceDefinition, crdOf(Late));
    await expect.poll(() => client.create(Late, { metadata: { namespace, name: "a" }, spec: {} })).toBeDefined();
    await expect.poll(() => statusOf("waits"), { timeout: 30_000 }).toEqual({ count: 1 });
    await client.delete(CustomResourceDefinition, crd.metadata);
    await expect.poll(() => statusOf("waits")).toEqual({ count: 0 });
  });

  test("gets its settings, and metric series of its own", async (context) => {
    const { expect } = context;
    const { run, create, statusOf } = await setUp(context);
    const config = z.object({ text: z.string().transform((text) => `${text}!`), count: z.int().default(3) });
    const configured = {
      config,
      metrics: ({ registry, config }) =>
        new Counter({ name: "own", help: "Own.", registers: [registry] }).inc(config.count),
      reconcile: async (_, { config }) => ({ status: config }),
    };
    const failing = { reconcile: () => Promise.reject(new TerminalError("no")), filter: generationChanged };
    await expect(run(configured)).rejects.toThrow("The setting text has no default");
    const twin = { ...failing, name: "twin" };
    await expect(run([twin, twin])).rejects.toThrow('Two controllers have the name "twin"');

    const metrics = new Metrics("notes");
    await run([configured, failing], { metrics, config: { text: "parsed!", other: 1 } });
    await create("set");
    await expect.poll(() => statusOf("set")).toEqual({ text: "parsed!", count: 3 });
    const lines = async () => (await metrics.registry.metrics()).split("\n");
    const errors = (name, count) => `notes_reconcile_errors_total{controller="${name}"} ${count}`;
    await expect.poll(lines).toEqual(expect.arrayContaining(["own 3", errors("note", 0), errors("note-2", 1)]));
  });
});
