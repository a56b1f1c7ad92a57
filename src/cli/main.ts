#!/usr/bin/env node
import manifest from "../../package.json" with { type: "json" };
import { addOperatorCommands } from "../kit/commands/operator-commands.js";
import { createProgram, examples, runProgram } from "../kit/commands/program.js";
import { addConvertCommand } from "./convert/command.js";
import { addKitCommand } from "./kit/command.js";
import { addLogsCommand } from "./logs/command.js";
import { addPlanCommand } from "./plan/command.js";
import { addReportCommand } from "./report/command.js";
import { addRunCommand } from "./run/command.js";
import { addSandboxCommand } from "./sandbox/command.js";
import { addDemoCommand } from "./sandbox/demo-command.js";
import { addStatusCommand } from "./status/command.js";
import { addSteeringCommands } from "./steer/command.js";
import { addSkipCommand } from "./steer/skip-command.js";
import { addTriggerCommand } from "./steer/trigger-command.js";

// This file and the commands' files import only what --help needs. Actions load the rest.
const program = createProgram(manifest);
program.addHelpText("after", examples(program, "demo", "run --image busybox:1.36 --host -- df -h /", "run --help"));
addRunCommand(program);
addStatusCommand(program);
addPlanCommand(program);
addLogsCommand(program);
addReportCommand(program);
addSteeringCommands(program);
addSkipCommand(program);
addTriggerCommand(program);
addConvertCommand(program);
addDemoCommand(program);
addSandboxCommand(program);
addOperatorCommands(program, async () => (await import("../operator.js")).operator);
addKitCommand(program);
await runProgram(program);
