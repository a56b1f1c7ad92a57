import { text as textOf } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { collectionPath } from "../../../kit/client/client.js";
import { ConnectionError } from "../../../kit/core/errors.js";
import { type ApiRequest, type Client, hasCode, isForbidden, messageOf, Node, Pod } from "../../../kit/index.js";
import { isRemovalNotice } from "../../../run/controller/records/log-tail.js";
import { KubeletNotice, LogCursor } from "./cursor.js";
import { GONE, Loss, NO_ADDRESS } from "./loss.js";
import { type LogSource, sourcesOf } from "./sources.js";

const STALL_MS = 30_000;
// The kubelet ends a followed log within a second of its container. After this long, ask again without following.
const LINGER_MS = 3000;
const CHECK_MS = 250;
const LISTING_MS = 10_000;
const MOST_FRUITLESS_TRIES = 5;

const ROTATED = "the kubelet has rotated the log, and serves only its latest file";

/** Users who may not ask a kubelet for its files. */
const refused = new WeakSet<Client>();

export interface ReadOptions {
  signal: AbortSignal;
  /** Given to follow a running container. "abandoned" means that it still runs, but that its node has a result. */
  state?(): "running" | "ended" | "abandoned";
}

/**
 * Yields one container's log, each byte once, however often the stream has to be opened. Throws at the end if that was
 * not all of it. Returns whether the container was still running.
 */
export async function* readPodLog(
  client: Client,
  source: LogSource,
  { signal, state }: ReadOptions,
): AsyncGenerator<Buffer, boolean> {
  const cursor = new LogCursor();
  let running = source.running;
  let progressAt = Date.now();
  const isFollowed = () => running && state?.() === "running";

  /** One request. Time that the caller spends on a chunk does not count as a stall. */
  async function* request(into: LogCursor, query: ApiRequest["query"]): AsyncGenerator<string> {
    const stop = new AbortController();
    let waitingSince = Date.now();
    const watchdog = setInterval(() => {
      if (query?.follow && isFollowed()) waitingSince = Math.max(waitingSince, Date.now());
      const waited = Date.now() - waitingSince;
      if (query?.follow && (waited > LINGER_MS || state?.() === "abandoned")) stop.abort(new Error("it did not end"));
      else if (waited > STALL_MS) stop.abort(new Loss(`the node sent nothing for ${STALL_MS / 1000} s`, "failure"));
    }, CHECK_MS);
    const abort = () => stop.abort(signal.reason);
    signal.addEventListener("abort", abort);
    try {
      signal.throwIfAborted();
      const reply = await client.stream({
        path: `${collectionPath(Pod, source.pod.namespace)}/${source.pod.name}/log`,
        query: { container: source.container, timestamps: true, ...query },
        signal: stop.signal,
      });
      for await (const text of into.read(reply.setEncoding("latin1"))) {
        waitingSince = Infinity;
        if (text) yield text;
        waitingSince = Date.now();
      }
      stop.signal.throwIfAborted();
    } catch (error) {
      throw stop.signal.aborted ? stop.signal.reason : error;
    } finally {
      clearInterval(watchdog);
      signal.removeEventListener("abort", abort);
    }
  }

  async function peek(query: ApiRequest["query"]): Promise<LogCursor> {
    const seen = new LogCursor();
    for await (const _ of request(seen, query));
    return seen;
  }

  async function isRotated(): Promise<boolean> {
    const listed = cursor.hasGap || (await hasRotatedFiles(client, source, signal));
    if (listed !== undefined || !source.running || !cursor.first) return listed ?? false;
    return (await peek({ limitBytes: 100 })).first !== cursor.first;
  }

  for (let fruitless = 0, wasOpened = false; ; fruitless++) {
    const follow = isFollowed();
    let hasEndedCleanly = false;
    let isNew = false;
    try {
      for await (const text of request(cursor, { follow, sinceTime: cursor.sinceTime })) {
        yield Buffer.from(text, "latin1");
        [isNew, wasOpened, fruitless, progressAt] = [true, true, 0, Date.now()];
      }
      hasEndedCleanly = wasOpened = true;
      if (running && state) {
        const pod = await client.get(Pod, source.pod);
        const now = sourcesOf(pod).find(({ key }) => key === source.key);
        // The container has restarted. Its new log is another source.
        if (!now) return false;
        running = now.running;
      }
      if (!(follow && running)) {
        // The API server ends its reply in good order even if the kubelet's broke off, so compare with the last line.
        const end = running ? cursor : await peek({ tailLines: 1 });
        // Of a line that the runtime has stored in pieces, the kubelet gives only the last piece.
        const isLastPiece = !isNew && end.bytes > 0 && cursor.bytes > end.bytes && cursor.ending.endsWith(end.ending);
        const isAtEnd = (end.last === cursor.last && end.bytes === cursor.bytes) || isLastPiece;
        if ((isAtEnd || !isNew) && (await isRotated())) throw new Loss(ROTATED);
        if (isAtEnd) return running;
        throw new Error("the log keeps ending early");
      }
    } catch (error) {
      signal.throwIfAborted();
      if (error instanceof Loss) throw error;
      if (messageOf(error).includes("no preferred addresses found")) throw NO_ADDRESS;
      if (hasCode(error, 400, 404) || (error instanceof KubeletNotice && isRemovalNotice(error.message))) {
        // A cancel removes the pod as soon as a followed log has ended, which leaves nothing to compare with.
        if (hasEndedCleanly && cursor.first && !cursor.hasGap && follow) return false;
        throw GONE;
      }
      // An API server that has just restarted may refuse a request that it allowed before.
      if (isForbidden(error) && !wasOpened) throw error;
      if (follow) progressAt = Date.now();
      const isHopeless = error instanceof ConnectionError ? false : fruitless >= MOST_FRUITLESS_TRIES;
      if (!follow && (isHopeless || Date.now() > progressAt + STALL_MS)) throw error;
    }
    await sleep(Math.min(100 * 2 ** fruitless, 1000), undefined, { signal });
    if (follow && !isFollowed()) fruitless = 0;
  }
}

/** The log itself shows no sign of a rotation, but the kubelet's list of files does. Undefined if we cannot have it. */
async function hasRotatedFiles(client: Client, source: LogSource, signal: AbortSignal): Promise<boolean | undefined> {
  if (refused.has(client)) return undefined;
  const { namespace, name, uid } = source.pod;
  const folder = `logs/pods/${namespace}_${name}_${uid}/${source.container}/`;
  const stop = new AbortController();
  const abort = () => stop.abort();
  const timer = setTimeout(abort, LISTING_MS);
  signal.addEventListener("abort", abort);
  try {
    const path = `${collectionPath(Node)}/${source.host}/proxy/${folder}`;
    const files = await textOf(await client.stream({ path, signal: stop.signal }));
    return files.includes(`"${source.restarts}.log.`);
  } catch (error) {
    if (isForbidden(error)) refused.add(client);
    return undefined;
  } finally {
    clearTimeout(timer);
    signal.removeEventListener("abort", abort);
  }
}
