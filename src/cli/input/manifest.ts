import { randomInt } from "node:crypto";
import { posix } from "node:path";
import type { Command } from "commander";
import { ClusterJob } from "../../api/cluster-job.js";
import { sanitizeLine } from "../../kit/commands/sanitize.js";
import { apiVersionOf, UserError } from "../../kit/index.js";
import { applyRunFlags, applyTaskFlags } from "./apply-flags.js";
import { checkSpec } from "./check-spec.js";
import { type Draft, draftFromFile, runSpecFor } from "./manifest-file.js";
import type { RunFlags } from "./run-flags.js";

export type RunManifest = Draft & { metadata: { name: string } };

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

async function draftFrom({ filename: [path, ...others] = [], image }: RunFlags): Promise<Draft> {
  if (others.length > 0) throw new UserError("-f is given more than once. A run takes one file.");
  if (path !== undefined) return draftFromFile(path);
  if (image === undefined)
    throw new UserError("There is nothing to run. Give --image and a command after --, or -f FILE.");
  return {
    metadata: {},
    spec: runSpecFor({ backoffLimit: 0, template: { spec: { containers: [{ name: "task" }] } } }),
  };
}

/** Builds a ClusterJob from the arguments that `addRunFlags` defines. It needs no cluster. */
export async function manifestFrom(command: Command, defaultNamespace: string | undefined): Promise<RunManifest> {
  const flags = command.optsWithGlobals<RunFlags & { namespace?: string }>();
  const { name: givenName, words } = splitArguments(command);
  const { metadata: { generateName, ...metadata } = {}, spec } = await draftFrom(flags);
  applyRunFlags(spec, flags);
  applyTaskFlags(spec.jobTemplate.spec.template.spec ?? { containers: [] }, flags, words);
  checkSpec(spec);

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
  return {
    apiVersion: apiVersionOf(ClusterJob),
    kind: ClusterJob.kind,
    metadata: { ...metadata, name, namespace },
    spec,
  };
}

/** Reads the job template from a ClusterJob, Job or Pod file. */
export async function templateFromFile(path: string): Promise<Draft["spec"]["jobTemplate"]> {
  return (await draftFromFile(path)).spec.jobTemplate;
}
