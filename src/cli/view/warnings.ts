import { sanitizeForTerminal, sanitizeLine } from "../../kit/commands/sanitize.js";
import { messageOf } from "../../kit/index.js";

export function warn(message: string): void {
  console.error(`warning: ${sanitizeLine(message)}`);
}

/** For an error after which the command goes on. */
export function reportError(error: unknown): void {
  console.error(`error: ${sanitizeForTerminal(messageOf(error))}`);
}
