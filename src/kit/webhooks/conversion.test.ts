import { pino } from "pino";
import { expect, test } from "vitest";
import { z } from "zod";
import { defineResource } from "../schema/resource.js";
import { defineVersion } from "../schema/version.js";
import { convert } from "./conversion.js";

const status = z.object({});
const Cache = defineResource({
  group: "a.io",
  version: "v1",
  kind: "Cache",
  spec: z.object({ size: z.int() }),
  status,
});
const V2 = defineVersion(Cache, {
  version: "v2",
  spec: z.object({ limits: z.object({ size: z.int() }) }),
  status,
  fromStored: ({ spec }) => ({ spec: { limits: spec } }),
  toStored: ({ spec }) => ({ spec: { size: spec.limits.size } }),
});
const cache = (version, spec) => ({ apiVersion: `a.io/${version}`, kind: "Cache", metadata: { name: "c" }, spec });

function respond(version, objects, log = pino({ level: "silent" })) {
  const request = { uid: "1", desiredAPIVersion: `a.io/${version}`, objects };
  const review = { apiVersion: "apiextensions.k8s.io/v1", kind: "ConversionReview", request };
  return convert([V2], review, log).review.response;
}

test("one review may hold objects of several versions", () => {
  expect(respond("v2", [cache("v1", { size: 1 }), cache("v2", { limits: { size: 2 } })])).toEqual({
    uid: "1",
    result: { status: "Success" },
    convertedObjects: [1, 2].map((size) => cache("v2", { limits: { size } })),
  });
});

test("an ill-formed object is blamed on its field, not on the code that tripped over it", () => {
  expect(respond("v1", [cache("v2", {})]).result.message).toMatch(/^cannot convert Cache c .*: spec\.limits: /);
});

test("an unknown version fails, as source or as target", () => {
  for (const { result } of [respond("v9", [cache("v1", { size: 1 })]), respond("v1", [cache("v9", {})])]) {
    expect(result).toEqual({ status: "Failure", message: expect.stringContaining("does not know a.io/v9") });
  }
});

test("a failure that is asked for again and again is logged once", () => {
  const lines = [];
  const log = pino({}, { write: (line) => lines.push(line) });
  for (let asked = 0; asked < 3; asked++) expect(respond("v1", [cache("v2", {})], log).result.status).toBe("Failure");
  expect(lines).toHaveLength(1);
});
