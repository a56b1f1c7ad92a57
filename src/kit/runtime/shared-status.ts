// Several writers may share one status. The API server records in managedFields who last changed each field and each
// condition, so even after a restart we can tell what a controller has dropped from what was never its own.

import { isObject } from "../core/json.js";
import type { ObjectMeta } from "../core/kind.js";

// The API server's name for a writer that sends no User-Agent, as operators on the first release of the kit do.
const NAMELESS = "unknown";

/** A tree from managedFields. Its keys look like `f:phase` for a field and `k:{"type":"Ready"}` for a condition. */
interface FieldSet {
  [key: string]: FieldSet;
}

/** Who wrote one part of a status. */
export interface Authors {
  ours: FieldSet[];
  others: FieldSet[];
}

/** How one controller appears in managedFields. */
export interface StatusWriter {
  operator: string;
  controller: string;
  /** The operator's other controllers of the same kind. */
  siblings: string[];
}

export function fieldManagerOf({ operator, controller }: Omit<StatusWriter, "siblings">): string {
  return `${operator}/${controller}`;
}

/** What the operator wrote under an earlier name counts as ours. Otherwise nobody would ever remove it. */
export function authorsOf({ managedFields = [] }: ObjectMeta, { operator, siblings }: StatusWriter): Authors {
  const authors: Authors = { ours: [], others: [] };
  for (const { manager = "", fieldsV1 } of managedFields) {
    const isSibling = siblings.some((controller) => manager === fieldManagerOf({ operator, controller }));
    const isOurs = manager === NAMELESS || (manager.split("/")[0] === operator && !isSibling);
    authors[isOurs ? "ours" : "others"].push((fieldsV1 ?? {}) as FieldSet);
  }
  return below(authors, "f:status");
}

/** Whether `stored` has a field or a condition that `returned` lacks. Only then do the authors matter. */
export function leavesOut(returned: unknown, stored: unknown): boolean {
  if (isConditions(returned) && isConditions(stored)) return stored.some((old) => !sameTypeIn(returned, old));
  if (!isObject(returned) || !isObject(stored)) return false;
  return Object.keys(stored).some((key) => returned[key] === undefined || leavesOut(returned[key], stored[key]));
}

/** `returned`, and of what it leaves out of `stored`, the fields and conditions that only others wrote. */
export function mergeStatus(returned: unknown, stored: unknown, authors: Authors, hasSiblings: boolean): unknown {
  const merged = mergeFields(returned, stored, authors);
  if (!isObject(merged) || !isObject(returned) || !isObject(stored)) return merged;
  const { conditions: wanted = [] } = returned;
  if (!isConditions(wanted) || !isConditions(stored.conditions)) return merged;

  const ofList = below(authors, "f:conditions");
  // A list that is not made of the kit's `condition` has one author for all its items.
  const isAtomic = [...ofList.ours, ...ofList.others].every((set) => Object.keys(set).length === 0);
  const keepsAll = hasSiblings || (!returned.conditions && isOnlyOthers(ofList));
  const isKept = ({ type }: Typed): boolean =>
    isAtomic ? keepsAll : isOnlyOthers(below(ofList, `k:${JSON.stringify({ type })}`));
  const conditions = mergeConditions(wanted, stored.conditions, isKept);
  if (conditions.length > 0 || returned.conditions) return { ...merged, conditions };
  return stored.conditions.length > 0 ? { ...merged, conditions: undefined } : merged;
}

function mergeFields(returned: unknown, stored: unknown, authors: Authors): unknown {
  if (returned === undefined) return isOnlyOthers(authors) ? stored : undefined;
  if (!isObject(returned) || !isObject(stored)) return returned;
  const merged = Object.entries(stored).map(([key, old]) => [
    key,
    mergeFields(Object.hasOwn(returned, key) ? returned[key] : undefined, old, below(authors, `f:${key}`)),
  ]);
  return { ...returned, ...Object.fromEntries(merged) };
}

type Typed = { type: string };

/** Keeps the stored order where it can. Two writers that each put their own condition last would never come to rest. */
function mergeConditions(wanted: Typed[], stored: Typed[], isKept: (old: Typed) => boolean): Typed[] {
  const remaining = stored.flatMap((old) => sameTypeIn(wanted, old) ?? (isKept(old) ? old : []));
  const added = wanted.filter((each) => !sameTypeIn(stored, each));
  const areAllOurs = remaining.length + added.length === wanted.length;
  return areAllOurs && added.length > 0 ? wanted : [...remaining, ...added];
}

function sameTypeIn(conditions: Typed[], { type }: Typed): Typed | undefined {
  return conditions.find((each) => each.type === type);
}

/** A list that holds a type twice is a history, which cannot be merged. */
function isConditions(value: unknown): value is Typed[] {
  return (
    Array.isArray(value) &&
    value.every((item) => typeof item?.type === "string") &&
    new Set(value.map(({ type }) => type)).size === value.length
  );
}

function below({ ours, others }: Authors, key: string): Authors {
  const step = (sets: FieldSet[]): FieldSet[] => sets.flatMap((set) => set[key] ?? []);
  return { ours: step(ours), others: step(others) };
}

function isOnlyOthers({ ours, others }: Authors): boolean {
  return ours.length === 0 && others.length > 0;
}
