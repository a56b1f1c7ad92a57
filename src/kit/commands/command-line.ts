import type { Operator } from "../runtime/operator.js";
import { addOperatorCommands } from "./operator-commands.js";
import { createProgram, runProgram } from "./program.js";

/** An operator's entry point: runs `manifests`, `install`, `uninstall` or `controller`, as the process's arguments say. */
export function runCommandLine(operator: Operator): Promise<void> {
  const { name, version, resources } = operator;
  const kinds = resources.map(({ kind }) => kind).join(", ");
  const program = createProgram({ name, version, description: `A Kubernetes operator${kinds && ` for ${kinds}`}` });
  addOperatorCommands(program, async () => operator);
  return runProgram(program);
}
