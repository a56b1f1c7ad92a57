import type { Readable } from "node:stream";
import { Pod } from "../core/builtins.js";
import { hasCode, isNotFound, UserError } from "../core/errors.js";
import { apiVersionOf, type Kind, type KubeObject, type ObjectRef, type Stored } from "../core/kind.js";
import type { CheckedPatch, Patch } from "./patch.js";
import { type ExecOptions, type ExecResult, exec } from "./pod-exec.js";
import type { ApiRequest, Transport, TransportHooks } from "./transport.js";

// Each page is parsed whole, and nodes and pods are large, so the page size decides peak memory.
const PAGE_SIZE = 250;
const METADATA_PAGE_SIZE = 500;
const LIST_RESTARTS = 3;

/** A server that cannot leave out the rest sends whole objects. */
const asMetadata = (kind: string): string => `application/json;as=${kind};g=meta.k8s.io;v=v1, application/json`;

const PATCH_TYPES = {
  merge: "application/merge-patch+json",
  strategic: "application/strategic-merge-patch+json",
  json: "application/json-patch+json",
};

/** Without a namespace, every namespace is selected. */
export interface Selection {
  namespace?: string;
  labelSelector?: string;
  fieldSelector?: string;
}

export interface ListOptions extends Selection {
  /**
   * Lets the API server answer from its cache, in one page, which may be slightly out of date. Without it, some servers
   * read every object of the kind from etcd, however few the selectors match.
   */
  allowStale?: boolean;
  /** Asks for the metadata alone, which is cheaper. The other fields may then be missing, whatever the type says. */
  metadataOnly?: boolean;
}

export interface Page<T extends KubeObject> {
  items: Stored<T>[];
  metadata: { resourceVersion: string; continue?: string };
}

export interface PatchOptions extends Pick<ListOptions, "metadataOnly"> {
  type?: keyof typeof PATCH_TYPES;
  subresource?: string;
  /** Who `metadata.managedFields` says set the fields. By default, the program's name. */
  fieldManager?: string;
}

export interface DeleteOptions {
  uid?: string;
  /** With `uid`: an object that has changed since this version is kept. */
  resourceVersion?: string;
  propagationPolicy?: "Background" | "Foreground" | "Orphan";
  gracePeriodSeconds?: number;
}

export function collectionPath(kind: Kind, namespace?: string): string {
  const scope = kind.namespaced && namespace ? `/namespaces/${segment(namespace)}` : "";
  return `/${kind.group ? "apis" : "api"}/${apiVersionOf(kind)}${scope}/${kind.plural}`;
}

/** In a URL, "", "." and ".." would address the collection or its parent instead of an object. */
function segment(name: string): string {
  if (/^\.{0,2}$/.test(name)) throw new UserError(`"${name}" is not a valid name. Give the object's name.`);
  return encodeURIComponent(name);
}

/**
 * Reads and writes objects of any kind. If an object names no namespace, that of the kubeconfig context is used. Calls
 * reject with ApiError when the server refuses, and with ConnectionError when it does not answer.
 *
 * @example
 * declare const client: Client;
 * const pods = await client.list(Pod, { namespace: "shop", labelSelector: "app=web" });
 * await client.patch(Deployment, { namespace: "shop", name: "web" }, { spec: { replicas: pods.length + 1 } });
 */
export class Client {
  readonly server: string;
  readonly #transport: Transport;

  constructor(
    transport: Transport,
    readonly context: string,
    readonly namespace: string,
  ) {
    this.#transport = transport;
    this.server = transport.server;
  }

