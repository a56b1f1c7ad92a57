// What only the status remembers: whether the rollout has stopped, and which revision is stable.

import type { NodeSetupStatus } from "../api/node-setup.js";
import { cutMessage, listNames } from "../run/status/messages.js";
import type { OpenRun } from "./state/run-view.js";
import { failedRevision, type Target, wasRetriedSince } from "./state/target.js";
import type { NodeStanding } from "./survey.js";

export type RevisionState = Pick<
  NodeSetupStatus,
  "revision" | "stableRevision" | "stableTemplate" | "stopped" | "neededRevision" | "lastEndedRollout"
>;

/** Some stops say nothing bad about the revision, such as a canary that was scaled down before its turn. */
function hasStopped({ details: { status } }: OpenRun): boolean {
  const reason = status.progress?.stop?.reason;
  if (reason === "CanaryFailed" && !status.progress?.everStarted && status.nodeCounts?.failed === 0) return false;
  return reason !== undefined && reason !== "Superseded" && reason !== "NoMatchingNodes";
}

/** For a revision that status knows nothing about, as after a NodeSetup was recreated, the nodes still show a stop. */
function stopShownByNodes(standings: NodeStanding[], target: Target): RevisionState["stopped"] {
  const { failureStrategy, strategy } = target.setup.spec.clusterJobTemplate.spec;
  if (failureStrategy !== "exit" && strategy.canaryNodes === 0) return undefined;
  const failed = standings.filter(
    ({ record }) => record.last?.failure?.inRollout && failedRevision(record, target) === target.current.id,
  );
  if (failed.length === 0 || !standings.some(({ need }) => need?.lane === "rollout" && !need.obstacle))
    return undefined;
  const message = `An earlier rollout of this revision failed on ${listNames(failed.map(({ node }) => node.name))}.`;
  return { run: failed[0]?.record.last?.run, message, retry: target.retry };
}

/** A node that has never been able to run any revision, such as a control-plane node, does not count. Nor does one in skipNodes. */
function needsRollout({ node, record, assignment, need }: NodeStanding, target: Target): boolean {
  const { id } = target.current;
  if (assignment)
    return assignment.run.details.purpose.lane === "rollout" || assignment.run.details.purpose.revision !== id;
  if (record.succeeded === id || need?.lane === "new" || target.skipNodes.has(node.name)) return false;
  return need?.obstacle?.reason !== "UntoleratedTaint" || record.succeeded !== undefined || record.last !== undefined;
}

interface Rollouts {
  /** One that has ended, and whose results are all on its nodes. */
  ended?: OpenRun;
  /** The one that stopped is about to be retried. The stop stays until then, so that a restart loses no retry. */
  awaitsRecheck?: boolean;
}

export function nextRevisionState(
  standings: NodeStanding[],
  { ended, awaitsRecheck }: Rollouts,
  target: Target,
): RevisionState {
  const { status = {} } = target.setup;
  const { current } = target;
  const isKnown = status.revision === current.id;
  const stopBefore = isKnown ? status.stopped : stopShownByNodes(standings, target);
  const endedId = ended && `${ended.name}/${ended.details.spec.attempt}`;
  const rollout =
    endedId !== status.lastEndedRollout && ended?.details.purpose.revision === current.id ? ended : undefined;

  let stopped = stopBefore && (awaitsRecheck || !wasRetriedSince(stopBefore.retry, target)) ? stopBefore : undefined;
  if (rollout) {
    const message = cutMessage(rollout.details.status.message) ?? "";
    if (hasStopped(rollout)) stopped = { run: rollout.name, message, retry: target.retry };
    else stopped = rollout.details.isSuperseded ? stopShownByNodes(standings, target) : undefined;
  }

  const isNeeded =
    (isKnown && status.neededRevision === current.id) || standings.some((each) => needsRollout(each, target));
  const upToDate = standings.filter(({ record }) => record.succeeded === current.id).length;
  const failed = standings.filter(
    ({ node, record: { last } }) => last?.failure && last.revision === current.id && !target.skipNodes.has(node.name),
  ).length;
  const { nodeCounts, progress } = rollout?.details.status ?? {};
  const hasPassed =
    rollout?.details.matchesRevision && !progress?.stop && (nodeCounts?.succeeded ?? 0) > (nodeCounts?.failed ?? 0);
  // A NodeSetup that was recreated has no runs to judge by.
  const isDoneByNodes =
    !status.stableRevision && standings.every(({ need, assignment }) => !assignment && (!need || need.obstacle));
  // The nodes' records do not show whether health checks passed. Only a recreated NodeSetup must go by them anyway.
  const needsPass =
    !!target.setup.spec.clusterJobTemplate.spec.healthChecks?.length && !!status.revision && upToDate > 0;
  const isProven = hasPassed && upToDate > failed;
  const isStable = !stopped && (isProven || (!needsPass && (!isNeeded || (isDoneByNodes && upToDate > failed))));
  const keepsCurrent = isStable || status.stableRevision === current.id;
  return {
    revision: current.id,
    stableRevision: keepsCurrent ? current.id : status.stableRevision,
    stableTemplate: keepsCurrent ? current.template : status.stableTemplate,
    stopped,
    neededRevision: isNeeded ? current.id : undefined,
    lastEndedRollout: endedId ?? status.lastEndedRollout,
  };
}
