import { isDeepStrictEqual } from "node:util";
import { isObject } from "../core/json.js";

/** Reduces `stored` to the fields that `wanted` sets. Extra fields are dropped, but extra list items are kept. */
export function partSetBy(wanted: unknown, stored: unknown): unknown {
  if (Array.isArray(wanted) && Array.isArray(stored)) return stored.map((item, at) => partSetBy(wanted[at], item));
  if (isObject(wanted) && (isObject(stored) || stored === undefined)) {
    // Keep a selector whole, because an extra key changes what it selects.
    const partAt = (key: string): unknown =>
      key === "selector" ? stored?.[key] : partSetBy(wanted[key], stored?.[key]);
    return Object.fromEntries(Object.keys(wanted).map((key) => [key, partAt(key)]));
  }
  // The API server drops empty values, so a missing field matches an empty one.
  const isEmpty = wanted === "" || wanted === null || (Array.isArray(wanted) && wanted.length === 0);
  return stored === undefined && isEmpty ? wanted : stored;
}

export function hasDrifted(wanted: unknown, stored: unknown): boolean {
  return !isDeepStrictEqual(partSetBy(wanted, stored), wanted);
}

/** Whether a list that `wanted` sets is longer in `stored`. */
export function hasExtraItems(wanted: unknown, stored: unknown): boolean {
  if (Array.isArray(wanted) && Array.isArray(stored)) {
    return stored.length > wanted.length || wanted.some((item, at) => hasExtraItems(item, stored[at]));
  }
  return (
    isObject(wanted) && isObject(stored) && Object.keys(wanted).some((key) => hasExtraItems(wanted[key], stored[key]))
  );
}
