import { HASH_LENGTH, hashOf } from "../../api/hash.js";
import { CHILD_ANNOTATIONS } from "../../api/names.js";

const MAX_LENGTH = 63;

// The Job controller appends an index and a random suffix to name a Job's pods.
const POD_SUFFIX_LENGTH = 11;

/**
 * What a Job or pod is for, in the order in which a node runs them. The role is not stored. Instead each role has its own
 * range of stored try numbers, which begins here and ends where the next role's begins. The last two belong to no node.
 */
export const FIRST_STORED_TRY = { check: -1, task: 0, verify: 1e9, probe: 2e9, hook: 3e9 };
export type Role = keyof typeof FIRST_STORED_TRY;

const ROLES = Object.keys(FIRST_STORED_TRY) as Role[];

/** Says which Job or pod this is. Equal identities get equal names. */
export interface ChildIdentity {
  run: string;
  runUid: string;
  node: string;
  attempt: number;
  role: Role;
  /** Counts from 0. Only the Pod executor goes higher: a Job makes its own further pods. */
  try: number;
}

const storedTry = (child: Pick<ChildIdentity, "role" | "try">): number => FIRST_STORED_TRY[child.role] + child.try;

export function identityAnnotations(identity: ChildIdentity): Record<string, string> {
  return {
    [CHILD_ANNOTATIONS.run]: identity.run,
    [CHILD_ANNOTATIONS.runUid]: identity.runUid,
    [CHILD_ANNOTATIONS.node]: identity.node,
    [CHILD_ANNOTATIONS.attempt]: String(identity.attempt),
    [CHILD_ANNOTATIONS.try]: String(storedTry(identity)),
  };
}

export function readIdentity(annotations: Record<string, string> = {}): ChildIdentity {
  const read = (key: keyof typeof CHILD_ANNOTATIONS): string => annotations[CHILD_ANNOTATIONS[key]] ?? "";
  const stored = Number(read("try"));
  const role = ROLES.findLast((each) => FIRST_STORED_TRY[each] <= stored) ?? "task";
  return {
    run: read("run"),
    runUid: read("runUid"),
    node: read("node"),
    attempt: Number(read("attempt")),
    role,
    try: stored - FIRST_STORED_TRY[role],
  };
}

type Ordered = Pick<ChildIdentity, "attempt" | "role" | "try"> & { createdAt: number };

/** Sorts the children of one node, oldest first. Creation times alone would not do, since they are whole seconds. */
export function byAge(a: Ordered, b: Ordered): number {
  return a.attempt - b.attempt || storedTry(a) - storedTry(b) || a.createdAt - b.createdAt;
}

function withHash(prefix: string, hash: string, maxLength: number): string {
  return `${prefix.slice(0, maxLength - HASH_LENGTH - 1).replace(/[-.]+$/, "")}-${hash}`;
}

/** The name follows from the identity alone, so the API server refuses to create the same child twice. */
export function childName(identity: ChildIdentity): string {
  const { run, runUid, node, attempt } = identity;
  const prefix = `${run.slice(0, 24)}-${node}`.toLowerCase().replaceAll(/[.:]/g, "-");
  return withHash(prefix, hashOf(runUid, node, attempt, storedTry(identity)), MAX_LENGTH - POD_SUFFIX_LENGTH);
}

/** The name of a page of a run's record. */
export function recordName(run: { name: string; uid: string }, page: number): string {
  return `${withHash(run.name, hashOf(run.uid), MAX_LENGTH)}-${page}`;
}

/** A cheap filter. It is true for the names of all our Jobs and pods, and for few other names. */
export function resemblesChildName(name: string): boolean {
  return /-[0-9a-f]{12}(-|$)/.test(name);
}

/** The value of the label that a run's Jobs and pods carry. */
export function runLabelValue(runName: string): string {
  return runName.length <= MAX_LENGTH ? runName : withHash(runName, hashOf(runName), MAX_LENGTH);
}
