import type { z } from "zod";
import { UserError } from "../core/errors.js";
import { apiVersionOf, type Kind, type KubeObject } from "../core/kind.js";
import { convert } from "./conversion.js";
import { type CustomObject, defineResource, type Resource, type ResourceDefinition } from "./resource.js";

/**
 * What a conversion returns. Labels and annotations that it leaves out stay as they are, and one set to undefined is
 * removed. A status that it leaves out is passed on unchanged.
 */
export type Converted<T> = Omit<T, keyof KubeObject> & {
  metadata?: { labels?: Record<string, string | undefined>; annotations?: Record<string, string | undefined> };
};

export interface VersionDefinition<Stored, Spec extends z.ZodObject, Status extends z.ZodObject>
  extends Pick<
    ResourceDefinition<Spec, Status>,
    "version" | "description" | "spec" | "status" | "rules" | "columns" | "scale"
  > {
  /** A warning for clients that use this version. */
  deprecated?: string;
  fromStored(object: Stored): Converted<NoInfer<CustomObject<z.output<Spec>> & { status?: z.output<Status> }>>;
  toStored(object: NoInfer<CustomObject<z.output<Spec>> & { status?: z.output<Status> }>): Converted<Stored>;
}

/** A further served version of a custom kind. */
export interface Version<
  T extends KubeObject = KubeObject,
  Input extends KubeObject = T,
  Stored extends KubeObject = KubeObject,
  StoredInput extends KubeObject = Stored,
> extends Resource<T, Input> {
  readonly stored: Resource<Stored, StoredInput>;
  readonly deprecated?: string;
  /** Both take and return whole objects, with the right apiVersion. */
  fromStored(object: Stored | StoredInput): T;
  toStored(object: T | Input): Stored;
}

/**
 * Serves a custom kind in a further version. Objects stay stored in the version of `stored`, and the operator converts
 * them for the API server, so this version works only while the operator runs. List it in the operator's `versions`.
 * The result is a kind like any other: a controller can be `for` it, and a client can read and write it.
 *
 * `rules`, `columns` and `scale` are this version's own, and are not inherited. Each conversion gets a copy with the
 * defaults filled in, and with no status until a controller has written one. It must not throw for any stored object,
 * or lists of the kind fail. Keep in an annotation whatever the other version has no field for, and test that nothing
 * is lost with `checkRoundTrip` from "clusterjob/testing".
 *
 * If a server-side apply drops a field that has a default, and a conversion computes with that field instead of copying
 * it, the field may keep its old value.
 *
 * @example
 * const status = z.object({ ready: z.boolean() });
 * const Cache = defineResource({
 *   group: "demo.example.com",
 *   version: "v1",
 *   kind: "Cache",
 *   spec: z.object({ size: z.int().default(1) }),
 *   status,
 * });
 * const CacheV2 = defineVersion(Cache, {
 *   version: "v2",
 *   spec: z.object({ replicas: z.int().default(1) }),
 *   status,
 *   fromStored: ({ spec }) => ({ spec: { replicas: spec.size } }),
 *   toStored: ({ spec }) => ({ spec: { size: spec.replicas } }),
 * });
 * defineOperator({ name: "caches", controllers: [], resources: [Cache], versions: [CacheV2] });
 */
export function defineVersion<
  Stored extends KubeObject,
  StoredInput extends KubeObject,
  Spec extends z.ZodObject,
  Status extends z.ZodObject,
>(
  stored: Resource<Stored, StoredInput>,
  definition: VersionDefinition<NoInfer<Stored>, Spec, Status>,
): Version<
  CustomObject<z.output<Spec>> & { status?: z.output<Status> },
  CustomObject<z.input<Spec>>,
  Stored,
  StoredInput
> {
  const { fromStored, toStored, deprecated, ...own } = definition;
  if (storedKindOf(stored) !== stored) {
    throw new UserError(
      `${nameOf(stored)} is not the stored version. Give defineVersion what defineResource returned.`,
    );
  }
  if (own.version === stored.version) {
    throw new UserError(`${nameOf(stored)} is the stored version. Give defineVersion another version, such as v2.`);
  }
  const { group, kind, plural, shortNames, scope, description } = stored.definition;
  const resource = defineResource({ description, ...own, group, kind, plural, shortNames, scope });
  return {
    ...resource,
    stored,
    deprecated,
    fromStored: (object) => convert(object, stored, resource, fromStored) as never,
    toStored: (object) => convert(object, resource, stored, toStored) as never,
  };
}

function isVersion(kind: Kind): kind is Version {
  return "stored" in kind;
}

/** The version in which a kind's objects are stored. For all but a `defineVersion`, that is the kind itself. */
export function storedKindOf(kind: Kind): Kind {
  return isVersion(kind) ? kind.stored : kind;
}

/** Throws unless the resources and versions give one CRD for each kind, which serves the versions that are `used`. */
export function checkKinds(resources: Resource[], versions: Version[] = [], used: Kind[] = []): void {
  const owners = new Map<string, Resource>();
  for (const resource of new Set(resources)) {
    if (isVersion(resource)) {
      throw new UserError(`${nameOf(resource)} comes from defineVersion. Move it from "resources" to "versions".`);
    }
    const { group, kind, plural, definition } = resource;
    for (const name of new Set([kind.toLowerCase(), plural, ...(definition.shortNames ?? [])])) {
      const other = owners.get(`${name}.${group}`);
      owners.set(`${name}.${group}`, resource);
      if (!other) continue;
      throw new UserError(
        other.kind === kind
          ? `Two resources define one kind: ${nameOf(other)} and ${nameOf(resource)}. Keep the one to be stored, and define any other version with defineVersion.`
          : `${nameOf(other)} and ${nameOf(resource)} both go by the name "${name}". Change the plural or shortNames of one.`,
      );
    }
  }
  const served = new Set<string>();
  for (const version of new Set(versions)) {
    if (!isVersion(version)) throw new UserError(`${nameOf(version)} is in "versions", but is not from defineVersion.`);
    if (!resources.includes(version.stored)) {
      throw new UserError(
        `${nameOf(version)} is a version of ${nameOf(version.stored)}, which is not among the operator's resources. Add it to "resources".`,
      );
    }
    if (served.has(nameOf(version))) throw new UserError(`${nameOf(version)} is defined twice. Remove or rename one.`);
    served.add(nameOf(version));
  }
  const unserved = used.find((kind) => isVersion(kind) && resources.includes(kind.stored) && !served.has(nameOf(kind)));
  if (unserved)
    throw new UserError(`The operator uses ${nameOf(unserved)}, but does not serve it. Add it to "versions".`);
}

function nameOf(kind: Kind): string {
  return `${kind.kind} ${apiVersionOf(kind)}`;
}
