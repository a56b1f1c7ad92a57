// What the converters of all source kinds share.
import { ClusterJob } from "../../api/cluster-job.js";
import type { JobSpec, PodSpec } from "../../api/fields/template-parts.js";
import type { NodeSetup } from "../../api/node-setup.js";
import { type InputOf, type ObjectMeta, UserError } from "../../kit/index.js";
import { structuralSchemaOf } from "../../kit/schema/structural.js";
import type { Shape } from "../input/file/conform.js";
import { TEXTS } from "../input/file/conform.js";
import type { Draft } from "../input/file/manifest-file.js";
import { authoredMetadata, SERVER_METADATA } from "../input/file/server-additions.js";
import type { Fields } from "./fields.js";

export interface Source {
  spec: Fields;
  metadata: ObjectMeta;
  /** Tells the user of a guess, or of something that will work differently. */
  note(message: string): void;
}

export interface Conversion {
  run: Draft["spec"];
  /** If it is set, the result is a NodeSetup with these fields. If not, it is a ClusterJob. */
  setup?: Omit<InputOf<typeof NodeSetup>["spec"], "clusterJobTemplate">;
}

/** The object is valid but has no equivalent, so it is printed unchanged. */
export class NotConvertible extends Error {}

const RUN_SHAPE: Shape = structuralSchemaOf(ClusterJob.definition.spec, "spec");

export const POD_PATH = "jobTemplate.spec.template.spec";

/** The schema of a field in a ClusterJob's spec. The path goes through lists, as in `containers.env`. */
export function shapeAt(path: string): Shape {
  return path.split(".").reduce((shape, field) => (shape.items ?? shape).properties?.[field] ?? {}, RUN_SHAPE);
}

/** Reads the labels and annotations that a person wrote, and notes what the cluster had added. */
export function readLabels(metadata: Fields, note: Source["note"]): ObjectMeta {
  const all: ObjectMeta = { labels: metadata.get("labels", TEXTS), annotations: metadata.get("annotations", TEXTS) };
  const authored = authoredMetadata(all);
  const addedKeys = (["labels", "annotations"] as const).flatMap((field) =>
    Object.keys(all[field] ?? {}).filter((key) => !Object.hasOwn(authored[field] ?? {}, key)),
  );
  const added = [...SERVER_METADATA.filter((key) => metadata.skip(key)), ...addedKeys];
  if (added.length > 0) note(`Left out of ${metadata.path}, as they belong to the old object: ${added.join(", ")}.`);
  return authored;
}

/** `size` nodes at a time. Only a group can soak, so with a soak they run in batches. */
export function strategyFor(size: number | string, soakSeconds: number | undefined): Conversion["run"]["strategy"] {
  return soakSeconds ? { type: "batch", batch: { size }, soakSeconds } : { type: "all", maxParallel: size };
}

/** Reads `spec.template`. A ClusterJob pins each pod itself, so a `nodeName` becomes `nodeNames`. */
export function readPodTemplate({ spec, note }: Source) {
  const fields = spec.has("template") ? spec.map("template") : spec.missing("template");
  const metadata = readLabels(fields.map("metadata"), note);
  const { nodeName, ...pod } = fields.get<PodSpec>("spec", shapeAt(POD_PATH)) ?? fields.missing("spec");
  if (pod.containers.length === 0) throw new UserError("spec.template.spec.containers is empty. Add a container.");
  // A task must end. Without this field, its restartPolicy is Never.
  if (pod.restartPolicy === "Always") delete pod.restartPolicy;
  const template: JobSpec["template"] = { ...(Object.keys(metadata).length > 0 && { metadata }), spec: pod };
  return { template, pod: pod as PodSpec, nodeNames: nodeName ? [nodeName] : undefined };
}
