import { expect, it } from "vitest";
import { fieldsOf, referenceOf } from "../scripts/reference.js";
import { crdOf } from "./kit/schema/crd.js";
import { operator } from "./operator.js";

const crds = operator.resources.map(crdOf);

it("docs/reference.md is current: if not, run `npm run generate`", async () => {
  await expect(referenceOf(crds)).toMatchFileSnapshot("../docs/reference.md");
});

it("every field of ours has a description", () => {
  const fields = crds.flatMap(fieldsOf);
  expect(fields.map(({ path }) => path)).toContain("spec.windows[].timeZone");
  expect(fields.filter(({ schema }) => !schema.description).map(({ path }) => path)).toEqual([]);
});
