import { readdirSync, readFileSync } from "node:fs";
import { isBuiltin } from "node:module";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { parseAst } from "vitest/node";

const ROOT = fileURLToPath(new URL("..", import.meta.url));
const EXAMPLES = "examples/operators";
const KIT_INDEX = "src/kit/index.ts";

/** For each folder, its parts and what each may import. A part may also import whatever those may. */
const ARROWS = {
  src: {
    cli: ["operator", "sandbox", "scaffold"],
    operator: ["install", "cron", "setup"],
    install: ["run"],
    cron: ["owner"],
    setup: ["owner"],
    owner: ["run"],
    run: ["nodes", "metrics"],
    nodes: ["time"],
    time: ["api"],
    api: ["kit"],
    testing: ["sandbox"],
    sandbox: ["kit"],
    scaffold: ["kit"],
  },
  "src/run": {
    controller: ["rollout"],
    rollout: ["maintenance", "health", "hooks", "records"],
    maintenance: ["task"],
    health: ["task"],
    hooks: ["task"],
    records: ["task"],
    task: ["status"],
  },
  "src/kit": {
    index: ["commands"],
    commands: ["process"],
    process: ["webhooks"],
    webhooks: ["install"],
    install: ["runtime"],
    runtime: ["cache", "schema"],
    cache: ["client"],
    client: ["core"],
    schema: ["core"],
  },
};

const PURE = /^src\/(api|time|nodes|(run|cron|setup|owner)\/(?!controller))/;

/** The file or folder in `folder` that holds the path, or undefined if the path is outside. */
const partOf = (path, folder) =>
  path.startsWith(`${folder}/`) ? path.slice(folder.length + 1).split("/")[0] : undefined;
const layerOf = (path, folder = "src") => partOf(path, folder)?.replace(/\.ts$/, "");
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

const ofCode = ofProduct.filter(({ from, isRelative }) => isRelative && from.endsWith(".ts"));

/** One circle among the edges, as a list of its members, or undefined. */
function findCircle(edges) {
  const cleared = new Set();
  function visit(path) {
    const last = path.at(-1);
    if (path.indexOf(last) < path.length - 1) return path.slice(path.indexOf(last));
    if (cleared.has(last)) return undefined;
    for (const [from, to] of edges) {
      const circle = from === last && to !== last && visit([...path, to]);
      if (circle) return circle;
    }
    cleared.add(last);
  }
  return edges.reduce((circle, [from]) => circle ?? visit([from]), undefined);
}

test.each(Object.keys(ARROWS))("imports in %s point one way", (folder) => {
  const reaches = (from, to) => from === to || ARROWS[folder][from]?.some((next) => reaches(next, to));
  const inside = ofCode.filter(({ file, from }) => partOf(file, folder) && (folder === "src" || partOf(from, folder)));
  expect(inside).not.toEqual([]);
  const wrong = inside.filter(({ file, from }) => !reaches(layerOf(file, folder), layerOf(from, folder)));
  expect(wrong.map(describeImport)).toEqual([]);
});

test("the search for circles finds one", () => {
  expect(findCircle(["xa", "ab", "bc", "ca"])).toEqual([..."abca"]);
});

test("no files import each other in a circle, not even for types", () => {
  expect(findCircle(ofCode.map(({ file, from }) => [file, from]))).toBeUndefined();
});

test("no folders import each other in a circle", () => {
  expect(findCircle(ofCode.map(({ file, from }) => [dirname(file), dirname(from)]))).toBeUndefined();
  for (const folder of new Set(ofCode.map(({ file }) => dirname(file)))) {
    const edges = ofCode.map(({ file, from }) => [partOf(file, folder), partOf(from, folder)]);
    expect(findCircle(edges.filter((ends) => ends.every(Boolean))), folder).toBeUndefined();
  }
});

test("pure code does no I/O and reads no clock", () => {
  const doesIo = ({ from }) => (isBuiltin(from) && from !== "node:crypto") || /^src\/\w+\/controller/.test(from);
  expect(ofProduct.filter((each) => PURE.test(each.file) && doesIo(each)).map(describeImport)).toEqual([]);
  const readsClock = (file) =>
    /Date\.now|new Date\(\)|performance\.now|Math\.random/.test(readFileSync(join(ROOT, file), "utf8"));
  expect(sourcesIn("src").filter((file) => PURE.test(file) && !isTest(file) && readsClock(file))).toEqual([]);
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

test("ClusterJob's schemas and controllers use nothing of the kit that other authors cannot", () => {
  const isOurs = ({ file }) => ["api", "nodes", "run", "owner", "cron", "setup", "operator"].includes(layerOf(file));
  const hidden = ofCode.filter((each) => isOurs(each) && layerOf(each.from) === "kit" && each.from !== KIT_INDEX);
  expect(hidden.map(describeImport)).toEqual([]);
});

test("the command line takes the kit's public names from its index", () => {
  const exported = new Set(importsOf(KIT_INDEX).flatMap(({ from, names }) => names.map((name) => `${from} ${name}`)));
  // `--help` loads the command files, and must not wait for the whole kit.
  const roundabout = ofCode
    .filter(({ file }) => layerOf(file) === "cli" && !file.endsWith("command.ts"))
    .filter(({ from, names }) => names.some((name) => exported.has(`${from} ${name}`)));
  expect(roundabout.map(describeImport)).toEqual([]);
});
