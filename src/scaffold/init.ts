import { basename } from "node:path";
import ownPackage from "../../package.json" with { type: "json" };
import { applyChange, type Change, fill } from "./files.js";
import { checkDomain, checkOperatorName } from "./names.js";
import { packOwnPackage } from "./own-package.js";
import biome from "./templates/project/biome.json.tmpl";
import controllers from "./templates/project/controllers.ts.tmpl";
import dockerfile from "./templates/project/Dockerfile.tmpl";
import main from "./templates/project/main.ts.tmpl";
import operator from "./templates/project/operator.ts.tmpl";
import packageJson from "./templates/project/package.json.tmpl";
import readme from "./templates/project/README.md.tmpl";
import tsconfig from "./templates/project/tsconfig.json.tmpl";
import vitestConfig from "./templates/project/vitest.config.ts.tmpl";

export interface ProjectOptions {
  domain: string;
  /** Default: the folder's name. */
  name?: string;
}

/** Writes an operator with no kinds yet into the folder. */
export async function initProject(folder: string, options: ProjectOptions): Promise<Change> {
  const { domain, name = basename(folder) } = options;
  checkDomain(domain);
  checkOperatorName(name);
  const { path, archive } = await packOwnPackage();
  // The project gets the tools that the kit itself is tested with.
  const {
    "@biomejs/biome": biomeJs,
    "@types/node": nodeTypes,
    esbuild,
    typescript,
    vitest,
  } = ownPackage.devDependencies;
  const versions = { node: ownPackage.engines.node, biomeJs, nodeTypes, esbuild, typescript, vitest };
  const created = {
    "package.json": fill(packageJson, { name, domain, archive: path, ...versions }),
    "README.md": fill(readme, { name }),
    "biome.json": biome,
    "tsconfig.json": tsconfig,
    "vitest.config.ts": vitestConfig,
    Dockerfile: dockerfile,
    ".dockerignore": "*\n!package-lock.json\n!package.json\n!src\n!tsconfig.json\n!vendor\n",
    ".gitignore": "/dist/\n/node_modules/\n",
    "src/main.ts": main,
    "src/operator.ts": fill(operator, { name }),
    "src/controllers.ts": controllers,
    [path]: archive,
  };
  return applyChange(folder, { created });
}
