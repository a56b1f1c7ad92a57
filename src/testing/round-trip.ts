import { isDeepStrictEqual } from "node:util";
import { messageOf } from "../kit/core/errors.js";
import { asJson, isObject } from "../kit/core/json.js";
import { apiVersionOf, type KubeObject } from "../kit/core/kind.js";
import { cachedSchemaOf, fieldOf, withDefaults } from "../kit/schema/conversion.js";
import { type FieldSchema, kubernetesTypeOf } from "../kit/schema/kubernetes-types.js";
import type { Resource } from "../kit/schema/resource.js";
import type { Version } from "../kit/schema/version.js";

/** @inline */
type Sample = KubeObject & { spec?: unknown; status?: unknown };

/**
 * Converts each sample to the other version and back, as the API server would, and throws an error that names every
 * field which is lost or changed, or which the other version's schema refuses. Annotations may be gained. It needs no
 * cluster, and so does not check CEL rules.
 *
 * A sample is of the version in its `apiVersion`, or else of each version whose schema it fits. Only the values in the
 * samples are tested, so give one of each version that sets every field, status too, to something other than its default.
 *
 * @example
 * declare const CacheV2: Version;
 * const stored = { spec: { size: 3 }, status: { ready: true } };
 * const v2 = { spec: { replicas: 3, zone: "a" } };
 * checkRoundTrip(CacheV2, [stored, v2]);
 */
export function checkRoundTrip(version: Version, samples: readonly Sample[]): void {
  if (samples.length === 0) throw new Error("checkRoundTrip needs at least one sample.");
  const { stored, fromStored, toStored } = version;
  const trips = [
    { home: stored, away: version, there: fromStored, back: toStored },
    { home: version, away: stored, there: toStored, back: fromStored },
  ];
  const problems = samples.flatMap((sample, index) => {
    const label = `Sample ${sample.metadata?.name ?? index + 1}`;
    const named = trips.filter(({ home }) => [undefined, apiVersionOf(home)].includes(sample.apiVersion));
    if (named.length === 0) return [`${label} has the apiVersion ${sample.apiVersion}, which is neither version.`];
    const fitting = named.filter(({ home }) => misfitsOf(sample, home).length === 0);
    if (fitting.length === 0) {
      return named.map(({ home }) => `${label} is no ${home.version}: ${misfitsOf(sample, home).join("; ")}`);
    }
    return fitting.flatMap((trip) => {
      const route = `${trip.home.version} to ${trip.away.version} and back`;
      return problemsOn(trip, sample).map((problem) => `${label}, ${route}: ${problem}`);
    });
  });
  if (problems.length > 0) throw new Error(`${version.kind} does not survive conversion.\n${problems.join("\n")}`);
}

interface Trip {
  home: Resource;
  away: Resource;
  there(object: Sample): Sample;
  back(object: Sample): Sample;
}

function problemsOn({ home, away, there, back }: Trip, sample: Sample): string[] {
  const start = withDefaults(asJson(sample), cachedSchemaOf(home));
  try {
    const converted = pruned(there(start), away);
    const end = pruned(back(converted), home);
    // A conversion may note in an annotation what the other version cannot hold.
    const annotations = Object.entries(end.metadata?.annotations ?? {}).filter(
      ([key]) => start.metadata?.annotations?.[key] !== undefined,
    );
    const compared = ({ metadata: { labels = {}, annotations = {} } = {}, spec, status }: Sample) => ({
      metadata: { labels, annotations },
      spec,
      status,
    });
    const metadata = { ...end.metadata, annotations: Object.fromEntries(annotations) };
    return [
      ...misfitsOf(converted, away).map((misfit) => `${away.version} refuses ${misfit}`),
      ...differences(compared(start), compared({ ...end, metadata })),
    ];
  } catch (error) {
    return [`the conversion throws: ${messageOf(error)}`];
  }
}

/** Why the API server would not take the object as it is. */
function misfitsOf(object: Sample, resource: Resource): string[] {
  const filled = withDefaults(asJson(object), cachedSchemaOf(resource));
  const refused = (["spec", "status"] as const).flatMap((part) => {
    if (part === "status" && filled.status === undefined) return [];
    const issues = resource.definition[part].safeParse(filled[part]).error?.issues ?? [];
    return issues.map(({ path, message }) => `${[part, ...path].join(".")}: ${message}`);
  });
  const unknown = differences(filled, pruned(filled, resource), "", (path) => `${path}: no such field`);
  return [...refused, ...unknown];
}

/** The API server drops the fields that a version's schema lacks. */
function pruned({ metadata, ...object }: Sample, resource: Resource): Sample {
  function prune(value: unknown, schema: FieldSchema | undefined): unknown {
    if (!schema || kubernetesTypeOf(schema)) return value;
    if (Array.isArray(value)) return value.map((item) => prune(item, schema.items));
    if (!isObject(value)) return value;
    const keepsAll = schema["x-kubernetes-preserve-unknown-fields"];
    const kept = Object.entries(value).filter(([name]) => keepsAll || fieldOf(schema, name));
    return Object.fromEntries(kept.map(([name, field]) => [name, prune(field, fieldOf(schema, name))]));
  }
  return { metadata, ...(prune(object, cachedSchemaOf(resource)) as Sample) };
}

function describeChange(path: string, before: unknown, after: unknown): string {
  const [was, is] = [before, after].map((value) => JSON.stringify(value));
  return after === undefined ? `${path} is lost (it was ${was})` : `${path} was ${was ?? "unset"}, and is now ${is}`;
}

function differences(before: unknown, after: unknown, path = "", describe = describeChange): string[] {
  if (isDeepStrictEqual(before, after)) return [];
  if (Array.isArray(before) && Array.isArray(after) && before.length === after.length) {
    return before.flatMap((item, index) => differences(item, after[index], `${path}[${index}]`, describe));
  }
  if (!isObject(before) || !isObject(after)) return [describe(path, before, after)];
  const names = Object.keys({ ...before, ...after });
  return names.flatMap((name) => differences(before[name], after[name], path ? `${path}.${name}` : name, describe));
}
