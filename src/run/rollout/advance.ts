import { windowAt } from "../../time/windows.js";
import { ResultDraft } from "../status/result-draft.js";
import { isFinal } from "../status/results.js";
import { tasksStopping } from "./cleanup.js";
import { type Decision, wakeBy } from "./decision.js";
import { firstClosedGate } from "./gates.js";
import { updateLock } from "./lock.js";
import { makePlan } from "./plan.js";
import { beginCurrentGroup, currentGroup, hasNodeIn, nodesOf, type Rollout } from "./rollout.js";
import { soak, soakEnd } from "./soak.js";
import { abortOf, firstStop, isAboutToStop } from "./stops.js";
import { followStartedNodes, keepUnreadyClocks, takeTurns } from "./turns.js";

function plan(rollout: Rollout): void {
  const { groups, results, failure } = makePlan(rollout.snapshot.run, rollout.snapshot.nodes.values());
  rollout.groups = groups;
  rollout.results = new ResultDraft(results);
  rollout.progress.stop = failure;
}

/** Plans, gives nodes their turn, or ends a group. Returns true if there may be more to do. */
function moveOn(queued: number, rollout: Rollout, decision: Decision): boolean {
  if (rollout.releasing.length > 0) return false;
  const mayStart = (): boolean => !rollout.progress.stop && !firstClosedGate(rollout) && !isAboutToStop(rollout);
  if (rollout.groups.length === 0) {
    if (!mayStart()) return false;
    plan(rollout);
    decision.plans = true;
    return true;
  }
  const group = currentGroup(rollout);
  if (!group) return false;
  if (nodesOf(group, "Waiting", rollout).length > 0) return mayStart() && takeTurns(group, queued, rollout, decision);
  if (nodesOf(group, "Running", rollout).length > 0 || !soak(group, rollout)) return false;
  beginCurrentGroup(rollout);
  rollout.progress.endedGroups++;
  return true;
}

function noteReleasing(rollout: Rollout): void {
  const { claimed, attempt, results, stopping, snapshot } = rollout;
  rollout.releasing = [...claimed.values()]
    .filter(({ name, claim }) => (claim.attempt < attempt || isFinal(results.get(name))) && !stopping.includes(name))
    .map(({ name }) => name);
  for (const name of rollout.releasing) {
    const refusal = snapshot.nodeRefusals.get(name);
    if (refusal) rollout.wait = { reason: "WaitingForNode", message: `Cannot release ${name}: ${refusal.message}` };
  }
}

/** Whether the run itself has changed in a way that no child could tell a later controller of. */
function hasUnrememberedChange({ snapshot, attempt, groups, progress }: Rollout): boolean {
  const { status } = snapshot.run;
  return (
    attempt !== status?.attempt ||
    groups.length !== (status.nodeGroups?.length ?? 0) ||
    progress.stop?.reason !== status.progress?.stop?.reason ||
    progress.soakStartTime !== status.progress?.soakStartTime ||
    progress.holdsLock !== status.progress?.holdsLock
  );
}

/** Moves the run as far as it can go now. */
export function advance(rollout: Rollout, decision: Decision): void {
  const { snapshot, spec, attempt, progress } = rollout;
  const queued = followStartedNodes(rollout, decision);
  const givenUp = snapshot.children.filter(
    (child) => child.attempt < attempt || isFinal(rollout.results.get(child.node)),
  );
  rollout.stopping = tasksStopping(givenUp, snapshot, decision);
  noteReleasing(rollout);

  do {
    progress.stop ??= firstStop(rollout);
    updateLock(rollout);
  } while (moveOn(queued, rollout, decision));
  if (hasUnrememberedChange(rollout)) decision.storeFirst = true;
  if (progress.stop) return;
  keepUnreadyClocks(rollout);

  const isHeldBack = rollout.groups.length === 0 || progress.soakStartTime || hasNodeIn(rollout, "Waiting");
  if (isHeldBack && rollout.releasing.length === 0) rollout.wait ??= firstClosedGate(rollout);
  const times = [abortOf(rollout)?.at, soakEnd(rollout), windowAt(spec.windows, snapshot.now).changesAt];
  for (const time of times) if (time !== undefined && time > snapshot.now) wakeBy(decision, time);
}
