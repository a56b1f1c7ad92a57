import { readFile } from "node:fs/promises";
import { join, resolve } from "node:path";

const LOG_FILE = "audit.log";

/** The API server runs in the sandbox's folder, and the benchmark in the repository's. */
export const AUDIT_FLAGS = [
  `--audit-policy-file=${resolve("bench/harness/audit-policy.yaml")}`,
  `--audit-log-path=${LOG_FILE}`,
];

interface AuditEvent {
  verb: string;
  requestURI: string;
  objectRef: { resource: string; name?: string };
}

/** The controller's requests for a resource so far, refused ones too. The scenario needs `audit: true`. */
export async function auditedRequests({ directory }: { directory: string }, resource: "nodes" | "clusterjobs") {
  // What follows the last line break is empty, or still being written.
  const lines = (await readFile(join(directory, LOG_FILE), "utf8")).split("\n").slice(0, -1);
  return lines.flatMap((line) => {
    const { verb, requestURI, objectRef }: AuditEvent = JSON.parse(line);
    const query = new URLSearchParams(requestURI.split("?")[1]);
    return objectRef.resource === resource ? { verb, name: objectRef.name, query } : [];
  });
}
