// Operators that were written for the released kit run, unchanged, on today's.

import { execFile } from "node:child_process";
import { cpSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { devNull, tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";
import { expect, it, onTestFinished } from "vitest";
import { installObjects } from "../../src/kit/install/objects.js";
import { describeUnless } from "../support/describe-unless.js";
import { releaseUnavailable } from "../support/released.js";
import { useBuilds } from "./builds.js";

describeUnless(releaseUnavailable(), "on today's kit", () => {
  const { released, today } = useBuilds();

  it("a project that the release made compiles, and passes its own test", async () => {
    const project = mkdtempSync(join(tmpdir(), "clusterjob-project-"));
    onTestFinished(() => rmSync(project, { recursive: true }));
    const env = { ...process.env, KUBECONFIG: devNull, NO_COLOR: "1" };
    const run = (program, ...args) =>
      promisify(execFile)(program, args, { cwd: project, env }).catch((error) => {
        throw new Error(`${error.message}\n${error.stdout}`);
      });
    const kit = (args) => run(process.execPath, released.program, "kit", ...args.split(" "));
    await kit("init --name shop --domain example.com");
    await kit("create api --group web --version v1 --kind Page");

    // In place of `npm install`: today's build, and this checkout's tools.
    const library = join(project, "node_modules/clusterjob");
    for (const name of ["kit.js", "testing.js", "chunks"])
      cpSync(join(dirname(today.program), name), join(library, "dist", name), { recursive: true });
    symlinkSync(resolve("package.json"), join(library, "package.json"));
    for (const name of ["vitest", "@types"]) symlinkSync(resolve("node_modules", name), join(library, "..", name));

    // That build has no declarations, so the compiler reads the source.
    const paths = { "clusterjob/*": [resolve("src/*/index.ts")] };
    const compilerOptions = { paths, rootDir: "/", resolveJsonModule: true };
    writeFileSync(join(project, "today.json"), JSON.stringify({ extends: "./tsconfig.json", compilerOptions }));
    await run(resolve("node_modules/.bin/tsc"), "--project", "today.json");
    expect((await run(resolve("node_modules/.bin/vitest"), "run")).stdout).toMatch(/Tests +1 passed/);
  });

  it.each(["database", "guestbook", "superservice"])("the released example %s still has its CRD", async (name) => {
    const file = join(released.folder, "examples/operators", name, "operator.ts");
    const { operator } = await import(pathToFileURL(file).href);
    const crds = installObjects(operator).filter(({ kind }) => kind.kind === "CustomResourceDefinition");
    expect(crds.map(({ object }) => object.spec.names.singular)).toEqual([name]);
  });
});
