import type { RunTemplate } from "../api/fields/run-template.js";
import { type PodSpec, podSpecOf } from "../api/fields/template-parts.js";
import { faultInRequirement, labelOf, matchesSelector, meets } from "./labels.js";
import type { NodeView } from "./view.js";

export const OS_LABEL = "kubernetes.io/os";

type Settings = RunTemplate["spec"];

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
  return (node) =>
    (names?.has(node.name) ?? true) &&
    matchesSelector(node.labels, spec.nodeLabelSelector) &&
    allowsNode({ nodeSelector: podSpecOf(spec).nodeSelector, terms: requiredTerms(podSpecOf(spec)) }, node) &&
    meetsOs(node, spec) &&
    !isLeftOutOfGroups(node, spec);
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
