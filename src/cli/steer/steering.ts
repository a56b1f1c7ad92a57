import { ClusterJob } from "../../api/cluster-job.js";
import type { ClusterJobSpec } from "../../api/cluster-job-spec.js";
import { podSpecOf } from "../../api/fields/template-parts.js";
import { type Client, hasCode, UserError } from "../../kit/index.js";
import { needsApproval } from "../../run/rollout/gates.js";
import { attemptHasEnded } from "../../run/status/conditions.js";
import { ENTER_HOST } from "../input/apply-flags.js";
import { getRun } from "../lookup/runs.js";

/** A change to a run's spec, and what to tell the user. No fields means that there is nothing to do. */
export interface Edit {
  fields?: Partial<ClusterJobSpec>;
  message: string;
}

// Used before the plan is known. No plan has this many groups.
const EVERY_GROUP = 100_000;

const ended = ({ status }: ClusterJob): Edit => ({ message: `has already ended (${status?.phase})` });

export const pause = (): Edit => ({ fields: { suspend: true }, message: "is paused. Running nodes finish" });

export const resume = (): Edit => ({ fields: { suspend: false }, message: "is resumed" });

export function cancel(run: ClusterJob): Edit {
  return attemptHasEnded(run)
    ? ended(run)
    : { fields: { cancel: true }, message: "is cancelled. Running tasks are ended" };
}

export function approve(run: ClusterJob, all: boolean): Edit {
  const { spec, status } = run;
  if (status?.phase === "Completed") return ended(run);
  const groupCount = status?.nodeGroups?.length ?? EVERY_GROUP;
  let index = Math.max(spec.approvedGroupCount ?? 0, status?.progress?.begunGroups ?? 0);
  while (index < groupCount && !needsApproval(spec, index)) index++;
  if (index >= groupCount) return { message: "has no group that needs approval" };
  if (all) return { fields: { approvedGroupCount: groupCount }, message: "may run every group" };
  const group = status?.nodeGroups?.[index]?.name ?? `number ${index + 1}`;
  return { fields: { approvedGroupCount: index + 1 }, message: `may start group ${group}` };
}

function runsOnHost(spec: ClusterJobSpec): boolean {
  return ENTER_HOST.every((word, index) => podSpecOf(spec).containers[0]?.command?.[index] === word);
}

export function retry(run: ClusterJob, jobTemplate?: ClusterJobSpec["jobTemplate"]): Edit {
  const { metadata, spec, status } = run;
  if (!attemptHasEnded(run)) {
    throw new UserError(`${metadata.name} has not ended, so it cannot be retried.\nWait for it, or cancel it first.`);
  }
  if (status?.phase !== "Failed") {
    throw new UserError(`${metadata.name} has completed, so no node is left to retry.\nStart a new run instead.`);
  }
  if (jobTemplate && runsOnHost(spec) && !runsOnHost({ ...spec, jobTemplate })) {
    throw new UserError(
      `${metadata.name} runs on the host, and the file's task would run in its container.\n` +
        "Make the file with `clusterjob run --host … --dry-run`.",
    );
  }
  const attempt = spec.attempt + 1;
  return {
    fields: { attempt, ...(spec.cancel && { cancel: false }), ...(jobTemplate && { jobTemplate }) },
    message: `begins attempt ${attempt}${spec.suspend ? " once it is resumed" : ""}`,
  };
}

/** Patches the spec only if it has not changed since it was read, so two approvals at once cannot open two gates. */
export async function steer(client: Client, name: string, editOf: (run: ClusterJob) => Edit) {
  const run = await getRun(client, name);
  const { fields, message } = editOf(run);
  if (!fields) return { run, message };
  const { uid, generation } = run.metadata;
  const patch = [
    { op: "test", path: "/metadata/uid", value: uid },
    { op: "test", path: "/metadata/generation", value: generation },
    ...Object.entries(fields).map(([field, value]) => ({ op: "add", path: `/spec/${field}`, value })),
  ];
  try {
    return { run: await client.patch(ClusterJob, run.metadata, patch, { type: "json" }), message };
  } catch (error) {
    if (!hasCode(error, 422) || (await getRun(client, name)).metadata.generation === generation) throw error;
    throw new UserError(`Someone changed ${name} just now, so nothing was done.\nCheck its status, and try again.`);
  }
}
