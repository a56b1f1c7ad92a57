import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { afterAll, expect, test } from "vitest";
import { defineResource, z } from "../kit/index.js";
import { crdsFrom } from "./crds.js";

const folder = mkdtempSync(join(tmpdir(), "crds-"));
afterAll(() => rmSync(folder, { recursive: true }));

function fileWith(content) {
  const file = join(mkdtempSync(join(folder, "case-")), "crds.yaml");
  writeFileSync(file, content);
  return file;
}
const crd = (name) => `kind: CustomResourceDefinition\nmetadata:\n  name: ${name}\n`;
const namesIn = async (source) => (await crdsFrom(source)).map(({ metadata }) => metadata.name);

test("takes a resource, and a CRD as it is", async () => {
  const empty = z.object({});
  const [made] = await crdsFrom(
    defineResource({ group: "a.io", version: "v1", kind: "B", spec: empty, status: empty }),
  );
  expect(made.metadata.name).toBe("bs.a.io");
  expect(await crdsFrom(made)).toEqual([made]);
});

test("picks the CRDs out of a bundle, given its path or URL", async () => {
  const file = fileWith(`---\n${crd("a")}---\nkind: Namespace\n---\n# nothing\n---\n${crd("b")}`);
  expect(await namesIn(file)).toEqual(["a", "b"]);
  expect(await namesIn(pathToFileURL(file))).toEqual(["a", "b"]);
});

test("reads a list that PowerShell saved from kubectl", async () => {
  const item = { kind: "CustomResourceDefinition", metadata: { name: "a", resourceVersion: "7" } };
  const file = fileWith(Buffer.from(`\ufeff${JSON.stringify({ kind: "List", items: [item] })}\r\n`, "utf16le"));
  expect(await crdsFrom(file)).toEqual([{ kind: item.kind, metadata: { name: "a" } }]);
});

test.each([
  [join(folder, "absent.yaml"), "no such file"],
  [fileWith(""), "no CustomResourceDefinition"],
  [fileWith("kind: Namespace"), "no CustomResourceDefinition"],
  [fileWith(`${crd("a")}---\nkind: [\n`), "at line"],
])("names the file and the cause (%#)", async (file, cause) => {
  await expect(crdsFrom(file)).rejects.toThrow(new RegExp(`${file}: .*${cause}`));
});
