import type { Command } from "commander";

export function addDeleteCommand(_program: Command): void {}
