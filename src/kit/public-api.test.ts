// Reads the source behind clusterjob/kit and clusterjob/testing, and holds it and its docs to what an author needs.
import { spawnSync } from "node:child_process";
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { parseAst } from "vitest/node";

const parse = (text) => parseAst(text, { lang: "ts" }).body;
const namesIn = (node) => {
  if (!node) return [];
  if (node.type === "Identifier") return [node.name];
  const parts = node.declarations ?? node.properties ?? node.elements ?? node.specifiers;
  return (parts ?? [node.id ?? node.local ?? node.value ?? node.left ?? node.argument]).flatMap(namesIn);
};

const modules = new Map();

/** Each declaration of a name, followed through imports. One of another package gives none. */
function declarationsOf(file, name) {
  if (!modules.has(file)) modules.set(file, { text: readFileSync(file, "utf8") });
  const module = modules.get(file);
  module.statements ??= parse(module.text);
  return module.statements.flatMap((statement) => {
    if (statement.source) {
      const specifier = statement.specifiers?.find(({ local, exported }) => (exported ?? local).name === name);
      if (!specifier || !/^\..*\.js$/.test(statement.source.value)) return [];
      const from = join(dirname(file), statement.source.value).replace(/\.js$/, ".ts");
      return declarationsOf(from, (specifier.imported ?? specifier.local).name);
    }
    const node = statement.declaration ?? statement;
    if (!node.type.includes("Declar") || !namesIn(node).includes(name)) return [];
    const comment = /\/\*\*((?:(?!\*\/).)*)\*\/\s*(?:\/\/[^\n]*\s*)*$/s.exec(module.text.slice(0, statement.start));
    const doc = comment?.[1].replace(/^ *\* ?/gm, "") ?? "";
    return [{ id: `${name} in ${file}`, file, name, node, doc, isExported: node !== statement }];
  });
}

const EXPORTS = ["kit", "testing"].flatMap((library) => {
  const index = `src/${library}/index.ts`;
  return parse(readFileSync(index, "utf8")).flatMap(({ specifiers, exportKind }) =>
    specifiers.map(({ exported: { name }, exportKind: ownKind }) => ({
      name,
      from: `clusterjob/${library}`,
      isType: [exportKind, ownKind].includes("type"),
      declarations: declarationsOf(index, name),
    })),
  );
});
const PUBLIC = EXPORTS.flatMap(({ declarations, isType }) => declarations.map((each) => ({ ...each, isType })));

test("every public function and class has a contract and an example", () => {
  const callable = PUBLIC.filter(({ node, isType }) => /Function|Class/.test(node.type) && !isType);
  expect(callable.map(({ name }) => name)).toContain("defineResource");
  // An overloaded function needs one comment.
  const documented = callable.filter(({ doc }) => /^\s*[^@\s].*@example\s+\S|@deprecated/s.test(doc));
  const missing = callable.filter(({ id }) => !documented.some((other) => other.id === id));
  expect(missing.map(({ id }) => id)).toEqual([]);
});

/** The names of the types in a declaration, apart from those in code and in members that an author cannot reach. */
function typesIn(node, canConstruct) {
  if (!node || typeof node !== "object" || node.type === "BlockStatement") return [];
  const isPrivate = node.key?.type === "PrivateIdentifier" || ["private", "protected"].includes(node.accessibility);
  if (isPrivate || (node.kind === "constructor" && !canConstruct)) return [];
  const name = node.typeName?.name ?? (node.type === "TSInterfaceHeritage" && node.expression.name);
  const parts = Object.entries(node).filter(([key]) => key !== "init");
  return [...(name ? [name] : []), ...parts.flatMap(([, part]) => typesIn(part, canConstruct))];
}

