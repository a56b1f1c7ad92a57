import { existsSync, lstatSync, mkdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { messageOf, UserError } from "../kit/core/errors.js";
import { decodeText } from "../kit/core/text.js";

/** What a command does to a project. Paths are relative to the project's folder. */
export interface Change {
  /** The contents of files that must not exist yet. */
  created?: Record<string, string | Uint8Array>;
  /** The new text of files that exist. */
  edited?: Record<string, string>;
  /** What to tell the user. */
  notes?: string[];
}

/** Puts a value in place of each `{{name}}`. */
export function fill(template: string, values: Record<string, string>): string {
  return template.replace(/{{(\w+)}}/g, (placeholder, name) => values[name] ?? placeholder);
}

/** A file's text with Unix line ends, or undefined if there is no such file. */
export function readText(folder: string, path: string): string | undefined {
  const file = join(folder, path);
  try {
    return existsSync(file) ? decodeText(readFileSync(file)).replaceAll("\r\n", "\n") : undefined;
  } catch (error) {
    throw new UserError(`Cannot read ${path}: ${messageOf(error)}`);
  }
}

/** Makes all of the changes or none, and returns them as one. A new file never replaces another. */
export function applyChange(folder: string, ...parts: Change[]): Required<Change> {
  const change: Required<Change> = {
    created: Object.assign({}, ...parts.map(({ created }) => created)),
    edited: Object.assign({}, ...parts.map(({ edited }) => edited)),
    notes: parts.flatMap(({ notes = [] }) => notes),
  };
  const obstacles = new Set(Object.keys(change.created).flatMap((path) => obstacleTo(folder, path) ?? []));
  if (obstacles.size > 0) {
    throw new UserError(`In the way: ${[...obstacles].join(", ")}. Nothing was written. Move them, and try again.`);
  }
  const newPaths: string[] = [];
  const originals = new Map<string, Buffer>();
  try {
    for (const [path, content] of Object.entries(change.created)) {
      const file = join(folder, path);
      const firstNewFolder = mkdirSync(dirname(file), { recursive: true });
      if (firstNewFolder) newPaths.push(firstNewFolder);
      writeFileSync(file, content, { flag: "wx" });
      newPaths.push(file);
    }
    for (const [path, text] of Object.entries(change.edited)) {
      const file = join(folder, path);
      const original = readFileSync(file);
      // Writing it back would lose the characters that could not be read.
      if (text.includes("\ufffd")) throw new Error(`${path} is not valid UTF-8.`);
      originals.set(file, original);
      writeFileSync(file, original.includes("\r\n") ? text.replaceAll("\n", "\r\n") : text);
    }
  } catch (error) {
    for (const path of newPaths) rmSync(path, { recursive: true, force: true });
    for (const [file, original] of originals) if (!original.equals(readFileSync(file))) writeFileSync(file, original);
    throw new UserError(`${messageOf(error)}\nNothing was written. Put that right, and try again.`);
  }
  return change;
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
