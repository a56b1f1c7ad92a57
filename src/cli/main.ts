#!/usr/bin/env node
import manifest from "../../package.json" with { type: "json" };
import { addOperatorCommands } from "../kit/commands/operator-commands.js";
import { createProgram, examples, runProgram } from "../kit/commands/program.js";
import { addDemoCommand } from "./commands/demo.js";
import { addKitCommand } from "./commands/kit.js";
import { addLogsCommand } from "./commands/logs.js";
import { addPlanCommand } from "./commands/plan.js";
import { addRunCommand } from "./commands/run.js";
import { addSandboxCommand } from "./commands/sandbox.js";
import { addStatusCommand } from "./commands/status.js";
import { addSteeringCommands } from "./commands/steer.js";
import { addTriggerCommand } from "./commands/trigger.js";

// This file and the commands' files import only what --help needs. Actions load the rest.
const program = createProgram(manifest);
program.addHelpText("after", examples(program, "demo", "run --image busybox:1.36 --host -- df -h /", "run --help"));
addRunCommand(program);
addStatusCommand(program);
addPlanCommand(program);
addLogsCommand(program);
addSteeringCommands(program);
addTriggerCommand(program);
addDemoCommand(program);
addSandboxCommand(program);
addOperatorCommands(program, async () => (await import("../controllers/operator.js")).operator);
addKitCommand(program);
await runProgram(program);
