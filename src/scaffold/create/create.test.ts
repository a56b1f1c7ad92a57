import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import * as kit from "../../kit/index.js";
import { applyChange } from "../files.js";
import { initProject } from "../init.js";
import { updateProject } from "../update.js";
import { createApi } from "./api.js";
import { BUILT_IN_KINDS } from "./built-in-kinds.js";
import { createWebhook } from "./webhook.js";

// Only a full build can pack itself. test/scaffold/ does that, and compiles and runs what these commands write.
vi.mock("../own-package.js", () => ({
  packOwnPackage: async () => ({ path: "vendor/clusterjob-0.1.0-abc.tgz", archive: "new" }),
}));

const BOX = { group: "a", version: "v1", kind: "Box" };
const RESOURCE = "src/api/a/box/resource.ts";

/** A project with the kind Box. */
async function newProject() {
  const folder = mkdtempSync(join(tmpdir(), "clusterjob-create-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  await initProject(folder, { domain: "example.com", name: "boxes" });
  createApi(folder, BOX);
  const read = (path) => readFileSync(join(folder, path), "utf8");
  function write(path, content) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), content);
  }
  return {
    folder,
    read,
    write,
    edit: (path, change) => write(path, change(read(path))),
    api: (options) => createApi(folder, { ...BOX, ...options }),
    webhook: (options) => createWebhook(folder, { group: "a", kind: "Box", ...options }),
    contents: () =>
      readdirSync(folder, { recursive: true }).map((path) => [
        path,
        statSync(join(folder, path)).isFile() && read(path),
      ]),
  };
}

function expectRefusal(project, command, message) {
  const before = project.contents();
  expect(command).toThrow(message);
  expect(project.contents()).toEqual(before);
}

test.each([
  ["api", { group: "../b" }, '"../b" cannot be the group'],
  ["api", { version: "1.0" }, '"1.0" cannot be the version'],
  ["api", { kind: "box" }, '"box" cannot be the kind'],
  ["api", {}, "Box v1 already exists in src/api/a/box"],
  ["api", { version: "v2" }, "Box v2 already exists"],
  ["api", { version: "v3", namespaced: false }, "have the same scope"],
  ["api", { version: "v3", kind: "BOX" }, "BOX already exists"],
  ["api", { kind: "Boxe" }, "Boxe shares an API name"],
  ["api", { kind: "Crate" }, "In the way: src/api/a/crate/sample.yaml"],
  ["webhook", {}, "Box already has a webhook"],
  ["webhook", { version: "v3" }, "Box has no version v3"],
  ["webhook", { version: "../resource" }, "cannot be the version"],
  ["webhook", { kind: "Crate" }, /no kind Crate in the group a.*core Pod/],
  ["webhook", { group: "core", kind: "Pod", version: "v2" }, "Pod has no version v2"],
])("create %s with %j is refused, and changes nothing", async (command, options, message) => {
  const project = await newProject();
  project.api({ version: "v2" });
  project.webhook();
  project.write("src/api/a/crate/sample.yaml", "");
  expectRefusal(project, () => project[command](options), message);
});

test("a failure at the last file undoes the new files and the earlier edits", async () => {
  const project = await newProject();
  project.write("src/operator.ts", Buffer.from(`// caf\u00e9\n${project.read("src/operator.ts")}`, "latin1"));
  expectRefusal(project, () => project.webhook(), "src/operator.ts is not valid UTF-8");

  const before = project.contents();
  const edited = { "package.json": "{}", "src/api": "a folder" };
  expect(() => applyChange(project.folder, { created: { "new/file": "" }, edited })).toThrow("Nothing was written");
  expect(project.contents()).toEqual(before);
});

test("a new version copies the schema as the user left it, without the kind's names", async () => {
  const project = await newProject();
  project.edit(RESOURCE, (text) =>
    text
      .replace("\n\n", '\nimport {\n  size,\n} from"./fields.js";\n\n')
      .replace("  scope:", '  shortNames: [\n    "bx",\n  ],\n  scope:')
      .replace("spec: z.object({\n", "$&    kind: size,\n"),
  );
  project.api({ version: "v2" });
  const text = project.read("src/api/a/box/v2.ts");
  expect(text).toContain('} from"./fields.js";\nimport { Box as v1 } from "./resource.js";\n\n');
  expect(text).toContain('export const Box = defineVersion(v1, {\n  version: "v2",\n');
  expect(text).toContain("  spec: z.object({\n    kind: size,\n");
  expect(text).not.toMatch(/defineResource|bx|group:|scope:|"Box"|"v1"/);
});

