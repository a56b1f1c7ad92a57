import type { RunTemplate } from "../../api/fields/run-template.js";
import { podSpecOf } from "../../api/fields/template-parts.js";
import { hashOf } from "../../api/hash.js";
import { RETRY_ANNOTATION } from "../../api/names.js";
import type { NodeSetup, RevisionTemplate } from "../../api/node-setup.js";
import { shortId } from "../../api/pinned-nodes.js";
import { selectorOf } from "../../nodes/selection.js";
import { untoleratedTaints } from "../../nodes/taints.js";
import type { NodeView } from "../../nodes/view.js";
import { type NodeRecord, type RecordKeys, recordKeysOf } from "./record.js";
import { currentRevision, currentTemplate, toleratingTemplate } from "./revision.js";

export interface Revision {
  id: string;
  template: RevisionTemplate;
  selects(node: NodeView): boolean;
  /** The taints that keep its task off the node, if there are any. */
  obstacleOn(node: NodeView): string | undefined;
}

/** What one NodeSetup wants of its nodes. */
export interface Target {
  setup: NodeSetup;
  keys: RecordKeys;
  current: Revision;
  stable?: Revision;
  /** The names in the template's skipNodes. */
  skipNodes: ReadonlySet<string>;
  /** Changes whenever someone asks for a retry. */
  retry?: string;
}

function revisionFor(id: string, template: RevisionTemplate, settings: RunTemplate["spec"], taints: readonly string[]) {
  const jobTemplate = toleratingTemplate(template, taints);
  const isSelected = selectorOf({ ...settings, jobTemplate });
  return {
    id,
    template,
    selects: (node: NodeView) => !node.terminating && isSelected(node),
    obstacleOn: (node: NodeView) => untoleratedTaints(node, podSpecOf({ jobTemplate })),
  };
}

export function retryTokenOf(setup: NodeSetup | undefined): string | undefined {
  const retry = setup?.metadata.annotations?.[RETRY_ANNOTATION];
  return retry ? hashOf(retry) : undefined;
}

export function startupTaintsOf(setups: readonly (NodeSetup | undefined)[]): string[] {
  return [...new Set(setups.flatMap((setup) => setup?.spec.startupTaint ?? []))].sort();
}

export function targetOf(setup: NodeSetup, startupTaints: readonly string[]): Target {
  const { metadata, spec, status: { stableRevision, stableTemplate } = {} } = setup;
  const settings = spec.clusterJobTemplate.spec;
  const current = revisionFor(currentRevision(spec), currentTemplate(spec), settings, startupTaints);
  const stored =
    stableRevision && stableTemplate && revisionFor(stableRevision, stableTemplate, settings, startupTaints);
  return {
    setup,
    keys: recordKeysOf(metadata),
    current,
    stable: stableRevision === current.id ? current : stored || undefined,
    skipNodes: new Set(settings.skipNodes),
    retry: retryTokenOf(setup),
  };
}

export function hasStartupTaint(node: NodeView, { setup }: Target): boolean {
  return node.taints.some(({ key }) => key === setup.spec.startupTaint);
}

/** Removing the annotation, as a GitOps tool may, is no retry. */
export function wasRetriedSince(token: string | undefined, { retry }: Target): boolean {
  return retry !== undefined && retry !== token;
}

/** The revision that has failed on the node, unless a retry has been asked for since. */
export function failedRevision({ last }: NodeRecord, target: Target): string | undefined {
  return last?.failure && !wasRetriedSince(last.failure.retry, target) ? last.revision : undefined;
}

/** The revision that the node must run again because it has booted since. */
export function revisionDueAfterBoot(node: NodeView, { succeeded, last }: NodeRecord, target: Target) {
  const { setup, current, stable } = target;
  if (!setup.spec.rerunOnBoot || last?.boot === undefined || last.boot === shortId(node.bootId)) return undefined;
  // A stable revision from before rerunOnBoot may have maintenance, which would drain the node after each boot.
  return [current, stable].find((revision) => revision?.id === succeeded && !revision?.template.maintenance);
}
