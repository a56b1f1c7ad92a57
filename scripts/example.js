// Runs one of examples/operators/ from source: npm run example -- <name> <command…>
import { mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { build, stop } from "esbuild";
import { bundleOptions } from "../src/scaffold/bundle-options.js";

const root = fileURLToPath(new URL("..", import.meta.url));
const names = readdirSync(join(root, "examples/operators"), { withFileTypes: true })
  .filter((entry) => entry.isDirectory())
  .map((entry) => entry.name);
const [name, ...args] = process.argv.slice(2);
if (!names.includes(name)) {
  console.error(
    `error: ${name ? `There is no example "${name}"` : "No example is named"}. Choose from ${names.join(", ")}.`,
  );
  console.error("Usage: npm run example -- <name> <command>");
  process.exit(2);
}

const options = bundleOptions("operator");
const { outputFiles } = await build({
  ...options,
  absWorkingDir: root,
  entryPoints: [`examples/operators/${name}/main.ts`],
  write: false,
  banner: { js: `${options.banner.js}process.emit("example:loaded");` },
  // esbuild has printed its errors.
}).catch(() => process.exit(2));
await stop();

const directory = mkdtempSync(join(tmpdir(), "clusterjob-example-"));
const bundle = join(directory, `${name}.mjs`);
writeFileSync(bundle, outputFiles[0].contents);
// Remove the bundle as soon as it has loaded. An exit handler would not run if the process is killed.
process.once("example:loaded", () => rmSync(directory, { recursive: true }));

// Run it in this process, so that the operator gets the signals and sets the exit code.
process.argv = [process.execPath, bundle, ...args];
await import(pathToFileURL(bundle).href);
