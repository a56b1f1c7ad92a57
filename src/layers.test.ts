import { readdirSync, readFileSync } from "node:fs";
import { isBuiltin } from "node:module";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { parseAst } from "vitest/node";

const ROOT = fileURLToPath(new URL("..", import.meta.url));
const EXAMPLES = "examples/operators";
const KIT_INDEX = "src/kit/index.ts";

/** A folder of src may import from these, and from whatever they may. */
const ARROWS = {
  cli: ["operator", "sandbox", "scaffold"],
  operator: ["install", "cron"],
  install: ["run"],
  cron: ["run"],
  run: ["nodes", "metrics"],
  nodes: ["time"],
  time: ["api"],
  metrics: [],
  api: ["kit"],
  testing: ["sandbox"],
  sandbox: ["kit"],
  scaffold: ["kit"],
  kit: [],
};

const reaches = (from, to) => from === to || ARROWS[from]?.some((next) => reaches(next, to));
const layerOf = (path) => /^src\/([^/.]+)/.exec(path)?.[1];
const isTest = (path) => path.endsWith(".test.ts");

function sourcesIn(folder) {
  return readdirSync(join(ROOT, folder), { withFileTypes: true }).flatMap((entry) => {
    const path = `${folder}/${entry.name}`;
    if (entry.isDirectory()) return ["node_modules", "dist"].includes(entry.name) ? [] : sourcesIn(path);
    return path.endsWith(".ts") && !path.endsWith(".d.ts") ? [path] : [];
  });
}

function nodesWithSource(node) {
  if (!node || typeof node !== "object") return [];
  return typeof node.source?.value === "string" ? [node] : Object.values(node).flatMap(nodesWithSource);
}

/** Imports and re-exports, of types too. The name "*" stands for a whole module, as in a dynamic import. */
function importsOf(file) {
  const program = parseAst(readFileSync(join(ROOT, file), "utf8"), { lang: "ts" });
  return nodesWithSource(program).map(({ source: { value }, specifiers }) => ({
    file,
    from: value.startsWith(".") ? join(dirname(file), value).replace(/\.js$/, ".ts") : value,
    isRelative: value.startsWith("."),
    names: specifiers?.map(({ imported, exported, local }) => (exported ? local : imported)?.name ?? "*") ?? ["*"],
  }));
}

const describeImport = ({ file, from }) => `${file} imports ${from}`;
const ofSrc = sourcesIn("src").flatMap(importsOf);
const ofProduct = ofSrc.filter(({ file }) => !isTest(file));

test("imports point one way", () => {
  const ofCode = ofProduct.filter(({ from, isRelative }) => isRelative && from.endsWith(".ts"));
  const wrong = ofCode.filter(({ file, from }) => !layerOf(from) || !reaches(layerOf(file), layerOf(from)));
  expect(wrong.map(describeImport)).toEqual([]);
});

test("rollout imports no module of Node.js that could do I/O", () => {
  const ofRollout = ofProduct.filter(({ file }) => layerOf(file) === "rollout");
  const wrong = ofRollout.filter(({ from }) => isBuiltin(from) && from !== "node:crypto");
  expect(wrong.map(describeImport)).toEqual([]);
});

test("nothing in src imports from the example operators", () => {
  expect(ofSrc.filter(({ from }) => from.startsWith(`${EXAMPLES}/`)).map(describeImport)).toEqual([]);
});

test("an example operator imports only the kit, its own files and Node.js", () => {
  const isAllowed = ({ file, from, isRelative }) => {
    if (isRelative) return from.startsWith(`${file.split("/", 3).join("/")}/`);
    return from === "clusterjob/kit" || from.startsWith("node:");
  };
  const imports = sourcesIn(EXAMPLES)
    .filter((file) => !isTest(file))
    .flatMap(importsOf);
  expect(imports).not.toEqual([]);
  expect(imports.filter((each) => !isAllowed(each)).map(describeImport)).toEqual([]);
});

test("ClusterJob uses nothing of the kit that other authors cannot", () => {
  const exported = new Set(importsOf(KIT_INDEX).flatMap(({ from, names }) => names.map((name) => `${from} ${name}`)));
  const isPublic = (from, name) => from === KIT_INDEX || exported.has(`${from} ${name}`) || exported.has(`${from} *`);
  const hidden = ofProduct
    .filter(({ file, from }) => ["api", "rollout", "controllers"].includes(layerOf(file)) && layerOf(from) === "kit")
    .flatMap(({ file, from, names }) =>
      names.filter((name) => !isPublic(from, name)).map((name) => `${file} imports ${name} from ${from}`),
    );
  expect(hidden, `${KIT_INDEX} must export these`).toEqual([]);
});
