import { defineResource, type ObjectOf } from "../kit/index.js";
import { retryNeedsFailure } from "./change-rules.js";
import { clusterJobSpec } from "./cluster-job-spec.js";
import { clusterJobStatus } from "./cluster-job-status.js";
import { GROUP, VERSION } from "./names.js";

export const ClusterJob = defineResource({
  group: GROUP,
  version: VERSION,
  kind: "ClusterJob",
  shortNames: ["clj"],
  description: "Runs a task once on every selected node, group by group, and ends.",
  spec: clusterJobSpec.describe("What to run, where, and how carefully."),
  status: clusterJobStatus.describe("The plan, and the result of every node."),
  rules: [retryNeedsFailure],
  columns: [
    { name: "Phase", type: "string", jsonPath: ".status.phase" },
    { name: "Done", type: "string", jsonPath: ".status.nodesDone" },
    { name: "Failed", type: "integer", jsonPath: ".status.nodeCounts.failed" },
    { name: "Group", type: "string", jsonPath: ".status.currentGroup" },
    { name: "Reason", type: "string", jsonPath: ".status.reason" },
    { name: "Age", type: "date", jsonPath: ".metadata.creationTimestamp" },
  ],
});

export type ClusterJob = ObjectOf<typeof ClusterJob>;