test("a resource.ts that cannot be copied is named", async () => {
  const project = await newProject();
  project.edit(RESOURCE, (text) => text.replace('"v1"', "VERSION"));
  expectRefusal(project, () => project.api({ version: "v2" }), `Cannot find the kind in ${RESOURCE}`);
});

test("files saved on Windows are read, and keep their line ends", async () => {
  const [plain, windows] = [await newProject(), await newProject()];
  for (const path of ["package.json", "src/operator.ts", RESOURCE]) {
    windows.edit(path, (text) => `\ufeff${text.replaceAll("\n", "\r\n")}`);
  }
  for (const project of [plain, windows]) project.api({ version: "v2" });
  expect(windows.read("src/api/a/box/v2.ts")).toBe(plain.read("src/api/a/box/v2.ts"));
  expect(windows.read("src/operator.ts")).toBe(plain.read("src/operator.ts").replaceAll("\n", "\r\n"));
});

test("the operator gets each list once, with its imports in order", async () => {
  const project = await newProject();
  project.webhook();
  project.api({ version: "v2" });
  project.api({ version: "v3" });
  project.webhook({ group: "core", kind: "Pod" });
  const operator = project.read("src/operator.ts");
  expect(operator.match(/(?<=\* as )\w+/g)).toEqual(["controllers", "versions", "webhooks"]);
  expect(operator.match(/(?<=Object.values\()\w+/g).sort()).toEqual(["controllers", "versions", "webhooks"]);
  expect(project.read("src/versions.ts").match(/a\/box\/v\d(?=" })/g)).toEqual(["a/box/v2", "a/box/v3"]);
});

test.each([
  ["lists its controllers itself", (text) => text.replace("Object.values(controllers)", "[controllers.box]")],
  ["has webhooks of its own", (text) => text.replace("  version:", "  webhooks: [mine],\n  version:")],
])("an operator.ts that %s is left alone, and the user gets the lines to add", async (_, change) => {
  const project = await newProject();
  project.edit("src/operator.ts", change);
  const before = project.read("src/operator.ts");
  for (const options of [{}, { group: "core", kind: "Pod" }]) {
    expect(project.webhook(options).notes.join("\n")).toContain(
      '\n  import * as webhooks from "./webhooks.js";\n  webhooks: Object.values(webhooks),',
    );
  }
  expect(project.read("src/operator.ts")).toBe(before);
});

test.each([
  [{}, ["default", "validate"]],
  [{ defaulting: true, conversion: true }, ["default"]],
  [{ programmaticValidation: true }, ["validate"]],
])("a webhook with the flags %j has %j, and a test of each", async (flags, hooks) => {
  const project = await newProject();
  project.webhook(flags);
  expect(project.read("src/api/a/box/webhook.ts").match(/\w+(?=\(object\))/g)).toEqual(hooks);
  expect(project.read("src/api/a/box/webhook.test.ts").match(/^test\(/gm)).toHaveLength(hooks.length);
});

test("--conversion alone explains itself, and writes nothing", async () => {
  const project = await newProject();
  const before = project.contents();
  expect(project.webhook({ conversion: true }).notes[0]).toContain(
    "`clusterjob kit create api` with another --version",
  );
  expect(project.contents()).toEqual(before);
});

test("the kit exports every built-in kind on offer", () => {
  const exported = { ...kit };
  for (const { kind, sample } of BUILT_IN_KINDS) expect(kit.apiVersionOf(exported[kind]), kind).toBe(sample.apiVersion);
});

test("update changes only the dependency in a package.json with a build of its own, and only once", async () => {
  const project = await newProject();
  project.edit("package.json", (text) => text.replace("clusterjob kit build", "make").replaceAll("  ", "\t"));
  const current = project.read("package.json");
  project.edit("package.json", (text) => text.replace("-abc.tgz", ".tgz"));
  expectRefusal(project, () => project.api({ version: "v2" }), "Run `clusterjob kit update`");

  await updateProject(project.folder);
  expect(project.read("package.json")).toBe(current);
  expect(await updateProject(project.folder)).toEqual({
    created: {},
    edited: {},
    notes: [expect.stringContaining("already")],
  });
});

test("update leaves a dependency that is not in vendor/ to npm", async () => {
  const project = await newProject();
  project.edit("package.json", (text) => text.replace(/file:vendor[^"]+/, "^1.0.0"));
  await expect(updateProject(project.folder)).rejects.toThrow("is not a file in vendor/");
});
