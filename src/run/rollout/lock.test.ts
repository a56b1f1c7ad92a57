import { expect, test } from "vitest";
import { at, isoAt, NOW, nodeView, rolloutOf, snapshotOf } from "../../../test/support/snapshots.js";
import { updateLock, waitsOn } from "./lock.js";

const spec = { lockName: "l" };
const HOLDING = { progress: { holdsLock: true } };
const behind = (name) => ({ progress: { behind: name } });

/** The run under test was created at -100. */
function rival(name, createdAt, options = {}) {
  const { run } = snapshotOf({ ...options, spec: { ...spec, ...options.spec } });
  return { ...run, metadata: { ...run.metadata, name, uid: name, creationTimestamp: isoAt(createdAt) } };
}

function waitOf(options) {
  const rollout = rolloutOf({ spec, ...options });
  updateLock(rollout);
  expect(rollout.progress.holdsLock).toBe(rollout.lockWait ? undefined : true);
  return rollout.lockWait?.message;
}

const [holder, first, second, younger] = [
  rival("holder", -50, HOLDING),
  rival("first", -300),
  rival("second", -200),
  rival("younger", -10),
];
const suspended = rival("suspended", -150, { spec: { suspend: true } });

test.for([
  ["nobody, if no rival goes first", { rivals: [younger, suspended] }, undefined],
  ["the holder, if it is next", { rivals: [younger, holder, suspended] }, "holder"],
  ["the run directly ahead", { rivals: [holder, second, first, younger] }, "second"],
  ["the same run while that is ahead", { rivals: [holder, second, first], ...behind("first") }, "first"],
  ["another once that steps aside", { rivals: [holder, suspended], ...behind("suspended") }, "holder"],
])("a run waits behind %s", ([, options, name]) => {
  expect(waitOf(options)).toBe(name && `${name} is ahead for the lock l.`);
});

test.for([
  ["the run ahead while it waits", {}, "first"],
  ["no run once it has the lock", { rivals: [younger] }, undefined],
  ["no run while it is suspended", { spec: { ...spec, suspend: true } }, undefined],
  ["no run once it is cancelled", { spec: { ...spec, cancel: true } }, undefined],
])("a run stores %s", ([, options, name]) => {
  const rollout = rolloutOf({ spec, rivals: [first], ...behind("gone"), ...options });
  updateLock(rollout);
  expect(rollout.progress.behind).toBe(name);
});

test.for([
  ["the run that it names", behind("first"), true],
  ["no other", behind("second"), false],
  ["any rival, if it names none", {}, true],
  ["none while it holds the lock", HOLDING, false],
])("a run is woken by %s", ([, options, isWoken]) => {
  expect(waitsOn(rival("run", -100, options), first, NOW)).toBe(isWoken);
});

test.for([
  ["waits for", "l", "gone held the lock l, and a has yet to reboot."],
  ["ignores, under another lock,", "other", undefined],
])("a run %s a reboot that only a vanished run's claim shows", ([, lockName, message]) => {
  const claim = { namespace: "default", run: "gone", runUid: "gone", lockName, bootId: "1", rebootBy: at(60) };
  expect(waitOf({ nodes: [nodeView("a", { bootId: "1", claim })] })).toBe(message);
});
