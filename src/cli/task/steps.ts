// A step is a shell script that stands before the task's command, and runs it as "$@". Steps run in the container, also
// under --host, where they can reach the pod's volumes.
import type { PodSpec } from "../../api/fields/template-parts.js";
import { UserError } from "../../kit/index.js";

export type Container = PodSpec["containers"][number];

/** Each is named after the flag that adds it. */
export type StepName = "script" | "copy" | "fetch";

const STEP_WORDS = 4;
const PREFIX = "clusterjob-";

/**
 * Doubles each $ that the kubelet would otherwise act on. It expands $(NAME), turns $$ into $, and corrupts a non-ASCII
 * character that follows a single $.
 */
export const escapeDollars = (text: string): string => text.replace(/\$(?=[$(]|\P{ASCII})/gu, () => "$$");

/** Makes `script` the container's outermost step. */
export function addStep(container: Container, name: StepName, script: string): void {
  if (!container.command?.length) {
    throw new UserError(`--${name} cannot wrap the image's own command. Name the command in the file, or after --`);
  }
  container.command = ["sh", "-c", escapeDollars(script), PREFIX + name, ...container.command];
}

/** Separates a command's steps, outermost first, from what they run. */
export function splitSteps(command: string[] = []): { steps: { name: string; words: string[] }[]; inner: string[] } {
  const [shell, option, , label] = command;
  if (shell !== "sh" || option !== "-c" || !label?.startsWith(PREFIX)) return { steps: [], inner: command };
  const { steps, inner } = splitSteps(command.slice(STEP_WORDS));
  return { steps: [{ name: label.slice(PREFIX.length), words: command.slice(0, STEP_WORDS) }, ...steps], inner };
}
