import { existsSync } from "node:fs";
import { join } from "node:path";
import { UserError } from "../kit/core/errors.js";
import { applyChange, type Change, readText } from "./files.js";
import { packOwnPackage } from "./own-package.js";
import { readPackageJson } from "./package-json.js";

// What `kit init` once wrote. Its bundle cannot load a CommonJS package.
const OLD_BUILD =
  "esbuild src/main.ts --bundle --platform=node --format=esm --log-level=warning --outfile=dist/main.js";

/** Makes the project depend on the running copy of the kit. The old archive stays, since the lock file names it. */
export async function updateProject(folder: string): Promise<Change> {
  const packageJson = readPackageJson(folder);
  const { dependencies, scripts } = packageJson;
  const old = /^file:(?:\.\/)?(vendor\/.+)/.exec(String(dependencies?.clusterjob))?.[1];
  if (!dependencies || !old) {
    throw new UserError('In package.json, the dependency "clusterjob" is not a file in vendor/. Update it with npm.');
  }
  const { path, archive } = await packOwnPackage();
  const created = existsSync(join(folder, path)) ? {} : { [path]: archive };
  if (path === old) return applyChange(folder, { created, notes: ["The project already depends on this kit."] });

  dependencies.clusterjob = `file:${path}`;
  if (scripts?.build === OLD_BUILD) scripts.build = "clusterjob kit build";
  const indent = /^[ \t]+/m.exec(readText(folder, "package.json") ?? "")?.[0];
  return applyChange(folder, {
    created,
    edited: { "package.json": `${JSON.stringify(packageJson, null, indent)}\n` },
    notes: [`Next, run \`npm install\`. Then you can delete ${old}.`],
  });
}
