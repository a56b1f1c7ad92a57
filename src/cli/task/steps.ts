// A step is a shell script that stands before the task's command, and runs it as "$@". Steps run in the container, also
// under --host, where they can reach the pod's volumes.
import type { PodSpec } from "../../api/fields/template-parts.js";
import { UserError } from "../../kit/index.js";

export type Container = PodSpec["containers"][number];

/** Outermost first. Each is named after the flag that adds it. */
const STEP_NAMES = ["fetch", "copy", "script"] as const;

export type StepName = (typeof STEP_NAMES)[number];

const STEP_WORDS = 4;
const PREFIX = "clusterjob-";

/**
 * Doubles each $ that the kubelet would otherwise act on. It expands $(NAME), turns $$ into $, and corrupts a non-ASCII
 * character that follows a single $.
 */
export const escapeDollars = (text: string): string => text.replace(/\$(?=[$(]|\P{ASCII})/gu, () => "$$");

/** What the kubelet makes of text that `escapeDollars` wrote. */
export const unescapeDollars = (text: string): string => text.replaceAll("$$", "$");

/** Adds `script` as a step, in its place among those that the container has. */
export function addStep(container: Container, name: StepName, script: string): void {
  if (!container.command?.length) {
    throw new UserError(`--${name} cannot wrap the image's own command. Name the command in the file, or after --`);
  }
  const further = STEP_NAMES.slice(0, STEP_NAMES.indexOf(name));
  const outside = stepNamesOf(container).filter((other) => further.some((known) => known === other)).length;
  const step = ["sh", "-c", escapeDollars(script), PREFIX + name];
  container.command = container.command.toSpliced(outside * STEP_WORDS, 0, ...step);
}

export function stepNamesOf(container: Container | undefined): string[] {
  return splitSteps(container?.command).steps.map(({ name }) => name);
}

/** A first line for a step's script, which says what it is about: the script's name, or where copies go. */
export const subjectLine = (names: string[]): string => `# ${names.map((name) => JSON.stringify(name)).join(", ")}`;

/** What `subjectLine` was given, in quotes. */
export function subjectOf(container: Container, name: StepName): string | undefined {
  const [, , script = ""] = splitSteps(container.command).steps.find((step) => step.name === name)?.words ?? [];
  return /^# ([^\n]*)/.exec(unescapeDollars(script))?.[1];
}

/** Separates a command's steps, outermost first, from what they run. */
export function splitSteps(command: string[] = []): { steps: { name: string; words: string[] }[]; inner: string[] } {
  const [shell, option, , label] = command;
  if (shell !== "sh" || option !== "-c" || !label?.startsWith(PREFIX)) return { steps: [], inner: command };
  const { steps, inner } = splitSteps(command.slice(STEP_WORDS));
  return { steps: [{ name: label.slice(PREFIX.length), words: command.slice(0, STEP_WORDS) }, ...steps], inner };
}
