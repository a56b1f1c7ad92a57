// What a record holds. This is a stored format: add optional fields, and change none.

import { createHash } from "node:crypto";
import type { ClusterJobSpec } from "../../api/cluster-job-spec.js";
import type { Result } from "../../api/cluster-job-status.js";
import { hashOf } from "../../api/hash.js";
import type { Role } from "../task/child-identity.js";

/** How many bytes of distinct output one run stores. */
export const OUTPUT_BUDGET = 8 * 1024 * 1024;

/** Why a record has no output for a node although `output.keep` asks for it. */
export const MISSING_OUTPUT = {
  NoAnswer: "the node did not answer when the controller asked for its log",
  Gone: "the log was gone before the controller could read it",
  NotPermitted: "the controller may not read logs in this installation",
  OverBudget: "the run's 8 MiB for output were used up",
};
export type MissingOutput = keyof typeof MISSING_OUTPUT;

/** The end of one container's log. */
export interface StoredLog {
  role: Role;
  container: string;
  /** It is the template's first container. */
  main?: boolean;
  /** A key of some page's `outputs`. If no page has it, it was left out for the budget. */
  hash: string;
  /** Why this is not all of the log: it was longer than tailBytes, or the container was still running. */
  cut?: "TailBytes" | "Running";
}

/** What happened on one node in one attempt. Times are in Unix milliseconds. */
export interface Entry extends Pick<Result, "state" | "reason" | "exitCode" | "message"> {
  node: string;
  attempt: number;
  /** Absent if the node ended before anything was created or claimed for it. */
  start?: number;
  end: number;
  template: string;
  /** Absent if no output was asked for, or nothing ran. */
  logs?: StoredLog[];
  missing?: MissingOutput;
}

export interface PageContent {
  entries: Entry[];
  /** By hash. An output is on one page only, whichever pages' entries name it. */
  outputs: Record<string, string>;
}

export const keyOfEntry = ({ node, attempt }: Pick<Entry, "node" | "attempt">): string => `${attempt} ${node}`;

/** The API server sorts the keys of what it stores, so equal templates give equal text. */
export function templateHash({ jobTemplate }: Pick<ClusterJobSpec, "jobTemplate">): string {
  return hashOf(JSON.stringify(jobTemplate)).slice(0, 10);
}

/** A result can change after it was recorded, as at the end of a soak. The pods may be gone by then. */
export function amend(earlier: Entry | undefined, later: Entry): Entry {
  if (!earlier) return later;
  const { logs, missing } = later.logs || !earlier.logs ? later : earlier;
  const end = later.reason === "UnhealthyAfterRun" ? earlier.end : later.end;
  return { ...later, start: earlier.start ?? later.start, end, logs, missing };
}

/** The last `bytes` of the text, without a broken first character. */
export function tailOf(data: Buffer, bytes: number): string {
  let start = Math.max(0, data.length - bytes);
  while (start > 0 && ((data[start] ?? 0) & 0xc0) === 0x80) start++;
  return data.subarray(start).toString();
}

/** Long enough that a node cannot make its output pass for another's. */
export function hashOfOutput(text: string): string {
  return createHash("sha256").update(text).digest("base64url").slice(0, 22);
}
