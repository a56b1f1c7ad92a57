import { randomInt } from "node:crypto";
import { posix } from "node:path";
import type { Command } from "commander";
import { ClusterJob } from "../../api/cluster-job.js";
import { podSpecOf } from "../../api/fields/template-parts.js";
import { TASK_FLAGS_ANNOTATION } from "../../api/names.js";
import { sanitizeLine } from "../../kit/commands/sanitize.js";
import { serialize, serializeOne } from "../../kit/core/serialize.js";
import { apiVersionOf, UserError } from "../../kit/index.js";
import { runsOnHost } from "../task/host.js";
import {
  checkSize,
  type Payload,
  payloadNameFor,
  payloadNameOf,
  payloadStepsOf,
  renamePayload,
  secretOf,
  withoutSecretValues,
} from "../task/payload.js";
import { interpreterOf, SCRIPT_PATH } from "../task/script-step.js";
import { warn } from "../view/warnings.js";
import { applyHealthFlags, applyRunFlags, applyTaskFlags, type TaskCommand } from "./apply-flags.js";
import { checkSpec, warnOfSeveralPods } from "./check-spec.js";
import { type Draft, type DraftWithPayload, draftFromFile, runSpecFor } from "./file/manifest-file.js";
import type { FileContent } from "./file/read-object.js";
import { DEFAULT_IMAGE, type RunFlags } from "./run-flags.js";
import { checkStandardInput, readScript, warnOfInterpreter } from "./script-file.js";
import { hashFlags } from "./task-flags.js";

export type RunManifest = Draft & { metadata: { name: string } };

