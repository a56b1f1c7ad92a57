import { PAYLOAD_FOLDER, type Payload } from "./payload.js";
import { addStep, type Container, subjectLine } from "./steps.js";

export interface Script {
  /** Of its file, for people to read. */
  name: string;
  text: string;
}

/** The payload's volume is out of sight after nsenter, but an open file is not. Standard input stays the task's own. */
export const SCRIPT_PATH = "/dev/fd/7";

/** As on Linux, all that follows the interpreter on the #! line is one argument. */
export function interpreterOf({ text }: Script): string[] {
  const [line = ""] = text.trimStart().split("\n", 1);
  const [, program = "sh", argument] = /^#!\s*(\S+)\s*(.*)$/s.exec(line.trimEnd()) ?? [];
  return argument ? [program, argument] : [program];
}

/** Lets the container's command read the script at SCRIPT_PATH. */
export function addScriptStep(container: Container, payload: Payload, { name, text }: Script): void {
  payload.set("script", Buffer.from(text));
  addStep(container, "script", `${subjectLine([name])}\nexec "$@" 7<${PAYLOAD_FOLDER}/script`);
}
