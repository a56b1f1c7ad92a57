import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, expect, it } from "vitest";
import { interpreterOf } from "../task/script-step.js";
import { readScript } from "./script-file.js";

const folder = mkdtempSync(join(tmpdir(), "script-file-"));
afterAll(() => rmSync(folder, { recursive: true }));

function read(content) {
  writeFileSync(join(folder, "a.sh"), content);
  return readScript(join(folder, "a.sh"));
}

const SCRIPT = "#!/bin/sh -e\necho 'grüß 世界'\n";

it.for(
  Object.entries({
    CRLF: SCRIPT.replaceAll("\n", "\r\n"),
    "CR alone": SCRIPT.replaceAll("\n", "\r"),
    "a byte order mark": `\ufeff${SCRIPT}`,
    "UTF-16": Buffer.from(`\ufeff${SCRIPT.replaceAll("\n", "\r\n")}`, "utf16le"),
    "no final newline": SCRIPT.trimEnd(),
  }),
)("reads a script saved with $0", async ([, content]) => {
  expect(await read(content)).toEqual({ name: "a.sh", text: SCRIPT });
});

it("keeps a CR within a line, and refuses bytes that it would have to guess at", async () => {
  expect((await read("tr -d '\r'\r\n")).text).toBe("tr -d '\r'\n");
  await expect(read(Buffer.from("echo café", "latin1"))).rejects.toThrow("a.sh: it is neither UTF-8");
});

it.for([
  ["echo hi", ["sh"]],
  ["#!\nid", ["sh"]],
  ["id\n#!/bin/bash", ["sh"]],
  ["\n#! /bin/bash \nid", ["/bin/bash"]],
  ["#!/usr/bin/env -S bash -eu\nid", ["/usr/bin/env", "-S bash -eu"]],
])("finds the interpreter of %j", ([text, interpreter]) => {
  expect(interpreterOf({ name: "a", text })).toEqual(interpreter);
});
