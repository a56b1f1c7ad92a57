import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { createApi } from "./create-api.js";

// Only the build can import templates.
vi.mock("./templates/api/controller.test.ts.tmpl", () => ({ default: "" }));
vi.mock("./templates/api/controller.ts.tmpl", () => ({ default: "" }));
vi.mock("./templates/api/resource.ts.tmpl", () => ({ default: "{{group}}" }));
vi.mock("./templates/api/sample.yaml.tmpl", () => ({ default: "" }));

test("reads a package.json that an editor saved with a byte order mark", () => {
  const folder = mkdtempSync(join(tmpdir(), "clusterjob-create-api-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  mkdirSync(join(folder, "src"));
  writeFileSync(join(folder, "src/controllers.ts"), "");
  writeFileSync(join(folder, "package.json"), '\ufeff{ "clusterjob": { "domain": "example.com" } }');

  createApi(folder, { group: "webapp", version: "v1", kind: "Box", namespaced: true });
  expect(readFileSync(join(folder, "src/api/webapp/box/resource.ts"), "utf8")).toBe("webapp.example.com");
});
