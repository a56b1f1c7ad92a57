import { createHash } from "node:crypto";

export const HASH_LENGTH = 12;

/** The hash in the names of Jobs, pods and scheduled runs. It must never change: stored objects are found by name. */
export function hashOf(...parts: (string | number)[]): string {
  return createHash("sha256").update(parts.join("\n")).digest("hex").slice(0, HASH_LENGTH);
}
