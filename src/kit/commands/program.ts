import { Command, CommanderError } from "commander";
import { ApiError, ConnectionError, messageOf, UserError } from "../core/errors.js";
import type { Operator } from "../runtime/definitions/operator.js";
import { OutputClosed } from "./interruption.js";
import { sanitizeForTerminal } from "./sanitize.js";

/** Loads the operator only when a command runs, which keeps `--help` fast. */
export type LoadOperator = () => Promise<Operator>;

/** A command line with kubectl's connection flags, which work before or after any command. */
export function createProgram(about: { name: string; version: string; description: string }): Command {
  return new Command(about.name)
    .description(about.description)
    .version(about.version)
    .option("--kubeconfig <file>", "the kubeconfig to use (default: $KUBECONFIG, then ~/.kube/config)")
    .option("--context <name>", "the kubeconfig context to use")
    .option("-n, --namespace <name>", "the namespace to work in (default: the context's)")
    .configureHelp({ showGlobalOptions: true })
    .showHelpAfterError("Add --help for usage.")
    .hook("preAction", (_, command) => refuseFlagsAsValues(command))
    .exitOverride();
}

/** In `--context $UNSET --dry-run`, the first flag takes the second as its value. Refuse that, as it can do harm. */
function refuseFlagsAsValues(command: Command): void {
  const values = Object.values(command.optsWithGlobals()).flat();
  // A value that was typed after "=" is no word of its own.
  const swallowed = values.find((value) => process.argv.includes(value) && /^(--|-[a-z])/i.test(value));
  if (swallowed) throw new UserError(`The flag before ${swallowed} has no value. Give it one.`);
}

/** Runs the command that the process's arguments name. An error is printed without a stack and sets exit code 2. */
export async function runProgram(program: Command, prepare?: () => Promise<void>): Promise<void> {
  for (const stream of [process.stdout, process.stderr]) {
    stream.on("error", (error: NodeJS.ErrnoException) => {
      // A closed pipe or terminal must not cut a clean-up short.
      if (error.code !== "EPIPE" && error.code !== "EIO") process.exitCode = 2;
    });
  }
  try {
    await prepare?.();
    await program.parseAsync();
  } catch (error) {
    if (error instanceof OutputClosed) return;
    if (!(error instanceof CommanderError))
      console.error(`error: ${sanitizeForTerminal(explain(error, program.name()))}`);
    process.exitCode = error instanceof CommanderError && error.exitCode === 0 ? 0 : 2;
  }
}

/** The "Examples" section of a command's help. The program's name is put before each line. */
export function examples(program: Command, ...lines: string[]): string {
  return `\nExamples:\n${lines.map((line) => `  ${program.name()} ${line}`).join("\n")}`;
}

/** The error's message and, on a second line, what the user can do about it. */
function explain(error: unknown, programName: string): string {
  if (error instanceof UserError) return error.message;
  const cause = messageOf(error)
    .trim()
    .replace(/\s*\n\s*/g, " ");
  const nextStep = nextStepAfter(error, programName);
  return nextStep ? `${cause}\n${nextStep}` : cause;
}

function nextStepAfter(error: unknown, programName: string): string | undefined {
  if (error instanceof ConnectionError) {
    return "Check that the cluster is running, or choose another with --kubeconfig or --context.";
  }
  if (!(error instanceof ApiError)) return undefined;
  if (error.code === 401) return "The cluster refused the credentials. Log in again, or choose another --context.";
  if (error.code === 403) {
    return `Use a --context with these rights. \`${programName} install\`, run by an administrator, grants the controller's.`;
  }
  if (error.code === 404) return `If the CRDs are not installed, run \`${programName} install --crds-only\`.`;
  if (error.code === 429 || error.code >= 500) return "The API server is busy or unhealthy. Try again.";
  return undefined;
}
