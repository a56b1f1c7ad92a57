#!/usr/bin/env node
import { runProgram } from "../kit/commands/program.js";
import { createCommandTree } from "./command-tree.js";

await runProgram(createCommandTree());