test("every type in a public signature is exported", () => {
  const seen = new Set(PUBLIC.map(({ id }) => id));
  const hidden = [];
  const queue = [...PUBLIC];
  for (const { file, node, name, isType = true } of queue) {
    for (const used of typesIn(node, !isType).flatMap((type) => declarationsOf(file, type))) {
      if (seen.has(used.id) || used.node.type === "VariableDeclaration") continue;
      seen.add(used.id);
      queue.push(used);
      // Nobody needs to name a type that only computes another: a file's own generic one, or one marked @inline.
      const isDetail = used.doc.includes("@inline") || (!used.isExported && used.node.typeParameters);
      if (!isDetail) hidden.push(`${used.id}, used by ${name}`);
    }
  }
  expect(hidden).toEqual([]);
});

/** Makes a module of a snippet. It may use the names in `available` without importing them. */
function moduleOf({ code, line }, available) {
  const statements = parse(code);
  const declared = (list) => list.flatMap((each) => namesIn(each.declaration ?? each));
  const declarations = statements.filter(({ type }) => type.includes("Declar"));
  const own = declared(declarations.filter(({ type }) => !type.startsWith("Export")));
  const all = declared(declarations);
  const imports = [...available].filter(([name]) => !all.includes(name) && code.includes(name));
  // These go last, so that the compiler's line numbers are those of the snippet's own file.
  const added = [...imports.map(([name, from]) => `import { ${name} } from "${from}";`), `export { ${own} };`];
  return { text: "\n".repeat(line) + [code, ...added].join("\n"), names: all };
}

const snippetsIn = (file, pattern) => {
  const text = readFileSync(file, "utf8");
  return [...text.matchAll(pattern)].map((match) => ({
    code: file.endsWith(".ts") ? match[1].replace(/^ +\* ?/gm, "") : match[1],
    line: text.slice(0, match.indices[1][0]).split("\n").length - 1,
  }));
};

// A snippet need not import the kit, its test tools, or vitest's `expect` and `test`. A block in the docs may also use
// what earlier blocks of its page declare or import.
test("every example in a comment and every TypeScript block in the kit's docs compiles", () => {
  mkdirSync("node_modules/.cache", { recursive: true });
  const folder = mkdtempSync(resolve("node_modules/.cache/snippets-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const libraries = [
    ...EXPORTS.map(({ name, from }) => [name, from]),
    ...["expect", "test", "beforeAll", "afterAll"].map((name) => [name, "vitest"]),
  ];
  const files = [];
  function write(file, snippets, { continued }) {
    const available = new Map(libraries);
    for (const snippet of snippets) {
      const name = `${file.replaceAll("/", "_")}-${snippet.line}`;
      const { text, names } = moduleOf(snippet, available);
      writeFileSync(join(folder, `${name}.mts`), text);
      files.push(`${name}.mts`);
      if (continued) for (const declared of names) available.set(declared, `./${name}.mjs`);
    }
  }
  const filesIn = (path, pattern) =>
    readdirSync(path, { recursive: true }).flatMap((file) => (pattern.test(file) ? `${path}/${file}` : []));
  for (const file of ["kit", "testing", "sandbox"].flatMap((part) => filesIn(`src/${part}`, /(?<!\.test)\.ts$/))) {
    write(file, snippetsIn(file, /\* @example\n(.*?)^ +\*(?:\/| @)/dgms), { continued: false });
  }
  const examples = files.length;
  for (const file of filesIn("docs", /^kit.*\.md$/))
    write(file, snippetsIn(file, /^```ts\n(.*?)^```/dgms), { continued: true });
  expect(examples).toBeGreaterThan(0);
  expect(files.length).toBeGreaterThan(examples);

  const compilerOptions = { noEmit: true, rootDir: "/", verbatimModuleSyntax: false };
  const config = { extends: resolve("tsconfig.json"), compilerOptions, files, include: [] };
  writeFileSync(join(folder, "tsconfig.json"), JSON.stringify(config));
  const { status, stdout } = spawnSync("node_modules/.bin/tsc", ["--project", folder], { encoding: "utf8" });
  expect({ status, stdout }).toEqual({ status: 0, stdout: "" });
});
