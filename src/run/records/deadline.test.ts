import { expect, it } from "vitest";
import { podsNearJobDeadline } from "./deadline.js";

const job = { kind: "Job", node: "a", createdAt: 1000, finished: false };
const pod = { kind: "Pod", node: "a" };
const children = [job, pod, { ...pod, end: {} }, { ...pod, node: "b" }];
const specOf = (executor, activeDeadlineSeconds) => ({ executor, jobTemplate: { spec: { activeDeadlineSeconds } } });

it.for([
  ["long before the deadline", specOf("Job", 10), 2000, { pods: [], wakeAt: 9000 }],
  ["just before it", specOf("Job", 10), 9000, { pods: [pod], wakeAt: Infinity }],
  ["long after it", specOf("Job", 10), 60_000, { pods: [], wakeAt: Infinity }],
  ["without one", specOf("Job"), 1000, { pods: [], wakeAt: Infinity }],
  ["under the Pod executor", specOf("Pod", 10), 9000, { pods: [], wakeAt: Infinity }],
])("the logs to read ahead of a Job's deadline, %s", ([, spec, now, expected]) => {
  expect(podsNearJobDeadline(spec, children, now)).toEqual(expected);
});
