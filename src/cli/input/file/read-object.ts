import { isUtf8 } from "node:buffer";
import { createReadStream } from "node:fs";
import * as z from "zod";
import { sanitizeLine } from "../../../kit/commands/sanitize.js";
import { isObject } from "../../../kit/core/json.js";
import { decodeText } from "../../../kit/core/text.js";
import { messageOf, Secret, UserError } from "../../../kit/index.js";
import { listNames } from "../../../run/status/messages.js";
import { isPayloadName, type Payload, payloadIn } from "../../task/payload.js";
import { convertibleKindOf } from "./convertible-kinds.js";
import { documentsOf } from "./yaml-documents.js";
import { hiddenCharacterAdvice } from "./yaml-scalars.js";

const MAX_BYTES = 4 * 2 ** 20;

/** Puts the file's name before the message of a UserError. */
export async function namingFile<T>(path: string, read: () => Promise<T>): Promise<T> {
  try {
    return await read();
  } catch (error) {
    if (!(error instanceof UserError)) throw error;
    throw new UserError(sanitizeLine(`${path === "-" ? "standard input" : path}: ${error.message}`));
  }
}

/** The text of a file, or of standard input for "-". Errors are worded to follow the file's name. */
export async function readText(path: string): Promise<string> {
  const chunks: Buffer[] = [];
  let size = 0;
  try {
    for await (const chunk of path === "-" ? process.stdin : createReadStream(path)) {
      size += chunk.length;
      if (size > MAX_BYTES) break;
      chunks.push(chunk);
    }
  } catch (error) {
    throw new UserError(`${messageOf(error)}. Give a file that you can read.`);
  }
  if (size > MAX_BYTES) throw new UserError("it is over 4 MiB. Put large data in an image or a volume.");
  const bytes = Buffer.concat(chunks);
  const text = decodeText(bytes);
  // A command with a replaced character in it must not run on every node.
  if (text.includes("\ufffd") && !isUtf8(bytes)) {
    throw new UserError("it is neither UTF-8 nor UTF-16 with a byte order mark. Save it as UTF-8.");
  }
  if (text.includes("\0")) throw new UserError("it holds NUL bytes. Save it as UTF-8.");
  return text;
}

export function describeObject({ kind, metadata }: Record<string, unknown>): string {
  const name = isObject(metadata) && typeof metadata.name === "string" ? ` ${metadata.name}` : "";
  return `${typeof kind === "string" ? kind : "an object without a kind"}${name}`;
}

/** Without this, the error would be about a `kind` or `apiVersion` that looks right. */
function refuseHiddenCharacters(object: unknown): void {
  const values = isObject(object) ? { "its apiVersion": object.apiVersion, "its kind": object.kind } : { it: object };
  for (const [subject, value] of Object.entries(values)) {
    const advice = hiddenCharacterAdvice(value);
    if (advice) throw new UserError(`${subject} ${advice}`);
  }
}

/**
 * The objects in a file, or on standard input for "-". Errors are worded to follow the file's name, and `advice` says
 * what the file should hold.
 */
export async function readObjects(path: string, advice: string): Promise<Record<string, unknown>[]> {
  const text = await readText(path);
  const objects = documentsOf(text.replace(/\r\n?/g, "\n")).flatMap((document) =>
    isObject(document) && Array.isArray(document.items) ? document.items : [document],
  );
  for (const object of objects) refuseHiddenCharacters(object);
  if (!objects.every(isObject)) throw new UserError(`it holds something other than Kubernetes objects. ${advice}`);
  if (objects.length === 0) throw new UserError(`it holds no object. ${advice}`);
  return objects;
}

export interface FileContent {
  object: Record<string, unknown>;
  /** From the Secret that --dry-run prints beside a run. */
  payload: Payload;
}

const secretData = z.object({
  data: z.record(z.string(), z.base64()).optional(),
  stringData: z.record(z.string(), z.string()).optional(),
});

function isPayloadSecret({ kind, metadata }: Record<string, unknown>): boolean {
  return kind === Secret.kind && isObject(metadata) && isPayloadName(metadata.name);
}

function readPayload(secret: Record<string, unknown> = {}): Payload {
  const { data, error } = secretData.safeParse(secret);
  if (data) return payloadIn(data);
  // The value stays out of the message, since it may be a secret.
  throw new UserError(`${error.issues[0]?.path.join(".")} of its Secret is damaged. Make the file again.`);
}

/** The one object in a file, and its payload. */
export async function readObject(path: string): Promise<FileContent> {
  const objects = await readObjects(path, "Give a ClusterJob, Job or Pod.");
  const foreign = objects.map(convertibleKindOf).find(Boolean);
  if (foreign) throw new UserError(`it holds a ${foreign}. Convert it first, with: clusterjob convert -f ${path}`);
  const secret = objects.length > 1 ? objects.find(isPayloadSecret) : undefined;
  const [object, ...others] = objects.filter((each) => each !== secret);
  if (object && others.length === 0) return { object, payload: readPayload(secret) };
  throw new UserError(
    `it holds ${objects.length} objects: ${listNames(objects.map(describeObject), 20)}. ` +
      "Keep one ClusterJob, Job or Pod, and apply the others with kubectl.",
  );
}
