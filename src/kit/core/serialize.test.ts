import { expect, test } from "vitest";
import { parseAllDocuments } from "yaml";
import { serialize } from "./serialize.js";

test.each(["1.1", "1.2"])("strings stay strings under YAML %s", (version) => {
  const values = ["yes", "n", "On", "True", "0755", "0o7", "1e3", "22:00", "2026-01-02", "1_000", "~", ""];
  const object = { kind: "ConfigMap", data: Object.fromEntries(values.map((value) => [value, value])) };
  const documents = parseAllDocuments(serialize([object, object], "yaml"), { version });
  expect(documents.map((document) => document.toJS())).toEqual([object, object]);
});
