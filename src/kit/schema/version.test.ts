import { describe, expect, test } from "vitest";
import { z } from "zod";
import { defineController, defineOperator } from "../index.js";
import { crdWithVersions } from "./crd.js";
import { defineResource } from "./resource.js";
import { defineVersion } from "./version.js";

const status = z.object({ observedGeneration: z.int().optional(), ready: z.int().optional() });
const base = { group: "a.io", version: "v1", kind: "Pool", spec: z.object({ size: z.int().default(1) }), status };
const Pool = defineResource({ ...base, columns: [{ name: "Size", type: "integer", jsonPath: ".spec.size" }] });
const versionWith = (changes = {}, stored = Pool) =>
  defineVersion(stored, {
    version: "v2",
    spec: z.object({ spares: z.int().default(0), zone: z.string().default("a") }),
    status,
    fromStored: ({ spec }) => ({ spec: { spares: spec.size - 1 } }),
    toStored: ({ spec }) => ({ spec: { size: spec.spares + 1 } }),
    ...changes,
  });
const PoolV2 = versionWith();

test("the CRD serves each version of its own kind with its own schema, columns, scale and warning", () => {
  const old = versionWith({ version: "v1beta1", deprecated: "Use v2." });
  const scaled = versionWith({ scale: { spec: ".spec.spares", status: ".status.ready" } });
  const foreign = versionWith({ version: "v3" }, defineResource({ ...base, kind: "Other" }));
  const { versions } = crdWithVersions(Pool, [scaled, old, foreign]).spec;
  expect(versions).toMatchObject([
    { name: "v1", served: true, storage: true, additionalPrinterColumns: [{ name: "Size" }] },
    { name: "v2", served: true, storage: false, subresources: { scale: { specReplicasPath: ".spec.spares" } } },
    { name: "v1beta1", served: true, storage: false, deprecated: true, deprecationWarning: "Use v2." },
  ]);
  expect(versions[1]).not.toHaveProperty("additionalPrinterColumns");
  expect(Object.keys(versions[1].schema.openAPIV3Schema.properties.spec.properties)).toEqual(["spares", "zone"]);
});

describe("a conversion", () => {
  const metadata = { name: "a", uid: "1", labels: { team: "x" }, annotations: { keep: "1", drop: "2" } };

  test("has defaults filled in before and after it", () => {
    expect(PoolV2.fromStored({ metadata: { name: "a" } })).toEqual({
      apiVersion: "a.io/v2",
      kind: "Pool",
      metadata: { name: "a" },
      spec: { spares: 0, zone: "a" },
      status: { observedGeneration: -1 },
    });
  });

  test("gets a copy, and changes no metadata but the labels and annotations that it names", () => {
    const { fromStored } = versionWith({
      fromStored(object) {
        object.metadata.name = "b";
        object.spec.size = 9;
        return { ...object, metadata: { name: "b", annotations: { drop: undefined, added: "3" } } };
      },
    });
    const object = { metadata: structuredClone(metadata), spec: { size: 2 } };
    expect(fromStored(object).metadata).toStrictEqual({ ...metadata, annotations: { keep: "1", added: "3" } });
    expect(object).toEqual({ metadata, spec: { size: 2 } });
  });

  test("keeps a status that it leaves out, and fields and values that the schema does not know", () => {
    const { fromStored } = versionWith({ fromStored: ({ spec }) => ({ spec }) });
    const object = { metadata, spec: { size: 1.5, newer: true }, status: { ready: 2 } };
    expect(fromStored(object)).toMatchObject(object);
  });

  test.each([undefined, { observedGeneration: -1 }])("makes up no status from %j", (status) => {
    const { fromStored } = versionWith({
      status: z.object({ phase: z.string() }),
      fromStored: ({ status }) => ({ spec: {}, status: { phase: status?.ready ? "Up" : "Down" } }),
    });
    expect(fromStored({ metadata, spec: { size: 1 }, status })).not.toHaveProperty("status");
  });

  test("does not bring back a field that a server-side apply is removing", () => {
    const { toStored } = versionWith({
      spec: z.object({ capacity: z.object({ size: z.int().default(1) }).prefault({}) }),
      toStored: ({ spec }) => ({ spec: { size: spec.capacity.size } }),
    });
    expect(toStored({ metadata, spec: { capacity: null } }).spec).toEqual({});
  });

  test("that is async is an error that names the versions", () => {
    const { toStored } = versionWith({ toStored: async () => ({ spec: {} }) });
    expect(() => toStored({ metadata, spec: {} })).toThrow("Pool from v2 to v1 must return an object with a spec");
  });
});

describe("an operator", () => {
  const controllerFor = (kind) => defineController({ for: kind, async reconcile() {} });
  const operatorWith = (parts) => defineOperator({ name: "pools", controllers: [], ...parts });
  const twin = defineResource({ ...base, version: "v2" });

  test("has the stored version as its resource, whichever version its controllers are for", () => {
    const controllers = [PoolV2, Pool].map(controllerFor);
    expect(operatorWith({ controllers, versions: [PoolV2] }).resources).toEqual([Pool]);
  });

  test.each([
    [{ controllers: [Pool, twin].map(controllerFor) }, "Two resources define one kind: Pool a.io/v1 and Pool a.io/v2"],
    [{ resources: [Pool, defineResource({ ...base, plural: "others" })] }, "Two resources define one kind"],
    [{ resources: [Pool, defineResource({ ...base, kind: "Pond", plural: "pools" })] }, 'go by the name "pools"'],
    [{ resources: [Pool, PoolV2] }, 'Move it from "resources" to "versions"'],
    [{ resources: [], versions: [PoolV2] }, "Pool a.io/v1, which is not among the operator's resources"],
    [{ resources: [Pool], versions: [twin] }, "is not from defineVersion"],
    [{ resources: [Pool], versions: [PoolV2, versionWith()] }, "Pool a.io/v2 is defined twice"],
    [{ controllers: [controllerFor(PoolV2)] }, "uses Pool a.io/v2, but does not serve it"],
  ])("is refused, case %#", (parts, message) => {
    expect(() => operatorWith(parts)).toThrow(message);
  });
});

test("a version must differ from the stored one, and be defined on it", () => {
  expect(() => versionWith({ version: "v1" })).toThrow("Pool a.io/v1 is the stored version");
  expect(() => versionWith({ version: "v3" }, PoolV2)).toThrow("Pool a.io/v2 is not the stored version");
});
