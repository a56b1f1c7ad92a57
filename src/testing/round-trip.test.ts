import { expect, test } from "vitest";
import { defineResource, defineVersion, z } from "../kit/index.js";
import { checkRoundTrip } from "./round-trip.js";

const status = z.object({ observedGeneration: z.int().optional(), ready: z.int().optional() });
const users = z.array(z.object({ name: z.string(), admin: z.boolean().optional() })).optional();
const spec = z.object({ size: z.int().default(1), users });
const Pool = defineResource({ group: "a.io", version: "v1", kind: "Pool", spec, status });
const versionWith = (changes = {}) =>
  defineVersion(Pool, {
    version: "v2",
    spec: z.object({ replicas: z.int().max(9).default(1), zone: z.string().optional(), users }),
    status,
    fromStored: ({ metadata, spec }) => ({
      spec: { replicas: spec.size, users: spec.users, zone: metadata.annotations?.zone },
    }),
    toStored: ({ spec }) => ({
      metadata: { annotations: { zone: spec.zone } },
      spec: { size: spec.replicas, users: spec.users },
    }),
    ...changes,
  });

const v1 = { spec: { size: 3, users: [{ name: "a", admin: true }] }, status: { ready: 2 } };
const v2 = { metadata: { name: "zoned", annotations: { other: "1" } }, spec: { replicas: 2, zone: "b" } };

test("a conversion that keeps a field in an annotation passes", () => {
  expect(() => checkRoundTrip(versionWith(), [v1, v2, { spec: {} }])).not.toThrow();
});

test.each([
  [
    'Sample zoned, v2 to v1 and back: spec.zone is lost (it was "b")',
    // The field is passed on, but the API server would drop it.
    {
      toStored: ({ spec }) => ({ spec: { ...spec, size: spec.replicas } }),
      fromStored: ({ spec }) => ({ spec: { ...spec, replicas: spec.size } }),
    },
  ],
  [
    "Sample 1, v1 to v2 and back: spec.users[0].admin is lost",
    { fromStored: ({ spec }) => ({ spec: { users: spec.users?.map(({ name }) => ({ name })) } }) },
  ],
  ["spec.size was 3, and is now 1", { toStored: () => ({ spec: {} }) }],
  ["status.ready is lost", { toStored: () => ({ spec: {}, status: {} }) }],
  ["annotations.other is lost", { toStored: () => ({ spec: {}, metadata: { annotations: { other: undefined } } }) }],
  ["v2 refuses spec.replicas", { fromStored: () => ({ spec: { replicas: 10 } }) }],
  ["the conversion throws", { fromStored: ({ spec }) => ({ spec: spec.no.such }) }],
])("reports: %s", (message, changes) => {
  expect(() => checkRoundTrip(versionWith(changes), [v1, v2])).toThrow(message);
});

test.each([
  [[], "at least one sample"],
  [[{ spec: { sise: 1 } }], "Sample 1 is no v1: spec.sise: no such field"],
  [[{ ...v1, apiVersion: "a.io/v2" }], "Sample 1 is no v2: spec.size: no such field"],
  [[{ ...v1, apiVersion: "a.io/v3" }], "neither version"],
])("samples that would test nothing are refused: %j", (samples, message) => {
  expect(() => checkRoundTrip(versionWith(), samples)).toThrow(message);
});
