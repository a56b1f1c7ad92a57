import { expect, it } from "vitest";
import { at, podView, snapshotOf } from "../../../test/support/snapshots.js";
import { taskOf } from "../task/task.js";
import { followProbe, removeOldProbes } from "./probe.js";

const check = { name: "alerts", id: "id", state: "Checking", since: at(-100) };
const pod = (more) => podView("probe:alerts:id", { role: "probe", createdAt: at(-2), ...more });
const exited = (exitCode, more) => pod({ end: { succeeded: exitCode === 0, exitCode, at: at(-1) }, ...more });
const holding = (since, last) => ({ state: "Holding", healthySince: at(since), lastProbeAt: at(last) });
const passed = (last) => ({ ...holding(-90, last), state: "Passed" });
const refused = { createRefusals: new Map([["probe:alerts:id", { message: "quota", retryAt: at(5) }]]) };

// holdSeconds is 10.
it.each([
  ["no pod has run", {}, {}, "Checking", true],
  ["the first pod has succeeded", {}, { sidePods: [exited(0)] }, "Holding", false],
  ["the pause after a success is over", holding(-6, -6), {}, "Holding", true],
  ["successes span the hold", holding(-20, -7), { sidePods: [exited(0)] }, "Passed", false],
  ["a failure breaks the hold", holding(-20, -7), { sidePods: [exited(1)] }, "Unhealthy", false],
  ["a long gap breaks the hold", holding(-90, -85), { sidePods: [exited(0)] }, "Holding", false],
  ["a pass is long ago", passed(-60), {}, "Holding", true],
  ["a pod runs after a pass", passed(-7), { sidePods: [pod()] }, "Passed", false],
  ["a pod hangs after a pass", passed(-60), { sidePods: [pod({ createdAt: at(-55) })] }, "Holding", false],
  ["the pod was deleted", holding(-20, -7), { sidePods: [pod({ deleteBy: at(30) })] }, "Unhealthy", false],
  ["the image is missing", {}, { sidePods: [pod({ obstacle: { reason: "ErrImagePull" } })] }, "Unhealthy", false],
  ["the pod is refused", {}, refused, "Unhealthy", false],
  ["a new pod runs at the timeout", {}, { sidePods: [pod()], timeoutAt: at(-1) }, "Checking", false],
  ["an old pod runs at the timeout", {}, { sidePods: [pod({ createdAt: at(-60) })], timeoutAt: 0 }, "Unhealthy", false],
])("when %s", (_case, stored, more, state, createsPod) => {
  const snapshot = snapshotOf();
  const facts = { ...snapshot, task: taskOf(snapshot.run), check: { holdSeconds: 10 }, timeoutAt: Infinity, ...more };
  const { next, actions = [] } = followProbe({ image: "probe" }, { ...check, ...stored }, facts);
  expect([next.state, actions.length > 0]).toEqual([state, createsPod]);
});

it.each([
  ["Holding", false, [0, 1]],
  ["Unhealthy", false, [0]],
  ["Unhealthy", true, [0, 2]],
])("removes the old pods of a check that is %s, stopped: %s", (state, hasStopped, tries) => {
  const pods = [exited(1), exited(1, { try: 1 }), pod({ try: 2 })];
  const actions = removeOldProbes(pods, { inRound: true, checks: [{ ...check, state, probes: 2 }] }, hasStopped);
  expect(actions).toEqual(tries.map((index) => ({ type: "delete", child: pods[index] })));
});
