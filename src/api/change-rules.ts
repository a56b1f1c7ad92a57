import type { Rule } from "../kit/index.js";
import { neverChanges } from "./fields/basics/cel.js";

export const FIXED_FIELDS = [
  "strategy.type",
  "strategy.batch",
  "strategy.perNodeGroup",
  "strategy.canaryNodes",
  "nodeLabelSelector",
  "nodeNames",
  "executor",
  "lockName",
  "maintenance",
];

const isRetry = "self.attempt > oldSelf.attempt";

/** What an edit may do to a ClusterJob's spec. */
export const changeRules: Rule[] = [
  ...FIXED_FIELDS.map((path) => neverChanges(path, "it cannot be changed, added or removed: create a new ClusterJob")),
  {
    rule: `${isRetry} || self.jobTemplate == oldSelf.jobTemplate`,
    fieldPath: ".jobTemplate",
    message:
      "it changes only in a retry: once the run has Failed, raise attempt in the same edit, or create a new ClusterJob",
  },
  {
    rule: "self.attempt >= oldSelf.attempt",
    fieldPath: ".attempt",
    message: "it cannot fall: keep the current value, and leave it out of manifests that you apply again",
  },
  {
    rule: `!(${isRetry} && self.cancel)`,
    fieldPath: ".cancel",
    message: "a retry cannot be cancelled from the start: set cancel to false in the edit that raises attempt",
  },
  {
    rule: `${isRetry} || self.cancel || !oldSelf.cancel`,
    fieldPath: ".cancel",
    message: "it clears only in a retry: once the run has Failed, raise attempt in the same edit",
  },
];

/** For the whole object. It compares attempts, or a Failed left from the attempt before would allow a second rise. */
export const retryNeedsFailure: Rule = {
  rule: [
    "self.spec.attempt <= oldSelf.spec.attempt || (has(oldSelf.status)",
    "has(oldSelf.status.phase) && oldSelf.status.phase == 'Failed'",
    "has(oldSelf.status.attempt) && oldSelf.status.attempt == oldSelf.spec.attempt)",
  ].join(" && "),
  fieldPath: ".spec.attempt",
  message:
    "it rises only when the current attempt has Failed: wait for that or cancel the run. To repeat a Completed run, create a new ClusterJob",
};
