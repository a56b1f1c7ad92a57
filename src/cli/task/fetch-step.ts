import type { PodSpec } from "../../api/fields/template-parts.js";

/** Makes the task wait, once its command has ended, until these paths have been collected. */
export function addFetchStep(_pod: PodSpec, _paths: string[]): void {
  throw new Error("TODO");
}

/** What `addFetchStep` was given, or nothing if the pod has no such step. */
export function fetchedPathsOf(_pod: PodSpec): string[] {
  return [];
}
