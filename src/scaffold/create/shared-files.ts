// The files of a project that all of its kinds share. Each is made when it is first needed.
import { UserError } from "../../kit/core/errors.js";
import { type Change, fill, readText } from "../files.js";
import fixture from "../templates/project/cluster-fixture.ts.tmpl";
import listHeader from "../templates/project/list.ts.tmpl";

const OPERATOR = "src/operator.ts";
const FIXTURE = "src/cluster-fixture.ts";

/** An option of `defineOperator`, and the file in src/ whose exports are its value. */
type List = "controllers" | "versions" | "webhooks";

export function addClusterFixture(folder: string): Change {
  return readText(folder, FIXTURE) === undefined ? { created: { [FIXTURE]: fixture } } : {};
}

/** Appends an export to the list, and sees to it that the operator uses the list. */
export function addToList(folder: string, list: List, line: string): Change {
  const path = `src/${list}.ts`;
  const text = readText(folder, path);
  if (text === undefined) {
    if (list === "controllers") throw new UserError(`${path}, the list of controllers, is gone. Restore it.`);
    return { created: { [path]: `${fill(listHeader, { list })}${line}\n` }, ...useList(folder, list, true) };
  }
  // The line already exists if the user deleted the files that it names and is now creating them again.
  const isListed = text.split("\n").some((other) => other.trim() === line);
  const edited = isListed ? {} : { [path]: `${text.replace(/[^\n]$/, "$&\n")}${line}\n` };
  return { edited, ...(list === "controllers" ? {} : useList(folder, list, false)) };
}

/** Adds two lines to src/operator.ts if their places are plain to see, and otherwise asks the user to. */
function useList(folder: string, list: List, isNew: boolean): Change {
  const text = readText(folder, OPERATOR) ?? "";
  const code = text.replace(/^\s*\/\/.*/gm, "");
  const importLine = `import * as ${list} from "./${list}.js";`;
  const option = `${list}: Object.values(${list}),`;
  if (code.includes(`Object.values(${list})`)) return {};

  const lines = text.split("\n");
  const optionAt = lines.findIndex((line) => line.trim() === "controllers: Object.values(controllers),");
  // The project's linter wants imports in order.
  const importAt = lines.findLastIndex(
    (line) => /^import \* as (controllers|versions) from \S+$/.test(line.trimEnd()) && line < importLine,
  );
  if (!isNew || optionAt < 0 || importAt < 0 || new RegExp(`\\b${list}\\b`).test(code)) {
    const where = `Not in force yet. Add these lines to ${OPERATOR}, the second inside defineOperator({ … }):`;
    return { notes: [`${where}\n  ${importLine}\n  ${option}`] };
  }
  lines[optionAt] += `\n${lines[optionAt]?.match(/^\s*/)}${option}`;
  lines[importAt] += `\n${importLine}`;
  return { edited: { [OPERATOR]: lines.join("\n") } };
}
