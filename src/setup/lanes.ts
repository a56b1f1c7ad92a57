// Which run to create next, and what to change in the runs that are active.

import { PINNED_NODES_ANNOTATION, SETUP_FINALIZER, SETUP_RUN_ANNOTATION, SUPERSEDED_ANNOTATION } from "../api/names.js";
import { formatPins, type Pin, shortId } from "../api/pinned-nodes.js";
import type { NodeView } from "../nodes/view.js";
import { isFinal } from "../run/status/results.js";
import { SECOND } from "../time/instants.js";
import type { Need } from "./needs.js";
import { editableSettings, isSuspended, type RunOrder } from "./run-manifest.js";
import type { OpenRun } from "./state/run-view.js";
import type { SetupSnapshot } from "./state/snapshot.js";
import type { Target } from "./state/target.js";
import type { NodeStanding } from "./survey.js";

/** A merge patch. If the API server finds `settings` invalid for this run, the rest is sent without them. */
export interface RunEdit {
  run: OpenRun;
  metadata: object;
  /** Fields of the spec that no fixed field of a run can contradict. */
  essentials: { suspend?: boolean; skipNodes?: string[] | null; attempt?: number; cancel?: boolean };
  settings?: object;
}

type WithNeed = NodeStanding & { need: Need };

// The limit of a ClusterJob's nodeNames.
const MOST_NODES_PER_RUN = 10_000;

// A node starts without gates only on a look at its pods that is this fresh.
const USAGE_VALID_FOR = 5 * SECOND;

function orderOf(nodes: WithNeed[], { setup }: Target): RunOrder | undefined {
  const [first] = nodes;
  if (!first) return undefined;
  const { lane, revision } = first.need;
  const pinOf = ({ node, record }: WithNeed): Pin => ({
    uid: shortId(node.uid),
    boot: lane !== "rollout" || setup.spec.rerunOnBoot ? shortId(node.bootId) : undefined,
    failedBefore: lane === "rollout" && record.last?.failure !== undefined,
  });
  const alike = nodes.filter(({ need }) => need.lane === lane && need.revision.id === revision.id);
  const pins = new Map(alike.slice(0, MOST_NODES_PER_RUN).map((each) => [each.node.name, pinOf(each)]));
  return { lane, template: revision.template, pins };
}

function roomForNewNodes(runs: readonly OpenRun[], { setup }: Target): number {
  let room = setup.spec.newNodes.maxParallel;
  for (const { end, details } of runs) {
    if (end || details.purpose.lane === "rollout") continue;
    for (const node of details.pins.keys()) if (!isFinal(details.results.get(node))) room--;
  }
  return Math.max(room, 0);
}

/** The next run, or else the nodes whose pods must be looked at before that can be decided. */
export function nextRun(
  standings: NodeStanding[],
  runs: readonly OpenRun[],
  { target, isStopped }: { target: Target; isStopped: boolean },
  { usage, refusedLane, now }: SetupSnapshot,
): { order?: RunOrder; inspect: NodeView[] } {
  const free = standings.filter((each): each is WithNeed => !!each.need && !each.assignment && !each.isBeingRecorded);
  const isActive = !isSuspended(target.setup);
  const ungated = free.filter(({ need }) => isActive && need.lane !== "rollout" && !need.obstacle);
  const starting = ungated.slice(0, roomForNewNodes(runs, target));

  // A node that was there before this revision may have been in use, and would then belong in its rollout.
  const isUnknown = ({ node }: WithNeed): boolean =>
    !usage.has(node.uid) && target.setup.status?.revision !== target.current.id;
  const isStale = ({ node }: WithNeed): boolean => now >= (usage.get(node.uid)?.at ?? 0) + USAGE_VALID_FOR;
  const unverified = target.setup.spec.startupTaint ? [...starting.filter(isStale), ...free.filter(isUnknown)] : [];
  const inspect = [...new Set(unverified)].filter(({ need }) => need.lane === "new").map(({ node }) => node);
  if (inspect.length > 0) return { inspect };

  const hasRollout = runs.some(({ details }) => details.purpose.lane === "rollout");
  const mayRoll = isActive && !isStopped && !hasRollout;
  const behind = mayRoll ? free.filter(({ need }) => need.lane === "rollout" && !need.obstacle) : [];
  // The rollout comes first, since new nodes may keep arriving. But a run that is refused must not block the other lane.
  const [first, second] = refusedLane === "rollout" ? [starting, behind] : [behind, starting];
  return { order: orderOf(first, target) ?? orderOf(second, target), inspect };
}

