import type { Toleration } from "../api/fields/template-parts.js";
import { MOST_ACTIVE_RUNS, MOST_FAILED_NODES, type NodeSetupStatus } from "../api/node-setup.js";
import { type SetupReason, waitInfo } from "../api/reasons.js";
import { conditionFor } from "../kit/index.js";
import { faultInAffinity } from "../nodes/selection.js";
import { toleratesTaint } from "../nodes/taints.js";
import { cutMessage, listNames } from "../run/status/messages.js";
import type { RevisionState } from "./revision-state.js";
import { isSuspended } from "./run-manifest.js";
import type { OpenRun } from "./state/run-view.js";
import type { SetupSnapshot } from "./state/snapshot.js";
import { failedRevision, hasStartupTaint, type Target } from "./state/target.js";
import type { NodeStanding } from "./survey.js";

type NodeState = "upToDate" | "behind" | "running" | "failed";
type ByState = Record<NodeState, NodeStanding[]>;

interface Headline {
  state: "Ready" | "Reconciling" | "Stalled";
  reason: SetupReason;
  message: string;
}

function stateOf({ record, assignment, need }: NodeStanding, target: Target): NodeState {
  const state = assignment?.result?.state ?? "Waiting";
  if (assignment && state !== "Waiting" && !(state === "Failed" && record.last?.sequence === assignment.run.sequence))
    return "running";
  if (record.succeeded === target.current.id && need?.lane !== "boot") return "upToDate";
  const failed = failedRevision(record, target);
  const getsAnother =
    need !== undefined && (assignment !== undefined || need.lane !== "rollout" || failed !== target.stable?.id);
  return failed && !getsAnother ? "failed" : "behind";
}

const namesOf = (standings: NodeStanding[], note: (each: NodeStanding) => string | undefined): string =>
  listNames(standings.map((each) => `${each.node.name} (${note(each)})`).sort());

function headlineOfRollout({ name, details: { status, isSuperseded } }: OpenRun): Headline {
  const detail = cutMessage(status.message);
  const message = isSuperseded
    ? `Waiting for ${name}, a rollout of an older revision, to end.`
    : `${name} is rolling out.`;
  // A wait of the run is passed on, so that `kubectl get` shows that it needs an approval.
  const reason = waitInfo(status.reason) ? (status.reason as SetupReason) : "RollingOut";
  return { state: "Reconciling", reason, message: detail ? `${message} ${detail}` : message };
}

function headlineOf(
  nodes: ByState,
  runs: readonly OpenRun[],
  { stopped }: RevisionState,
  target: Target,
  snapshot: SetupSnapshot,
): Headline {
  const { name, namespace } = target.setup.metadata;
  const retry = `Change the task, or run: clusterjob retry nsu/${name} -n ${namespace}`;
  const rollout = runs.find(({ details }) => details.purpose.lane === "rollout");
  const blocked = nodes.behind.filter(({ need, assignment }) => need?.obstacle && !assignment);
  const tainted = blocked.filter(
    ({ need }) => need?.lane === "rollout" && need.obstacle?.reason === "UntoleratedTaint",
  );
  const listed = blocked.filter(({ need }) => need?.obstacle?.reason === "SkippedByUser");
  const skipped = [...tainted, ...listed];
  const obstacles = (some: NodeStanding[]): string => namesOf(some, ({ need }) => need?.obstacle?.message);
  const pending = nodes.behind.length + nodes.running.length - blocked.length;

  // Such an affinity matches no node, which would otherwise count as Ready.
  const fault = faultInAffinity(target.setup.spec.clusterJobTemplate.spec);
  if (fault) return { state: "Stalled", reason: "InvalidSpec", message: fault };
  if (snapshot.refusal) return { state: "Reconciling", ...snapshot.refusal };
  if (stopped && !rollout) {
    return {
      state: "Stalled",
      reason: "RolloutStopped",
      message: `The rollout has stopped. ${stopped.message} ${retry}`,
    };
  }
  if (isSuspended(target.setup) && nodes.behind.length > skipped.length) {
    return { state: "Reconciling", reason: "Suspended", message: "No node starts while suspend is true." };
  }
  if (rollout) return headlineOfRollout(rollout);
  if (pending > 0)
    return { state: "Reconciling", reason: "SettingUpNodes", message: `Setting up ${pending} of the nodes.` };
  if (nodes.failed.length > 0) return { state: "Stalled", reason: "NodesFailed", message: retry };
  if (blocked.length > skipped.length) {
    return { state: "Reconciling", reason: "WaitingForNode", message: `Waiting for ${obstacles(blocked)}.` };
  }
  if (skipped.length > 0) {
    const sentences = [
      tainted.length > 0 && `Skipped for their taints: ${obstacles(tainted)}.`,
      listed.length > 0 && `In skipNodes: ${listNames(listed.map(({ node }) => node.name).sort())}.`,
    ];
    return { state: "Ready", reason: "UpToDateWithSkips", message: sentences.filter(Boolean).join(" ") };
  }
  if (nodes.upToDate.length === 0)
    return { state: "Ready", reason: "NoMatchingNodes", message: "No node is selected." };
  return { state: "Ready", reason: "UpToDate", message: "Every selected node has the current revision." };
}

