import * as z from "zod";
import { type Rule, withRules } from "../../kit/index.js";

export const labelKey = z.string().min(1).max(317);
export const labelValue = z.string().max(63);

const hasValues = "has(self.values) && size(self.values) > 0";

const requirement = withRules(
  z.object({
    key: labelKey.describe("The label to test."),
    operator: z.enum(["In", "NotIn", "Exists", "DoesNotExist"]).describe("How to test it."),
    values: z.array(labelValue).max(5000).optional().describe("The values for In and NotIn."),
  }),
  {
    rule: `!(self.operator in ['In', 'NotIn']) || (${hasValues})`,
    fieldPath: ".values",
    message: "In and NotIn need values: add at least one",
  },
  {
    rule: `self.operator in ['In', 'NotIn'] || !(${hasValues})`,
    fieldPath: ".values",
    message: "Exists and DoesNotExist take no values: remove them, or use In or NotIn",
  },
);

export const labelSelector = z.object({
  matchLabels: z.record(z.string(), labelValue).optional().describe("Labels that it must all have."),
  matchExpressions: z.array(requirement).max(16).optional().describe("Tests that its labels must all pass."),
});

function refuseEmpty(withoutIt: string): Rule {
  return {
    rule: "(has(self.matchLabels) && size(self.matchLabels) > 0) || (has(self.matchExpressions) && size(self.matchExpressions) > 0)",
    message: `add matchLabels or matchExpressions, or remove the field${withoutIt}`,
  };
}

export const podSelector = withRules(labelSelector, refuseEmpty(""));

export const nodeLabelSelector = withRules(
  z.object({
    matchLabels: z.record(z.string(), labelValue).optional().describe("Labels that a node must all have."),
    matchExpressions: z.array(requirement).max(256).optional().describe("Tests that a node's labels must all pass."),
  }),
  refuseEmpty(" to select every node"),
);

export const nodeList = z.array(z.string().min(1).max(253)).max(10_000);

export const nodeNames = withRules(nodeList, {
  rule: "size(self) > 0",
  message: "name a node, or remove the field to select every node",
});

export type NodeLabelSelector = z.output<typeof nodeLabelSelector>;
export type LabelSelector = z.output<typeof labelSelector>;
