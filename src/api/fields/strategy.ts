import * as z from "zod";
import { withRules } from "../../kit/index.js";
import { amount } from "./basics/amount.js";
import { count } from "./basics/scalars.js";
import { labelKey, labelValue } from "./node-selection.js";

const batch = z.object({
  firstSizes: z
    .array(amount(1, { isListItem: true }))
    .max(16)
    .optional()
    .describe("The sizes of the first groups, after any canary. size serves the rest."),
  size: amount(1)
    .default(1)
    .describe(
      "Nodes in each group: a number, or a percentage of the planned nodes, rounded up. The last group takes what is left.",
    ),
  order: z
    .enum(["random", "alphabetical"])
    .default("random")
    .describe("The order in which nodes are dealt into groups."),
});

const perNodeGroup = z.object({
  groupLabel: labelKey.describe("The node label whose values form the groups, such as topology.kubernetes.io/zone."),
  ignoreNull: z
    .boolean()
    .default(false)
    .describe("If true, nodes without the label are left out. If false, they form a last group."),
  firstValues: z
    .array(labelValue)
    .max(1000)
    .optional()
    .describe("Label values to run first, in this order. The others follow alphabetically."),
});

export const strategy = withRules(
  z.object({
    type: z
      .enum(["all", "batch", "perNodeGroup"])
      .describe("all: one group. batch: groups of a fixed size. perNodeGroup: a group for each value of a node label."),
    batch: batch.optional().describe("Required for the type batch, and ignored for the others."),
    perNodeGroup: perNodeGroup.optional().describe("Required for the type perNodeGroup, and ignored for the others."),
    canaryNodes: count
      .default(0)
      .describe(
        "So many nodes, Ready ones from the front of the order, form a first group. The run stops, even with keepgoing, if one of them fails or none succeeds.",
      ),
    maxParallel: amount(1)
      .optional()
      .describe(
        "How many nodes of a group run at once: a number, or a percentage of that group, rounded up. Without it, the whole group.",
      ),
    soakSeconds: count
      .default(0)
      .describe(
        "How long to wait after each group but the last. A Succeeded node of that group which is then not Ready, or gone, fails with UnhealthyAfterRun.",
      ),
    approval: z
      .enum(["None", "AfterCanary", "EveryGroup"])
      .default("None")
      .describe(
        "Which groups wait for approvedGroupCount. AfterCanary: the one after the canary. EveryGroup: all, the first too.",
      ),
  }),
  {
    rule: "self.type != 'batch' || has(self.batch)",
    fieldPath: ".batch",
    message: "the type batch needs this block: add it, such as batch: {size: 5}",
  },
  {
    rule: "self.type != 'perNodeGroup' || has(self.perNodeGroup)",
    fieldPath: ".perNodeGroup",
    message: "the type perNodeGroup needs this block: add it, such as perNodeGroup: {groupLabel: kubernetes.io/os}",
  },
  {
    rule: "self.approval != 'AfterCanary' || self.canaryNodes > 0",
    fieldPath: ".approval",
    message: "AfterCanary needs a canary: set canaryNodes to 1 or more, or use EveryGroup",
  },
);
