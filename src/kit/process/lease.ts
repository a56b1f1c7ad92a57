import { type Client, collectionPath } from "../client/client.js";
import { watchEvents } from "../client/watch-events.js";
import { Lease, Namespace } from "../core/builtins.js";
import { isAlreadyExists, isForbidden, isNotFound, UserError } from "../core/errors.js";
import type { ObjectRef, Stored } from "../core/kind.js";

const LONGEST_WATCH_SECONDS = 60;

/** Reads and writes one Lease. A write fails if the Lease has changed since the caller read it. */
export class LeaseRecord {
  constructor(
    private readonly client: Client,
    readonly ref: Required<ObjectRef>,
    /** Short enough that a request which hangs can be retried before the Lease expires. */
    private readonly timeoutMs: number,
  ) {}

  async read(): Promise<Stored<Lease> | undefined> {
    try {
      return await this.#request("GET");
    } catch (error) {
      if (!isNotFound(error)) throw error;
    }
  }

  /** Without `current`, creates the Lease, and its namespace if need be. */
  async write(current: Stored<Lease> | undefined, spec: Lease["spec"]): Promise<Stored<Lease>> {
    if (current) return this.#request("PUT", { ...current, spec: { ...current.spec, ...spec } });
    const create = () => this.#request("POST", { metadata: this.ref, spec });
    try {
      return await create();
    } catch (error) {
      if (!isNotFound(error)) throw error;
      await this.#createNamespace();
      return create();
    }
  }

  /** Resolves once the Lease is newer than `known`, or at the latest after about `ms`. */
  async changed(known: Stored<Lease>, ms: number, signal: AbortSignal): Promise<void> {
    const selection = { kind: Lease, namespace: this.ref.namespace, fieldSelector: `metadata.name=${this.ref.name}` };
    const { resourceVersion } = known.metadata;
    const timeoutSeconds = Math.min(Math.ceil(ms / 1000), LONGEST_WATCH_SECONDS);
    const options = { resourceVersion, timeoutSeconds, graceMs: 1000, signal };
    for await (const { type } of watchEvents(this.client, selection, options)) if (type !== "BOOKMARK") return;
  }

  #request(method: "GET" | "POST" | "PUT", body?: Lease): Promise<Stored<Lease>> {
    const collection = collectionPath(Lease, this.ref.namespace);
    const path = method === "POST" ? collection : `${collection}/${this.ref.name}`;
    return this.client.request({ method, path, body, signal: AbortSignal.timeout(Math.ceil(this.timeoutMs)) });
  }

  async #createNamespace(): Promise<void> {
    const name = this.ref.namespace;
    try {
      await this.client.create(Namespace, { metadata: { name } });
    } catch (error) {
      if (isAlreadyExists(error)) return;
      if (!isForbidden(error)) throw error;
      throw new UserError(
        `The namespace ${name}, which holds the Lease, does not exist, and this user may not create it.\n` +
          "Have it created, or give every controller another --leader-elect-namespace.",
      );
    }
  }
}

/** The API server insists on six fractional digits. */
export function microTimeNow(): string {
  return new Date().toISOString().replace("Z", "000Z");
}