/** If every node were replaced, the controller could not start, and so could never lift the taint. */
function tolerationWarning({ setup }: Target, { operatorTolerations }: SetupSnapshot): string | undefined {
  const key = setup.spec.startupTaint;
  if (!key) return undefined;
  // We do not know the taint's value, so a toleration of any value will do.
  const tolerates = (tolerations: Toleration[]): boolean =>
    tolerations.some((each) => toleratesTaint([each], { key, value: each.value, effect: "NoSchedule" }));
  if (operatorTolerations.every(tolerates)) return undefined;
  return `The controller's own pods do not tolerate ${key}. Add that toleration, or a pool that is replaced whole cannot come up.`;
}

export function buildStatus(
  standings: NodeStanding[],
  runs: readonly OpenRun[],
  revisions: RevisionState,
  target: Target,
  snapshot: SetupSnapshot,
): NodeSetupStatus {
  const { setup } = target;
  const nodes: ByState = { upToDate: [], behind: [], running: [], failed: [] };
  for (const standing of standings) nodes[stateOf(standing, target)].push(standing);
  const { state, reason, message: headline } = headlineOf(nodes, runs, revisions, target, snapshot);
  const failures =
    nodes.failed.length > 0 && `Failed: ${namesOf(nodes.failed, ({ record }) => record.last?.failure?.reason)}.`;
  const message =
    cutMessage([failures, tolerationWarning(target, snapshot), headline].filter(Boolean).join(" "), 8000) ?? "";
  const isRollout = ({ details }: OpenRun): number => Number(details.purpose.lane === "rollout");
  const active = runs
    .filter((run) => run.active)
    .sort((a, b) => isRollout(b) - isRollout(a) || a.sequence - b.sequence);
  const failedNodes = nodes.failed.map(({ node }) => node.name).sort();
  return {
    ...revisions,
    nodeCounts: {
      total: standings.length,
      upToDate: nodes.upToDate.length,
      behind: nodes.behind.length,
      running: nodes.running.length,
      failed: nodes.failed.length,
    },
    nodesUpToDate: `${nodes.upToDate.length}/${standings.length}`,
    failedNodes: failedNodes.length > 0 ? failedNodes.slice(0, MOST_FAILED_NODES) : undefined,
    strandedNodes: nodes.failed.filter(({ node }) => hasStartupTaint(node, target)).length,
    active: active.length > 0 ? active.slice(0, MOST_ACTIVE_RUNS).map(({ name }) => name) : undefined,
    reason,
    message,
    conditions: ["Ready", "Reconciling", "Stalled"].map((type) =>
      conditionFor(setup, { type, status: type === state ? "True" : "False", reason, message }, snapshot.now),
    ),
    observedGeneration: setup.metadata.generation,
  };
}
