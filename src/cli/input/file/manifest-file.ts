import type { Command } from "commander";
import { ClusterCronJob } from "../../../api/cluster-cron-job.js";
import { ClusterJob } from "../../../api/cluster-job.js";
import type { JobSpec } from "../../../api/fields/template-parts.js";
import { NodeSetup } from "../../../api/node-setup.js";
import { withClient } from "../../../kit/commands/with-client.js";
import { isObject } from "../../../kit/core/json.js";
import { apiVersionOf, type InputOf, Job, type Kind, type ObjectMeta, Pod, UserError } from "../../../kit/index.js";
import { type FieldSchema, type OpenApiDocument, widenKubernetesTypes } from "../../../kit/schema/kubernetes-types.js";
import { structuralSchemaOf } from "../../../kit/schema/structural.js";
import type { Payload } from "../../task/payload.js";
import { conform, type Shape, TEXT, TEXTS } from "./conform.js";
import { type FileContent, namingFile, readObject } from "./read-object.js";
import { authoredMetadata, SERVER_METADATA, stripJob, stripStoredPod } from "./server-additions.js";

export type Draft = InputOf<typeof ClusterJob>;

export type DraftWithPayload = Draft & { payload?: Payload };

const METADATA: Shape = {
  type: "object",
  properties: { name: TEXT, generateName: TEXT, namespace: TEXT, labels: TEXTS, annotations: TEXTS },
};

const POD_EXECUTOR_FIELDS = ["template", "backoffLimit", "activeDeadlineSeconds", "ttlSecondsAfterFinished"];

/** Validates `object` as a `kind`. `path` says where the schema of its spec is found within `root`, a ClusterJob's spec. */
export function validateAs<T extends Draft | Job | Pod | InputOf<typeof NodeSetup> | InputOf<typeof ClusterCronJob>>(
  object: Record<string, unknown>,
  kind: Kind,
  root: Shape,
  path: string[],
): T {
  if (object.apiVersion !== apiVersionOf(kind))
    throw new UserError(`a ${kind.kind} needs apiVersion: ${apiVersionOf(kind)}. Set it.`);
  const spec = path.reduce((shape, field) => shape.properties?.[field] ?? {}, root);
  const { status: _, ...fields } = object;
  if (isObject(fields.metadata)) {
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
  if (object.kind === NodeSetup.kind || object.kind === ClusterCronJob.kind) {
    throw new UserError(
      `it is a ${object.kind}, which makes its own runs. Use \`kubectl apply -f\`; \`plan -f\` previews that.`,
    );
  }
  const wasStored = isObject(object.metadata) && object.metadata.uid !== undefined;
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

/** The schema of a kind's spec in the cluster's CRD. Every user may read it here, unlike in the CRD itself. */
async function installedSpecSchema(program: Command, kind: Kind): Promise<FieldSchema | undefined> {
  const path = `/openapi/v3/apis/${apiVersionOf(kind)}`;
  const { components } = await withClient(program, (client) =>
    client.request<OpenApiDocument>({ method: "GET", path }),
  );
  return Object.entries(components.schemas).find(([name]) => name.endsWith(`.${kind.kind}`))?.[1].properties?.spec;
}

/** Parses with the schema of the kind's spec. With `program`, the pod fields of that cluster's Kubernetes pass too. */
export async function parseWithSchemaOf<T>(
  kind: typeof ClusterJob | typeof NodeSetup | typeof ClusterCronJob,
  program: Command | undefined,
  parse: (spec: Shape) => T,
): Promise<T> {
  const builtIn = structuralSchemaOf(kind.definition.spec, "spec");
  try {
    return parse(builtIn);
  } catch (error) {
    // If the cluster cannot be asked, the fault in the file is the error to show.
    const installed = program && (await installedSpecSchema(program, kind).catch(() => undefined));
    if (!installed) throw error;
    return parse(widenKubernetesTypes(builtIn, installed));
  }
}

/**
 * The run that a ClusterJob, Job or Pod file describes. It has a `kind` only if the file is a ClusterJob.
 * A caller that has read the file passes its `content`, since a pipe can be read only once.
 */
export function draftFromFile(path: string, program?: Command, content?: FileContent): Promise<DraftWithPayload> {
  return namingFile(path, async () => {
    const { object, payload } = content ?? (await readObject(path));
    const draft = await parseWithSchemaOf(ClusterJob, program, (spec) => draftOf(object, spec));
    return payload.size > 0 ? { ...draft, payload } : draft;
  });
}