/** All that is created for one run. */
export interface RunInput {
  manifest: RunManifest;
  /** Values of --secret-env that it lacks are read from the environment when the run is created. */
  payload: Payload;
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

export function randomSuffix(length = 5): string {
  return Array.from({ length }, () => SUFFIX_LETTERS[randomInt(SUFFIX_LETTERS.length)]).join("");
}

async function draftFrom(
  { filename: [path, ...others] = [], image }: RunFlags,
  hasCommand: boolean,
  program?: Command,
  content?: FileContent,
): Promise<DraftWithPayload> {
  if (others.length > 0) throw new UserError("-f is given more than once. A run takes one file.");
  if (path !== undefined) return draftFromFile(path, program, content);
  if (image === undefined && !hasCommand) {
    throw new UserError("There is nothing to run. Give a command after --, --shell, --script or -f FILE.");
  }
  const container = { name: "task", image: process.env.CLUSTERJOB_IMAGE || DEFAULT_IMAGE };
  return { metadata: {}, spec: runSpecFor({ backoffLimit: 0, template: { spec: { containers: [container] } } }) };
}

/** Whether the task is only to copy or fetch. */
function hasOnlyFiles({ shell, script, filename, copy, fetch }: RunFlags, words: string[]): boolean {
  return words.length === 0 && (shell ?? script ?? filename) === undefined && (copy ?? fetch) !== undefined;
}

/** What the flags and the words after -- stand for. */
async function commandOf(flags: RunFlags, words: string[]): Promise<TaskCommand> {
  const { shell, script: path } = flags;
  if (path !== undefined) {
    const script = await readScript(path);
    return { script, command: [...interpreterOf(script), SCRIPT_PATH, ...words] };
  }
  if (shell !== undefined) {
    if (!shell.trim()) throw new UserError("--shell is empty, so every node would succeed. Give it a command.");
    return { command: ["sh", "-c", shell, ...(words.length > 0 ? ["sh", ...words] : [])] };
  }
  return { command: hasOnlyFiles(flags, words) ? ["true"] : words };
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

/** With no command, a forgotten --host would look like success: every node says "changed", or sends the image's file. */
function checkFilesOnly({ host, image, fetch }: RunFlags): void {
  if (host) return;
  if (!fetch) {
    throw new UserError(
      "--copy would put the files in a container that ends at once.\nAdd --host to put them on the nodes, or a command that uses them.",
    );
  }
  if (image === undefined) warn("--fetch reads from a new container. Add --host for the nodes' own files.");
}

/** Builds a ClusterJob from the arguments that `addRunFlags` defines. It needs no cluster. */
export async function inputFrom(
  command: Command,
  defaultNamespace: string | undefined,
  fileContent?: FileContent,
): Promise<RunInput> {
  const flags = command.optsWithGlobals<RunFlags & { namespace?: string; dryRun?: boolean }>();
  const { name: givenName, words: typed } = splitArguments(command);
  checkStandardInput(flags);
  const task = await commandOf(flags, typed);
  const { command: words, script } = task;
  const program = flags.dryRun ? undefined : (command.parent ?? undefined);
  const {
    metadata: { generateName, ...metadata } = {},
    spec,
    payload = new Map(),
  } = await draftFrom(flags, words.length > 0, program, fileContent);
  const hashes = hashFlags(spec.jobTemplate.spec, flags, words);
  // A printed manifest becomes a file of its own, in which nothing is a flag any more.
  if (Object.keys(hashes).length > 0 && !flags.dryRun) {
    metadata.annotations = { ...metadata.annotations, [TASK_FLAGS_ANNOTATION]: JSON.stringify(hashes) };
  }
  const pod = podSpecOf(spec);
  const fromFile = structuredClone(spec);
  applyRunFlags(spec, flags);
  applyTaskFlags(pod, payload, flags, task);
  applyHealthFlags(spec, flags);
  checkSpec(spec);
  checkSize(payload);
  const isFilesOnly = hasOnlyFiles(flags, typed);
  if (isFilesOnly) checkFilesOnly(flags);
  warnOfOverrides(fromFile, flags, words);
  if (script && !runsOnHost(pod)) warnOfInterpreter(script, pod.containers[0]?.image);
  warnOfSeveralPods(spec.jobTemplate.spec);

  if (flags.namespace && metadata.namespace && flags.namespace !== metadata.namespace) {
    const conflict = `The file's namespace is "${metadata.namespace}", but -n is "${flags.namespace}".`;
    throw new UserError(`${sanitizeLine(conflict)} Remove one of them.`);
  }
  const namespace = flags.namespace || metadata.namespace || defaultNamespace;
  const subject = script?.name ?? (isFilesOnly ? (flags.fetch ? "fetch" : "copy") : undefined);
  const name =
    givenName ??
    (metadata.name || (generateName || prefixFor(subject ?? words[0] ?? flags.image ?? "")) + randomSuffix());
  if (!NAME.test(name)) {
    throw new UserError(
      `${sanitizeLine(JSON.stringify(name))} cannot name a run. Use lower-case letters, digits, "-" and ".".`,
    );
  }
  const typeMeta = { apiVersion: apiVersionOf(ClusterJob), kind: ClusterJob.kind };
  return { manifest: { ...typeMeta, metadata: { ...metadata, name, namespace }, spec }, payload };
}

/** An exported run names the Secret of the run that it came from, and that Secret goes when that run does. */
export function refuseMissingFiles({ manifest, payload }: RunInput): void {
  const missing = payloadStepsOf(podSpecOf(manifest.spec)).find((key) => !payload.has(key));
  if (!missing) return;
  throw new UserError(
    `The file's task was made with --${missing}, but the file lacks the Secret that holds its payload.\n` +
      "To repeat a run that exists, use `clusterjob rerun NAME`. Otherwise give all that --dry-run printed.",
  );
}

/** For --dry-run. `run -f` takes what it prints. */
export function printInput(input: RunInput, format: "json" | "yaml" = "yaml"): void {
  const manifest = structuredClone(input.manifest);
  const pod = podSpecOf(manifest.spec);
  refuseMissingFiles(input);
  if (payloadNameOf(pod) === undefined) {
    process.stdout.write(serializeOne(manifest, format));
    return;
  }
  const metadata = { name: payloadNameFor(manifest.metadata.name), namespace: manifest.metadata.namespace };
  renamePayload(pod, metadata.name);
  process.stdout.write(serialize([manifest, secretOf(withoutSecretValues(input.payload), metadata)], format));
}
