// The promises "available" (maxUnavailable, over all runs) and "guarded" (the keys that autoscalers read).
import assert from "node:assert/strict";
import { GUARDS_ANNOTATION, REBOOT_PENDING_ANNOTATION } from "../../../src/api/names.js";
import { claimOf, isLeftCordoned, isReady } from "../cluster/store.js";
import { MAX_LAG } from "../controller/watch.js";
import { isClaimFor } from "../history.js";
import { GUARD_KEYS } from "../specs.js";

const isTakenOut = (node) => ![undefined, "Checking"].includes(claimOf(node)?.step);

const isOut = (node) =>
  !isReady(node) ||
  node.spec.unschedulable ||
  isTakenOut(node) ||
  node.metadata.annotations?.[REBOOT_PENDING_ANNOTATION];

const isSelected = ({ metadata: { name, labels } }, { nodeNames, nodeLabelSelector, strategy }) =>
  (strategy.type !== "perNodeGroup" || !strategy.perNodeGroup.ignoreNull || labels.zone !== undefined) &&
  (nodeNames?.includes(name) ?? true) &&
  (!nodeLabelSelector || labels.pool === nodeLabelSelector.matchLabels.pool);

/** Counts a node against a start that took its own node out, if the controller must have known that it is selected. */
function countAgainst(start, node, world) {
  const { history } = world;
  const spec = history.specs.get(start.run);
  const { maxUnavailable = Infinity } = spec.maintenance;
  const { at, wasOut, beside } = start.takenOut;
  if (wasOut || !isSelected(node, spec) || history.labelledAt.get(node.metadata.name) >= at - MAX_LAG) return;
  beside.add(node.metadata.name);
  assert.ok(
    beside.size < maxUnavailable,
    `available: ${start.run} took ${start.node} out beside ${[...beside]}, and maxUnavailable is ${maxUnavailable}`,
  );
}

/**
 * What runs do counts from their decisions, since one controller makes them all and the writes may arrive in any order.
 * What others do counts once every watch must have shown it.
 */
export function checkTakingOut(start, before, after, world) {
  if (isTakenOut(before) || !isTakenOut(after)) return;
  const { history, store } = world;
  const { tick, snapshot } = history.decisions.get(start.run);
  start.takenOut = { tick, at: snapshot.now, wasOut: isOut(before), beside: new Set() };
  for (const node of store.list("Node").filter(({ metadata }) => metadata.name !== start.node)) {
    const { name } = node.metadata;
    const other = isTakenOut(node) && history.startsOf({ node: name }).find((each) => isClaimFor(each, claimOf(node)));
    const wasLongOut = history.outOfServiceSince.get(name) < snapshot.now - MAX_LAG;
    if (wasLongOut || (other && other.takenOut.tick <= tick)) countAgainst(start, node, world);
    if (other && other.takenOut.tick > tick) countAgainst(other, after, world);
    const isLimited = history.specs.get(start.run).maintenance.maxUnavailable !== undefined;
    if (other && other.run !== start.run && isLimited) world.count("taken out beside another run's node");
  }
}

/** Counts a decision for which only the controller's memory, and not yet its watch, shows that another run took a node out. */
export function countRace({ leaving, nodes }, world) {
  const isUnseen = (name) => isTakenOut(world.store.get("Node", name)) && !nodes.get(name)?.claim;
  if ([...leaving].some(isUnseen)) world.count("decided before the watch showed another run's node");
}

/** Whether the run waits because of maxUnavailable, or for a node that another run holds while it so waits. */
export function waitsForRoom({ status }, { store }) {
  const shows = ({ results }, wanted) => results.some(({ reason }) => reason === wanted);
  const held = store.list("ClusterJob").filter((run) => run.status && shows(run.status, "TooManyUnavailable"));
  const isRoomUsed = ({ spec }) =>
    store.list("Node").filter((node) => isSelected(node, spec) && isOut(node)).length >=
    spec.maintenance.maxUnavailable;
  return held.some((run) => isRoomUsed(run) && (run.status === status || shows(status, "Claimed")));
}

/** `adminKeys` is the model's own note of the keys that the node had from the start. */
export function checkGuards(node, world) {
  const { name, annotations = {} } = node.metadata;
  const borne = GUARD_KEYS.filter((key) => annotations[key] === "true");
  if (claimOf(node) || isLeftCordoned(node))
    return assert.deepEqual(borne, GUARD_KEYS, `guarded: ${name} is kept from autoscalers`);
  assert.deepEqual(borne, node.adminKeys, `guarded: only an administrator's keys stay on ${name}`);
  assert.ok(!annotations[GUARDS_ANNOTATION], `guarded: no note of our keys stays on ${name}`);
  if (borne.length > 0 && world.history.startsOf({ node: name }).length > 0)
    world.count("an administrator's key stays");
}
