import { HASH_LENGTH, hashOf } from "../../api/hash.js";

const MAX_LENGTH = 63;

/** Which start of which node a Job or pod is. */
export interface ChildIdentity {
  run: string;
  runUid: string;
  node: string;
  attempt: number;
  try: number;
}

function withHash(prefix: string, hash: string, maxLength: number): string {
  return `${prefix.slice(0, maxLength - HASH_LENGTH - 1).replace(/[-.]+$/, "")}-${hash}`;
}

/** The same start always gets the same name, so the API server refuses to create it twice. */
export function childName({ run, runUid, node, attempt, try: tryIndex }: ChildIdentity): string {
  const prefix = `${run.slice(0, 24)}-${node}`.replaceAll(".", "-");
  // The Job controller needs room to add an index and a suffix to the names of its pods.
  return withHash(prefix, hashOf(runUid, node, attempt, tryIndex), MAX_LENGTH - 11);
}

/** True of every child's name, and of every name of a child's pod. It is rarely true of others. */
export function resemblesChildName(name: string): boolean {
  return /-[0-9a-f]{12}(-|$)/.test(name);
}

/** The value of the label that a run's Jobs and pods carry. */
export function runLabelValue(runName: string): string {
  return runName.length <= MAX_LENGTH ? runName : withHash(runName, hashOf(runName), MAX_LENGTH);
}
