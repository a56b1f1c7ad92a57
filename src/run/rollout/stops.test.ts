import { expect, it } from "vitest";
import { isoAt, rolloutOf } from "../../../test/support/snapshots.js";
import { firstStop, isAboutToStop } from "./stops.js";

const exit = (more = {}) => ({ failureStrategy: "exit", ...more });
const canary = { strategy: { canaryNodes: 2 } };
const inFirstGroup = (spec, states, more = {}) => ({ spec, states, progress: { begunGroups: 1 }, ...more });
const startedAgo = (seconds) => ({ status: { startTime: isoAt(-seconds) } });

// The plan is [a, b], [c].
it.each([
  ["nothing has gone wrong", {}, "srw", undefined],
  ["the run is cancelled", { cancel: true }, "srw", "Cancelled"],
  ["a cancel comes after every node has succeeded", { cancel: true }, "sss", undefined],
  ["a time zone is unknown", { windows: [{ start: "01:00", end: "02:00", timeZone: "Mars" }] }, "www", "InvalidSpec"],
  ["a node fails under keepgoing", {}, "fsw", undefined],
  ["a node fails under exit", exit(), "fsw", "FailureLimitReached"],
  ["a node fails before its whole group has started", exit(), "fww", undefined],
  ["the same happens with maxParallel", exit({ strategy: { maxParallel: 1 } }), "fww", "FailureLimitReached"],
  ["failures reach maxFailures", exit({ maxFailures: 1 }), "fsw", undefined],
  ["failures exceed maxFailures", exit({ maxFailures: 1 }), "ffw", "FailureLimitReached"],
  ["a percentage rounds down to none", exit({ maxFailures: "33%" }), "fsw", "FailureLimitReached"],
  ["a canary fails, even under keepgoing", canary, "fsw", "CanaryFailed"],
  ["every canary is skipped", canary, "kkw", "CanaryFailed"],
  ["one canary is skipped and one succeeds", canary, "ksw", undefined],
  ["a cancel and a failure coincide", exit({ cancel: true }), "fsw", "Cancelled"],
])("when %s", (_case, spec, states, reason) => {
  expect(firstStop(rolloutOf(inFirstGroup(spec, states)))?.reason).toBe(reason);
});

it.each([
  [60, undefined],
  [61, "DeadlineExceeded"],
])("%i s into a deadline of 60 s", (seconds, reason) => {
  const rollout = rolloutOf(inFirstGroup({ activeDeadlineSeconds: 60 }, "srw", startedAgo(seconds)));
  expect(firstStop(rollout)?.reason).toBe(reason);
});

it.each([
  [exit(), ["b"], true],
  [exit(), [], false],
  [{}, ["b"], false],
])("foresees a stop under %j with the failing nodes %j: %s", (spec, failing, expected) => {
  expect(isAboutToStop(rolloutOf(inFirstGroup(spec, "srw", { failing })))).toBe(expected);
});
