import { readdirSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";

const MODELS = "node_modules/@kubernetes/client-node/dist/gen/models";

test("Wire knows every field that the client library renames", () => {
  const renamed = readdirSync(MODELS)
    .filter((file) => file.endsWith(".js"))
    .flatMap((file) => [...readFileSync(`${MODELS}/${file}`, "utf8").matchAll(/"name": "(.*)",\s+"baseName": "(.*)"/g)])
    .filter(([, name, onWire]) => name !== onWire)
    .map(([, name, onWire]) => `${name}: "${onWire}";`);
  const table = /interface WireNames \{(.*?)\}/s.exec(readFileSync("src/kit/core/kind.ts", "utf8"))[1];
  const known = [...table.match(/\w.*;/g), 'ref: "$ref";', 'schema: "$schema";'];
  expect(new Set(renamed)).toEqual(new Set(known));
});
