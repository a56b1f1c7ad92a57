// What keeps a maintenance run from taking a node out of service: `waitForPods` and `maxUnavailable`.

import type { Obstacle } from "../../../api/cluster-job-status.js";
import { pinsOf } from "../../../api/pinned-nodes.js";
import { isUnavailable, unavailableLimit } from "../../../nodes/availability.js";
import { selectorOf } from "../../../nodes/selection.js";
import { SECOND } from "../../../time/instants.js";
import { listNames } from "../../status/messages.js";
import { skippedByUser } from "../../status/results.js";
import { ifRecent } from "../../task/polls.js";
import type { Action, NodeUpdate } from "../../task/task.js";
import { awaitingHealth, type Rollout, recordUpdate } from "../state/rollout.js";
import { isPaused } from "./gates.js";

/** Why a node stays in service for now. It does not count against any timeout. */
interface Hold extends Pick<NodeUpdate, "actions" | "wakeAt"> {
  /** Absent while we do not know yet. */
  cause?: Obstacle;
}

const PODS_POLL = "waitForPods";

const PAUSED: Obstacle = { reason: "Paused", message: "The run is suspended, or outside its windows." };

/** The node that this action takes out of service, if it does. */
export function nodeTakenOutBy(action: Action): string | undefined {
  if (action.type !== "patchNode") return undefined;
  const [from = "Checking", to = "Checking"] = [action.node.claim?.step, action.change.claim?.step];
  return from === "Checking" && to !== "Checking" ? action.node.name : undefined;
}

/** Ask this before a claim for a check too. A claimed node would keep its place from the others while it waits. */
export function holdForPods(node: string, { spec, snapshot }: Rollout): Hold | undefined {
  const labelSelector = spec.maintenance?.waitForPods;
  if (!labelSelector) return undefined;
  const actions: Action[] = [{ type: "poll", id: PODS_POLL, query: { about: "pods", labelSelector } }];
  const latest = snapshot.findings.get(PODS_POLL);
  const reason = "WaitingForPods";
  if (latest?.error) return { actions, cause: { reason, message: `Cannot list the pods: ${latest.error}` } };
  const pod = latest?.found.get(node);
  if (pod) return { actions, cause: { reason, message: `The pod ${pod} matches waitForPods.` } };
  return ifRecent(latest, snapshot.now) ? undefined : { actions };
}

function countUnavailable(rollout: Rollout): { out: Set<string>; selected: number } {
  const { spec, snapshot, progress } = rollout;
  // A NodeSetup's run names only the nodes that are behind, but the limit is for all of the NodeSetup's nodes.
  const isSelected = pinsOf(snapshot.run) ? selectorOf({ ...spec, nodeNames: undefined }) : rollout.isSelected;
  const selected = [...snapshot.nodes.values()].filter(isSelected);
  const isOut = selected.filter((node) => isUnavailable(node, snapshot.now) || snapshot.leaving.has(node.name));
  const away = (progress.reboots ?? []).map(({ node }) => node);
  return { out: new Set([...isOut.map(({ name }) => name), ...away]), selected: selected.length };
}

/** Judges nodes that are about to be taken out, one after another. Each that it lets through counts against the next. */
export function holdsIn(rollout: Rollout): (node: string) => Hold | undefined {
  const { spec, snapshot } = rollout;
  const { maxUnavailable } = spec.maintenance ?? {};
  let count: ReturnType<typeof countUnavailable> | undefined;
  function holdAtLimit(node: string): Hold | undefined {
    if (maxUnavailable === undefined) return undefined;
    count ??= countUnavailable(rollout);
    const limit = unavailableLimit(maxUnavailable, count.selected);
    // As with maxParallel, a node keeps its share of the limit until the health checks have passed.
    const taken = new Set([...count.out, ...awaitingHealth(rollout)]);
    // A node that is out needs no more room. One that another run only means to take out does, since that write may fail.
    if (snapshot.leaving.has(node)) taken.delete(node);
    if (taken.has(node) || taken.size < limit) return undefined;
    const message = `maxUnavailable (${limit}) is used up by ${listNames([...taken].sort())}.`;
    // No watch event follows if another run's write to a node fails.
    const wakeAt = snapshot.leaving.size > 0 ? snapshot.now + SECOND : undefined;
    return { cause: { reason: "TooManyUnavailable", message }, wakeAt };
  }
  return (node) => {
    // The limit comes first. A node that waits for it needs no poll, so it would have no steady answer about its pods.
    const hold = holdAtLimit(node) ?? holdForPods(node, rollout);
    if (!hold) count?.out.add(node);
    return hold;
  };
}

/**
 * A node whose maintenance check says "go on" is claimed, but still in service. It keeps its place while it is held. A hold
 * may last for hours, so such a node also waits for a window or a resume, and may still be skipped.
 */
export function holdCheckedNodes(rollout: Rollout): void {
  const { maintenance, skipNodes } = rollout.spec;
  if (maintenance?.maxUnavailable === undefined && !maintenance?.waitForPods) return;
  const holdOf = holdsIn(rollout);
  const pause: Hold | undefined = isPaused(rollout.snapshot) ? { cause: PAUSED } : undefined;
  for (const [node, update] of rollout.updates) {
    if (update.result.state !== "Running" || !update.actions?.some(nodeTakenOutBy)) continue;
    // A Node that has registered again is only getting its claim back. Its task has already run.
    if (!rollout.claimed.has(node)) continue;
    if (skipNodes?.includes(node)) {
      recordUpdate(node, { result: skippedByUser(rollout.results.get(node)) }, rollout);
      continue;
    }
    const hold = pause ?? holdOf(node);
    if (!hold) continue;
    const actions = [...update.actions.filter((action) => !nodeTakenOutBy(action)), ...(hold.actions ?? [])];
    const wakeAt = Math.min(update.wakeAt ?? Infinity, hold.wakeAt ?? Infinity);
    recordUpdate(node, { ...update, result: { ...update.result, ...hold.cause }, actions, wakeAt }, rollout);
  }
}
