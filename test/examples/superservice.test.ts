import { readFileSync } from "node:fs";
import { Deployment, Pod, Service } from "clusterjob/kit";
import { startTestCluster } from "clusterjob/testing";
import { afterAll, beforeAll, describe, expect, test, vi } from "vitest";
import { parse } from "yaml";
import { operator } from "../../examples/operators/superservice/operator.js";
import { SuperService } from "../../examples/operators/superservice/resource.js";

let cluster: Awaited<ReturnType<typeof startTestCluster>>;
beforeAll(async () => {
  cluster = await startTestCluster({ operator, nodes: 1 });
});
afterAll(() => cluster?.stop());

const SPEC = { size: 1, image: "web:1", ports: [{ name: "web", port: 80 }] };
const create = (name, spec = {}) =>
  cluster.client.create(SuperService, { metadata: { name }, spec: { ...SPEC, ...spec } });
const change = (name, spec) => cluster.client.patch(SuperService, { name }, { spec });
const find = (kind, name) => cluster.client.find(kind, { name });
const statusOf = async (name) => (await find(SuperService, name)).status;
const containerOf = async (name) => (await find(Deployment, name)).spec.template.spec.containers[0];
const portsOf = async (name) => (await find(Service, name))?.spec.ports;
const rolledOut = (size, count = 0) => ({
  replicas: size,
  updatedReplicas: size,
  availableReplicas: size,
  count,
  observedGeneration: count + 1,
});

