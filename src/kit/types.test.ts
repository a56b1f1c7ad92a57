import { spawnSync } from "node:child_process";
import { expect, test } from "vitest";

test("a wrong spec field, child or status does not compile, and a right one does", () => {
  const { status, stdout } = spawnSync("node_modules/.bin/tsc", ["--project", "test/types"], { encoding: "utf8" });
  expect({ status, stdout }).toEqual({ status: 0, stdout: "" });
});
