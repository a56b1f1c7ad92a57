import type { JobSpec } from "../../api/fields/template-parts.js";
import { sanitizeLine } from "../../kit/commands/sanitize.js";

export function warn(message: string): void {
  console.error(`warning: ${sanitizeLine(message)}`);
}

/** A Job that was written for a whole cluster often counts its pods, and here that count applies to each node. */
export function warnOfSeveralPods({ completions, parallelism }: JobSpec): void {
  const pods = completions ?? parallelism ?? 1;
  if (pods <= 1) return;
  const field = completions === undefined ? "parallelism" : "completions";
  warn(
    `${field} is ${pods}, so the task runs in ${pods} pods on every node. For one, remove completions and parallelism.`,
  );
}
