import { ClusterJob } from "../../api/cluster-job.js";
import { hashOf } from "../../api/hash.js";
import { MAX_OWNER_NAME } from "../../api/names.js";
import { NodeSetup } from "../../api/node-setup.js";
import { apiVersionOf, type ObjectMeta, UserError } from "../../kit/index.js";
import { checkSpec } from "../input/check-spec.js";
import { type ConvertibleKind, convertibleKindOf } from "../input/file/convertible-kinds.js";
import { describeObject } from "../input/file/read-object.js";
import { convertBroadcastJob } from "./broadcast-job.js";
import { type Conversion, NotConvertible, readLabels, type Source } from "./conversion.js";
import { convertDaemonSet } from "./daemon-set.js";
import { Fields } from "./fields.js";
import { convertPlan } from "./upgrade-plan.js";

const CONVERTERS: Record<ConvertibleKind, (source: Source) => Conversion> = {
  DaemonSet: convertDaemonSet,
  Plan: convertPlan,
  BroadcastJob: convertBroadcastJob,
};

function readMetadata(fields: Fields, note: Source["note"]): ObjectMeta {
  const [name, generateName, namespace] = ["name", "generateName", "namespace"].map((key) => fields.text(key));
  if (!name && !generateName) fields.missing("name");
  return { name, generateName, namespace, ...readLabels(fields, note) };
}

function setupName({ metadata: { name }, note }: Source): string | undefined {
  if (!name || name.length <= MAX_OWNER_NAME) return name;
  // The hash keeps two long names with the same beginning apart.
  const short = `${name.slice(0, MAX_OWNER_NAME - 6).replace(/[-.]+$/, "")}-${hashOf(name).slice(0, 5)}`;
  note(`It is renamed to ${short}: a NodeSetup's name has at most ${MAX_OWNER_NAME} characters.`);
  return short;
}

function convertAs(kind: ConvertibleKind, root: Fields, note: Source["note"]): object {
  const metadata = readMetadata(root.map("metadata"), note);
  const source = { metadata, note, spec: root.has("spec") ? root.map("spec") : root.missing("spec") };
  const { run, setup } = CONVERTERS[kind](source);
  checkSpec(run);
  if (root.skip("status")) note("status is left out, so nodes that have run the task run it again.");
  for (const path of root.unread()) note(`${path} has no equivalent, and is left out.`);
  if (!setup) return { apiVersion: apiVersionOf(ClusterJob), kind: ClusterJob.kind, metadata, spec: run };
  return {
    apiVersion: apiVersionOf(NodeSetup),
    kind: NodeSetup.kind,
    metadata: { ...metadata, name: setupName(source) },
    spec: { ...setup, clusterJobTemplate: { spec: run } },
  };
}

/** The equivalent of one object, if it has one, and what the user should know about it. `object` is not changed. */
export function convertObject(object: Record<string, unknown>): { converted?: object; notes: string[] } {
  const notes: string[] = [];
  try {
    const root = new Fields(object);
    for (const key of ["apiVersion", "kind"]) if (!root.text(key)) root.missing(key);
    const kind = convertibleKindOf(object);
    return { converted: kind && convertAs(kind, root, (message) => notes.push(message)), notes };
  } catch (error) {
    if (error instanceof NotConvertible) return { notes: [`It is not converted: ${error.message}`] };
    throw error instanceof UserError ? new UserError(`${describeObject(object)}: ${error.message}`) : error;
  }
}
