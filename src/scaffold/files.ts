import { lstatSync, mkdirSync, rmSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { messageOf, UserError } from "../kit/core/errors.js";

/** Contents by path, relative to the project's folder. */
export type Files = Record<string, string | Uint8Array>;

/** Puts a value in place of each `{{name}}`. */
export function fill(template: string, values: Record<string, string>): string {
  return template.replace(/{{(\w+)}}/g, (placeholder, name) => values[name] ?? placeholder);
}

/** Writes all of the files and then calls `finish`, or leaves nothing behind. It never overwrites. */
export function createFiles(folder: string, files: Files, finish?: () => void): void {
  const obstacles = new Set(Object.keys(files).flatMap((path) => obstacleTo(folder, path) ?? []));
  if (obstacles.size > 0) {
    throw new UserError(`In the way: ${[...obstacles].join(", ")}. Nothing was written. Move them, and try again.`);
  }
  const created: string[] = [];
  try {
    for (const [path, content] of Object.entries(files)) {
      const file = join(folder, path);
      const firstNewFolder = mkdirSync(dirname(file), { recursive: true });
      if (firstNewFolder) created.push(firstNewFolder);
      writeFileSync(file, content, { flag: "wx" });
      created.push(file);
    }
    finish?.();
  } catch (error) {
    for (const path of created) rmSync(path, { recursive: true, force: true });
    throw new UserError(`${messageOf(error)}\nNothing was written. Put that right, and try again.`);
  }
}

/** What prevents creating `path`: something that exists there already, or a parent that is not a folder. */
function obstacleTo(folder: string, path: string): string | undefined {
  let part = "";
  for (const name of path.split("/")) {
    part = part ? `${part}/${name}` : name;
    const place = join(folder, part);
    if (!lstatSync(place, { throwIfNoEntry: false })) return undefined;
    if (!statSync(place, { throwIfNoEntry: false })?.isDirectory()) return part;
  }
  return path;
}
