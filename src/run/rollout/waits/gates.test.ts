import { expect, it } from "vitest";
import { at, isoAt, rolloutOf } from "../../../../test/support/snapshots.js";
import { checkGates } from "./gates.js";

const windows = (start, end) => ({ windows: [{ start, end }] });
const approval = (approval, more = {}) => ({ strategy: { approval, canaryNodes: 1 }, ...more });
const afterFirstGroup = { states: "ssw", progress: { begunGroups: 1, endedGroups: 1 } };
const soaking = (since) => ({
  spec: { strategy: { soakSeconds: 60 } },
  states: "ssw",
  progress: { begunGroups: 1, soakStartTime: isoAt(since) },
});

// The clock stands at noon.
it.each([
  ["nothing is set", {}, undefined, Infinity],
  ["the run is suspended", { spec: { suspend: true } }, "Suspended", Infinity],
  ["a window is open", { spec: windows("11:00", "12:30") }, undefined, at(1800)],
  ["a window opens later", { spec: windows("12:10", "13:00") }, "OutsideWindow", at(600)],
  ["this run lacks the lock", { spec: { lockName: "l" } }, "WaitingForLock", Infinity],
  ["this run holds the lock", { spec: { lockName: "l" }, progress: { holdsLock: true } }, undefined, Infinity],
  ["a group soaks", soaking(-20), "Soaking", at(40)],
  ["a soak is over, and has not been finished", soaking(-90), "Soaking", Infinity],
  ["the first group needs approval", { spec: approval("EveryGroup") }, "AwaitingApproval", Infinity],
  ["the first group is approved", { spec: approval("EveryGroup", { approvedGroupCount: 1 }) }, undefined, Infinity],
  [
    "an unapproved group has begun",
    { spec: approval("EveryGroup"), progress: { begunGroups: 1 } },
    undefined,
    Infinity,
  ],
  ["the canary is next", { spec: approval("AfterCanary") }, undefined, Infinity],
  ["the canary has ended", { spec: approval("AfterCanary"), ...afterFirstGroup }, "AwaitingApproval", Infinity],
  ["a task of an earlier group is stopping", { ...afterFirstGroup, stopping: ["a"] }, "WaitingForNode", Infinity],
  ["a task of this group is stopping", { ...afterFirstGroup, stopping: ["c"] }, undefined, Infinity],
  ["two gates are closed", { spec: { suspend: true, ...windows("12:10", "13:00") } }, "Suspended", at(600)],
])("when %s", (_case, options, reason, wakeAt) => {
  const state = checkGates(rolloutOf(options));
  expect({ reason: state.cause?.reason, wakeAt: state.wakeAt }).toEqual({ reason, wakeAt });
});
