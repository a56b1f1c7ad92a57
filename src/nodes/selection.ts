import type { RunTemplate } from "../api/fields/run-template.js";
import { type PodSpec, podSpecOf } from "../api/fields/template-parts.js";
import { faultInRequirement, formatSelector, labelOf, matchesSelector, meets } from "./labels.js";
import type { NodeView } from "./view.js";

export const OS_LABEL = "kubernetes.io/os";

type Settings = RunTemplate["spec"];
type Requirement = Parameters<typeof meets>[1];

/** The terms of a pod's required node affinity. */
export function requiredTerms(pod: Pick<PodSpec, "affinity"> | undefined) {
  return pod?.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms;
}

/** Where a pod may run: its `nodeSelector`, and the terms of its required node affinity. */
export interface Placement {
  nodeSelector?: Record<string, string>;
  terms?: ReturnType<typeof requiredTerms>;
}

/** As the scheduler sees it: any one term will do, and an empty term matches nothing. */
export function allowsNode({ nodeSelector, terms }: Placement, node: NodeView): boolean {
  const meetsAffinity = terms?.some(
    ({ matchExpressions = [], matchFields = [] }) =>
      matchExpressions.length + matchFields.length > 0 &&
      matchesSelector(node.labels, { matchExpressions }) &&
      matchFields.every((requirement) => meets(node.name, requirement)),
  );
  return (meetsAffinity ?? true) && matchesSelector(node.labels, { matchLabels: nodeSelector });
}

/** The scheduler ignores a pod's `os`, but the kubelet of another system rejects the pod. */
function meetsOs(node: NodeView, spec: Settings): boolean {
  const wanted = podSpecOf(spec).os?.name;
  return !wanted || wanted === (labelOf(node.labels, OS_LABEL) ?? wanted);
}

function isLeftOutOfGroups(node: NodeView, { strategy: { type, perNodeGroup } }: Settings): boolean {
  return (
    type === "perNodeGroup" && !!perNodeGroup?.ignoreNull && labelOf(node.labels, perNodeGroup.groupLabel) === undefined
  );
}

/** The test for whether a node is selected. */
export function selectorOf(spec: Settings): (node: NodeView) => boolean {
  const names = spec.nodeNames && new Set(spec.nodeNames);
  const placement = { nodeSelector: podSpecOf(spec).nodeSelector, terms: requiredTerms(podSpecOf(spec)) };
  return (node) =>
    (names?.has(node.name) ?? true) &&
    matchesSelector(node.labels, spec.nodeLabelSelector) &&
    allowsNode(placement, node) &&
    meetsOs(node, spec) &&
    !isLeftOutOfGroups(node, spec);
}

/** The selectors of one request to list nodes. */
export interface NodeQuery {
  labelSelector?: string;
  fieldSelector?: string;
}

/** Beyond this many requests, one wider list is cheaper. */
export const MOST_NODE_QUERIES = 50;

/** Other text could change the meaning of a selector, and no node has it in its name or labels. */
const isPlain = (text: string): boolean => /^[\w./-]*$/.test(text);

/** It is a list, because only maintenance gives the controller the right to get a node. */
export function queryByName(name: string): NodeQuery {
  return { fieldSelector: `metadata.name=${name}` };
}

function queryByLabels(requirements: Requirement[]): NodeQuery {
  const matchExpressions = requirements.filter(
    ({ key, operator, values = [] }) =>
      ["In", "NotIn", "Exists", "DoesNotExist"].includes(operator) && [key, ...values].every(isPlain),
  );
  return { labelSelector: formatSelector({ matchExpressions }) };
}

/** Lists that together hold every selected node. They hold others too where a request cannot express the selection. */
export function queriesFor(spec: Settings): NodeQuery[] {
  const { nodeNames, nodeLabelSelector: { matchLabels = {}, matchExpressions = [] } = {}, strategy } = spec;
  const byNames = (names: string[]): NodeQuery[] => [...new Set(names)].filter(isPlain).map(queryByName);
  if (nodeNames && nodeNames.length <= MOST_NODE_QUERIES) return byNames(nodeNames);

  const pod = podSpecOf(spec);
  const labels = [...Object.entries(matchLabels), ...Object.entries(pod.nodeSelector ?? {})];
  const groups = strategy.type === "perNodeGroup" ? strategy.perNodeGroup : undefined;
  const common = [
    ...labels.map(([key, value]) => ({ key, operator: "In", values: [value] })),
    ...matchExpressions,
    ...(groups?.ignoreNull ? [{ key: groups.groupLabel, operator: "Exists" }] : []),
  ];
  const byTerms = requiredTerms(pod)?.flatMap(({ matchExpressions = [], matchFields = [] }) => {
    const names = matchFields.find(({ operator }) => operator === "In")?.values;
    return names ? byNames(names) : queryByLabels([...common, ...matchExpressions]);
  });
  return byTerms && byTerms.length <= MOST_NODE_QUERIES ? byTerms : [queryByLabels(common)];
}

/** Pinning replaces the template's required affinity, so the API server never gets to check it. */
export function faultInAffinity(spec: Settings): string | undefined {
  for (const { matchExpressions = [], matchFields = [] } of requiredTerms(podSpecOf(spec)) ?? []) {
    const unknownField = matchFields.find(({ key }) => key !== "metadata.name");
    const fault = unknownField
      ? `${unknownField.key}: matchFields knows only metadata.name`
      : [...matchExpressions, ...matchFields].map(faultInRequirement).find(Boolean);
    if (fault) return `The node affinity in spec.jobTemplate is invalid: ${fault}.`;
  }
  return undefined;
}
