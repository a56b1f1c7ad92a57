// What a real API server makes of the CRDs that the kit writes.
import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { afterAll, beforeAll, describe, test } from "vitest";
import { condition, defineKind, defineOperator, defineResource, defineVersion, z } from "../../src/kit/index.js";
import { startTestCluster } from "../../src/testing/index.js";

const users = z
  .array(z.object({ name: z.string() }))
  .meta({ "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"] })
  .optional();
const status = z.object({
  observedGeneration: z.int().optional(),
  replicas: z.int32().default(0),
  selector: z.string().optional(),
  conditions: z.array(condition).optional(),
});
const Pool = defineResource({
  group: "test.example.com",
  version: "v1",
  kind: "Pool",
  spec: z.object({ size: z.int32().default(1), users }),
  status,
  scale: { spec: ".spec.size", status: ".status.replicas", selector: ".status.selector" },
});
const PoolV2 = defineVersion(Pool, {
  version: "v2",
  deprecated: "Use v1.",
  spec: z.object({ capacity: z.object({ replicas: z.int32().default(1) }).prefault({}), users }),
  status,
  scale: { spec: ".spec.capacity.replicas", status: ".status.replicas" },
  fromStored: ({ spec }) => ({ spec: { capacity: { replicas: spec.size }, users: spec.users } }),
  toStored: ({ spec }) => ({ spec: { size: spec.capacity.replicas, users: spec.users } }),
});

let cluster;
let client;
const kubectl = (...args) =>
  promisify(execFile)(cluster.kubectl, [
    "--kubeconfig",
    cluster.kubeconfig,
    `--cache-dir=${cluster.kubeconfig}.cache`,
    ...args,
  ]);

beforeAll(async () => {
  const operator = defineOperator({ name: "pools", controllers: [], resources: [Pool], versions: [PoolV2] });
  cluster = await startTestCluster({ operator, nodes: 0 });
  client = cluster.client;
});
afterAll(() => cluster?.stop());

describe.concurrent("the API server", () => {
  test("scales through either version, and warns of a deprecated one", async ({ expect }) => {
    const ref = { name: "scaled" };
    await client.create(Pool, { metadata: ref, spec: {} });
    await client.patch(Pool, ref, { status: { replicas: 1, selector: "app=a" } }, { subresource: "status" });
    expect(await client.patch(Pool, ref, { spec: { replicas: 3 } }, { subresource: "scale" })).toMatchObject({
      spec: { replicas: 3 },
      status: { replicas: 1, selector: "app=a" },
    });
    const { stderr } = await kubectl("scale", "pools.v2.test.example.com/scaled", "--replicas=4");
    expect(stderr).toContain("Warning: Use v1.");
    expect(await client.get(Pool, ref)).toMatchObject({ spec: { size: 4 }, status: { selector: "app=a" } });
  });

  test("merges a map list by its key", async ({ expect }) => {
    const applyAs = (name) =>
      client.apply(Pool, { metadata: { name: "shared" }, spec: { users: [{ name }] } }, { fieldManager: name });
    await applyAs("ann");
    expect((await applyAs("bob")).spec.users).toEqual([{ name: "ann" }, { name: "bob" }]);
  });

  test.for([
    [PoolV2, Pool, { capacity: { replicas: 5 } }],
    [Pool, PoolV2, { size: 5 }],
  ])("resets a field that an apply drops, while status is written in the other version %#", async (row, { expect }) => {
    const [applied, other, spec] = row;
    const metadata = { name: `dropped-${applied.version}` };
    await client.apply(applied, { metadata, spec }, { fieldManager: "git" });
    const written = await client.patch(other, metadata, { status: { replicas: 5 } }, { subresource: "status" });
    expect(written.metadata.generation).toBe(1);
    await client.apply(applied, { metadata, spec: { users: [{ name: "ann" }] } }, { fieldManager: "git" });
    expect(await client.get(Pool, metadata)).toMatchObject({ spec: { size: 1 }, status: { replicas: 5 } });
  });

  test("refuses a condition's reason with a space, and names the field", async ({ expect }) => {
    const { metadata } = await client.create(Pool, { metadata: { name: "spaced" }, spec: {} });
    const ready = { type: "a.io/Ready", status: "False", message: "", lastTransitionTime: metadata.creationTimestamp };
    const report = (reason) =>
      client.patch(Pool, metadata, { status: { conditions: [{ ...ready, reason }] } }, { subresource: "status" });
    await report("DiskFull");
    await expect(report("Disk full")).rejects.toThrow("conditions[0].reason");
  });

  test("serves a kind from defineKind", async ({ expect }) => {
    const NetworkPolicy = defineKind({ group: "networking.k8s.io", version: "v1", kind: "NetworkPolicy" });
    const spec = { podSelector: {}, ingress: [{ from: [{ podSelector: {} }] }] };
    await client.create(NetworkPolicy, { metadata: { name: "inside" }, spec });
    expect(await client.list(NetworkPolicy)).toMatchObject([{ metadata: { namespace: "default" }, spec }]);
  });
});
