import { expect, test } from "vitest";
import { z } from "zod";
import { crdOf } from "./crd.js";
import generated from "./embedded.generated.json" with { type: "json" };
import { envVar, jobTemplateSpec } from "./embedded.js";
import { widenKubernetesTypes } from "./kubernetes-types.js";
import { defineResource } from "./resource.js";
import { lostFields, schemaNumberOf, schemaOf } from "./schema-number.js";

const crdWith = (field) =>
  crdOf(defineResource({ group: "a.io", version: "v1", kind: "A", spec: z.object({ field }), status: z.object({}) }));
const [small, large] = [z.object({ a: z.string() }), z.object({ a: z.string(), b: z.int() })];

test.each([
  ["spec.field.b", small, large],
  ["spec.field[].b", z.array(small), z.array(large)],
  ["spec.field[*].b", z.record(z.string(), small), z.record(z.string(), large)],
  ["spec.field: b", z.enum(["a"]), z.enum(["a", "b"])],
])("adding %s raises the number, and going back would lose it", (path, before, after) => {
  const [older, newer] = [before, after].map(crdWith);
  expect(schemaNumberOf(newer)).toBeGreaterThan(schemaNumberOf(older));
  expect(lostFields(schemaOf(newer), schemaOf(older))).toEqual([path]);
  expect(lostFields(schemaOf(older), schemaOf(newer))).toEqual([]);
});

test.each([
  [z.enum(["a"]), z.string()],
  [small, z.record(z.string(), z.string())],
  [z.array(large), z.unknown()],
])("a looser schema loses nothing: %#", (before, after) => {
  expect(lostFields(schemaOf(crdWith(before)), schemaOf(crdWith(after)))).toEqual([]);
});

test("only Kubernetes' types are widened, wherever they are", () => {
  const ours = schemaOf(crdWith(z.object({ job: jobTemplateSpec.describe("Task."), env: z.array(envVar) })));
  const newer = structuredClone(generated.JobTemplateSpec);
  const container = newer.properties.spec.properties.template.properties.spec.properties.containers.items;
  container.properties.env.items.properties.valueFrom.properties.newRef = { type: "string" };
  delete container.required;
  const installed = structuredClone(ours);
  installed.properties.spec.properties.ownField = { type: "string" };

  const wide = widenKubernetesTypes(ours, installed, newer);
  expect(lostFields(wide, ours)).toEqual([
    "spec.field.job.spec.template.spec.containers[].env[].valueFrom.newRef",
    "spec.field.env[].valueFrom.newRef",
  ]);
  expect(wide.properties.spec.properties.field.properties.job).toEqual({ ...newer, description: "Task." });
  expect(widenKubernetesTypes(ours, undefined, generated.JobTemplateSpec)).toEqual(ours);
});
