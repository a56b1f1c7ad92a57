import { describe, expect, test } from "vitest";
import { z } from "zod";
import { crdOf } from "./crd.js";
import { condition, jobTemplateSpec } from "./embedded.js";
import { intOrString, withRules } from "./extensions.js";
import { defineResource } from "./resource.js";

const define = (shape, kind = "Widget") =>
  defineResource({ group: "example.com", version: "v1", kind, spec: z.object(shape), status: z.object({}) });
const rootOf = (shape) => crdOf(define(shape)).spec.versions[0].schema.openAPIV3Schema;
const fieldOf = (field) => rootOf({ field }).properties.spec.properties.field;

test.each([
  ["Widget", "widgets"],
  ["Policy", "policies"],
  ["Gateway", "gateways"],
  ["Ingress", "ingresses"],
])("%s is served as %s", (kind, plural) => {
  expect(crdOf(define({}, kind)).metadata.name).toBe(`${plural}.example.com`);
});

test("spec is required, as is each field that is neither optional nor defaulted", () => {
  const root = rootOf({ a: z.string(), b: z.string().optional(), c: z.string().default("x"), d: jobTemplateSpec });
  expect(root.required).toEqual(["spec"]);
  expect(root.properties.spec.required).toEqual(["a", "d"]);
});

test.each([
  [z.int().min(1).default(2), { type: "integer", format: "int64", minimum: 1, default: 2 }],
  [z.int32().min(0).max(9), { type: "integer", format: "int32", minimum: 0, maximum: 9 }],
  [z.number().positive(), { type: "number", minimum: 0, exclusiveMinimum: true }],
  [z.enum(["a", "b"]).describe("Which.").optional(), { type: "string", enum: ["a", "b"], description: "Which." }],
  [z.string().max(5).regex(/^a+$/), { type: "string", maxLength: 5, pattern: "^a+$" }],
  [z.iso.datetime(), { type: "string", format: "date-time" }],
  [z.record(z.string(), z.boolean()), { type: "object", additionalProperties: { type: "boolean" } }],
  [intOrString({ maxLength: 4 }), { "x-kubernetes-int-or-string": true, maxLength: 4 }],
  [
    z.array(z.string()).min(1),
    { type: "array", minItems: 1, items: { type: "string" }, "x-kubernetes-list-type": "atomic" },
  ],
])("converts schema %#", (schema, expected) => {
  expect(fieldOf(schema)).toEqual(expected);
});

test("conditions are merged by type", () => {
  expect(fieldOf(z.array(condition))).toMatchObject({
    "x-kubernetes-list-type": "map",
    "x-kubernetes-list-map-keys": ["type"],
  });
});

test("rules add up, survive later calls and leave the original alone", () => {
  const [a, b, c] = ["a", "b", "c"].map((name) => ({ rule: `self != '${name}'`, message: name }));
  const plain = z.string();
  const ruled = withRules(withRules(withRules(plain, a), b).max(3).describe("Text.").default("x"), c).optional();
  expect(fieldOf(ruled)["x-kubernetes-validations"]).toEqual([a, b, c]);
  expect(fieldOf(plain)).toEqual({ type: "string" });
  expect(fieldOf(withRules(jobTemplateSpec, a).describe("Task."))).toMatchObject({
    description: "Task.",
    required: ["spec"],
    "x-kubernetes-validations": [a],
  });
});

test("the job template is small, self-contained and changes nothing that is written", () => {
  const text = JSON.stringify(fieldOf(jobTemplateSpec));
  expect(text.length).toBeLessThan(100_000);
  expect(text).not.toMatch(/"(\$ref|description|default|x-kubernetes-list-map-keys)":/);
});

describe("a schema that no CRD can express names its field", () => {
  const tree = z.object({
    get children() {
      return z.array(tree);
    },
  });
  test.each([
    ["union", z.union([z.string(), z.boolean()])],
    ["date", z.date()],
    ["transform", z.string().transform(Number)],
    ["refinement", z.string().refine(Boolean)],
    ["look-ahead", z.string().regex(/^(?!a)/)],
    ["regex flag", z.string().regex(/a/i)],
    ["record key", z.record(z.string().max(3), z.string())],
    ["recursion", tree],
  ])("%s", (_, inner) => {
    expect(() => fieldOf(z.array(z.object({ inner })))).toThrow(/^Widget\.spec\.field\[\]\.inner.*: a CRD cannot/);
  });
});

describe("how a field is merged", () => {
  const users = z.array(z.object({ name: z.string(), note: z.string().optional() }));
  const list = (type, keys?) => ({
    "x-kubernetes-list-type": type,
    ...(keys && { "x-kubernetes-list-map-keys": keys }),
  });

  test.each([
    [users, list("map", ["name"])],
    [users.optional(), list("map", ["name"])],
    [z.array(z.string()), list("set")],
    [z.array(condition), list("atomic")],
    [z.record(z.string(), z.string()), { "x-kubernetes-map-type": "atomic" }],
  ])("comes from .meta(), case %#", (schema, meta) => {
    const settings = Object.entries(fieldOf(schema.meta(meta).describe("Text."))).filter(([key]) => key[0] === "x");
    expect(Object.fromEntries(settings)).toEqual(meta);
  });

  test.each([
    [users, list("map"), "needs x-kubernetes-list-map-keys"],
    [users, list("map", ["nmae"]), 'key "nmae"'],
    [users, list("map", ["note"]), 'key "note"'],
    [users, list("set"), "a set cannot hold objects"],
    [users, list("mpa"), "atomic, set or map"],
    [users, list("atomic", ["name"]), "needs an x-kubernetes-list-type of map"],
    [z.string(), list("map", ["name"]), "cannot set x-kubernetes-list-type"],
    [users, { "x-kubernetes-validations": [] }, "withRules()"],
  ])("is refused if it is wrong, case %#", (schema, meta, message) => {
    expect(() => fieldOf(schema.meta(meta))).toThrow(/^Widget\.spec\.field: /);
    expect(() => fieldOf(schema.meta(meta))).toThrow(message);
  });
});

test.each([
  z.string().default(() => crypto.randomUUID()),
  z.object({ seed: z.number() }).prefault(() => ({ seed: Math.random() })),
  z.iso.datetime().default(() => new Date().toISOString()),
  z.int().default(() => Math.floor(Date.now() / 1000)),
])("a default that would differ between objects is refused, case %#", (schema) => {
  expect(() => fieldOf(schema)).toThrow(/^Widget\.spec\.field: .* random or reads the clock/);
});

test("a function may give a fixed default", () => {
  expect(fieldOf(z.array(z.string()).default(() => ["2020-01-01"])).default).toEqual(["2020-01-01"]);
});

test.each([
  ["spec", ".spec.sise"],
  ["spec", "spec.size"],
  ["spec", ".status.size"],
  ["status", ".status.pods"],
  ["selector", ".status.size"],
])("scale.%s cannot be %s", (key, path) => {
  const fields = z.object({ size: z.int(), pods: z.string() });
  const scale = { spec: ".spec.size", status: ".status.size", selector: ".status.pods", [key]: path };
  const resource = defineResource({ group: "a.io", version: "v1", kind: "A", spec: fields, status: fields, scale });
  expect(() => crdOf(resource)).toThrow(`A: scale.${key} is "${path}", which is no`);
});
