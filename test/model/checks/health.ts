// The promise "healthy": no place is used, and no run completes, without a hold that began after the place was freed.
import assert from "node:assert/strict";
import { SECOND } from "../../../src/time/instants.js";

/** The tick at which the latest unbroken row of healthy looks began that lasted for holdSeconds. 0 if none did. */
function latestHold(run, { name, holdSeconds }, { history }) {
  const looks = history.looks.filter((look) => look.run === run && look.check === name);
  let lastOfRow;
  for (const look of looks.toReversed()) {
    lastOfRow = look.healthy ? (lastOfRow ?? look) : undefined;
    if (lastOfRow && lastOfRow.at - look.at >= holdSeconds * SECOND) return look.tick;
  }
  return 0;
}

/** The nodes of this attempt that were at work after the latest hold of some check began. */
function unprovenStarts({ run, attempt, spec }, world) {
  const { history } = world;
  const provenAt = Math.min(...spec.healthChecks.map((check) => latestHold(run, check, world)));
  assert.ok(provenAt > history.attemptTicks.get(`${run}/${attempt}`), "healthy: every check has held in this attempt");
  return history.startsOf({ run, attempt }).filter(({ lastWorkTick }) => lastWorkTick > provenAt);
}

export function checkPlace({ run, spec, stored, groups, index, limit, starts }, world) {
  if (!spec.healthChecks) return;
  const unproven = unprovenStarts({ run, attempt: stored.attempt, spec }, world).map(({ node }) => node);
  const isInGroup = (node) => groups[index].nodes.includes(node);
  assert.ok(unproven.every(isInGroup), `healthy: a group begins only after a hold that followed ${unproven}`);
  assert.ok(unproven.length < limit, `healthy: a place is used again only after a hold that followed ${unproven}`);
  const isReused = starts.filter(({ node }) => isInGroup(node)).length >= limit;
  if (!isReused) return;
  world.count("place used again after a hold");
  for (const { name } of spec.healthChecks) world.count(`place used again after ${name}`);
}

export function checkHealthVerdict({ metadata: { name: run }, spec, status }, previous, world) {
  if (!spec.healthChecks) return;
  if (status.phase === "Completed" && previous?.phase !== "Completed") {
    const unproven = unprovenStarts({ run, attempt: status.attempt, spec }, world).map(({ node }) => node);
    assert.ok(unproven.length === 0, `healthy: a run completes only after a hold that followed ${unproven}`);
    world.count("Completed after a hold");
  }
}
