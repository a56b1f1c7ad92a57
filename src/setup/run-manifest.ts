import { FIXED_FIELDS } from "../api/change-rules.js";
import type { ClusterJob } from "../api/cluster-job.js";
import { runSettings } from "../api/fields/run-settings.js";
import type { RunTemplate } from "../api/fields/run-template.js";
import { hashOf } from "../api/hash.js";
import { PINNED_NODES_ANNOTATION, SETUP_RUN_ANNOTATION } from "../api/names.js";
import type { NodeSetup, RevisionTemplate } from "../api/node-setup.js";
import { formatPins, type Pin } from "../api/pinned-nodes.js";
import type { InputOf } from "../kit/index.js";
import { ownedRunMetadata } from "../owner/owned-run.js";
import { revisionOf, toleratingTemplate } from "./state/revision.js";
import { type Lane, type Purpose, SETUP_OWNERSHIP } from "./state/run-view.js";

type Settings = RunTemplate["spec"];

export interface RunOrder {
  lane: Lane;
  template: RevisionTemplate;
  /** By node name. */
  pins: Map<string, Pin>;
}

export function isSuspended({ spec }: NodeSetup): boolean {
  return spec.suspend || spec.clusterJobTemplate.spec.suspend;
}

/** All nodes start at once, and none waits for a gate or for another's result. */
function ungatedSettings(settings: Settings, { maintenance }: RevisionTemplate) {
  const { startTimeoutSeconds, unreachableTimeoutSeconds, deletedNodePolicy, hooks, output } = settings;
  return {
    ...{ startTimeoutSeconds, unreachableTimeoutSeconds, deletedNodePolicy, hooks, output },
    // A node that is not Ready any more is taken up again later.
    unreadyNodePolicy: "Skip",
    // Maintenance insists on these three, so give them values that hold nothing back.
    ...(maintenance && { failureStrategy: "exit" as const, maxFailures: "100%" }),
    strategy: { type: "all", maxParallel: maintenance && "100%" },
  } as const;
}

/** The same sequence number always gives the same name, so the API server refuses to create that run twice. */
export function runManifest(
  setup: NodeSetup,
  { lane, template, pins }: RunOrder,
  { sequence, startupTaints }: { sequence: number; startupTaints: readonly string[] },
): InputOf<typeof ClusterJob> {
  const { name, uid, generation } = setup.metadata;
  const settings = setup.spec.clusterJobTemplate.spec;
  const { rerun, executor, maintenance, verify } = template;
  const revision = revisionOf(template);
  const purpose: Purpose = { lane, revision, rerun, addedTolerations: startupTaints.length, generation };
  const annotations = {
    [SETUP_RUN_ANNOTATION]: JSON.stringify(purpose),
    [PINNED_NODES_ANNOTATION]: formatPins([...pins.values()]),
  };
  const runName = `${name}-${sequence}-${hashOf(uid).slice(0, 4)}`;
  return {
    metadata: ownedRunMetadata(setup, SETUP_OWNERSHIP, { name: runName, sequence, annotations }),
    spec: {
      ...(lane === "rollout" ? settings : ungatedSettings(settings, template)),
      jobTemplate: toleratingTemplate(template, startupTaints),
      executor,
      maintenance: lane === "rollout" ? maintenance : maintenance && { ...maintenance, maxUnavailable: undefined },
      verify,
      nodeNames: [...pins.keys()],
    },
  };
}

/** A merge patch that gives a rollout those of the template's settings that a ClusterJob lets one edit. */
export function editableSettings(settings: Settings, run: ClusterJob["spec"]): Record<string, unknown> {
  const isEditable = (path: string): boolean => !FIXED_FIELDS.includes(path) && path !== "jobTemplate";
  const patchOf = (fields: string[], source: Record<string, unknown>, prefix = "") =>
    Object.fromEntries(
      fields.filter((field) => isEditable(prefix + field)).map((field) => [field, source[field] ?? null]),
    );
  return {
    ...patchOf(Object.keys(runSettings.shape), settings),
    strategy: patchOf(Object.keys(runSettings.shape.strategy.shape), settings.strategy, "strategy."),
    // People approve the run itself, and an edit must not take that back.
    approvedGroupCount: Math.max(settings.approvedGroupCount ?? 0, run.approvedGroupCount ?? 0) || undefined,
  };
}
