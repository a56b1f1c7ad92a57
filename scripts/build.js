// Builds the program, the libraries and their types into dist/, or all but the types into the folder given.
import { execFileSync } from "node:child_process";
import { rmSync, writeFileSync } from "node:fs";
import { build } from "esbuild";
import { licensesOf } from "./licenses.js";

const outdir = process.argv[2] ?? "dist";
const isPackage = outdir === "dist";
if (isPackage) rmSync(outdir, { recursive: true, force: true });

const { metafile } = await build({
  entryPoints: { clusterjob: "src/cli/main.ts", kit: "src/kit/index.ts", testing: "src/testing/index.ts" },
  outdir,
  bundle: true,
  // Each command loads only its own chunks, which keeps start-up time and memory low.
  splitting: true,
  chunkNames: "chunks/[name]-[hash]",
  // Set it to get function names in a profile.
  minify: !process.env.CLUSTERJOB_READABLE_BUILD,
  loader: { ".yaml": "text", ".tmpl": "text" },
  alias: { "node-fetch": "./scripts/no-fetch.js" },
  format: "esm",
  platform: "node",
  target: "node20.19",
  // Bundled CommonJS dependencies call require() for Node's own modules.
  banner: {
    js: 'import{createRequire as __createRequire}from"node:module";const require=__createRequire(import.meta.url);',
  },
  metafile: true,
  logLevel: "warning",
});

writeFileSync(`${outdir}/THIRD-PARTY-LICENSES.txt`, licensesOf(Object.keys(metafile.inputs)));

if (isPackage) {
  const tsc = ["node_modules/typescript/bin/tsc", "--project", "scripts/tsconfig.types.json"];
  execFileSync(process.execPath, tsc, { stdio: "inherit" });
}
