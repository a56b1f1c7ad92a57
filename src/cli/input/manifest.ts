import { randomInt } from "node:crypto";
import { posix } from "node:path";
import type { Command } from "commander";
import { ClusterJob } from "../../api/cluster-job.js";
import { podSpecOf } from "../../api/fields/template-parts.js";
import { TASK_FLAGS_ANNOTATION } from "../../api/names.js";
import { sanitizeLine } from "../../kit/commands/sanitize.js";
import { serializeOne } from "../../kit/core/serialize.js";
import { apiVersionOf, UserError } from "../../kit/index.js";
import { runsOnHost } from "../task/host.js";
import { applyHealthFlags, applyRunFlags, applyTaskFlags } from "./apply-flags.js";
import { checkSpec } from "./check-spec.js";
import { type Draft, draftFromFile, runSpecFor } from "./manifest-file.js";
import { DEFAULT_IMAGE, type RunFlags } from "./run-flags.js";
import { recordFlags } from "./task-flags.js";
import { warn, warnOfSeveralPods } from "./warnings.js";

export type RunManifest = Draft & { metadata: { name: string } };

/** All that is created for one run. */
export interface RunInput {
  manifest: RunManifest;
}

// No vowels, so that a random suffix cannot spell a word.
const SUFFIX_LETTERS = "bcdfghjklmnpqrstvwxz2456789";
const NAME = /^(?=.{1,253}$)[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*$/;

/** Commander drops the `--`, so only the process's own arguments show where the command begins. */
function splitArguments({ args }: Command): { name?: string; words: string[] } {
  const dashes = process.argv.indexOf("--");
  const words = dashes < 0 ? [] : process.argv.slice(dashes + 1);
  const [name, ...extra] = args.slice(0, args.length - words.length);
  if (extra.length > 0)
    throw new UserError(`"${extra[0]}" is not expected after the name "${name}". Put the command after --`);
  return { name, words };
}

function prefixFor(program: string): string {
  const [word = "run"] = /[a-z0-9]{1,20}/.exec(posix.basename(program).toLowerCase()) ?? [];
  return `${word}-`;
}

function randomSuffix(): string {
  return Array.from({ length: 5 }, () => SUFFIX_LETTERS[randomInt(SUFFIX_LETTERS.length)]).join("");
}

async function draftFrom(
  { filename: [path, ...others] = [], image }: RunFlags,
  hasCommand: boolean,
  program?: Command,
  content?: Record<string, unknown>,
): Promise<Draft> {
  if (others.length > 0) throw new UserError("-f is given more than once. A run takes one file.");
  if (path !== undefined) return draftFromFile(path, program, content);
  if (image === undefined && !hasCommand) {
    throw new UserError("There is nothing to run. Give a command after --, --shell, --script or -f FILE.");
  }
  const container = { name: "task", image: process.env.CLUSTERJOB_IMAGE || DEFAULT_IMAGE };
  return { metadata: {}, spec: runSpecFor({ backoffLimit: 0, template: { spec: { containers: [container] } } }) };
}

/** The command that the flags and the words after -- stand for. It is empty if that of the file or image stays. */
function commandOf({ shell, filename, copy, fetch }: RunFlags, words: string[]): string[] {
  if (shell !== undefined) {
    if (!shell.trim()) throw new UserError("--shell is empty, so every node would succeed. Give it a command.");
    return ["sh", "-c", shell, ...(words.length > 0 ? ["sh", ...words] : [])];
  }
  return words.length === 0 && !filename && (copy || fetch) ? ["true"] : words;
}

/** Flags override the file, and these two change where the task runs in a way that is easy to miss. */
function warnOfOverrides(fromFile: Draft["spec"], flags: RunFlags, command: string[]): void {
  if (flags.selector && fromFile.nodeLabelSelector) {
    warn("--selector replaces the file's nodeLabelSelector, so it may select nodes that the file leaves out.");
  }
  if (command.length > 0 && !flags.host && runsOnHost(podSpecOf(fromFile))) {
    warn("The file's command runs on the host, but the one after -- runs in the container. Add --host for the host.");
  }
}

/** Builds a ClusterJob from the arguments that `addRunFlags` defines. It needs no cluster. */
export async function inputFrom(
  command: Command,
  defaultNamespace: string | undefined,
  fileContent?: Record<string, unknown>,
): Promise<RunInput> {
  const flags = command.optsWithGlobals<RunFlags & { namespace?: string; dryRun?: boolean }>();
  const { name: givenName, words: typed } = splitArguments(command);
  const words = commandOf(flags, typed);
  const program = flags.dryRun ? undefined : (command.parent ?? undefined);
  const { metadata: { generateName, ...metadata } = {}, spec } = await draftFrom(
    flags,
    words.length > 0,
    program,
    fileContent,
  );
  const record = recordFlags(spec.jobTemplate.spec, flags, words);
  // A printed manifest becomes a file of its own, in which nothing is a flag any more.
  if (Object.keys(record).length > 0 && !flags.dryRun) {
    metadata.annotations = { ...metadata.annotations, [TASK_FLAGS_ANNOTATION]: JSON.stringify(record) };
  }
  warnOfOverrides(spec, flags, words);
  applyRunFlags(spec, flags);
  applyTaskFlags(podSpecOf(spec), flags, words);
  applyHealthFlags(spec, flags);
  checkSpec(spec);
  warnOfSeveralPods(spec.jobTemplate.spec);

  if (flags.namespace && metadata.namespace && flags.namespace !== metadata.namespace) {
    const conflict = `The file's namespace is "${metadata.namespace}", but -n is "${flags.namespace}".`;
    throw new UserError(`${sanitizeLine(conflict)} Remove one of them.`);
  }
  const namespace = flags.namespace || metadata.namespace || defaultNamespace;
  const name =
    givenName ?? (metadata.name || (generateName || prefixFor(words[0] ?? flags.image ?? "")) + randomSuffix());
  if (!NAME.test(name)) {
    throw new UserError(
      `${sanitizeLine(JSON.stringify(name))} cannot name a run. Use lower-case letters, digits, "-" and ".".`,
    );
  }
  const typeMeta = { apiVersion: apiVersionOf(ClusterJob), kind: ClusterJob.kind };
  return { manifest: { ...typeMeta, metadata: { ...metadata, name, namespace }, spec } };
}

/** For --dry-run. `run -f` takes what it prints. */
export function printInput({ manifest }: RunInput, format: "json" | "yaml" = "yaml"): void {
  process.stdout.write(serializeOne(manifest, format));
}
