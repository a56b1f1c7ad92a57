import type { Command } from "commander";
import type { ClusterJob } from "../../api/cluster-job.js";
import type { NodeSetup } from "../../api/node-setup.js";
import { sanitizeLine } from "../../kit/commands/sanitize.js";
import { listNames } from "../../run/status/messages.js";
import { isSuspended } from "../../setup/run-manifest.js";
import { nextCommand } from "../lookup/next-command.js";
import { hasCurrentStatus, stateOfSetup, withKindInName } from "../lookup/node-setups.js";
import { installStep } from "../view/awaited.js";
import { healthLines, reportOfChecks, reportOfHooks } from "../view/health.js";
import { objectTable, paragraphs, table } from "../view/layout.js";
import { countsOf, duration, phaseOf } from "../view/wording.js";

const NO_NODES = { total: 0, upToDate: 0, behind: 0, running: 0, failed: 0 };

export function tableOfSetups(setups: NodeSetup[], withNamespace: boolean, now: number): string {
  const rows = setups.map(({ metadata: { namespace = "", name, creationTimestamp }, status }) => {
    const { revision = "-", nodesUpToDate = "-", nodeCounts = NO_NODES, reason = "" } = status ?? {};
    const age = duration(now - Date.parse(creationTimestamp));
    return [namespace, `nsu/${name}`, revision, nodesUpToDate, `${nodeCounts.failed}`, reason, age].map(sanitizeLine);
  });
  const header = ["NAMESPACE", "NODE SETUP", "REVISION", "UP TO DATE", "FAILED", "REASON", "AGE"];
  return objectTable(header, rows, withNamespace);
}

/** What `-o` prints. It has no reason while the status describes an older spec. */
export function reportOfSetup(setup: NodeSetup, rollout?: ClusterJob) {
  const { metadata, status = {} } = setup;
  const { revision, stableRevision, nodeCounts = NO_NODES, failedNodes = [], active = [] } = status;
  const { reason, message } = hasCurrentStatus(setup) ? status : { reason: undefined, message: describeLag(setup) };
  return {
    kind: "NodeSetup",
    name: metadata.name,
    namespace: metadata.namespace,
    state: stateOfSetup(setup),
    reason,
    message,
    revision,
    stableRevision,
    nodeCounts,
    failedNodes,
    active,
    rollout: rollout?.metadata.name,
    stoppedRollout: status.stopped?.run,
    checks: rollout && reportOfChecks(rollout),
    hooks: rollout && reportOfHooks(rollout),
  };
}

function describeLag({ metadata, status }: NodeSetup): string {
  if (metadata.deletionTimestamp) return "It is being deleted.";
  return `No controller has picked ${status ? "the latest edit" : "this NodeSetup"} up yet.`;
}

export function headlineOfSetup(setup: NodeSetup): string[] {
  const { name, state, reason, message, nodeCounts } = reportOfSetup(setup);
  const { total, upToDate, behind, running, failed } = nodeCounts;
  const others = Object.entries({ behind, running, failed }).flatMap(([label, n]) => (n > 0 ? `${n} ${label}` : []));
  const facts = [`${state}${reason ? ` (${reason})` : ""}`, `${upToDate}/${total} nodes up to date`, ...others];
  return [`nsu/${name}: ${facts.join(", ")}`, ...(message ? [message] : [])].map(sanitizeLine);
}

export function detailOfSetup(setup: NodeSetup, rollout: ClusterJob | undefined, program: Command): string {
  const { revision, stableRevision, nodeCounts, failedNodes, active, stoppedRollout } = reportOfSetup(setup);
  const unnamed = nodeCounts.failed - failedNodes.length;
  const otherRuns = active.filter((name) => name !== rollout?.metadata.name);
  const facts = Object.entries({
    "Revision:": revision,
    "Stable revision:": revision && (stableRevision ?? "none yet"),
    "Failed nodes:": failedNodes.join(", ") + (unnamed > 0 ? ` and ${unnamed} more` : ""),
    "Rollout:": rollout && describeRollout(rollout),
    "Stopped rollout:": stoppedRollout,
    [rollout ? "Other active runs:" : "Active runs:"]: listNames(otherRuns),
  }).flatMap(([label, value]) => (value ? [[label, sanitizeLine(value)]] : []));
  return paragraphs(
    headlineOfSetup(setup),
    table(facts),
    rollout ? healthLines(rollout) : [],
    table(nextStepsOfSetup(setup, rollout, program)),
  );
}

function describeRollout(run: ClusterJob): string {
  const { phase, reason } = phaseOf(run);
  const { done, total } = countsOf(run);
  return `${run.metadata.name}, ${phase}${reason ? ` (${reason})` : ""}, ${done}/${total} nodes done`;
}

function nextStepsOfSetup(setup: NodeSetup, rollout: ClusterJob | undefined, program: Command): string[][] {
  const command = (verb: string, ...flags: string[]) =>
    sanitizeLine(nextCommand(program, withKindInName(setup.metadata), verb, ...flags));
  const { state, nodeCounts } = reportOfSetup(setup);
  const steps: string[][] = [];
  if (nodeCounts.failed > 0) steps.push(["See what failed:", command("logs", "--failed")]);
  if (rollout) steps.push(["See the rollout:", sanitizeLine(nextCommand(program, rollout, "status"))]);
  const unblock = commandAwaited(setup, program);
  if (unblock) steps.push(unblock);
  if (state === "Stalled") steps.push(["Run the rest again:", command("retry")]);
  else if (state === "Reconciling" && !unblock) steps.push(["Follow it:", command("status", "--watch")]);
  else if (state === "Ready" && nodeCounts.upToDate > 0) steps.push(["See the output:", command("logs")]);
  if (!hasCurrentStatus(setup) && !setup.metadata.deletionTimestamp) steps.push(installStep(program));
  return steps;
}

/** A caption and a command, if the NodeSetup is paused or waits for an approval. */
export function commandAwaited(setup: NodeSetup, program: Command): string[] | undefined {
  const command = (verb: string) => sanitizeLine(nextCommand(program, withKindInName(setup.metadata), verb));
  const { reason } = reportOfSetup(setup);
  // The reason is Suspended too if only the rollout was paused.
  if (isSuspended(setup) || reason === "Suspended") return ["Resume it:", command("resume")];
  return reason === "AwaitingApproval" ? ["Approve the next group:", command("approve")] : undefined;
}
