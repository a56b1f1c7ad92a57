import { isDeepStrictEqual } from "node:util";
import { ClusterJob } from "../../api/cluster-job.js";
import type { ClusterJobSpec } from "../../api/cluster-job-spec.js";
import { STARTED_ANNOTATION } from "../../api/names.js";
import { sanitizeLine } from "../../kit/commands/sanitize.js";
import { type Client, hasCode, UserError } from "../../kit/index.js";
import { needsApproval } from "../../run/rollout/waits/gates.js";
import { attemptHasEnded } from "../../run/status/conditions.js";
import type { Draft } from "../input/file/manifest-file.js";
import { refuseIfAwaitsPayload } from "../task/payload.js";
import { correctTemplate } from "./corrected-template.js";
import { annotationPath, patchWithNote } from "./notes.js";

/** A change to a run's spec, and what to tell the user. No fields means that there is nothing to do. */
export interface Edit {
  fields?: Partial<ClusterJobSpec>;
  /** New values for annotations that the run already has. Undefined removes one. */
  annotations?: Record<string, string | undefined>;
  message: string;
  /** For the note of who did it. */
  detail?: string;
}

// Used before the plan is known. No plan has this many groups.
const EVERY_GROUP = 100_000;

const ended = ({ status }: ClusterJob): Edit => ({ message: `has already ended (${status?.phase})` });

export const pause = (): Edit => ({ fields: { suspend: true }, message: "is paused. Running nodes finish" });

/** True for a copy of a run that had started, while it has no results of its own. */
function waitsAsRestored(run: ClusterJob): boolean {
  const { name, uid, annotations } = run.metadata;
  const mark = annotations?.[STARTED_ANNOTATION];
  if (!mark?.startsWith(`${name}/`) || mark === `${name}/${uid}`) return false;
  return !run.status?.nodeGroups?.length && !attemptHasEnded(run);
}

export function resume(run: ClusterJob): Edit {
  refuseIfAwaitsPayload(run);
  const fields = { suspend: false };
  if (!waitsAsRestored(run)) return { fields, message: "is resumed" };
  return {
    fields,
    annotations: { [STARTED_ANNOTATION]: undefined },
    message: "is resumed. It was restored without results, so every selected node runs again",
  };
}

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
  if (all) return { fields: { approvedGroupCount: groupCount }, message: "may run every group", detail: "every group" };
  const group = status?.nodeGroups?.[index]?.name ?? `number ${index + 1}`;
  return { fields: { approvedGroupCount: index + 1 }, message: `may start group ${group}`, detail: `group ${group}` };
}

export function retry(run: ClusterJob, file?: Draft, dropFlags = false): Edit {
  const { metadata, spec, status } = run;
  if (waitsAsRestored(run)) {
    throw new UserError(
      `${metadata.name} was restored without results, so it does not know which nodes failed.\n` +
        "Restore its status, or run every node again with `clusterjob resume`.",
    );
  }
  if (!attemptHasEnded(run)) {
    throw new UserError(`${metadata.name} has not ended, so it cannot be retried.\nWait for it, or cancel it first.`);
  }
  if (status?.phase !== "Failed") {
    throw new UserError(`${metadata.name} has completed, so no node is left to retry.\nStart a new run instead.`);
  }
  const { fields, annotations, kept = [] } = file ? correctTemplate(run, file, dropFlags) : {};
  const attempt = spec.attempt + 1;
  const keeps = kept.length > 0 ? `, and keeps ${sanitizeLine(kept.join(", "))}` : "";
  return {
    fields: { attempt, ...(spec.cancel && { cancel: false }), ...fields },
    annotations,
    detail: `attempt ${attempt}${file ? ", with a template from a file" : ""}`,
    message: `begins attempt ${attempt}${spec.suspend ? " once it is resumed" : ""}${keeps}`,
  };
}

/** Changes only annotations that the run has, and only if they still have the value that was read. */
function annotationPatch({ metadata }: ClusterJob, annotations: Edit["annotations"] = {}) {
  return Object.entries(annotations).flatMap(([key, value]) => {
    const before = metadata.annotations?.[key];
    if (before === undefined) return [];
    const path = annotationPath(key);
    return [
      { op: "test", path, value: before },
      value === undefined ? { op: "remove", path } : { op: "replace", path, value },
    ];
  });
}

export function changedMeanwhile(name: string): UserError {
  return new UserError(`Someone changed ${name} just now, so nothing was done.\nCheck its status, and try again.`);
}

/** Patches the spec only if it has not changed since it was read, so two approvals at once cannot open two gates. */
export async function applyEdit(client: Client, run: ClusterJob, action: string, edit: Edit) {
  const { fields, annotations, message, detail } = edit;
  if (!fields) return { run, message };
  const { name, generation } = run.metadata;
  const patch = [
    { op: "test", path: "/metadata/generation", value: generation },
    ...Object.entries(fields).map(([field, value]) => ({ op: "add", path: `/spec/${field}`, value })),
    ...annotationPatch(run, annotations),
  ];
  try {
    return { run: await patchWithNote(client, ClusterJob, run, { action, detail, patch }), message };
  } catch (error) {
    if (!hasCode(error, 422)) throw error;
    const now = (await client.get(ClusterJob, run.metadata)).metadata;
    if (now.generation === generation && isDeepStrictEqual(now.annotations, run.metadata.annotations)) throw error;
    throw changedMeanwhile(name);
  }
}
