import type { ClusterJobSpec } from "../api/cluster-job-spec.js";
import { podSpecOf } from "../api/fields/template-parts.js";
import { faultInRequirement, labelOf, matchesSelector, meets } from "./labels.js";
import type { NodeView } from "./view.js";

function requiredTerms(spec: ClusterJobSpec) {
  return podSpecOf(spec).affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms;
}

/** As the scheduler sees it: any one term will do, and an empty term matches nothing. */
function meetsAffinity(node: NodeView, spec: ClusterJobSpec): boolean {
  return (
    requiredTerms(spec)?.some(
      ({ matchExpressions = [], matchFields = [] }) =>
        matchExpressions.length + matchFields.length > 0 &&
        matchesSelector(node.labels, { matchExpressions }) &&
        matchFields.every((requirement) => meets(node.name, requirement)),
    ) ?? true
  );
}

function isLeftOutOfGroups(node: NodeView, { strategy: { type, perNodeGroup } }: ClusterJobSpec): boolean {
  return (
    type === "perNodeGroup" && !!perNodeGroup?.ignoreNull && labelOf(node.labels, perNodeGroup.groupLabel) === undefined
  );
}

/** The test for whether a node is selected. */
export function selectorOf(spec: ClusterJobSpec): (node: NodeView) => boolean {
  const names = spec.nodeNames && new Set(spec.nodeNames);
  return (node) =>
    (names?.has(node.name) ?? true) &&
    matchesSelector(node.labels, spec.nodeLabelSelector) &&
    matchesSelector(node.labels, { matchLabels: podSpecOf(spec).nodeSelector }) &&
    meetsAffinity(node, spec) &&
    !isLeftOutOfGroups(node, spec);
}

/** Pinning replaces the template's required affinity, so the API server never gets to check it. */
export function faultInAffinity(spec: ClusterJobSpec): string | undefined {
  for (const { matchExpressions = [], matchFields = [] } of requiredTerms(spec) ?? []) {
    const unknownField = matchFields.find(({ key }) => key !== "metadata.name");
    const fault = unknownField
      ? `${unknownField.key}: matchFields knows only metadata.name`
      : [...matchExpressions, ...matchFields].map(faultInRequirement).find(Boolean);
    if (fault) return `The node affinity in spec.jobTemplate is invalid: ${fault}.`;
  }
  return undefined;
}
