import { UserError } from "../../kit/core/errors.js";
import { readText } from "../files.js";

const DEFINITION = /^export const (\w+) = defineResource\(\{[ \t]*\n(.*?)^\}\);?[ \t]*$/ms;

/** A kind's resource.ts, which the user may have changed in any way that a formatter would lay out as usual. */
export interface KindSource {
  /** Its folder below src/api/. */
  id: string;
  /** The name under which it is exported. */
  constant: string;
  version: string;
  namespaced: boolean;
  /** The text before and after the definition. */
  before: string;
  after: string;
  /** The text of each option of `defineResource`, and of each comment between them, with its indent and line end. */
  options: string[];
}

export function idOf({ group, kind }: { group: string; kind: string }): string {
  return `${group}/${kind.toLowerCase()}`;
}

/** Undefined if the project has no kind of exactly this name. */
export function readKind(folder: string, name: { group: string; kind: string }): KindSource | undefined {
  const id = idOf(name);
  const path = `src/api/${id}/resource.ts`;
  const text = readText(folder, path);
  if (text === undefined) return undefined;
  const match = DEFINITION.exec(text);
  const [whole = "", constant = "", body = ""] = match ?? [];
  const indent = /^[ \t]*(?=\S)/m.exec(body)?.[0] ?? "";
  const options = body.split(new RegExp(`^(?=${indent}[\\w/.])`, "m"));
  const literal = (key: string) => new RegExp(`^${indent}${key}: *["'](\\w+)["']`, "m").exec(body)?.[1];
  const [kind, version] = [literal("kind"), literal("version")];
  if (!match || !kind || !version) {
    throw new UserError(
      `Cannot find the kind in ${path}. It needs a line \`export const … = defineResource({\`, and below it ` +
        "`kind` and `version` as plain strings, each on a line of its own.",
    );
  }
  if (kind !== name.kind) return undefined;
  const [before, after] = [text.slice(0, match.index), text.slice(match.index + whole.length)];
  return { id, constant, version, namespaced: literal("scope") !== "Cluster", before, after, options };
}
