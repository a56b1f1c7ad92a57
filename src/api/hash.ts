import { hash } from "node:crypto";

export const HASH_LENGTH = 12;

/** The hash in the names of Jobs, pods and scheduled runs. It must never change: stored objects are found by name. */
export function hashOf(...parts: (string | number)[]): string {
  return hash("sha256", parts.join("\n")).slice(0, HASH_LENGTH);
}
