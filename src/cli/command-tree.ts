import type { Command } from "commander";
import ownPackage from "../../package.json" with { type: "json" };
import { addOperatorCommands } from "../kit/commands/operator-commands.js";
import { createProgram, examples } from "../kit/commands/program.js";
import { addCompletionCommand } from "./completion/command.js";
import { addConvertCommand } from "./convert/command.js";
import { addDeleteCommand } from "./delete/command.js";
import { addKitCommand } from "./kit/command.js";
import { addLogsCommand } from "./logs/command.js";
import { addPlanCommand } from "./plan/command.js";
import { addReportCommand } from "./report/command.js";
import { addRerunCommand } from "./rerun/command.js";
import { addRunCommand } from "./run/command.js";
import { addSandboxCommand } from "./sandbox/command.js";
import { addDemoCommand } from "./sandbox/demo-command.js";
import { addStatusCommand } from "./status/command.js";
import { addSteeringCommands } from "./steer/command.js";
import { addSkipCommand } from "./steer/skip-command.js";
import { addTriggerCommand } from "./steer/trigger-command.js";

/** Every command. This file and the commands' files import only what --help needs. Actions load the rest. */
export function createCommandTree(): Command {
  const program = createProgram(ownPackage);

  program.commandsGroup("Run a task:");
  addRunCommand(program);
  addPlanCommand(program);
  addRerunCommand(program);
  addTriggerCommand(program);

  program.commandsGroup("Look at runs:");
  addStatusCommand(program);
  addLogsCommand(program);
  addReportCommand(program);

  program.commandsGroup("Steer a run:");
  addSteeringCommands(program);
  addSkipCommand(program);
  addDeleteCommand(program);

  program.commandsGroup("Try it without a cluster:");
  addDemoCommand(program);
  addSandboxCommand(program);

  program.commandsGroup("The operator:");
  addOperatorCommands(program, async () => (await import("../operator.js")).operator);
  program.hook("preAction", async (_, command) => {
    // V8's optimizing compiler costs this controller over 10 MiB, and about as much CPU time as it saves.
    if (command.name() === "controller") (await import("node:v8")).setFlagsFromString("--no-opt");
  });

  program.commandsGroup("Other commands:");
  addConvertCommand(program);
  addKitCommand(program);
  addCompletionCommand(program);
  program.helpCommand(true);

  // Without their arguments, the names leave room for descriptions. Set last, so that subcommands do not inherit it.
  program.configureHelp({ ...program.configureHelp(), subcommandTerm: (command) => command.name() });

  return program.addHelpText(
    "after",
    examples(
      program,
      "demo",
      "run --standalone --host -- uptime",
      "run --host --diff --shell 'uname -r; containerd --version'",
      "run --help",
    ),
  );
}
