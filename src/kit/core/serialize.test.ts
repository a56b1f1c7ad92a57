import { expect, test } from "vitest";
import { parse, parseAllDocuments } from "yaml";
import { serialize, serializeOne } from "./serialize.js";

test.each(["1.1", "1.2"])("strings stay strings under YAML %s", (version) => {
  const values = ["yes", "n", "On", "True", "0755", "0o7", "1e3", "22:00", "2026-01-02", "1_000", "~", ""];
  const object = { kind: "ConfigMap", data: Object.fromEntries(values.map((value) => [value, value])) };
  const documents = parseAllDocuments(serialize([object, object], "yaml"), { version });
  expect(documents.map((document) => document.toJS())).toEqual([object, object]);
});

test.each(["yaml", "json"])("control characters are escaped in %s, and keep their value", (format) => {
  const object = { data: { "key\x9b": "two\nlines\x7f\x85\x9b[2J" } };
  const text = serializeOne(object, format);
  expect(text).not.toMatch(/[\x7f-\x9f]/);
  expect(parse(text)).toEqual(object);
});
