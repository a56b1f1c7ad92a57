import { type Client, hasCode, type ObjectRef } from "../../../kit/index.js";
import { type MissingOutput, tailOf } from "../../records/entry.js";

// The kubelet can tail only by lines. Most are longer than this, so a first request for that many lines is enough.
const SHORT_LINE_BYTES = 32;

// The kubelet answers 200 with this text once the container has been removed.
const REMOVED = /^(unable to retrieve container logs for |failed to try resolving symlinks in path )[^\n]*\n?$/;

export function isRemovalNotice(text: string): boolean {
  return REMOVED.test(text);
}

export function causeOfMissingLog(error: unknown): MissingOutput {
  if (hasCode(error, 403)) return "NotPermitted";
  return hasCode(error, 400, 404) ? "Gone" : "NoAnswer";
}

/** The end of a container's log, in bounded memory. Undefined if the kubelet no longer has it. */
export async function readLogTail(
  client: Client,
  { namespace, name }: ObjectRef,
  options: { container: string; previous?: boolean; bytes: number; signal: AbortSignal },
  tailLines = Math.ceil(options.bytes / SHORT_LINE_BYTES) + 1,
): Promise<{ text: string; isCut: boolean } | undefined> {
  const { container, previous, bytes, signal } = options;
  const path = `/api/v1/namespaces/${namespace}/pods/${name}/log`;
  let tail = Buffer.alloc(0);
  let lines = 0;
  for await (const chunk of await client.stream({ path, query: { container, previous, tailLines }, signal })) {
    for (let at = chunk.indexOf(10); at >= 0; at = chunk.indexOf(10, at + 1)) lines++;
    tail = Buffer.concat([tail, chunk]).subarray(-bytes - 1);
  }
  const isCut = tail.length > bytes;
  // The last line may lack its newline, and the kubelet counts a very long line as several.
  if (!isCut && lines >= tailLines / 2 && tailLines <= bytes + 1) {
    return readLogTail(client, { namespace, name }, options, bytes + 2);
  }
  // A byte that is not UTF-8 becomes three, so cut again.
  const text = tailOf(Buffer.from(tailOf(tail, bytes)), bytes);
  return isRemovalNotice(text) ? undefined : { text, isCut: isCut || Buffer.byteLength(tail.toString()) > bytes };
}
