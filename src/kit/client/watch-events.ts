import { ApiError, ConnectionError } from "../core/errors.js";
import type { Kind, KubeObject, Stored } from "../core/kind.js";
import { type Client, collectionPath, type Selection } from "./client.js";
import { lines } from "./lines.js";

export interface WatchEvent {
  type: "ADDED" | "MODIFIED" | "DELETED" | "BOOKMARK";
  object: Stored<KubeObject>;
}

interface WatchOptions {
  resourceVersion: string;
  timeoutSeconds: number;
  /** How long past the timeout a connection may stay silent before it counts as dead. */
  graceMs: number;
  signal: AbortSignal;
}

/** The events of one watch request. Ends when the server ends it, and throws an ERROR event as an ApiError. */
export async function* watchEvents(
  client: Client,
  { kind, namespace, labelSelector, fieldSelector }: Selection & { kind: Kind },
  { resourceVersion, timeoutSeconds, graceMs, signal }: WatchOptions,
): AsyncGenerator<WatchEvent> {
  signal.throwIfAborted();
  const connection = new AbortController();
  const stop = () => connection.abort(signal.reason);
  signal.addEventListener("abort", stop);
  const silence = setTimeout(
    () => connection.abort(new ConnectionError("The watch stayed silent past its timeout.")),
    timeoutSeconds * 1000 + graceMs,
  );
  try {
    const stream = await client.stream({
      path: collectionPath(kind, namespace),
      query: { watch: true, allowWatchBookmarks: true, resourceVersion, timeoutSeconds, labelSelector, fieldSelector },
      signal: connection.signal,
    });
    for await (const line of lines(stream)) {
      silence.refresh();
      const event = JSON.parse(line);
      if (event.type === "ERROR") throw new ApiError(event.object);
      yield event;
    }
  } catch (error) {
    throw connection.signal.aborted ? connection.signal.reason : error;
  } finally {
    clearTimeout(silence);
    signal.removeEventListener("abort", stop);
  }
}
