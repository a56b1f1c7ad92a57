import type { Command } from "commander";
import type { LoadOperator } from "./program.js";

/**
 * Gives a command `--no-<name>` for each of the operator's features, once that command is chosen.
 * The returned function tells which features the flags left out.
 */
export function addFeatureFlags(command: Command, loadOperator: LoadOperator): () => string[] {
  const without: string[] = [];
  command.parent?.hook("preSubcommand", async (_, chosen) => {
    if (chosen !== command) return;
    const { featuresOf } = await import("../install/objects.js");
    for (const { name, description } of featuresOf(await loadOperator())) {
      command.option(`--no-${name}`, `do without ${description}`).on(`option:no-${name}`, () => without.push(name));
    }
  });
  return () => without;
}
