import { readFileSync } from "node:fs";
import { dirname } from "node:path";
import { defineKind, Namespace, PersistentVolumeClaim, Pod, Secret, Service, StatefulSet } from "clusterjob/kit";
import { checkRoundTrip, startTestCluster } from "clusterjob/testing";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { parse } from "yaml";
import { operator } from "../../examples/operators/database/operator.js";
import { Database } from "../../examples/operators/database/resource.js";
import { DatabaseV2 } from "../../examples/operators/database/v2.js";
import { kubectl } from "../support/cli.js";
import { createVolume } from "../support/database-cluster.js";

const StorageClass = defineKind({ group: "storage.k8s.io", version: "v1", kind: "StorageClass", scope: "Cluster" });

let cluster;
let client;

beforeAll(async () => {
  cluster = await startTestCluster({ operator });
  client = cluster.client;
});
afterAll(() => cluster?.stop());

const runKubectl = (line) => kubectl({ ...cluster, directory: dirname(cluster.kubeconfig) }, line.split(" "));
const statusOf = async (name) => (await client.get(Database, { name })).status;
const passwordOf = async (name) => (await client.find(Secret, { name: `${name}-password` }))?.data.password;
const addVolume = (pod) => createVolume(client, { namespace: "default", pod });
const own = (kind, name) => client.list(kind, { labelSelector: `myapp.example.com/database=${name}` });
const namesOf = async (kind, name) => (await own(kind, name)).map(({ metadata }) => metadata.name);

/** Resolves when the Database is Running. */
async function start(expect, name, spec = {}) {
  const { replicas = 1 } = spec;
  for (let ordinal = 0; ordinal < replicas; ordinal++) await addVolume(`${name}-${ordinal}`);
  await client.create(Database, { metadata: { name }, spec: { engine: "mysql", replicas, ...spec } });
  await expect.poll(() => statusOf(name)).toMatchObject({ phase: "Running", readyReplicas: replicas });
}

