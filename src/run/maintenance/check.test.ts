import { expect, test } from "vitest";
import { at, NOW, nodeView, podView, snapshotOf } from "../../../test/support/snapshots.js";
import { taskOf } from "../task/task.js";
import { followCheck } from "./check.js";

const podOfCheck = (ran, end) => podView("a", { role: "check", ran, end: { succeeded: false, at: at(-1), ...end } });

test.for([
  [
    "NotNeeded",
    "beside a deleted pod that never started",
    [podOfCheck(true, { exitCode: 1 }), podOfCheck(false, { killed: true })],
  ],
  ["CheckFailed", "because it was killed", [podOfCheck(true, { exitCode: 1, killed: true })]],
])("%s for a check that exits 1 %s", ([reason, , pods]) => {
  const job = { ...podView("a", { role: "check" }), kind: "Job", outcome: { succeeded: false }, endedPods: 1 };
  const task = taskOf(snapshotOf({ spec: { executor: "Job" } }).run);
  const node = nodeView("a", { claim: { since: at(-60) } });
  const { result } = followCheck({ command: ["true"] }, { task, node, children: [job, ...pods], now: NOW });
  expect(result.reason).toBe(reason);
});
