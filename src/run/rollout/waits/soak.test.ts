import { expect, it } from "vitest";
import { at, isoAt, nodeView, podView, rolloutOf } from "../../../../test/support/snapshots.js";
import { finishSoak, isSoaking, startSoakIfNeeded } from "./soak.js";

const stop = { reason: "Cancelled", message: "" };
const soakRollout = ({ spec, progress, ...more } = {}) =>
  rolloutOf({
    spec: { strategy: { soakSeconds: 60 }, ...spec },
    states: "ssw",
    progress: { begunGroups: 1, ...progress },
    ...more,
  });

it.each([
  ["a group has ended", {}, isoAt(0)],
  ["its nodes have failed", { states: "ffw" }, isoAt(0)],
  ["it is soaking already", { progress: { soakStartTime: isoAt(-5) } }, isoAt(-5)],
  ["soakSeconds is 0", { spec: { strategy: {} } }, undefined],
  ["it is the last group", { groups: "abc", states: "sss" }, undefined],
  ["all its nodes were skipped", { states: "kkw" }, undefined],
  ["it had nothing to run in this attempt", { progress: { begunGroups: 0 } }, undefined],
  ["the run has stopped", { progress: { stop } }, undefined],
])("the start of the soak, when %s", (_case, options, start) => {
  const rollout = soakRollout(options);
  startSoakIfNeeded(rollout.groups[0], rollout);
  expect(rollout.progress.soakStartTime).toBe(start);
});

it.each([
  [{}, false],
  [{ soakStartTime: isoAt(-59) }, true],
  [{ soakStartTime: isoAt(-60) }, false],
  [{ soakStartTime: isoAt(-60), stop }, true],
])("with the progress %j, soaking is %s", (progress, expected) => {
  expect(isSoaking(soakRollout({ progress }))).toBe(expected);
});

const UNHEALTHY = { state: "Failed", reason: "UnhealthyAfterRun" };

it.each([
  ["Ready", { nodes: [nodeView("a")] }, { state: "Succeeded" }],
  ["not Ready", { nodes: [nodeView("a", { notReadySince: at(-1) })] }, UNHEALTHY],
  ["without a network", { nodes: [nodeView("a", { networkUnavailable: true })] }, UNHEALTHY],
  ["gone", { nodes: [] }, UNHEALTHY],
  ["gone, which is to be skipped", { nodes: [], spec: { deletedNodePolicy: "Skip" } }, { state: "Skipped" }],
  ["another than its pod ran on", { nodes: [nodeView("a", { uid: "new" })], children: [podView("a")] }, UNHEALTHY],
  ["younger than the soak", { nodes: [nodeView("a", { createdAt: at(-10) })] }, UNHEALTHY],
  ["gone, and had been skipped", { nodes: [], states: "ksw" }, { state: "Skipped" }],
])("at the end of the soak, a node that is %s", (_case, options, result) => {
  const rollout = soakRollout({ ...options, progress: { soakStartTime: isoAt(-60) } });
  finishSoak(rollout.groups[0], rollout);
  expect(rollout.results.get("a")).toMatchObject(result);
  expect(rollout.progress.soakStartTime).toBeUndefined();
});