describe.concurrent("the Database example", () => {
  it("makes the sample's children, and reports only the pods that are ready", async ({ expect }) => {
    await addVolume("orders-0");
    await client.create(Database, parse(readFileSync("examples/operators/database/sample.yaml", "utf8")));
    const notReady = [{ type: "Ready", status: "False", message: "1 of 3 pods are ready" }];
    await expect
      .poll(() => statusOf("orders"))
      .toMatchObject({ phase: "Pending", readyReplicas: 1, conditions: notReady });

    const { spec } = await client.get(StatefulSet, { name: "orders" });
    expect(spec.template.spec.containers[0].image).toMatch(/^postgres:\d/);
    expect(spec.volumeClaimTemplates[0].spec.resources.requests.storage).toBe("2Gi");
    expect((await client.get(Service, { name: spec.serviceName })).spec.clusterIP).toBe("None");
    const selectedBy = async (name) => {
      const labelSelector = Object.entries((await client.get(Service, { name })).spec.selector)
        .map((pair) => pair.join("="))
        .join();
      return (await client.list(Pod, { namespace: "default", labelSelector })).map(({ metadata }) => metadata.name);
    };
    await expect.poll(() => selectedBy("orders-read")).toEqual(["orders-0", "orders-1", "orders-2"]);
    expect(await selectedBy("orders-primary")).toEqual(["orders-0"]);
    expect(atob(await passwordOf("orders"))).toMatch(/^[0-9a-f]{32}$/);
    expect((await client.get(Database, { name: "orders" })).metadata.finalizers).toEqual(["myapp.example.com/cleanup"]);
  });

  it("follows a change of replicas and image, and keeps its password", async ({ expect }) => {
    await addVolume("grown-1");
    await start(expect, "grown");
    const password = await passwordOf("grown");
    await client.patch(Database, { name: "grown" }, { spec: { replicas: 2, image: "example.test/mysql:2" } });
    const conditions = [{ status: "True", observedGeneration: 2 }];
    await expect.poll(() => statusOf("grown")).toMatchObject({ phase: "Running", readyReplicas: 2, conditions });
    const images = (await own(Pod, "grown")).map(({ spec }) => spec.containers[0].image);
    expect(images).toEqual(["example.test/mysql:2", "example.test/mysql:2"]);
    expect(await passwordOf("grown")).toBe(password);
  });

  it("restores a StatefulSet or Service that is edited or deleted", async ({ expect }) => {
    await start(expect, "mended");
    const otherPort = { ports: [{ name: "mysql", port: 1 }] };
    for (const [kind, name, edit] of [
      [StatefulSet, "mended", { replicas: 0 }],
      [Service, "mended-pods", otherPort],
      [Service, "mended-primary", { selector: { "statefulset.kubernetes.io/pod-name": "mended-1" } }],
      [Service, "mended-read", otherPort],
    ]) {
      const { metadata, spec } = await client.get(kind, { name });
      await client.patch(kind, { name }, { spec: edit });
      await expect.poll(async () => (await client.get(kind, { name })).spec).toEqual(spec);
      await client.delete(kind, { name });
      const uid = async () => (await client.find(kind, { name }))?.metadata.uid;
      await expect.poll(uid).not.toBeOneOf([metadata.uid, undefined]);
    }
    await expect.poll(() => statusOf("mended")).toMatchObject({ phase: "Running" });
  });

  it.for([
    ["deleted", (ref) => client.delete(Secret, ref)],
    ["edited", (ref) => client.patch(Secret, ref, { stringData: { password: "by hand" } })],
  ])("makes a new password and restarts the pods when the Secret is %s", async ([name, act], { expect }) => {
    await start(expect, name);
    const old = await passwordOf(name);
    const [{ metadata }] = await own(Pod, name);
    await act({ name: `${name}-password` });
    await expect.poll(() => passwordOf(name)).not.toBeOneOf([old, btoa("by hand"), undefined]);
    await expect.poll(async () => (await own(Pod, name))[0]?.metadata.uid).not.toBeOneOf([metadata.uid, undefined]);
    await expect.poll(() => statusOf(name)).toMatchObject({ phase: "Running" });
  });

  it("takes its children and claims with it, and leaves those of a Database with a like name", async ({ expect }) => {
    await Promise.all([start(expect, "db", { replicas: 2 }), start(expect, "db-1")]);
    await client.patch(Database, { name: "db" }, { spec: { replicas: 1 } });
    await expect.poll(() => namesOf(Pod, "db")).toEqual(["db-0"]);
    expect(await namesOf(PersistentVolumeClaim, "db")).toEqual(["data-db-0", "data-db-1"]);

    await client.delete(Database, { name: "db" });
    await expect.poll(() => client.find(Database, { name: "db" })).toBeUndefined();
    expect(await client.find(StatefulSet, { name: "db" })).toBeUndefined();
    await expect.poll(() => namesOf(PersistentVolumeClaim, "db")).toEqual([]);
    await expect.poll(() => passwordOf("db")).toBeUndefined();
    for (const name of ["db-pods", "db-primary", "db-read"]) {
      await expect.poll(() => client.find(Service, { name })).toBeUndefined();
    }
    expect(
      (await client.get(PersistentVolumeClaim, { name: "data-db-1-0" })).metadata.deletionTimestamp,
    ).toBeUndefined();
  });

  it("leaves the pods and their claims when it is deleted without its children", async ({ expect }) => {
    await start(expect, "left");
    await client.delete(Database, { name: "left" }, { propagationPolicy: "Orphan" });
    await expect.poll(() => client.find(Database, { name: "left" })).toBeUndefined();
    const kept = [...(await own(Pod, "left")), ...(await own(PersistentVolumeClaim, "left"))];
    expect(kept.map(({ metadata }) => metadata.deletionTimestamp)).toEqual([undefined, undefined]);
  });

  it.for([
    ["bad", { engine: "oracle" }, 'spec.engine: Unsupported value: "oracle"'],
    ["bad", { replicas: 11 }, "spec.replicas in body should be less than or equal to 10"],
    ["bad", { replicas: 0 }, "spec.replicas in body should be greater than or equal to 1"],
    ["bad", { storage: "plenty" }, "spec.storage in body should match"],
    ["with.dot", {}, "the name must"],
    ["x".repeat(53), {}, "the name must"],
  ])("refuses %s with %j", async ([name, change, message], { expect }) => {
    const spec = { engine: "mysql", replicas: 1, ...change };
    await expect(client.create(Database, { metadata: { name }, spec })).rejects.toThrow(message);
  });

  it("runs with the longest name, and refuses a change of engine or storage", async ({ expect }) => {
    const name = "x".repeat(52);
    await start(expect, name);
    const change = (spec) => client.patch(Database, { name }, { spec });
    await expect(change({ engine: "postgresql" })).rejects.toThrow("engine cannot change");
    await expect(change({ storage: "2Gi" })).rejects.toThrow("storage cannot change");
  });
});

