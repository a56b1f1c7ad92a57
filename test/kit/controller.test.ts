import { pino } from "pino";
import { afterAll, beforeAll, describe, test } from "vitest";
import { z } from "zod";
import { defineSource } from "../../src/kit/cache/source.js";
import { connect } from "../../src/kit/client/kubeconfig.js";
import { ConfigMap, Event, PersistentVolumeClaim, Secret, ServiceAccount } from "../../src/kit/core/builtins.js";
import { defineController, watch } from "../../src/kit/runtime/definitions/controller.js";
import { runControllers } from "../../src/kit/runtime/manager.js";
import { crdOf } from "../../src/kit/schema/crd.js";
import { defineResource } from "../../src/kit/schema/resource.js";
import { type Sandbox, startSandbox } from "../../src/sandbox/sandbox.js";
import { latch } from "../support/cluster.js";
import { type FaultProxy, startFaultProxy } from "../support/fault-proxy.js";

const Note = defineResource({
  group: "kit.example.com",
  version: "v1",
  kind: "Note",
  spec: z.object({ text: z.string().default("hello") }),
  status: z.object({ text: z.string().optional(), count: z.int().optional() }),
});
const FINALIZER = "kit.example.com/clean-up";
const namespace = "default";
const readers = defineSource(ServiceAccount, {
  labelSelector: "reads",
  project: ({ metadata }) => metadata.labels.reads,
  index: (noteName) => noteName,
});

// Each test scripts the controller for the Notes that it creates.
const scripts = new Map();
const passes = [];
const gone = [];
const errors = [];
const controller = defineController({
  for: Note,
  owns: [ConfigMap, PersistentVolumeClaim, Secret],
  watches: [watch(readers, (...views) => views.slice(0, 2).flatMap((name) => (name ? [{ namespace, name }] : [])))],
  related: (next) => (next?.metadata.name === "leader" ? [{ namespace, name: "follower" }] : []),
  finalizer: { name: FINALIZER, cleanUp: async (note) => scripts.get(note.metadata.name).cleanUp?.() },
  async reconcile(note, context) {
    passes.push(note);
    return scripts.get(note.metadata.name).reconcile?.(note, context);
  },
  gone: async ({ name }) => void gone.push(name),
});

let sandbox: Sandbox;
let proxy: FaultProxy;
let running: Promise<void>;
const stopping = new AbortController();

beforeAll(async () => {
  sandbox = await startSandbox({ nodes: 0, simulate: true, crds: [crdOf(Note)] });
  proxy = await startFaultProxy(sandbox.kubeconfig);
  const client = connect({ kubeconfig: proxy.kubeconfig });
  const log = pino({ level: "error" }, { write: (line) => errors.push(JSON.parse(line)) });
  const options = { name: "notes", client, log, controllers: [controller], signal: stopping.signal };
  running = runControllers(options).finally(() => client.close());
});
afterAll(async () => {
  stopping.abort();
  await running;
  await proxy?.stop();
  await sandbox?.stop();
});

function create(name, script) {
  scripts.set(name, script);
  return sandbox.client.create(Note, { metadata: { name }, spec: {} });
}
const find = (name) => sandbox.client.find(Note, { name });
const statusOf = async (name) => (await find(name)).status;
const edit = (name, text) => sandbox.client.patch(Note, { name }, { spec: { text } });
const passesOf = (name) => passes.filter(({ metadata }) => metadata.name === name);
const errorsOf = (name) => errors.filter(({ object }) => object === `${namespace}/${name}`);
const isStatusWrite = (name) => (request) => request.path.endsWith(`/notes/${name}/status`);
const statusWrites = (name) => proxy.requests.filter(isStatusWrite(name));
const addReader = (name, reads) => sandbox.client.create(ServiceAccount, { metadata: { name, labels: { reads } } });
const copyText = (note) => ({ status: { text: note.spec.text, count: undefined } });

