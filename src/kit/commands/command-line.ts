import type { Command } from "commander";
import type { Operator } from "../runtime/definitions/operator.js";
import { addMigrateCommand } from "./migrate.js";
import { addOperatorCommands } from "./operator-commands.js";
import { addLateFlags } from "./operator-flags.js";
import { createProgram, runProgram } from "./program.js";

/**
 * An operator's entry point: runs `manifests`, `install`, `uninstall` or `controller`, as the process's arguments say.
 * An operator with several versions also has `migrate`. The fields of its config schemas become flags. It does not
 * reject: an error is printed, and sets the exit code to 2.
 *
 * @example
 * const controller = defineController({ for: ConfigMap, async reconcile() {} });
 * await runCommandLine(defineOperator({ name: "greetings", controllers: [controller] }));
 */
export function runCommandLine(operator: Operator): Promise<void> {
  const program = programFor(operator);
  return runProgram(program, async () => {
    // For every command, so that a setting that clashes with a flag of any of them shows at once.
    for (const command of program.commands) await addLateFlags(command);
  });
}

function programFor(operator: Operator): Command {
  const { name, version, resources, versions = [] } = operator;
  const kinds = resources.map(({ kind }) => kind).join(", ");
  const program = createProgram({ name, version, description: `A Kubernetes operator${kinds && ` for ${kinds}`}` });
  addOperatorCommands(program, async () => operator);
  if (versions.length > 0) addMigrateCommand(program, operator);
  return program;
}
