import { createRequire } from "node:module";
import { join } from "node:path";
import { UserError } from "../kit/core/errors.js";
import { bundleOptions } from "./bundle-options.js";
import { readPackageJson } from "./package-json.js";

/** Bundles the project into dist/main.js with the project's own esbuild, which prints any errors. */
export async function buildProject(folder: string): Promise<void> {
  const { esbuild: added = {} } = readPackageJson(folder).clusterjob;
  const options = bundleOptions("operator");
  await esbuildOf(folder)
    .build({
      ...options,
      absWorkingDir: folder,
      entryPoints: ["src/main.ts"],
      outfile: "dist/main.js",
      ...added,
      banner: { js: options.banner.js + (added.banner?.js ?? "") },
      define: { ...options.define, ...added.define },
    })
    .catch(() => {
      throw new UserError("The build failed.");
    });
}

function esbuildOf(folder: string): typeof import("esbuild") {
  try {
    return createRequire(join(folder, "package.json"))("esbuild");
  } catch (cause) {
    throw new UserError("Cannot load the project's esbuild. Run `npm install`.", { cause });
  }
}
