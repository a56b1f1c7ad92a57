import type { Command } from "commander";
import { UserError } from "../core/errors.js";

/** A hook for the commands that install and remove the operator, whose namespace is fixed. */
export function refuseNamespace(command: Command): void {
  if (command.optsWithGlobals().namespace === undefined) return;
  throw new UserError(
    `\`${command.name()}\` takes no --namespace: the operator serves all namespaces, from one of its own.\n` +
      "Leave the flag out.",
  );
}
