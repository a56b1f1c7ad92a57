import { expect, it } from "vitest";
import { podsWithOutput } from "./ended-nodes.js";

const pod = (name, started = true) => ({ kind: "Pod", name, role: name.split("-")[0], started });

it.for([
  ["the last try that started", "Failed", [pod("task-0"), pod("task-1"), pod("task-2", false)], ["task-1"]],
  ["the task, not the check before it", "Succeeded", [pod("check"), pod("task")], ["task"]],
  ["a check that no task followed", "Skipped", [pod("check")], ["check"]],
  ["the last verify of a failure", "Failed", [pod("task"), pod("verify-0"), pod("verify-1")], ["task", "verify-1"]],
  ["the task alone if verify passed", "Succeeded", [pod("task"), pod("verify")], ["task"]],
  ["no Job", "Failed", [{ ...pod("task"), kind: "Job" }], []],
])("a node's output comes from %s", ([, state, children, names]) => {
  expect(podsWithOutput(children, { state }).map(({ name }) => name)).toEqual(names);
});
