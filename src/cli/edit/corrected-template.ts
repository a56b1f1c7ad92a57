import { isDeepStrictEqual } from "node:util";
import type { ClusterJob } from "../../api/cluster-job.js";
import { type ClusterJobSpec, clusterJobSpec } from "../../api/cluster-job-spec.js";
import { jobSpecOf, type PodSpec, podSpecOf } from "../../api/fields/template-parts.js";
import { TASK_FLAGS_ANNOTATION } from "../../api/names.js";
import { sanitizeLine } from "../../kit/commands/sanitize.js";
import { UserError } from "../../kit/index.js";
import { warnOfSeveralPods } from "../input/check-spec.js";
import type { Draft, DraftWithPayload } from "../input/file/manifest-file.js";
import { keepFlags, parseFlagHashes, toleratesAll } from "../input/task-flags.js";
import { runsOnHost } from "../task/host.js";
import { fitPayloadVolume, payloadNameOf, payloadStepsOf, renamePayload, secretVariablesOf } from "../task/payload.js";
import { stepNamesOf } from "../task/steps.js";
import { warn } from "../view/warnings.js";

// The template is what a retry takes. The others are set by commands such as `approve` while the run is under way.
const EXPECTED_TO_DIFFER = ["jobTemplate", "attempt", "cancel", "suspend", "approvedGroupCount"];

interface Correction {
  fields: Pick<ClusterJobSpec, "jobTemplate">;
  annotations: Record<string, string | undefined>;
  /** The flags of `run` that were carried over. */
  kept: string[];
}

/** The edit that gives a run the file's template. It warns of whatever the user might expect and will not get. */
export function correctTemplate(run: ClusterJob, file: DraftWithPayload, dropFlags: boolean): Correction {
  const { name, annotations } = run.metadata;
  const fileRunsOnHost = runsOnHost(podSpecOf(file.spec));
  if (runsOnHost(podSpecOf(run.spec)) && !fileRunsOnHost) {
    throw new UserError(
      `${name} runs on the host, and the file's task would run in its container.\n` +
        "Make the file with `clusterjob run --host … --dry-run`.",
    );
  }
  const recorded = annotations?.[TASK_FLAGS_ANNOTATION];
  const hashes = dropFlags ? {} : parseFlagHashes(recorded ?? "{}");
  if (!hashes) {
    throw new UserError(
      `The annotation ${TASK_FLAGS_ANNOTATION} of ${name} cannot be read.\nAdd --drop-flags to use the file as it is.`,
    );
  }
  const { jobTemplate } = file.spec;
  const kept = keepFlags(hashes, jobSpecOf(run.spec), jobTemplate.spec);
  keepPayload(run, file, dropFlags);

  const edited = Object.keys(hashes).filter((flag) => !(flag in kept));
  if (edited.length > 0) warn(`Your edits to the file override ${edited.join(", ")}.`);
  if (fileRunsOnHost && !runsOnHost(podSpecOf(file.spec))) {
    warn("The file's command runs on the host, but the one after -- stays in the container. See --drop-flags.");
  }
  // Earlier versions recorded no flags, so any of these may have come from one.
  const lost = recorded === undefined && !dropFlags ? settingsLost(run.spec, file.spec) : [];
  if (lost.length > 0) warn(`The retry goes without what the run had and the file lacks: ${lost.join(", ")}.`);
  const ignored = fieldsIgnored(run.spec, file);
  if (ignored.length > 0) warn(`retry takes only the file's jobTemplate. The run keeps its own ${ignored.join(", ")}.`);
  warnOfSeveralPods(jobTemplate.spec);

  const stillRecorded = Object.keys(kept).length > 0 ? JSON.stringify(kept) : undefined;
  return { fields: { jobTemplate }, annotations: { [TASK_FLAGS_ANNOTATION]: stillRecorded }, kept: Object.keys(kept) };
}

function payloadFlagsOf(pod: PodSpec): string[] {
  return [
    ...payloadStepsOf(pod).map((step) => `--${step}`),
    ...secretVariablesOf(pod).map((name) => `--secret-env ${name}`),
  ];
}

/** A run has one payload for good. The file may go on using it, but can neither change it nor lose it unnoticed. */
function keepPayload({ metadata: { name }, spec }: ClusterJob, file: DraftWithPayload, dropFlags: boolean): void {
  const [before, after] = [podSpecOf(spec), podSpecOf(file.spec)];
  const isNew = (flag: string): boolean => !payloadFlagsOf(before).includes(flag);
  if (file.payload || payloadFlagsOf(after).some(isNew)) {
    throw new UserError(
      `The file brings a script, files or secret variables, and a retry cannot change those of ${name}.\n` +
        "Start a new run with `clusterjob run NAME -f FILE --nodes …`, or remove the file's Secret to keep the run's.",
    );
  }
  const variables = after.containers.flatMap(({ env = [] }) => env.map((variable) => variable.name));
  const lost = [
    ...stepNamesOf(before.containers[0]).flatMap((step) =>
      stepNamesOf(after.containers[0]).includes(step) ? [] : `--${step}`,
    ),
    ...secretVariablesOf(before).flatMap((variable) =>
      variables.includes(variable) ? [] : `--secret-env ${variable}`,
    ),
  ];
  if (lost.length > 0 && !dropFlags) {
    throw new UserError(
      `${name} was started with ${sanitizeLine(lost.join(", "))}, which the file lacks.\n` +
        `Correct what \`kubectl get clusterjob ${name} -o yaml\` prints, or add --drop-flags to go without.`,
    );
  }
  // A command that was kept has brought its steps along, but not their volumes.
  fitPayloadVolume(after);
  const secret = payloadNameOf(before);
  if (secret !== undefined) renamePayload(after, secret);
}

function settingsLost(before: ClusterJobSpec, after: Draft["spec"]): string[] {
  const settingsOf = (spec: Pick<ClusterJobSpec, "jobTemplate">) => [
    ...podSpecOf(spec).containers.flatMap(({ env = [] }) => env.map(({ name }) => `the variable ${name}`)),
    ...podSpecOf(spec).containers.flatMap(({ envFrom = [] }) =>
      envFrom.flatMap(({ secretRef }) => (secretRef ? `the variables of the Secret ${secretRef.name}` : [])),
    ),
    ...(toleratesAll(podSpecOf(spec)) ? ["the toleration of every taint"] : []),
    ...(jobSpecOf(spec).activeDeadlineSeconds ? ["activeDeadlineSeconds"] : []),
  ];
  const remaining = settingsOf(after);
  return [...new Set(settingsOf(before))].filter((setting) => !remaining.includes(setting));
}

/** The fields besides the template that a ClusterJob file sets differently from the run. */
function fieldsIgnored(spec: ClusterJobSpec, file: Draft): string[] {
  if (!file.kind) return [];
  const withDefaults = clusterJobSpec.safeParse(file.spec).data ?? file.spec;
  return (Object.keys(file.spec) as (keyof ClusterJobSpec)[]).filter(
    (field) => !EXPECTED_TO_DIFFER.includes(field) && !isDeepStrictEqual(withDefaults[field], spec[field]),
  );
}
