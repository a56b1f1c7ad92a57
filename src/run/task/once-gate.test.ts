import { describe, expect, test } from "vitest";
import { at, isoAt, NOW, nodeView, podView, snapshotOf } from "../../../test/support/snapshots.js";
import { ONCE_GATE, UNGATED_ANNOTATION } from "../../api/names.js";
import { timeoutEnd } from "../../time/instants.js";
import { identityAnnotations } from "./child-identity.js";
import { viewPod } from "./child-view.js";
import { EXECUTORS, followTask } from "./follow/follow.js";
import { taskOf } from "./task.js";

test.for([
  ["Job", [{ name: "queue" }, { name: ONCE_GATE }]],
  ["Pod", [{ name: "queue" }]],
])("a template that was copied from one of our Jobs, under the %s executor", ([executor, gates]) => {
  const task = taskOf(snapshotOf().run);
  task.jobTemplate.spec.template.spec.schedulingGates = [{ name: ONCE_GATE }, { name: "queue" }];
  const { spec } = EXECUTORS[executor].manifest({ task, node: nodeView("a"), try: 0 });
  expect((spec.template?.spec ?? spec).schedulingGates).toEqual(gates);
});

const LONG_AGO = -5000;

/** A pod that was created long ago with a gate, and has these gates now. */
function storedPod({ gates = [], uid = "next", nodeName, marks }) {
  const annotations = identityAnnotations({
    run: "run",
    runUid: "run-uid",
    node: "a",
    attempt: 1,
    role: "task",
    try: 0,
  });
  const conditions = nodeName ? [] : [{ type: "PodScheduled", status: "False", reason: "SchedulingGated" }];
  return {
    metadata: { name: uid, uid, annotations: { ...annotations, ...marks }, creationTimestamp: isoAt(LONG_AGO) },
    spec: { containers: [{ name: "task" }], schedulingGates: gates.map((name) => ({ name })), nodeName },
    status: { phase: "Pending", conditions },
  };
}

const gated = (uid = "next", seenAt = NOW) => viewPod(storedPod({ gates: [ONCE_GATE], uid }), seenAt);
const running = podView("a", { uid: "running" });
let ends = 0;
const ended = (succeeded, more) =>
  podView("a", { uid: `ended-${ends++}`, ...more, end: { succeeded, exitCode: succeeded ? 0 : 1, at: at(-20) } });

function follow(pods, job = {}, jobSpec = {}, node = nodeView("a")) {
  const task = taskOf(snapshotOf({ spec: { executor: "Job" } }).run);
  Object.assign(task.jobTemplate.spec, jobSpec);
  const children = [{ ...podView("a"), kind: "Job", createdAt: at(LONG_AGO), activePods: 0, ...job }, ...pods];
  const update = followTask(task, {
    node,
    children,
    warningAbout() {},
    now: NOW,
    siblingsActiveUntil: 0,
  });
  return { ...update, asks: (update.actions ?? []).map(({ type, child, value }) => `${type} ${value ?? child.uid}`) };
}

describe("a pod behind the gate", () => {
  const counted = { nudge: "next/1", activePods: 1 };
  const uncounted = { state: { uncounted: true, containers: [{ name: "task" }] } };
  test.for([
    ["goes at once if it is the first", [gated()], {}, ["liftGate next"]],
    ["stays while its Job is suspended", [gated()], { suspended: true, createdAt: at(-1) }, []],
    ["needs a view of the Job that is newer than itself", [ended(false), gated()], { activePods: 1 }, ["nudge next/1"]],
    ["goes once that view counts it", [ended(false), gated()], counted, ["liftGate next"]],
    ["stays if that view does not count it", [ended(false), gated()], { ...counted, activePods: 0 }, []],
    ["stays if that view counts only a pod that runs", [ended(false), running, gated()], counted, []],
    ["stays while that view may count a pod that has ended", [ended(false, uncounted), gated()], counted, []],
    ["needs a newer view once another pod has ended", [ended(false), ended(false), gated()], counted, ["nudge next/2"]],
    ["stays after a success, whatever the Job says", [ended(true), gated()], counted, []],
  ])("%s", ([, pods, job, asks]) => {
    expect(follow(pods, job)).toMatchObject({ result: { state: "Running" }, asks });
  });

  test("goes with the other first pods of a parallel Job", () => {
    expect(follow([gated("x"), gated("y")], {}, { parallelism: 2 }).asks).toEqual(["liftGate x", "liftGate y"]);
  });

  test.for([
    [{}, []],
    [{ podFailurePolicy: { rules: [] } }, ["liftGate next"]],
    [{ backoffLimitPerIndex: 1 }, ["liftGate next"]],
  ])("after backoffLimit failures, goes only if the Job has other rules: %j", ([rules, asks]) => {
    expect(follow([ended(false), gated()], counted, { backoffLimit: 0, ...rules }).asks).toEqual(asks);
  });

  test("goes for an Indexed Job's last index, although another index has succeeded twice", () => {
    const successes = ["0", "0"].map((index) => {
      const { state } = viewPod(storedPod({ marks: { "batch.kubernetes.io/job-completion-index": index } }), NOW);
      return ended(true, { state });
    });
    const job = { nudge: "next/2", activePods: 1 };
    const spec = { completionMode: "Indexed", completions: 2 };
    expect(follow([...successes, gated()], job, spec).asks).toEqual(["liftGate next"]);
    expect(follow(successes, { deleteBy: NOW }, spec).result.state).not.toBe("Succeeded");
  });

  test("does not hide that the node is about to fail", () => {
    expect(follow([ended(false), gated()], {}, { backoffLimit: 0 }).failing).toBe(true);
  });

  test("does not turn a success into NodeDeleted when the node registers anew", () => {
    const node = nodeView("a", { uid: "new", createdAt: at(-1) });
    expect(follow([ended(true), gated()], {}, {}, node).result).toMatchObject({ state: "Succeeded" });
  });

  test("shows its cause, and then times out, if the gate cannot be lifted", () => {
    const message = expect.stringContaining("scheduling gate");
    expect(follow([gated("next", at(-30))]).result).toEqual({ state: "Running", reason: "Queued", message });
    expect(follow([gated("next", at(LONG_AGO))]).result).toMatchObject({ reason: "StartTimeout", message });
  });
});

describe("a pod gets a full start timeout", () => {
  const inFull = {
    result: { state: "Running" },
    wakeAt: timeoutEnd(at(-1), snapshotOf().run.spec.startTimeoutSeconds),
  };

  test("once someone else has lifted their gate", () => {
    const lifted = viewPod(storedPod({}), at(-1), viewPod(storedPod({ gates: ["queue"] }), at(-2)));
    expect(follow([lifted])).toMatchObject({ result: { state: "Running" }, queued: true });
    expect(follow([viewPod(storedPod({ nodeName: "a" }), NOW, lifted)])).toMatchObject(inFull);
  });

  test("once we have lifted ours, also after a restart", () => {
    const marks = { [UNGATED_ANNOTATION]: isoAt(-1) };
    expect(follow([viewPod(storedPod({ nodeName: "a", marks }), NOW)])).toMatchObject(inFull);
  });
});