describe.concurrent("with the cluster's own storage", () => {
  const namespace = "provisioned";
  const ref = (name) => ({ name, namespace });
  const run = (line) => runKubectl(`--namespace=${namespace} ${line}`);
  const runsWith = (expect, name, replicas) =>
    expect
      .poll(async () => (await client.get(Database, ref(name))).status)
      .toMatchObject({ phase: "Running", replicas, readyReplicas: replicas });
  beforeAll(() => client.create(Namespace, { metadata: { name: namespace } }));

  it("runs the v1 sample, which kubectl scales in both versions", async ({ expect }) => {
    expect(await run("apply -f examples/operators/database/sample.yaml")).toMatchObject({ code: 0, stderr: "" });
    await runsWith(expect, "orders", 3);
    for (const [version, replicas] of Object.entries({ v1: 1, v2: 2 })) {
      const database = `databases.${version}.myapp.example.com orders`;
      expect(await run(`scale ${database} --replicas=${replicas}`)).toMatchObject({ code: 0 });
      await runsWith(expect, "orders", replicas);
      const { status } = JSON.parse((await run(`get ${database} --subresource=scale --output=json`)).stdout);
      expect(status.replicas).toBe(replicas);
      expect(await client.list(Pod, { namespace, labelSelector: status.selector })).toHaveLength(replicas);
    }
    expect((await run("scale db orders --replicas=11")).stderr).toContain("less than or equal to 10");
  });

  it("runs the v2 sample, and serves it in both versions", async ({ expect }) => {
    expect(await run("apply -f examples/operators/database/sample-v2.yaml")).toMatchObject({ code: 0, stderr: "" });
    await runsWith(expect, "invoices", 2);
    const { spec, status } = await client.get(Database, ref("invoices"));
    expect(spec).toEqual({ engine: "mysql", replicas: 2, storage: "5Gi" });
    expect(await client.get(DatabaseV2, ref("invoices"))).toMatchObject({ spec: { storage: { size: "5Gi" } }, status });
  });

  it("takes only a class that exists, in both versions, and keeps it", async ({ expect }) => {
    const metadata = ref("fast");
    const spec = { engine: "mysql", replicas: 1 };
    const createV2 = () => client.create(DatabaseV2, { metadata, spec: { ...spec, storage: { className: "fast" } } });
    const refusal = 'there is no StorageClass "fast"';
    await expect(client.create(Database, { metadata, spec: { ...spec, storageClass: "fast" } })).rejects.toThrow(
      refusal,
    );
    await expect(createV2()).rejects.toThrow(refusal);

    await client.create(StorageClass, { metadata: { name: "fast" }, provisioner: "example.test/none" });
    await createV2();
    const claim = { spec: { storageClassName: "fast", resources: { requests: { storage: "1Gi" } } } };
    await expect.poll(() => client.find(PersistentVolumeClaim, ref("data-fast-0"))).toMatchObject(claim);
    for (const name of ["sandbox", null]) {
      await expect(client.patch(Database, metadata, { spec: { storageClass: name } })).rejects.toThrow("cannot change");
      const patch = { spec: { storage: { className: name } } };
      await expect(client.patch(DatabaseV2, metadata, patch)).rejects.toThrow("cannot change");
    }

    await client.delete(StorageClass, { name: "fast" });
    await client.delete(Database, metadata);
    await expect.poll(() => client.find(Database, metadata)).toBeUndefined();
  });
});

it("loses nothing between its versions", () => {
  const common = { engine: "mysql", replicas: 2, image: "example.test/mysql:2" };
  const status = { phase: "Pending", replicas: 2, readyReplicas: 1, selector: "a=b", conditions: [] };
  const samples = [
    { spec: { engine: "mysql", replicas: 1 } },
    { spec: { ...common, storage: "3Gi", storageClass: "fast" }, status },
    { spec: { ...common, storage: { size: "3Gi", className: "fast" } }, status },
  ];
  expect(() => checkRoundTrip(DatabaseV2, samples)).not.toThrow();
});

it("has met no error under its own rights, and writes nothing when nothing has changed", async () => {
  await cluster.reconcileAll();
  const before = cluster.writes.length;
  await cluster.reconcileAll();
  expect(cluster.writes.slice(before)).toEqual([]);
  expect(cluster.errors).toEqual([]);
  const orders = await client.get(DatabaseV2, { name: "orders" });
  expect(orders.spec.storage).toEqual({ size: "2Gi" });
  // The test made only one of its volumes, and the cluster has added none.
  expect(orders.status.readyReplicas).toBe(1);
});

it("takes over an orphaned database only with its engine and storage", async () => {
  const ref = { name: "adopted" };
  const create = (engine) => client.create(Database, { metadata: ref, spec: { engine, replicas: 1 } });
  await start(expect, ref.name);
  await client.delete(Database, ref, { propagationPolicy: "Orphan" });
  await expect.poll(() => client.find(Database, ref)).toBeUndefined();
  const [claim] = await own(PersistentVolumeClaim, ref.name);
  const password = await passwordOf(ref.name);

  await create("postgresql");
  await expect.poll(() => cluster.errors.join()).toContain("has engine mysql and storage 1Gi");
  await client.delete(Database, ref);
  await expect.poll(() => client.find(Database, ref)).toBeUndefined();

  await create("mysql");
  await expect.poll(() => statusOf(ref.name)).toMatchObject({ phase: "Running" });
  expect(await passwordOf(ref.name)).toBe(password);
  expect((await client.get(PersistentVolumeClaim, claim.metadata)).metadata).toEqual(claim.metadata);
});

it("admits a Database with a warning when the cluster has no default class", async () => {
  await client.delete(StorageClass, { name: "sandbox" });
  const result = await runKubectl("create --dry-run=server -f examples/operators/database/sample-v2.yaml");
  expect(result).toMatchObject({ code: 0, stderr: expect.stringContaining("no default StorageClass") });
});
