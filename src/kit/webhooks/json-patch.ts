import { isObject } from "../core/json.js";

export type PatchOperation = { op: "add" | "replace"; path: string; value: unknown } | { op: "remove"; path: string };

/** The JSON patch (RFC 6902) that turns one JSON value into another. A list that changes length is replaced whole. */
export function jsonPatch(before: unknown, after: unknown, path = ""): PatchOperation[] {
  if (Array.isArray(before) && Array.isArray(after) && before.length === after.length) {
    return after.flatMap((item, index) => jsonPatch(before[index], item, `${path}/${index}`));
  }
  if (!isObject(before) || !isObject(after)) return before === after ? [] : [{ op: "replace", path, value: after }];
  return [...new Set([...Object.keys(before), ...Object.keys(after)])].flatMap((key): PatchOperation[] => {
    const below = `${path}/${key.replaceAll("~", "~0").replaceAll("/", "~1")}`;
    if (!Object.hasOwn(after, key)) return [{ op: "remove", path: below }];
    if (!Object.hasOwn(before, key)) return [{ op: "add", path: below, value: after[key] }];
    return jsonPatch(before[key], after[key], below);
  });
}
