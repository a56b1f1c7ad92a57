// Builds the program, the libraries and their types into dist/. Given another folder, it builds there, without types.
import { execFileSync } from "node:child_process";
import { rmSync, writeFileSync } from "node:fs";
import { build } from "esbuild";
import { bundleOptions } from "../src/scaffold/bundle-options.js";
import { licensesOf } from "./licenses.js";

const outdir = process.argv[2] ?? "dist";
const isPackage = outdir === "dist";
if (isPackage) rmSync(outdir, { recursive: true, force: true });

const { metafile } = await build({
  ...bundleOptions("package"),
  entryPoints: {
    clusterjob: "src/cli/main.ts",
    "kubectl-complete": "src/cli/kubectl-complete.ts",
    kit: "src/kit/index.ts",
    testing: "src/testing/index.ts",
  },
  outdir,
  // Each command loads only its own chunks, which keeps start-up time and memory low.
  splitting: true,
  chunkNames: "chunks/[name]-[hash]",
  // As a chunk, a CommonJS package has only a default export. This one is loaded with import(), so take its ES build.
  alias: { "@peculiar/x509": "@peculiar/x509/build/x509.es.js" },
  // Set CLUSTERJOB_READABLE_BUILD to keep function names, as for a profile.
  minify: !process.env.CLUSTERJOB_READABLE_BUILD,
  loader: { ".yaml": "text", ".tmpl": "text", ".bash": "text", ".zsh": "text", ".fish": "text" },
  metafile: true,
});

writeFileSync(`${outdir}/THIRD-PARTY-LICENSES.txt`, licensesOf(Object.keys(metafile.inputs)));

if (isPackage) {
  const tsc = ["node_modules/typescript/bin/tsc", "--project", "scripts/tsconfig.types.json"];
  execFileSync(process.execPath, tsc, { stdio: "inherit" });
}
