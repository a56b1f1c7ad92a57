import * as z from "zod";
import { defineResource, type ObjectOf, withRules } from "../kit/index.js";
import { refuse } from "./fields/basics/cel.js";
import { conditions } from "./fields/basics/conditions.js";
import { count } from "./fields/basics/scalars.js";
import { type RunTemplate, runTemplate } from "./fields/run-template.js";
import { GROUP, OWNER_NAME_RULE, VERSION } from "./names.js";
import type { SetupReason } from "./reasons.js";

export const MOST_FAILED_NODES = 20;
export const MOST_ACTIVE_RUNS = 100;

const DNS_NAME = "[a-z0-9]([-a-z0-9]*[a-z0-9])?";

const taintKey = withRules(
  z.string().max(317),
  {
    rule: `self.matches('^(${DNS_NAME}([.]${DNS_NAME})*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$')`,
    message: "give only the taint's key, such as example.com/not-set-up, with no value or effect",
  },
  {
    rule: "!self.startsWith('node.kubernetes.io/')",
    message: "Kubernetes manages these taints itself: use a key of your own, such as example.com/not-set-up",
  },
);

const newNodes = z.object({
  maxAgeSeconds: count
    .default(600)
    .describe("A node without the startup taint counts as new for this long after it joins. Not with maintenance."),
  maxParallel: z.int32().min(1).max(1000).default(100).describe("How many new nodes run at once."),
});

const spec = withRules(
  z.object({
    clusterJobTemplate: runTemplate.describe(
      "The runs to create. Its selection says which nodes are set up. A change to its jobTemplate is a new revision.",
    ),
    startupTaint: taintKey
      .optional()
      .describe(
        "The key of a taint with which nodes register. It is removed when the node is set up. Tasks tolerate it.",
      ),
    rerun: z
      .string()
      .max(253)
      .optional()
      .describe("Any text. A new value is a new revision, so every node runs again."),
    rerunOnBoot: z
      .boolean()
      .default(false)
      .describe("After each boot, a node runs its revision again. A third boot within an hour fails the node."),
    newNodes: newNodes.prefault({}).describe("New nodes run at once, without the template's gates and groups."),
    suspend: z.boolean().default(false).describe("While true, no node starts. Running nodes finish."),
    historyLimit: count
      .max(1000)
      .default(10)
      .describe("How many ended runs to keep. A rollout that stopped is kept too."),
  }),
  refuse(
    "clusterJobTemplate.spec.ttlSecondsAfterFinished",
    "true",
    "remove it: a NodeSetup deletes its own runs. Use historyLimit",
  ),
  refuse(
    "clusterJobTemplate.spec.maintenance",
    "self.rerunOnBoot",
    "it would drain a node after every boot: remove maintenance, or set rerunOnBoot to false",
  ),
  refuse(
    "clusterJobTemplate.spec.maintenance.awaitReboot.nodeMayReregister",
    "self.clusterJobTemplate.spec.maintenance.awaitReboot.nodeMayReregister",
    "a Node that registers again has no record, so it would run and reboot for ever: remove it, or use a ClusterJob",
  ),
);

/** What a revision runs. The other settings always come from the current spec. */
export type RevisionTemplate = Pick<RunTemplate["spec"], "jobTemplate" | "executor" | "maintenance" | "verify"> & {
  rerun?: string;
};

const revision = z.string().max(63);
const runName = z.string().max(253);

const nodeCounts = z.object({
  total: count.describe("Selected nodes. The other four add up to it."),
  upToDate: count.describe("Nodes on which the current revision has succeeded."),
  behind: count.describe("Nodes that have yet to run it."),
  running: count.describe("Nodes whose task is running."),
  failed: count.describe("Nodes whose task failed. They run again on a retry, or with a new revision."),
});

const stopped = z.object({
  run: runName.optional().describe("The rollout's run."),
  message: z.string().max(4096).describe("Why it stopped."),
  retry: z.string().max(63).optional().describe("A hash of the retry annotation at that time."),
});

const status = z
  .object({
    revision: revision.describe("A hash of the current jobTemplate and rerun."),
    stableRevision: revision.describe("The revision that new nodes get: the latest that has proved itself."),
    // The spec's schema has checked it already, and a second copy of that would double the CRD's size.
    stableTemplate: (z.unknown() as z.ZodType<RevisionTemplate>).describe("The template of the stable revision."),
    nodeCounts: nodeCounts.describe("Selected nodes by state."),
    nodesUpToDate: z.string().max(32).describe("Up-to-date nodes out of all, such as 3/5, for kubectl get."),
    failedNodes: z.array(z.string().max(253)).max(MOST_FAILED_NODES).describe("The first failed nodes, by name."),
    strandedNodes: count.describe("Failed nodes that still have the startup taint, and so take no workloads."),
    active: z.array(runName).max(MOST_ACTIVE_RUNS).describe("The runs that have not ended. A rollout comes first."),
    reason: (z.string().max(64) as z.ZodType as z.ZodType<SetupReason>).describe("Where it stands, in one word."),
    message: z.string().max(8192).describe("The reason in words."),
    conditions: conditions.describe("Ready, Reconciling and Stalled, as kstatus reads them."),
    observedGeneration: z.int().describe("The generation of the spec that this status describes."),
    stopped: stopped.describe("Set while the current revision's rollout is stopped."),
    neededRevision: revision.describe("Equals revision once some node has needed a rollout of it."),
    lastEndedRollout: z.string().max(300).describe("The last rollout whose end this status reflects, and its attempt."),
    lastSequence: count.describe("The number of the latest run."),
  })
  .partial();

export const NodeSetup = defineResource({
  group: GROUP,
  version: VERSION,
  kind: "NodeSetup",
  shortNames: ["nsu"],
  description:
    "Keeps a task done on every selected node, also on nodes that join later. It works by creating ClusterJobs.",
  spec: spec.describe("What to run, and on which nodes."),
  status: status.describe("The revisions, and how many nodes have the current one."),
  rules: [OWNER_NAME_RULE],
  columns: [
    { name: "Revision", type: "string", jsonPath: ".status.revision" },
    { name: "Up-To-Date", type: "string", jsonPath: ".status.nodesUpToDate" },
    { name: "Failed", type: "integer", jsonPath: ".status.nodeCounts.failed" },
    { name: "Reason", type: "string", jsonPath: ".status.reason" },
    { name: "Age", type: "date", jsonPath: ".metadata.creationTimestamp" },
  ],
});

export type NodeSetup = ObjectOf<typeof NodeSetup>;
export type NodeSetupSpec = z.output<typeof spec>;
export type NodeSetupStatus = z.output<typeof status>;
