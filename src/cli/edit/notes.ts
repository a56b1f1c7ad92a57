// Notes who creates or steers an object, in the same request as the change.

import { isDeepStrictEqual } from "node:util";
import { NOTES_ANNOTATION } from "../../api/names.js";
import { type Note, UNKNOWN_USER, withNote } from "../../api/notes.js";
import { type Client, hasCode, type Kind, type KubeObject, type ObjectMeta, type Stored } from "../../kit/index.js";

interface Change {
  action: string;
  detail?: string;
  /** JSON Patch operations. */
  patch?: object[];
  annotations?: Record<string, string>;
}

const REVIEW_TIMEOUT_MS = 10_000;
const MOST_TRIES = 20;

const users = new WeakMap<Client, Promise<string>>();

/** The API server's name for the user. It asks once and never rejects, so call it early to ask beside other work. */
export function userOf(client: Client): Promise<string> {
  const user = users.get(client) ?? reviewSelf(client).catch(() => UNKNOWN_USER);
  users.set(client, user);
  return user;
}

async function reviewSelf(client: Client): Promise<string> {
  const { status } = await client.request<{ status?: { userInfo?: { username?: string } } }>({
    method: "POST",
    path: "/apis/authentication.k8s.io/v1/selfsubjectreviews",
    body: { apiVersion: "authentication.k8s.io/v1", kind: "SelfSubjectReview" },
    retry: false,
    signal: AbortSignal.timeout(REVIEW_TIMEOUT_MS),
  });
  return status?.userInfo?.username || UNKNOWN_USER;
}

async function noteOf(client: Client, { action, detail }: Change): Promise<Note> {
  return { action, user: await userOf(client), time: new Date().toISOString(), detail };
}

export async function withCreationNote<T extends { metadata: ObjectMeta }>(client: Client, manifest: T): Promise<T> {
  const annotations = { ...manifest.metadata.annotations, ...withNote({}, await noteOf(client, { action: "create" })) };
  return { ...manifest, metadata: { ...manifest.metadata, annotations } };
}

export const annotationPath = (key: string): string => `/metadata/annotations/${key.replace("/", "~1")}`;

/** Fails if the notes are no longer as they were read. A test for null passes where there is no value. */
function patchOfNotes(before: Record<string, string> | undefined, annotations: Record<string, string>): object[] {
  if (!before) {
    const path = "/metadata/annotations";
    return [
      { op: "test", path, value: null },
      { op: "add", path, value: annotations },
    ];
  }
  return [
    { op: "test", path: annotationPath(NOTES_ANNOTATION), value: before[NOTES_ANNOTATION] ?? null },
    ...Object.entries(annotations).map(([key, value]) => ({ op: "add", path: annotationPath(key), value })),
  ];
}

/** Makes the change and notes it. If someone else's note came first, it reads that one and tries again. */
export async function patchWithNote<T extends KubeObject>(
  client: Client,
  kind: Kind<T, KubeObject>,
  first: Stored<T>,
  change: Change,
): Promise<Stored<T>> {
  const { name, namespace, uid } = first.metadata;
  for (let object = first, tries = 1; ; tries++) {
    const before = object.metadata.annotations;
    const patch = [
      { op: "test", path: "/metadata/uid", value: uid },
      ...patchOfNotes(before, { ...change.annotations, ...withNote(object, await noteOf(client, change)) }),
      ...(change.patch ?? []),
    ];
    try {
      return await client.patch(kind, { name, namespace }, patch, { type: "json" });
    } catch (error) {
      if (!hasCode(error, 422) || tries === MOST_TRIES) throw error;
      object = await client.get(kind, { name, namespace });
      if (isDeepStrictEqual(object.metadata.annotations, before)) throw error;
    }
  }
}
