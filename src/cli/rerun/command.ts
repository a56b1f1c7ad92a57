import type { Command } from "commander";

export function addRerunCommand(_program: Command): void {}
