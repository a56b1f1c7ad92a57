import { expect, it } from "vitest";
import { at, nodeView, podView, rolloutOf } from "../../../../test/support/snapshots.js";
import { taskFactsOf } from "../../rollout/state/rollout.js";
import { followVerifiedTask } from "./verify.js";

const end = (exitCode, second) => ({ succeeded: exitCode === 0, exitCode, at: at(second) });
const done = podView("a", { end: end(0, -50) });
const tried = (index, more) => podView("a", { role: "verify", try: index, createdAt: at(-40), ...more });
const failedAt = (second, index = 0) => tried(index, { end: end(1, second) });
const verifying = { state: "Running", reason: "Verifying" };
const longAgo = { createdAt: at(-900) };

it.each([
  ["the task has succeeded", [done], verifying, ["create"]],
  ["the task succeeded long ago", [podView("a", { ...longAgo, end: end(0, -800) })], verifying, ["create"]],
  ["a try is running", [done, tried(0)], verifying, []],
  ["a try has just failed", [done, failedAt(-1)], verifying, []],
  ["the pause is over", [done, failedAt(-5)], verifying, ["create"]],
  ["the task's pod is gone", [failedAt(-5)], verifying, ["create"]],
  ["tries pile up", [done, ...[0, 1, 2, 3].map((index) => failedAt(-1, index))], verifying, ["delete"]],
  ["a try has succeeded", [done, failedAt(-9), tried(1, { end: end(0, -1) })], { state: "Succeeded", exitCode: 0 }, []],
  ["time is up", [done, { ...failedAt(-9), ...longAgo }, tried(1)], { reason: "VerifyFailed", exitCode: 1 }, []],
  ["the only try never ends", [done, tried(0, longAgo)], { state: "Failed", reason: "VerifyFailed" }, []],
  ["the node is not Ready", [done], verifying, [], { notReadySince: at(-5) }],
  ["the node was replaced", [done], { state: "Failed", reason: "NodeDeleted" }, [], { uid: "new" }],
])("when %s", (_case, children, expected, requests, node = {}) => {
  const rollout = rolloutOf({ spec: { verify: { command: ["verify"] } }, children, nodes: [nodeView("a", node)] });
  const { result, actions = [] } = followVerifiedTask(rollout.task, taskFactsOf("a", rollout));
  expect(result).toMatchObject(expected);
  expect(actions.map(({ type }) => type)).toEqual(requests);
});
