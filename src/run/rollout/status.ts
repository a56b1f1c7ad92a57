import type { Cause, ClusterJobStatus, NodeCounts } from "../../api/cluster-job-status.js";
import type { StopReason, WaitReason } from "../../api/reasons.js";
import { formatTime } from "../../time/instants.js";
import { conditionsFor } from "../status/conditions.js";
import { cutMessage, listNames } from "../status/messages.js";
import { countNodes, isFinal, nodesIn, writeResults } from "../status/results.js";
import { roomForMessages } from "../status/size.js";
import { currentGroupHasBegun, hasEnded, hasNodeIn, type Rollout } from "./state/rollout.js";
import type { Snapshot } from "./state/snapshot.js";
import { checkGates, waitingForTasksToStop } from "./waits/gates.js";
import { waitingForHealth } from "./waits/health.js";

type Headline = Pick<ClusterJobStatus, "phase" | "reason" | "message">;

const sentences = (...parts: (string | undefined)[]): string | undefined =>
  parts.filter(Boolean).join(" ") || undefined;

function describeFailures({ results }: Rollout, { failed, total }: NodeCounts): string | undefined {
  return failed > 0 ? `${failed} of ${total} nodes failed: ${listNames(nodesIn(results.all(), "Failed"))}.` : undefined;
}

function describeObstacles({ spec, results }: Rollout): string | undefined {
  const obstructed = nodesIn(results.all(), "Running").flatMap((node) => {
    const { reason, message } = results.get(node) ?? {};
    // Under maintenance every Running node has a reason, its step. Only a message shows that it is held up.
    return reason && (message || !(spec.maintenance || reason === "Verifying")) ? `${node} (${reason})` : [];
  });
  return obstructed.length > 0 ? `Held up: ${listNames(obstructed)}.` : undefined;
}

function finalHeadline(rollout: Rollout, counts: NodeCounts): Headline {
  const { total, succeeded, skipped } = counts;
  const failures = describeFailures(rollout, counts);
  const allSkipped: Cause<StopReason> = { reason: "NoMatchingNodes", message: "Every selected node was skipped." };
  const stop = total > 0 && skipped === total ? allSkipped : rollout.progress.stop;
  if (stop) return { phase: "Failed", reason: stop.reason, message: sentences(stop.message, failures) };
  if (failures) return { phase: "Failed", reason: "NodesFailed", message: failures };
  const message = `${succeeded} of ${total} nodes succeeded.`;
  if (skipped === 0) return { phase: "Completed", reason: "AllNodesSucceeded", message };
  const skips = `Skipped: ${listNames(nodesIn(rollout.results.all(), "Skipped"))}.`;
  return { phase: "Completed", reason: "CompletedWithSkips", message: sentences(message, skips) };
}

export function waitingForRelease(releasing: readonly string[], snapshot: Snapshot): Cause<WaitReason> | undefined {
  const node = releasing.findLast((name) => snapshot.patchRefusals.has(name));
  if (node === undefined) return undefined;
  return { reason: "WaitingForNode", message: `Cannot release ${node}: ${snapshot.patchRefusals.get(node)?.message}` };
}

function waitingForTurns({ turns, results, stopping }: Rollout): Cause<WaitReason> | undefined {
  if (!turns) return undefined;
  if (turns.length === 0) return stopping.length > 0 ? waitingForTasksToStop(stopping) : undefined;
  const blocked = turns.map((node) => ({ node, ...results.get(node) })).filter(({ reason }) => reason);
  if (blocked.length === 0) return undefined;
  const names = listNames(blocked.map(({ node, reason }) => `${node} (${reason})`));
  const firstCause = cutMessage(blocked.find(({ message }) => message)?.message);
  return { reason: "WaitingForNode", message: `Waiting for ${names}. ${firstCause}` };
}

function waitingAtLimit({ spec, updates }: Rollout): Cause<WaitReason> | undefined {
  if (spec.maintenance?.maxUnavailable === undefined) return undefined;
  const { message } = [...updates.values()].find(({ result }) => result.reason === "TooManyUnavailable")?.result ?? {};
  return message ? { reason: "TooManyUnavailable", message } : undefined;
}

/** What an active run waits for, other than its running nodes. */
function waitOf(rollout: Rollout): Cause<WaitReason> | undefined {
  const { releasing, progress, groups } = rollout;
  if (releasing.length > 0) return waitingForRelease(releasing, rollout.snapshot);
  if (progress.stop) return undefined;
  const atLimit = waitingAtLimit(rollout);
  if (progress.health?.inRound && (atLimit || rollout.turns?.length === 0)) return waitingForHealth(rollout);
  if (atLimit) return atLimit;
  // A closed gate is not worth reporting once every node has started.
  const gatesMatter =
    groups.length === 0 || progress.soakStartTime || hasNodeIn(rollout, "Waiting") || progress.health?.inRound;
  return waitingForTurns(rollout) ?? (gatesMatter ? checkGates(rollout).cause : undefined);
}

function activeHeadline(rollout: Rollout, counts: NodeCounts): Headline {
  const { progress } = rollout;
  const wait = waitOf(rollout);
  const cause = progress.stop ?? wait;
  return {
    phase: progress.everStarted ? "Running" : "Preparing",
    reason: cause?.reason,
    message: sentences(
      cause?.message,
      progress.stop && (wait?.message ?? "Running nodes are finishing."),
      describeFailures(rollout, counts),
      describeObstacles(rollout),
    ),
  };
}

function countGroups(rollout: Rollout, ended: boolean): ClusterJobStatus {
  const { groups, results, progress } = rollout;
  const hasFailure = (node: string): boolean => results.get(node)?.state === "Failed";
  const failed = groups.slice(0, progress.endedGroups).filter(({ nodes }) => nodes.some(hasFailure)).length;
  // After a retry, groups that are still ahead may have nothing left to run.
  const doneBefore = groups
    .slice(progress.begunGroups)
    .filter(({ nodes }) => nodes.every((node) => isFinal(results.get(node)))).length;
  const stoppedMidway = ended && currentGroupHasBegun(rollout);
  const currentIndex = Math.max(0, progress.begunGroups - 1);
  return {
    currentGroup: groups[currentIndex]?.name,
    currentIndex,
    completedGroups: progress.endedGroups - failed + doneBefore,
    failedGroups: failed + Number(stoppedMidway),
    waitGroups: groups.length - progress.begunGroups - doneBefore,
  };
}

export function buildStatus(rollout: Rollout): ClusterJobStatus {
  const { snapshot, groups, startedAt } = rollout;
  const results = rollout.results.all();
  const { run, now } = snapshot;
  const ended = hasEnded(rollout);
  const nodeCounts = countNodes(results);
  const headline = ended ? finalHeadline(rollout, nodeCounts) : activeHeadline(rollout, nodeCounts);
  return {
    ...headline,
    ...countGroups(rollout, ended),
    nodeGroups: groups.length > 0 ? [...groups] : undefined,
    nodeCounts,
    nodesDone: `${nodeCounts.total - nodeCounts.waiting - nodeCounts.running}/${nodeCounts.total}`,
    results: writeResults(results, roomForMessages(run, groups, results.keys(), rollout.progress)),
    conditions: conditionsFor(headline, run, now),
    attempt: rollout.attempt,
    observedGeneration: run.metadata.generation,
    startTime: startedAt === undefined ? undefined : formatTime(startedAt),
    completionTime: ended ? formatTime(now) : undefined,
    progress: rollout.progress,
  };
}
