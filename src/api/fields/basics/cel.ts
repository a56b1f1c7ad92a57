import type { Rule } from "../../../kit/index.js";

/** CEL for whether `object` has the field at a dotted path. `has` alone fails when a parent is missing. */
export function isSet(path: string, object = "self"): string {
  const steps = path.split(".");
  return steps.map((_, end) => `has(${object}.${steps.slice(0, end + 1).join(".")})`).join(" && ");
}

/** Refuses the field at a dotted path when it is set and `condition` holds. */
export function refuse(path: string, condition: string, message: string): Rule {
  return { rule: `!(${isSet(path)} && ${condition})`, fieldPath: `.${path}`, message };
}

/** Refuses to change, add or remove the field at a dotted path. A rule on the field itself would miss the last two. */
export function neverChanges(path: string, message: string): Rule {
  const [is, was] = [isSet(path), isSet(path, "oldSelf")];
  return { rule: `${is} ? (${was} && self.${path} == oldSelf.${path}) : !(${was})`, fieldPath: `.${path}`, message };
}
