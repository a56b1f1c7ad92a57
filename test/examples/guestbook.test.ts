import { readFileSync } from "node:fs";
import { Deployment, Pod } from "clusterjob/kit";
import { startTestCluster } from "clusterjob/testing";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { parse } from "yaml";
import { Guestbook, operator } from "../../examples/operators/guestbook/operator.js";

let cluster: Awaited<ReturnType<typeof startTestCluster>>;
beforeAll(async () => {
  cluster = await startTestCluster({ operator, nodes: 1 });
});
afterAll(() => cluster?.stop());

const SPEC = { replicas: 1, image: "web:1" };
const create = (name, spec = {}) =>
  cluster.client.create(Guestbook, { metadata: { name }, spec: { ...SPEC, ...spec } });
const statusOf = async (name) => (await cluster.client.get(Guestbook, { name })).status;
const childOf = (name) => ({ name: `${name}-deployment` });
const deploymentOf = (name) => cluster.client.find(Deployment, childOf(name));
const podsOf = (name) => cluster.client.list(Pod, { labelSelector: `app=${name}` });
const running = (replicas, observedGeneration = 1) => ({ serviceStatus: "Running", replicas, observedGeneration });

describe.concurrent("a Guestbook", () => {
  test("runs the sample", async ({ expect }) => {
    const sample = parse(readFileSync("examples/operators/guestbook/sample.yaml", "utf8"));
    const { name, uid } = (await cluster.client.create(Guestbook, sample)).metadata;
    await expect.poll(() => statusOf(name)).toEqual(running(2));
    const container = {
      name: "guestbook-container",
      image: "nginx:1.27",
      ports: [{ name: "http", containerPort: 80 }],
    };
    expect(await deploymentOf(name)).toMatchObject({
      metadata: { labels: { app: name }, ownerReferences: [{ uid, controller: true }] },
      spec: { selector: { matchLabels: { app: name } } },
    });
    expect(await podsOf(name)).toMatchObject(Array(2).fill({ spec: { containers: [container] } }));
  });

  test("follows a new image and size", async ({ expect }) => {
    const { metadata } = await create("updated", { foo: "bar" });
    await expect.poll(() => statusOf("updated")).toEqual(running(1));
    await cluster.client.patch(Guestbook, metadata, { spec: { replicas: 2, image: "web:2" } });
    await expect.poll(() => statusOf("updated")).toEqual(running(2, 2));
    const images = async () => (await podsOf("updated")).map(({ spec }) => spec.containers[0].image);
    await expect.poll(images).toEqual(["web:2", "web:2"]);
  });

  test("is Pending while only pods of an older spec are available", async ({ expect }) => {
    const { metadata } = await create("held");
    await expect.poll(() => statusOf("held")).toEqual(running(1));
    await cluster.client.patch(Deployment, childOf("held"), { spec: { paused: true } });
    await cluster.client.patch(Guestbook, metadata, { spec: { image: "web:2" } });
    await expect.poll(async () => (await deploymentOf("held")).status.updatedReplicas).toBeUndefined();
    await expect.poll(() => statusOf("held")).toEqual({ ...running(1, 2), serviceStatus: "Pending" });
    await cluster.client.patch(Deployment, childOf("held"), { spec: { paused: false } });
    await expect.poll(() => statusOf("held")).toEqual(running(1, 2));
  });

  test("replaces a deleted Deployment", async ({ expect }) => {
    await create("replaced");
    await expect.poll(() => statusOf("replaced")).toEqual(running(1));
    const { metadata } = await deploymentOf("replaced");
    await cluster.client.delete(Deployment, metadata);
    await expect
      .poll(async () => (await deploymentOf("replaced"))?.metadata.uid)
      .not.toBeOneOf([undefined, metadata.uid]);
  });

  test.for([
    ["replicas", "/spec/replicas", 3],
    ["image", "/spec/template/spec/containers/0/image", "other:1"],
    ["port", "/spec/template/spec/containers/0/ports/0/containerPort", 8080],
  ])("undoes a hand edit of the %s", async ([name, path, value], { expect }) => {
    await create(name);
    await expect.poll(() => statusOf(name)).toEqual(running(1));
    const { spec } = await deploymentOf(name);
    await cluster.client.patch(Deployment, childOf(name), [{ op: "replace", path, value }], { type: "json" });
    await expect.poll(async () => (await deploymentOf(name)).spec).toEqual(spec);
  });

  test("takes its Deployment and pods with it", async ({ expect }) => {
    const { metadata } = await create("deleted");
    await expect.poll(() => statusOf("deleted")).toEqual(running(1));
    await cluster.client.delete(Guestbook, metadata);
    await expect.poll(() => deploymentOf("deleted")).toBeUndefined();
    await expect.poll(() => podsOf("deleted")).toEqual([]);
  });

  test.for([
    ["negative", { replicas: -1 }, "spec.replicas"],
    ["imageless", { image: undefined }, "spec.image: Required"],
    ["blank", { image: " " }, "spec.image"],
    ["x".repeat(64), {}, "at most 63 characters"],
  ])("is refused: %s", async ([name, spec, message], { expect }) => {
    await expect(create(name, spec)).rejects.toThrow(message);
  });
});

test("the operator has had every right it needed, and writes nothing when nothing has changed", async () => {
  const unsettled = async () =>
    (await cluster.client.list(Guestbook)).filter(({ status }) => status.serviceStatus !== "Running");
  await expect.poll(unsettled).toEqual([]);
  await cluster.reconcileAll();
  const before = cluster.writes.length;
  await cluster.reconcileAll();
  expect(cluster.writes.slice(before)).toEqual([]);
  expect(cluster.errors.join("\n")).not.toContain("forbidden");
});

test("a Deployment that belongs to someone else is left alone", async () => {
  const labels = { app: "taken" };
  const template = { metadata: { labels }, spec: { containers: [{ name: "theirs", image: "theirs:1" }] } };
  const { spec } = await cluster.client.create(Deployment, {
    metadata: childOf("taken"),
    spec: { replicas: 0, selector: { matchLabels: labels }, template },
  });
  await create("taken");
  await expect.poll(() => cluster.errors.join("\n")).toContain("taken-deployment");
  const after = await deploymentOf("taken");
  expect(after.spec).toEqual(spec);
  expect(after.metadata.ownerReferences).toBeUndefined();
  expect((await statusOf("taken")).serviceStatus).toBe("Pending");
});