  /** Reads from the API server, not from a cache. Rejects with code 404 if there is no such object. */
  async get<T extends KubeObject>(kind: Kind<T, KubeObject>, ref: ObjectRef): Promise<Stored<T>> {
    return this.request({ method: "GET", path: this.#path(kind, ref) });
  }

  /** Like `get`, but gives undefined if there is no such object. */
  async find<T extends KubeObject>(kind: Kind<T, KubeObject>, ref: ObjectRef): Promise<Stored<T> | undefined> {
    return this.get(kind, ref).catch(ignoreNotFound);
  }

  /** Every object that matches, from one snapshot. Without a `namespace`, it lists all namespaces. */
  async list<T extends KubeObject>(kind: Kind<T, KubeObject>, selection: ListOptions = {}): Promise<Stored<T>[]> {
    for (let restarts = 0; ; restarts++) {
      try {
        const items: Stored<T>[] = [];
        for await (const page of this.pages(kind, selection)) items.push(...page.items);
        return items;
      } catch (error) {
        if (!hasCode(error, 410) || restarts === LIST_RESTARTS) throw error;
      }
    }
  }

  /**
   * Lists a page at a time, all from one snapshot. Fails with code 410 if the snapshot expires before the last page.
   */
  async *pages<T extends KubeObject>(
    kind: Kind<T, KubeObject>,
    { namespace, labelSelector, fieldSelector, allowStale, metadataOnly }: ListOptions = {},
    signal?: AbortSignal,
  ): AsyncGenerator<Page<T>> {
    const path = collectionPath(kind, namespace);
    const accept = metadataOnly ? asMetadata("PartialObjectMetadataList") : undefined;
    const limit = metadataOnly ? METADATA_PAGE_SIZE : PAGE_SIZE;
    let token: string | undefined;
    do {
      const paging = allowStale ? { resourceVersion: "0" } : { limit, continue: token };
      const query = { labelSelector, fieldSelector, ...paging };
      const page: Page<T> = await this.request({ method: "GET", path, query, accept, signal });
      yield {
        metadata: page.metadata,
        items: (page.items ?? []).map((item) => asKind(kind, item)),
      };
      token = page.metadata.continue;
    } while (token);
  }

  /** Fails if the object has an unknown field, instead of dropping that field. */
  async create<T extends KubeObject, Input extends KubeObject>(
    kind: Kind<T, Input>,
    object: NoInfer<Input>,
    { dryRun }: { dryRun?: boolean } = {},
  ): Promise<Stored<T>> {
    return this.request({
      method: "POST",
      path: collectionPath(kind, object.metadata?.namespace || this.namespace),
      query: { fieldValidation: "Strict", dryRun: dryRun ? "All" : undefined },
      body: withTypeMeta(kind, object),
    });
  }

  /** Posts to a subresource of an object, such as a pod's eviction. With `retry: false`, a 429 is thrown at once. */
  async post(
    kind: Kind,
    ref: ObjectRef,
    subresource: string,
    body: unknown,
    { retry, signal }: Pick<ApiRequest, "retry" | "signal"> = {},
  ): Promise<void> {
    await this.request({ method: "POST", path: this.#path(kind, ref, subresource), body, retry, signal });
  }

  /** Fails with a Conflict if the object carries a resourceVersion that is no longer the latest. */
  async replace<T extends KubeObject, Input extends KubeObject>(
    kind: Kind<T, Input>,
    object: NoInfer<T | Input>,
    { subresource }: { subresource?: string } = {},
  ): Promise<Stored<T>> {
    const path = this.#path(kind, object.metadata, subresource);
    return this.request({ method: "PUT", path, body: withTypeMeta(kind, object) });
  }

  /**
   * Changes part of an object, and returns the whole unless `metadataOnly` is set. The patch is a merge patch unless
   * `type` says otherwise: null removes a field, and a list replaces the list. A field that the kind's type lacks does not
   * compile. To send one anyway, give the patch the type `object`.
   */
  patch<T extends KubeObject>(
    kind: Kind<T, KubeObject>,
    ref: ObjectRef,
    patch: NoInfer<Patch<T>>,
    options?: PatchOptions,
  ): Promise<Stored<T>>;
  /** The scale subresource has fields of its own, such as `spec.replicas`. */
  patch<T extends KubeObject>(
    kind: Kind<T, KubeObject>,
    ref: ObjectRef,
    patch: unknown,
    options: PatchOptions & { subresource: "scale" },
  ): Promise<Stored<T>>;
  /** A patch of which no field is known, such as one whose type is a type parameter, cannot be checked. */
  patch<T extends KubeObject, Field = never>(
    kind: Kind<T, KubeObject>,
    ref: ObjectRef,
    patch: [Field] extends [never] ? unknown : { [name: string]: Field } & symbol,
    options?: PatchOptions,
  ): Promise<Stored<T>>;
  // If `T` is a type parameter of the caller's, `Known` is inferred as its constraint, which a patch can be checked against.
  patch<T extends KubeObject, const P = unknown, Known = unknown>(
    kind: Kind<T, KubeObject> & { types?: { object: { [K in keyof Known]: Known[K] } } },
    ref: ObjectRef,
    patch: CheckedPatch<P, Known>,
    options?: PatchOptions,
  ): Promise<Stored<T>>;
  async patch<T extends KubeObject>(
    kind: Kind<T, KubeObject>,
    ref: ObjectRef,
    patch: unknown,
    { type = "merge", subresource, fieldManager, metadataOnly }: PatchOptions = {},
  ): Promise<Stored<T>> {
    const path = this.#path(kind, ref, subresource);
    const patched: Stored<T> = await this.request({
      method: "PATCH",
      path,
      query: { fieldManager },
      body: patch,
      contentType: PATCH_TYPES[type],
      accept: metadataOnly ? asMetadata("PartialObjectMetadata") : undefined,
    });
    return metadataOnly ? asKind(kind, patched) : patched;
  }

  /** Server-side apply that takes over the fields it sets from any other manager. */
  async apply<T extends KubeObject, Input extends KubeObject>(
    kind: Kind<T, Input>,
    object: NoInfer<Input>,
    { fieldManager }: { fieldManager: string },
  ): Promise<Stored<T>> {
    return this.request({
      method: "PATCH",
      path: this.#path(kind, object.metadata),
      query: { fieldManager, force: true, fieldValidation: "Strict" },
      body: withTypeMeta(kind, object),
      contentType: "application/apply-patch+yaml",
    });
  }

  /**
   * Succeeds if the object is already gone. With `uid`, a different object with the same name is left alone. Its
   * dependents, a Job's pods too, are deleted in the background unless `propagationPolicy` says otherwise.
   */
  async delete(kind: Kind, ref: ObjectRef, options: DeleteOptions = {}): Promise<void> {
    const { uid, resourceVersion, propagationPolicy = "Background", gracePeriodSeconds } = options;
    const body = { propagationPolicy, gracePeriodSeconds, preconditions: uid ? { uid, resourceVersion } : undefined };
    try {
      await this.request({ method: "DELETE", path: this.#path(kind, ref), body });
    } catch (error) {
      if (!(uid && hasCode(error, 409))) ignoreNotFound(error);
    }
  }

  /** Sends any request to the API server, and gives its JSON answer. Nothing checks that it is an `R`. */
  request<R>(request: ApiRequest): Promise<R> {
    return this.#transport.request(request);
  }

  /** For watches and logs, which do not count against the bound on concurrent requests. */
  stream(request: Pick<ApiRequest, "path" | "query" | "signal">): Promise<Readable> {
    return this.#transport.stream({ ...request, method: "GET" });
  }

  /**
   * Runs a command in a pod's container, and resolves once it has ended, with any exit code. It needs both `get` and
   * `create` on pods/exec: a WebSocket begins as a GET, and from Kubernetes 1.35 on the server also checks `create`.
   */
  async exec(pod: ObjectRef, options: ExecOptions): Promise<ExecResult> {
    return exec(this.#transport, this.#path(Pod, pod, "exec"), options);
  }

  /** A client for the same cluster and user, with its own request queue. Closing this client closes it too. */
  fork(hooks: TransportHooks): Client {
    return new Client(this.#transport.fork(hooks), this.context, this.namespace);
  }

  /** Resolves once the requests made so far, other than streams, have been answered or have failed. */
  settled(): Promise<void> {
    return this.#transport.settled();
  }

  /** Ends every connection. Requests that are under way, queued or made later fail. */
  close(): void {
    this.#transport.close();
  }

  #path(kind: Kind, { name = "", namespace }: Partial<ObjectRef> = {}, subresource?: string): string {
    const path = `${collectionPath(kind, namespace || this.namespace)}/${segment(name)}`;
    return subresource ? `${path}/${subresource}` : path;
  }
}

function withTypeMeta<T extends KubeObject>(kind: Kind, object: T): T {
  return { apiVersion: apiVersionOf(kind), kind: kind.kind, ...object };
}

/** In lists of built-in kinds the items have no apiVersion or kind, and bare metadata has those of its own. */
function asKind<T extends KubeObject>(kind: Kind, object: T): T {
  return Object.assign(withTypeMeta(kind, object), withTypeMeta(kind, {}));
}

function ignoreNotFound(error: unknown): undefined {
  if (!isNotFound(error)) throw error;
}
