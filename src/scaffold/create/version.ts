import { UserError } from "../../kit/core/errors.js";
import { type Change, fill, readText } from "../files.js";
import conversions from "../templates/version/conversions.ts.tmpl";
import test from "../templates/version/version.test.ts.tmpl";
import type { KindSource } from "./kind-source.js";
import { addToList } from "./shared-files.js";

// These options belong to the kind, not to one version of it.
const NOT_COPIED = /^\s*(group|version|kind|plural|singular|shortNames|categories|scope)\b/;
// Everything up to the end of the last import.
const IMPORTS = /.*^(?:import\b[^\n]*|\})\s*from\s*["'][^\n]*\n/ms;

/** A new version starts as a copy of the stored one, so its conversions are right whatever the schema has become. */
export function addVersion(
  folder: string,
  stored: KindSource,
  { kind, version, namespaced = stored.namespaced }: { kind: string; version: string; namespaced?: boolean },
): Change[] {
  const { id, constant } = stored;
  const path = `src/api/${id}/${version}`;
  if (version === stored.version || readText(folder, `${path}.ts`) !== undefined) {
    throw new UserError(`${kind} ${version} already exists in src/api/${id}. Choose another --version or --kind.`);
  }
  if (namespaced !== stored.namespaced) {
    throw new UserError(`All versions of ${kind} have the same scope. Leave out --namespaced.`);
  }
  const values = { constant, version, stored: stored.version };
  const created = { [`${path}.ts`]: copyOf(stored, version), [`${path}.test.ts`]: fill(test, values) };
  const line = `export { ${constant} as "${id}/${version}" } from "./api/${id}/${version}.js";`;
  const note = `${version} is a copy of ${stored.version}, which stays the stored version. Change ${path}.ts.`;
  return [{ created, notes: [note] }, addToList(folder, "versions", line)];
}

function copyOf({ constant, version: stored, before, options, after }: KindSource, version: string): string {
  return [
    before
      .replace(/\bdefineResource\b/g, "defineVersion")
      .replace(IMPORTS, `$&import { ${constant} as ${stored} } from "./resource.js";\n`),
    `export const ${constant} = defineVersion(${stored}, {\n`,
    `  version: "${version}",\n`,
    // Before the copied options, since the last of those may lack its comma.
    fill(conversions, { stored }),
    ...options.filter((option) => !NOT_COPIED.test(option)),
    "});",
    after,
  ].join("");
}
