import { isDeepStrictEqual } from "node:util";
import type { ClusterJob } from "../../api/cluster-job.js";
import { type ClusterJobSpec, clusterJobSpec } from "../../api/cluster-job-spec.js";
import { jobSpecOf, podSpecOf } from "../../api/fields/template-parts.js";
import { TASK_FLAGS_ANNOTATION } from "../../api/names.js";
import { UserError } from "../../kit/index.js";
import type { Draft } from "../input/manifest-file.js";
import { keepFlags, parseFlagRecord, toleratesAll } from "../input/task-flags.js";
import { warn, warnOfSeveralPods } from "../input/warnings.js";
import { runsOnHost } from "../task/host.js";

// The template is what a retry takes. The others are set by commands such as `approve` while the run is under way.
const EXPECTED_TO_DIFFER = ["jobTemplate", "attempt", "cancel", "suspend", "approvedGroupCount"];

interface Correction {
  fields: Pick<ClusterJobSpec, "jobTemplate">;
  annotations: Record<string, string | undefined>;
  /** The flags of `run` that were carried over. */
  kept: string[];
}

/** The edit that gives a run the file's template. It warns of whatever the user might expect and will not get. */
export function correctTemplate(run: ClusterJob, file: Draft, dropFlags: boolean): Correction {
  const { name, annotations } = run.metadata;
  const fileRunsOnHost = runsOnHost(podSpecOf(file.spec));
  if (runsOnHost(podSpecOf(run.spec)) && !fileRunsOnHost) {
    throw new UserError(
      `${name} runs on the host, and the file's task would run in its container.\n` +
        "Make the file with `clusterjob run --host … --dry-run`.",
    );
  }
  const recorded = annotations?.[TASK_FLAGS_ANNOTATION];
  const record = dropFlags ? {} : parseFlagRecord(recorded ?? "{}");
  if (!record) {
    throw new UserError(
      `The annotation ${TASK_FLAGS_ANNOTATION} of ${name} cannot be read.\nAdd --drop-flags to use the file as it is.`,
    );
  }
  const { jobTemplate } = file.spec;
  const kept = keepFlags(record, jobSpecOf(run.spec), jobTemplate.spec);

  const edited = Object.keys(record).filter((flag) => !(flag in kept));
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

function settingsLost(before: ClusterJobSpec, after: Draft["spec"]): string[] {
  const settingsOf = (spec: Pick<ClusterJobSpec, "jobTemplate">) => [
    ...podSpecOf(spec).containers.flatMap(({ env = [] }) => env.map(({ name }) => `the variable ${name}`)),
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
