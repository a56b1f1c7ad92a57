import { fstatSync } from "node:fs";
import { basename, posix } from "node:path";
import { UserError } from "../../kit/index.js";
import { interpreterOf, type Script } from "../task/script-step.js";
import { warn } from "../view/warnings.js";
import { namingFile, readText } from "./file/read-object.js";
import { DEFAULT_IMAGE, type RunFlags } from "./run-flags.js";

const isStandardInput = (path: string | undefined): boolean => path === "-" || path === "/dev/stdin";

/** ssh users expect standard input to reach the task. Only a file gets a warning, since checking a pipe would consume it. */
export function checkStandardInput({ filename = [], script }: RunFlags): void {
  const readers = [filename[0], script].filter(isStandardInput).length;
  if (readers > 1) throw new UserError("-f and --script cannot both read standard input. Give one of them a file.");
  const input = fstatSync(0);
  if (readers === 0 && input.isFile() && input.size > 0) {
    warn("The file on standard input does not reach the nodes. Use --script - to run it, or --copy to put it there.");
  }
}

/** Without a byte order mark, and with Linux's line ends. */
export function readScript(path: string): Promise<Script> {
  return namingFile(path, async () => {
    const saved = await readText(path);
    // Where lines end with LF, a CR on its own is part of the script.
    const text = saved.replace(saved.includes("\n") ? /(?<!\r)\r+(\n|$)/g : /\r/g, "\n");
    if (!text.trim()) throw new UserError("it is empty, so every node would succeed. Give --script a script.");
    return { name: isStandardInput(path) ? "script" : basename(path), text: text.endsWith("\n") ? text : `${text}\n` };
  });
}

/** The default image has little more than sh and awk. */
export function warnOfInterpreter(script: Script, image: string | undefined): void {
  const line = interpreterOf(script).join(" ");
  if (image !== DEFAULT_IMAGE || line.split(/\s+/).some((word) => /^(a?sh|awk|sed)$/.test(posix.basename(word))))
    return;
  warn(`The script needs ${line}, which ${image} lacks. Add --host to use the node's, or --image.`);
}
