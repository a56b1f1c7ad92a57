// What the release exported from clusterjob/kit and clusterjob/testing must still be there, and still compile.
import { spawnSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { expect, it, onTestFinished } from "vitest";
import { describeUnless } from "../support/describe-unless.js";
import { releaseUnavailable } from "../support/released.js";
import { useBuilds } from "./builds.js";

const LIBRARIES = ["kit", "testing"];

/** A generic type can be compared only with arguments. `@` stands for the released library or today's. */
const TYPE_ARGUMENTS = {
  InputOf: "<typeof @.ConfigMap>",
  ObjectOf: "<typeof @.ConfigMap>",
  OwnWrites: "<string>",
  ReconcileContext: "<@.ConfigMap>",
  Store: "<string>",
  Stored: "<@.ConfigMap>",
  Wire: "<{ at: Date }>",
};

describeUnless(releaseUnavailable(), "the released libraries", () => {
  const { released, today } = useBuilds();
  const valuesOf = async ({ program }, library) =>
    Object.keys(await import(pathToFileURL(join(dirname(program), `${library}.js`)).href));

  /** Compiles with `clusterjob/kit` and `clusterjob/testing` standing for today's source. */
  function expectToCompile({ include = [], source = "" }) {
    const folder = mkdtempSync(join(tmpdir(), "clusterjob-types-"));
    onTestFinished(() => rmSync(folder, { recursive: true }));
    const compilerOptions = { noEmit: true, rootDir: "/", typeRoots: [resolve("node_modules/@types")] };
    const config = { extends: resolve("tsconfig.json"), compilerOptions, include: [...include, "source.mts"] };
    writeFileSync(join(folder, "tsconfig.json"), JSON.stringify(config));
    writeFileSync(join(folder, "source.mts"), source);
    const { status, stdout } = spawnSync("node_modules/.bin/tsc", ["--project", folder], { encoding: "utf8" });
    expect({ status, stdout }).toEqual({ status: 0, stdout: "" });
  }

  it("keep their entry points in package.json", () => {
    const manifestOf = ({ folder }) => JSON.parse(readFileSync(join(folder, "package.json"), "utf8"));
    for (const field of ["bin", "exports"]) {
      const names = (build) => Object.keys(manifestOf(build)[field]);
      expect(names(today)).toEqual(expect.arrayContaining(names(released)));
    }
  });

  it.each(LIBRARIES)("keep every value that clusterjob/%s exported", async (library) => {
    expect(await valuesOf(today, library)).toEqual(expect.arrayContaining(await valuesOf(released, library)));
  });

  it("keep every declaration, with its members and parameters", async () => {
    const lines = [`import type { Lost } from ${JSON.stringify(resolve("test/compatibility/lost-members.js"))};`];
    for (const library of LIBRARIES) {
      const index = join(released.folder, "dist/types", library, "index.d.ts");
      lines.push(`import * as old_${library} from ${JSON.stringify(index.replace(/d\.ts$/, "js"))};`);
      lines.push(`import * as ${library} from "clusterjob/${library}";`);
      // z is the zod package, which has its own versions.
      const values = (await valuesOf(released, library)).filter((name) => name !== "z");
      const compared = [
        ...values.map((name) => [name, `typeof @.${name}`]),
        ...typesExportedBy(index).map((name) => [name, `@.${name}${TYPE_ARGUMENTS[name] ?? ""}`]),
      ];
      for (const [name, type] of compared) {
        const lost = `Lost<${type.replaceAll("@", `old_${library}`)}, ${type.replaceAll("@", library)}, "${name}">`;
        // The compiler's error then names what is lost.
        lines.push(`(null as unknown as ${lost}) satisfies never;`);
      }
    }
    expectToCompile({ source: lines.join("\n") });
  });

  it("still compile the released example operators and type tests", () => {
    expectToCompile({ include: ["examples/operators", "test/types"].map((path) => join(released.folder, path)) });
  });
});

/** The names that an index.d.ts exports and that their own files declare as types. */
function typesExportedBy(index) {
  const exports = readFileSync(index, "utf8").matchAll(/^export (?:type )?\{(.*)\} from "(\..*)\.js"/gm);
  return [...exports].flatMap(([, names, path]) => {
    const file = readFileSync(join(dirname(index), `${path}.d.ts`), "utf8");
    const declared = file.match(/(?<=^export (?:interface|type|declare class) )\w+/gm) ?? [];
    return names.match(/\w+/g).filter((name) => declared.includes(name));
  });
}