describe.concurrent("a controller", () => {
  test("applies its child, restores it, and takes it along when deleted", async ({ expect }) => {
    const name = "parent";
    const { metadata } = await create(name, {
      async reconcile({ spec }, { apply }) {
        await apply(ConfigMap, { metadata: { name }, data: spec });
      },
    });
    const child = () => sandbox.client.find(ConfigMap, { name });
    const expected = {
      data: { text: "hello" },
      metadata: { ownerReferences: [{ uid: metadata.uid, controller: true }] },
    };
    await expect.poll(child).toMatchObject(expected);
    await sandbox.client.patch(ConfigMap, { name }, { data: { text: "edited" } });
    await expect.poll(child).toMatchObject(expected);
    await sandbox.client.delete(ConfigMap, { name });
    await expect.poll(child).toMatchObject(expected);
    await sandbox.client.delete(Note, { name });
    await expect.poll(child).toBeUndefined();
    await expect.poll(() => gone).toContain(name);
  });

  test("leaves an object of its child's name alone, says so, and goes on once it is gone", async ({ expect }) => {
    const name = "squatted";
    await sandbox.client.create(ConfigMap, { metadata: { name }, data: { text: "theirs" } });
    await create(name, {
      reconcile: ({ spec }, { apply }) => apply(ConfigMap, { metadata: { name }, data: spec }).then(() => {}),
    });
    const events = () => sandbox.client.list(Event, { fieldSelector: `involvedObject.name=${name}` });
    const message = expect.stringContaining("ConfigMap default/squatted was not made by notes");
    await expect.poll(events).toMatchObject([{ reason: "ReconcileFailed", message }]);
    const text = async () => (await sandbox.client.find(ConfigMap, { name }))?.data.text;
    expect(await text()).toBe("theirs");
    await sandbox.client.delete(ConfigMap, { name });
    await expect.poll(text).toBe("hello");
  });

  test("restores a child whose label and owner were stripped, and drops a field that it no longer sets", async ({
    expect,
  }) => {
    const name = "stripped";
    const reconcile = async ({ spec }, { apply }) =>
      void (await apply(ConfigMap, { metadata: { name }, data: { [spec.text]: "" } }));
    await create(name, { reconcile });
    const child = () => sandbox.client.find(ConfigMap, { name });
    const whole = { metadata: { labels: { "app.kubernetes.io/managed-by": "notes" }, ownerReferences: [{ name }] } };
    for (const metadata of [{ labels: null }, { ownerReferences: null }]) {
      await expect.poll(child).toMatchObject(whole);
      await sandbox.client.patch(ConfigMap, { name }, { metadata });
    }
    await expect.poll(child).toMatchObject(whole);
    await edit(name, "other");
    await expect.poll(async () => (await child()).data).toEqual({ other: "" });
  });

  test("does not take back a child that was orphaned while a pass ran", async ({ expect }) => {
    const name = "orphaning";
    const [paused, resumed] = [latch(), latch()];
    await create(name, {
      async reconcile({ spec }, { apply }) {
        if (spec.text === "late") paused.open();
        if (spec.text === "late") await resumed.opened;
        await apply(ConfigMap, { metadata: { name }, data: spec });
      },
    });
    const child = () => sandbox.client.find(ConfigMap, { name });
    await expect.poll(child).toBeDefined();
    await edit(name, "late");
    await paused.opened;
    await sandbox.client.delete(Note, { name }, { propagationPolicy: "Orphan" });
    await expect.poll(async () => (await find(name)).metadata.finalizers).toEqual([FINALIZER]);
    resumed.open();

    await expect.poll(() => find(name)).toBeUndefined();
    const { metadata, data } = await child();
    expect([metadata.ownerReferences, data, errorsOf(name)]).toEqual([undefined, { text: "hello" }, []]);
  });

  test("does not apply again a child that the server stores in other words", async ({ expect }) => {
    const name = "reworded";
    const spec = { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1024Mi" } } };
    const applies = () =>
      proxy.requests.filter(({ method, path }) => method === "PATCH" && /(claims|secrets)\/reworded/.test(path));
    await create(name, {
      async reconcile(_, { apply }) {
        await apply(PersistentVolumeClaim, { metadata: { name }, spec });
        await apply(Secret, { metadata: { name }, stringData: { word: "é" } });
        return { wakeAt: passesOf(name).length < 8 ? Date.now() + 20 : undefined };
      },
    });
    await expect.poll(() => passesOf(name).length).toBeGreaterThanOrEqual(8);
    expect(applies()).toHaveLength(2);
    expect((await sandbox.client.get(Secret, { name })).data).toEqual({ word: "w6k=" });
  });

  test("reconciles when a watched or related object changes", async ({ expect }) => {
    await create("follower", {
      reconcile: (_, { cache }) => ({
        status: {
          count: [...cache(readers).indexed("follower")].length,
          text: cache(Note).get({ namespace, name: "leader" })?.spec.text,
        },
      }),
    });
    await expect.poll(() => statusOf("follower")).toEqual({ count: 0 });
    await addReader("reader", "follower");
    await expect.poll(() => statusOf("follower")).toEqual({ count: 1 });
    await create("leader", {});
    await expect.poll(() => statusOf("follower")).toEqual({ count: 1, text: "hello" });
  });

  test("wakes when asked, and writes status only when it changes", async ({ expect }) => {
    await create("steady", {
      reconcile: (note) => ({ ...copyText(note), wakeAt: passesOf("steady").length < 8 ? Date.now() + 20 : undefined }),
    });
    await expect.poll(() => passesOf("steady").length).toBeGreaterThanOrEqual(8);
    expect(await statusOf("steady")).toEqual({ text: "hello" });
    expect(statusWrites("steady")).toHaveLength(1);
  });

  test("keeps its finalizer while clean-up throws", async ({ expect }) => {
    let broken = true;
    await create("sticky", { cleanUp: () => broken && Promise.reject(new Error("not yet")) });
    await expect.poll(() => passesOf("sticky")[0]?.metadata.finalizers).toEqual([FINALIZER]);
    await sandbox.client.delete(Note, { name: "sticky" });
    await expect.poll(() => errorsOf("sticky").length).toBeGreaterThan(1);
    expect((await find("sticky")).metadata.finalizers).toEqual([FINALIZER]);
    broken = false;
    await expect.poll(() => find("sticky")).toBeUndefined();
  });

  test("counts repeated Events and limits a burst", async ({ expect }) => {
    await create("noisy", {
      reconcile(_, { record }) {
        if (passesOf("noisy").length > 1) return;
        for (let i = 0; i < 3; i++) record({ type: "Normal", reason: "Repeated", message: "again" });
        for (let i = 0; i < 100; i++) record({ type: "Warning", reason: "Flood", message: `number ${i}` });
        record({ type: "Normal", reason: "Last", message: "done" });
      },
    });
    const events = (reason) =>
      sandbox.client.list(Event, { fieldSelector: `involvedObject.name=noisy,reason=${reason}` });
    await expect.poll(() => events("Last")).toHaveLength(1);
    expect(await events("Repeated")).toMatchObject([{ count: 3, message: "again", source: { component: "notes" } }]);
    expect(await events("Flood")).toHaveLength(25);
  });

  test("serves other objects while one throws and one hangs", async ({ expect, onTestFinished }) => {
    const hanging = new Promise((resolve) => onTestFinished(() => resolve(undefined)));
    await create("hangs", { reconcile: () => hanging });
    await create("throws", {
      reconcile: (note) => (note.spec.text === "fixed" ? copyText(note) : Promise.reject(new Error("bad note"))),
    });
    await expect.poll(() => errorsOf("throws")[1]?.err.message).toBe("bad note");
    await create("healthy", { reconcile: copyText });
    await expect.poll(() => statusOf("healthy")).toEqual({ text: "hello" });
    expect(passesOf("hangs")).toHaveLength(1);
    await edit("throws", "fixed");
    await expect.poll(() => statusOf("throws")).toEqual({ text: "fixed" });
  });
});

describe("a controller whose cache lags", () => {
  /** Creates a Note, then stops the cache at that version. `step` is what it does from then on. */
  async function lagging(name, step, { expect, onTestFinished }) {
    await create(name, { reconcile: () => ({ status: { count: 0 } }) });
    await expect.poll(() => passesOf(name).at(-1)?.status).toEqual({ count: 0 });
    const catchUp = proxy.holdWatches(({ path }) => path.endsWith("/notes"));
    onTestFinished(catchUp);
    scripts.set(name, { reconcile: (note, context) => [...context.cache(readers).indexed(name)][0] && step(note) });
    return catchUp;
  }

  /** Counts to three, and notes each count that it acted on. */
  const counter = (actedOn) => (note) => {
    if (note.status.count === 3) return undefined;
    actedOn.push(note.status.count);
    return { status: { count: note.status.count + 1 }, wakeAt: Date.now() };
  };

  test("sees its own writes", async (context) => {
    const actedOn = [];
    await lagging("ahead", counter(actedOn), context);
    await addReader("ahead", "ahead");
    await context.expect.poll(() => statusOf("ahead")).toEqual({ count: 3 });
    context.expect(actedOn).toEqual([0, 1, 2]);
  });

  test.for([
    ["drop-reply", [200, 200, 409]],
    ["drop-request", [200, undefined, 200]],
    [500, [200, undefined, 200]],
  ])("never acts twice on one state after a status write meets %s", async ([fault, answers], context) => {
    const name = `fault-${fault}`;
    const actedOn = [];
    const catchUp = await lagging(name, counter(actedOn), context);
    proxy.inject(fault, isStatusWrite(name), 1);
    await addReader(name, name);
    await context.expect
      .poll(() =>
        statusWrites(name)
          .map(({ status }) => status)
          .slice(0, 3),
      )
      .toEqual(answers);
    context.expect(statusWrites(name)[2].body).toBe(statusWrites(name)[1].body);
    catchUp();
    await context.expect.poll(() => statusOf(name)).toEqual({ count: 3 });
    context.expect(actedOn).toEqual([0, 1, 2]);
  });

  test("waits quietly for the cache after a conflict", async (context) => {
    const { expect } = context;
    const catchUp = await lagging("contested", copyText, context);
    await edit("contested", "newer");
    await addReader("contested", "contested");
    await expect.poll(() => statusWrites("contested").at(-1).status).toBe(409);
    await addReader("contested-again", "contested");
    // Keys are served in order, so once this one has had its turn the contested one has too.
    await addReader("contested-marker", "marker");
    await expect.poll(() => gone).toContain("marker");
    catchUp();
    await expect.poll(() => statusOf("contested")).toEqual({ text: "newer" });
    expect(statusWrites("contested").map(({ status }) => status)).toEqual([200, 409, 200]);
    expect(errorsOf("contested")).toEqual([]);
  });
});