describe.concurrent("a SuperService", () => {
  test("runs the sample, and reports its Deployment's status", async ({ expect }) => {
    const sample = parse(readFileSync("examples/operators/superservice/sample.yaml", "utf8"));
    const { name } = (await cluster.client.create(SuperService, sample)).metadata;
    await expect.poll(() => statusOf(name)).toMatchObject(rolledOut(2));
    // The kit keeps conditions in their stored order, while the Deployment controller moves one that has changed to the end.
    const unordered = (status) => ({ ...status, conditions: new Set(status.conditions) });
    await vi.waitFor(async () => {
      const { status } = await find(Deployment, name);
      expect(unordered(await statusOf(name))).toEqual(unordered({ ...status, count: 0 }));
    }, 90_000);
    const { spec } = await find(Service, name);
    expect(spec).toMatchObject({ type: "NodePort", ports: [{ port: 80, targetPort: 80, nodePort: 30002 }] });
    const labelSelector = Object.entries(spec.selector)
      .map((pair) => pair.join("="))
      .join();
    const pod = { spec: { containers: [{ image: "nginx:1.27", ports: [{ containerPort: 80 }] }] } };
    expect(await cluster.client.list(Pod, { labelSelector })).toMatchObject([pod, pod]);
  });

  test("follows changes, also removals, and counts those of the spec", async ({ expect }) => {
    const envs = [
      { name: "POD", valueFrom: { fieldRef: { fieldPath: "metadata.name" } } },
      { name: "MODE", value: "a" },
    ];
    await create("updated", { envs, ports: [...SPEC.ports, { name: "admin", port: 81 }] });
    await expect.poll(() => statusOf("updated")).toMatchObject(rolledOut(1));
    expect(await containerOf("updated")).toMatchObject({
      env: envs,
      ports: [{ containerPort: 80 }, { containerPort: 81 }],
    });
    const [web] = await portsOf("updated");

    await cluster.client.patch(SuperService, { name: "updated" }, { metadata: { labels: { team: "a" } } });
    await change("updated", { size: 2, image: "web:2" });
    await change("updated", { envs: envs.slice(1), ports: SPEC.ports });
    await expect.poll(() => statusOf("updated")).toMatchObject(rolledOut(2, 2));
    expect(await containerOf("updated")).toMatchObject({
      image: "web:2",
      env: [envs[1]],
      ports: [{ containerPort: 80 }],
    });
    expect(await portsOf("updated")).toEqual([web]);
  });

  test("moves a port and keeps its nodePort", async ({ expect }) => {
    await create("moved", { ports: [{ port: 80, nodePort: 30003 }] });
    await expect.poll(() => portsOf("moved")).toMatchObject([{ port: 80 }]);
    await change("moved", { ports: [{ port: 81, nodePort: 30003 }] });
    await expect.poll(() => portsOf("moved")).toMatchObject([{ port: 81, targetPort: 81, nodePort: 30003 }]);
  });

  test("gives the container each port that the Service leads to, once", async ({ expect }) => {
    const ports = [
      { name: "a", port: 80, targetPort: 8080 },
      { name: "b", port: 8080, targetPort: "http" },
      { name: "c", port: 81, targetPort: 8080 },
      { name: "d", port: 8080, protocol: "UDP" },
    ];
    await create("targets", { ports });
    await expect.poll(() => portsOf("targets")).toMatchObject(ports);
    expect((await containerOf("targets")).ports).toEqual([
      { name: "http", containerPort: 8080, protocol: "TCP" },
      { containerPort: 8080, protocol: "UDP" },
    ]);
  });

  test("has a Service only while it has ports", async ({ expect }) => {
    await create("portless", { ports: undefined });
    await expect.poll(() => statusOf("portless")).toMatchObject(rolledOut(1));
    expect(await find(Service, "portless")).toBeUndefined();
    await change("portless", { ports: SPEC.ports });
    await expect.poll(() => portsOf("portless")).toMatchObject(SPEC.ports);
    await change("portless", { ports: [] });
    await expect.poll(() => find(Service, "portless")).toBeUndefined();
    expect((await containerOf("portless")).ports).toBeUndefined();
  });

  test.for([Deployment, Service])("replaces a deleted $kind", async (kind, { expect }) => {
    const { name } = (await create(`lost-${kind.plural}`)).metadata;
    await expect.poll(() => statusOf(name)).toMatchObject(rolledOut(1));
    const { metadata } = await find(kind, name);
    await cluster.client.delete(kind, metadata);
    await expect.poll(async () => (await find(kind, name))?.metadata.uid).not.toBeOneOf([undefined, metadata.uid]);
  });

  test.for([
    ["size", Deployment, "/spec/replicas", 3, 30010],
    ["container-port", Deployment, "/spec/template/spec/containers/0/ports/0/containerPort", 8080, 30011],
    ["selector", Service, "/spec/selector/app", "other", 30012],
    ["service-port", Service, "/spec/ports/0/port", 8080, 30013],
    ["target-port", Service, "/spec/ports/0/targetPort", 8080, 30014],
  ])("undoes a hand edit of the %s", async ([name, kind, path, value, nodePort], { expect }) => {
    await create(name, { ports: [{ port: 80, nodePort }] });
    await expect.poll(() => statusOf(name)).toMatchObject(rolledOut(1));
    const { spec } = await find(kind, name);
    await cluster.client.patch(kind, { name }, [{ op: "replace", path, value }], { type: "json" });
    await expect.poll(async () => (await find(kind, name)).spec).toEqual(spec);
    await expect.poll(() => statusOf(name)).toMatchObject(rolledOut(1));
  });

  test("takes its children with it", async ({ expect }) => {
    const { metadata } = await create("deleted");
    await expect.poll(() => statusOf("deleted")).toMatchObject(rolledOut(1));
    await cluster.client.delete(SuperService, metadata);
    await expect.poll(() => find(Deployment, "deleted")).toBeUndefined();
    await expect.poll(() => find(Service, "deleted")).toBeUndefined();
  });

  const twoPorts = (both) => ({
    ports: [
      { name: "a", port: 80, ...both },
      { name: "b", port: 81, ...both },
    ],
  });
  test.for([
    ["sizeless", { size: undefined }, "spec.size: Required"],
    ["imageless", { image: undefined }, "spec.image: Required"],
    ["negative", { size: -1 }, "spec.size"],
    ["1st", {}, "start with a letter"],
    ["dotted.name", {}, "start with a letter"],
    ["x".repeat(64), {}, "at most 63"],
    ["high-port", { ports: [{ port: 65536 }] }, "spec.ports[0].port"],
    ["zero-target", { ports: [{ port: 80, targetPort: 0 }] }, "from 1 to 65535"],
    ["quoted-target", { ports: [{ port: 80, targetPort: "80" }] }, "targetPort in body should match"],
    ["same-port", twoPorts({ port: 80 }), "Duplicate value"],
    ["unnamed", twoPorts({ name: undefined }), "a name of its own"],
    ["same-name", twoPorts({ name: "a" }), "a name of its own"],
    ["same-node-port", twoPorts({ nodePort: 30020 }), "each nodePort once"],
    ["same-target", twoPorts({ targetPort: "http" }), "each targetPort name once"],
    ["same-env", { envs: [{ name: "A" }, { name: "A" }] }, "Duplicate value"],
    ["env-name", { envs: [{ name: "A=B" }] }, "spec.envs[0].name"],
    ["two-values", { envs: [{ name: "A", value: "a", valueFrom: {} }] }, "not both"],
  ])("is refused: %s", async ([name, spec, message], { expect }) => {
    await expect(create(name, spec)).rejects.toThrow(message);
  });
});

test("the operator has had every right it needed, and writes nothing when nothing has changed", async () => {
  const isRolling = ({ metadata, spec, status }) =>
    status.observedGeneration !== metadata.generation ||
    [status.replicas, status.updatedReplicas, status.availableReplicas].some((count) => count !== spec.replicas) ||
    status.terminatingReplicas > 0 ||
    !status.conditions.some(({ reason }) => reason === "NewReplicaSetAvailable");
  await expect.poll(async () => (await cluster.client.list(Deployment)).filter(isRolling)).toEqual([]);
  await cluster.reconcileAll();
  const before = cluster.writes.length;
  await cluster.reconcileAll();
  expect(cluster.writes.slice(before)).toEqual([]);
  expect(cluster.errors.join("\n")).not.toContain("forbidden");
});

test("a Service that belongs to someone else is neither changed nor deleted", async () => {
  const theirs = await cluster.client.create(Service, {
    metadata: { name: "taken" },
    spec: { ports: [{ port: 443 }] },
  });
  await create("taken");
  await expect.poll(() => cluster.errors.join("\n")).toMatch(/Service.*taken/);
  await change("taken", { ports: [] });
  await expect.poll(() => statusOf("taken")).toMatchObject(rolledOut(1, 1));
  expect(await find(Service, "taken")).toEqual(theirs);
});
