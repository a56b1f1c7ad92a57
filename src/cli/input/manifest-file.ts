import type { Command } from "commander";
import { ClusterJob } from "../../api/cluster-job.js";
import type { JobSpec } from "../../api/fields/template-parts.js";
import { sanitizeLine } from "../../kit/commands/sanitize.js";
import { withClient } from "../../kit/commands/with-client.js";
import { apiVersionOf, type InputOf, Job, type Kind, type ObjectMeta, Pod, UserError } from "../../kit/index.js";
import { type FieldSchema, type OpenApiDocument, widenKubernetesTypes } from "../../kit/schema/kubernetes-types.js";
import { structuralSchemaOf } from "../../kit/schema/structural.js";
import { conform, type Shape } from "./conform.js";
import { readObject } from "./read-object.js";
import { authoredMetadata, SERVER_METADATA, stripJob, stripStoredPod } from "./server-additions.js";
import { isRecord } from "./yaml-documents.js";

export type Draft = InputOf<typeof ClusterJob>;

const TEXT: Shape = { type: "string" };
const TEXTS: Shape = { type: "object", additionalProperties: TEXT };
const METADATA: Shape = {
  type: "object",
  properties: { name: TEXT, generateName: TEXT, namespace: TEXT, labels: TEXTS, annotations: TEXTS },
};

const POD_EXECUTOR_FIELDS = ["template", "backoffLimit", "activeDeadlineSeconds", "ttlSecondsAfterFinished"];

/** Validates `object` as a `kind`. `path` says where the schema of its spec is found within `root`, a ClusterJob's spec. */
function validateAs<T extends Draft | Job | Pod>(
  object: Record<string, unknown>,
  kind: Kind,
  root: Shape,
  path: string[],
): T {
  if (object.apiVersion !== apiVersionOf(kind))
    throw new UserError(`a ${kind.kind} needs apiVersion: ${apiVersionOf(kind)}. Set it.`);
  const spec = path.reduce((shape, field) => shape.properties?.[field] ?? {}, root);
  const { status: _, ...fields } = object;
  if (isRecord(fields.metadata)) {
    fields.metadata = Object.fromEntries(
      Object.entries(fields.metadata).filter(([key]) => !SERVER_METADATA.includes(key)),
    );
  }
  const properties = { apiVersion: TEXT, kind: TEXT, metadata: METADATA, spec };
  return conform(fields, { type: "object", required: ["spec"], properties }) as T;
}

/** Wraps a Job's spec in a ClusterJob spec that runs it on all nodes at once. */
export function runSpecFor(job: JobSpec, metadata = {}): Draft["spec"] {
  const executor = Object.keys(job).every((field) => POD_EXECUTOR_FIELDS.includes(field)) ? "Pod" : "Job";
  const jobTemplate = { ...(Object.keys(metadata).length > 0 && { metadata }), spec: job };
  return { strategy: { type: "all" }, executor, jobTemplate };
}

const namesIn = ({ name, generateName, namespace }: ObjectMeta) => ({ name, generateName, namespace });

function draftOf(object: Record<string, unknown>, root: Shape): Draft {
  const wasStored = isRecord(object.metadata) && object.metadata.uid !== undefined;
  if (object.kind === ClusterJob.kind) {
    const { metadata = {}, spec } = validateAs<Draft>(object, ClusterJob, root, []);
    // These were set while the exported run was under way. A copy must not start out cancelled or approved.
    if (wasStored) for (const field of ["attempt", "cancel", "approvedGroupCount"] as const) delete spec[field];
    return { kind: ClusterJob.kind, metadata: { ...namesIn(metadata), ...authoredMetadata(metadata) }, spec };
  }
  if (object.kind === Job.kind) {
    const { metadata = {}, spec } = validateAs<Required<Job>>(object, Job, root, ["jobTemplate", "spec"]);
    stripJob(spec, wasStored);
    return { metadata: namesIn(metadata), spec: runSpecFor(spec, authoredMetadata(metadata)) };
  }
  if (object.kind === Pod.kind) {
    const { metadata = {}, spec } = validateAs<Required<Pod>>(object, Pod, root, [
      "jobTemplate",
      "spec",
      "template",
      "spec",
    ]);
    if (wasStored) stripStoredPod(spec);
    // kubectl and the API server fill in Always by default, and a task cannot use it.
    if (spec.restartPolicy === "Always") delete spec.restartPolicy;
    const template = { metadata: authoredMetadata(metadata), spec };
    const job = spec.restartPolicy === "OnFailure" ? { template } : { backoffLimit: 0, template };
    return { metadata: namesIn(metadata), spec: runSpecFor(job) };
  }
  const found = object.kind ? `its kind is ${JSON.stringify(object.kind)}` : "it holds an object without a kind";
  throw new UserError(`${found}. Give a ClusterJob, Job or Pod.`);
}

/** The schema of a ClusterJob's spec in the cluster's CRD. Every user may read it here, unlike in the CRD itself. */
async function installedSpecSchema(program: Command): Promise<FieldSchema | undefined> {
  const path = `/openapi/v3/apis/${apiVersionOf(ClusterJob)}`;
  const { components } = await withClient(program, (client) =>
    client.request<OpenApiDocument>({ method: "GET", path }),
  );
  return Object.entries(components.schemas).find(([name]) => name.endsWith(`.${ClusterJob.kind}`))?.[1].properties
    ?.spec;
}

/**
 * The run that a ClusterJob, Job or Pod file describes. It has a `kind` only if the file is a ClusterJob.
 * With `program`, the file may also use the pod fields of that cluster's newer Kubernetes.
 */
export async function draftFromFile(path: string, program?: Command): Promise<Draft> {
  try {
    const object = await readObject(path);
    const builtIn = structuralSchemaOf(ClusterJob.definition.spec, "spec");
    try {
      return draftOf(object, builtIn);
    } catch (error) {
      // If the cluster cannot be asked, the fault in the file is the error to show.
      const installed = program && (await installedSpecSchema(program).catch(() => undefined));
      if (!installed) throw error;
      return draftOf(object, widenKubernetesTypes(builtIn, installed));
    }
  } catch (error) {
    if (!(error instanceof UserError)) throw error;
    throw new UserError(sanitizeLine(`${path === "-" ? "standard input" : path}: ${error.message}`));
  }
}
