import { defineSource, type Source } from "../../cache/source.js";
import { apiVersionOf, type Kind, type KubeObject, type ObjectRef, type Stored } from "../../core/kind.js";

/** A name is looked up in the namespace of the object that gives it. An empty one counts as none. */
export type Referent = string | ObjectRef | undefined;

/**
 * What `references` returns. It is a function because TypeScript then infers `T` from the controller's `for`, and the
 * callback needs no annotation.
 */
export interface Reference<T> {
  (object: T): Referent | readonly Referent[];
  readonly source: Source<ObjectRef>;
}

/** Shared, so that an operator has one watch for each kind however often it is referred to. */
const sources = new Map<string, Source<ObjectRef>>();

/**
 * For `watches`: reconciles an object whenever something that it names, but does not own, appears, changes or goes.
 * `named` gives one name, several or none. A cluster-scoped object must give `{ namespace, name }`. Read what is named
 * with `context.referenced`.
 *
 * The operator gets the rights to get, list and watch the kind. It caches only names, so never a Secret's data. With
 * `optional`, it also starts while the kind's CRD is missing.
 *
 * @example
 * const Account = defineResource({
 *   group: "example.com", version: "v1", kind: "Account",
 *   spec: z.object({ secretName: z.string() }),
 *   status: z.object({ hasToken: z.boolean().optional() }),
 * });
 * defineController({
 *   for: Account,
 *   watches: [references(Secret, (account) => account.spec.secretName)],
 *   async reconcile({ spec }, { referenced }) {
 *     const secret = await referenced(Secret, spec.secretName);
 *     return { status: { hasToken: secret?.data?.token !== undefined } };
 *   },
 * });
 */
export function references<T>(
  kind: Kind,
  named: (object: T) => Referent | readonly Referent[],
  { optional = false }: { optional?: boolean } = {},
): Reference<T> {
  const key = `${apiVersionOf(kind)} ${kind.kind} ${optional}`;
  const project = ({ metadata: { name, namespace } }: Stored<KubeObject>): ObjectRef => ({ name, namespace });
  const source = sources.get(key) ?? defineSource(kind, { optional, project });
  sources.set(key, source);
  return Object.assign((object: T) => named(object), { source });
}

/** Where the object of `kind` is that `referrer` names. */
export function locate(kind: Kind, referent: string | ObjectRef, referrer: Stored<KubeObject>): ObjectRef {
  const { name, namespace = referrer.metadata.namespace } = asRef(referent);
  if (!kind.namespaced) return { name };
  if (!namespace) throw new Error(`Give the ${kind.kind} ${name} a namespace: ${referrer.metadata.name} has none.`);
  return { name, namespace };
}

export function asRef(name: string | ObjectRef): ObjectRef {
  return typeof name === "string" ? { name } : name;
}