/** The rollout's new pins, if a node has booted while waiting for its turn. */
function pinsAfterBoots(run: OpenRun, standings: NodeStanding[]): string | undefined {
  const { purpose, pins } = run.details;
  if (purpose.lane !== "rollout") return undefined;
  const changed = new Map<string, Pin>();
  for (const { node, assignment, need } of standings) {
    const isWaiting = assignment?.run === run && (assignment.result?.state ?? "Waiting") === "Waiting";
    const pin = isWaiting ? pins.get(node.name) : undefined;
    if (!pin?.uid) continue;
    // A node that must run again cannot wait for the rollout's gates, so it leaves the rollout.
    if (need?.lane === "boot") changed.set(node.name, { uid: "" });
    else if (pin.boot && pin.boot !== shortId(node.bootId))
      changed.set(node.name, { ...pin, boot: shortId(node.bootId) });
  }
  return changed.size > 0 ? formatPins([...pins].map(([node, pin]) => changed.get(node) ?? pin)) : undefined;
}

/** What an active run must be told, if anything. */
export function editOf(run: OpenRun, standings: NodeStanding[], { setup, current }: Target): RunEdit | undefined {
  const { purpose, isSuperseded, isNewAttempt, spec, finalizers } = run.details;
  if ((run.end && !isNewAttempt) || run.deleting) return undefined;
  const { generation } = setup.metadata;
  const isRollout = purpose.lane === "rollout";
  const isOutdated = isRollout && purpose.revision !== current.id;
  const suspended = isSuspended(setup);
  const lacksEdit = purpose.generation !== generation;
  // A suspension is sent ahead of the other settings, so that it arrives even if admission refuses those.
  const isSuspending = suspended && !purpose.suspended;
  const edited = {
    ...purpose,
    suspended,
    attempt: spec.attempt,
    generation: isSuspending ? purpose.generation : generation,
  };
  const hasSettings = lacksEdit && isRollout && !isOutdated && !isSuspending;
  const annotations = {
    [SUPERSEDED_ANNOTATION]: isOutdated && !isSuperseded ? current.id : undefined,
    [PINNED_NODES_ANNOTATION]: pinsAfterBoots(run, standings),
    [SETUP_RUN_ANNOTATION]: lacksEdit || isNewAttempt ? JSON.stringify(edited) : undefined,
  };
  // Someone has retried a run that we had finished recording.
  const lacksFinalizer = run.finalizerIndex < 0;
  if (!lacksFinalizer && Object.values(annotations).every((value) => value === undefined)) return undefined;
  // Whether the run has a plan decides when a node that leaves it is free, so that edit is for this version only.
  const resourceVersion = lacksFinalizer || annotations[PINNED_NODES_ANNOTATION] ? run.resourceVersion : undefined;
  return {
    run,
    metadata: {
      uid: run.uid,
      resourceVersion,
      annotations,
      finalizers: lacksFinalizer ? [...finalizers, SETUP_FINALIZER] : undefined,
    },
    essentials: {
      suspend: suspended === (purpose.suspended ?? false) ? undefined : suspended,
      // A node can be waiting in either lane.
      skipNodes: lacksEdit && !isSuspending ? (setup.spec.clusterJobTemplate.spec.skipNodes ?? null) : undefined,
    },
    settings: hasSettings ? editableSettings(setup.spec.clusterJobTemplate.spec, spec) : undefined,
  };
}
