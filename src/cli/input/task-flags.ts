// `retry -f` merges three versions of each part of the template that a flag of `run` had set: the first file's, the run's
// and the new file's. The flag is kept unless that part of the file has been edited since.
import * as z from "zod";
import { type JobSpec, type PodSpec, podSpecOf } from "../../api/fields/template-parts.js";
import { hashOf } from "../../api/hash.js";
import { splitHostPrefix } from "../task/host.js";
import { addEnvFromSecret, setVariable } from "./apply-flags.js";
import { secretVariableNameOf, variableOf } from "./flag-values.js";
import type { RunFlags } from "./run-flags.js";

/** For each flag, such as "--env V", a hash of what the file had in its place. */
type FlagHashes = Record<string, string>;

/** The part of a template that one flag sets. */
interface Part {
  read(job: JobSpec): unknown;
  copy(from: JobSpec, to: JobSpec): void;
}

const COMMAND = "the command after --";

const podOf = (spec: JobSpec): PodSpec => podSpecOf({ jobTemplate: { spec } });

export const toleratesAll = (pod: PodSpec): boolean =>
  pod.tolerations?.some(({ operator, key, effect }) => operator === "Exists" && !key && !effect) ?? false;

const PARTS: Record<string, Part> = {
  "--task-timeout": {
    read: (job) => job.activeDeadlineSeconds,
    copy(from, to) {
      to.activeDeadlineSeconds = from.activeDeadlineSeconds;
    },
  },
  "--tolerate-all": {
    read: (job) => toleratesAll(podOf(job)),
    copy(from, to) {
      podOf(to).tolerations = podOf(from).tolerations;
    },
  },
  "--image": {
    read: (job) => podOf(job).containers.map(({ image }) => image),
    copy(from, to) {
      for (const container of podOf(to).containers) container.image = podOf(from).containers[0]?.image;
    },
  },
  [COMMAND]: {
    read: (job) => podOf(job).containers.map(({ command, args }) => [splitHostPrefix(command).task, args]),
    copy(from, to) {
      for (const container of podOf(to).containers) {
        // With the run's own --host prefix or none, so that the command runs where it ran before.
        container.command = podOf(from).containers[0]?.command;
        delete container.args;
      }
    },
  },
};

function variablePart(name: string): Part {
  const read = (job: JobSpec) =>
    podOf(job).containers.flatMap(({ env = [] }) => env.filter((variable) => variable.name === name));
  return {
    read: (job) => read(job).map(({ value, valueFrom }) => value ?? valueFrom),
    copy(from, to) {
      const variable = read(from).at(-1);
      if (variable) setVariable(podOf(to), variable);
    },
  };
}

function secretPart(name: string): Part {
  return {
    read: (job) =>
      podOf(job).containers.some(({ envFrom }) => envFrom?.some(({ secretRef }) => secretRef?.name === name)),
    copy: (_from, to) => addEnvFromSecret(podOf(to), name),
  };
}

function partOf(flag: string): Part | undefined {
  const [, option, name] = /^--(env|secret-env|env-from-secret) (.+)$/.exec(flag) ?? [];
  if (name) return option === "env-from-secret" ? secretPart(name) : variablePart(name);
  return Object.hasOwn(PARTS, flag) ? PARTS[flag] : undefined;
}

const hashOfPart = (flag: string, job: JobSpec): string => hashOf(JSON.stringify([partOf(flag)?.read(job)]));

/** `job` is the template before any flag is applied. */
export function hashFlags(job: JobSpec, flags: RunFlags, command: string[]): FlagHashes {
  const given = [
    ...(flags.env ?? []).map((text) => `--env ${variableOf(text).name}`),
    ...(flags.secretEnv ?? []).map((text) => `--secret-env ${secretVariableNameOf(text)}`),
    ...(flags.envFromSecret ?? []).map((name) => `--env-from-secret ${name}`),
  ];
  if (flags.tolerateAll) given.push("--tolerate-all");
  if (flags.taskTimeout !== undefined) given.push("--task-timeout");
  // Without a file, the image and the command are the task itself, which a corrected file replaces.
  if (flags.filename && flags.image !== undefined) given.push("--image");
  if (flags.filename && command.length > 0) given.push(COMMAND);
  return Object.fromEntries(given.map((flag) => [flag, hashOfPart(flag, job)]));
}

/** Undefined if the text is not JSON of that shape. */
export function parseFlagHashes(text: string): FlagHashes | undefined {
  try {
    return z
      .record(
        z.string().refine((flag) => partOf(flag) !== undefined),
        z.string(),
      )
      .parse(JSON.parse(text));
  } catch {
    return undefined;
  }
}

/** Copies the hashed flags from the run's template into the new one, and returns the hashes of those that it kept. */
export function keepFlags(hashes: FlagHashes, from: JobSpec, to: JobSpec): FlagHashes {
  const kept = Object.entries(hashes).filter(([flag, hash]) => hashOfPart(flag, to) === hash);
  for (const [flag] of kept) partOf(flag)?.copy(from, to);
  return Object.fromEntries(kept);
}
