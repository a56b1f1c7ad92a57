import { describe, expect, test } from "vitest";
import { at, isoAt, NOW, nodeView, podView, snapshotOf } from "../../../test/support/snapshots.js";
import { ONCE_GATE } from "../../api/names.js";
import { timeoutEnd } from "../../time/instants.js";
import { identityAnnotations } from "./child-identity.js";
import { viewPod } from "./child-view.js";
import { followTask } from "./follow/follow.js";
import { needsOnceGate, withOnceGate } from "./once-gate.js";
import { taskOf } from "./task.js";

test.for([
  ["30", true],
  ["33+", true],
  ["", true],
  ["34", false],
  ["35+", false],
])("minor version %j", ([minor, expected]) => {
  expect(needsOnceGate({ minor })).toBe(expected);
});

test("the gate joins the template's own, and is there once", () => {
  const job = { spec: { template: { spec: { schedulingGates: [{ name: ONCE_GATE }, { name: "queue" }] } } } };
  expect(withOnceGate(job).spec.template.spec.schedulingGates).toEqual([{ name: "queue" }, { name: ONCE_GATE }]);
});

const LONG_AGO = -5000;

/** A pod that was created long ago with a gate, and has these gates now. */
function storedPod({ gates = [], uid = "next", nodeName }) {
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
    metadata: { name: uid, uid, annotations, creationTimestamp: isoAt(LONG_AGO) },
    spec: { containers: [{ name: "task" }], schedulingGates: gates.map((name) => ({ name })), nodeName },
    status: { phase: "Pending", conditions },
  };
}

const gated = (uid = "next", seenAt = NOW) => viewPod(storedPod({ gates: [ONCE_GATE], uid }), seenAt);
const running = podView("a", { uid: "running" });
const ended = (succeeded) => podView("a", { end: { succeeded, exitCode: succeeded ? 0 : 1, at: at(-20) } });

function follow(pods, job = {}, jobSpec = {}) {
  const task = taskOf(snapshotOf({ spec: { executor: "Job" } }).run);
  Object.assign(task.jobTemplate.spec, jobSpec);
  const children = [{ ...podView("a"), kind: "Job", createdAt: at(LONG_AGO), activePods: 0, ...job }, ...pods];
  const update = followTask(task, {
    node: nodeView("a"),
    children,
    warningAbout() {},
    now: NOW,
    siblingsActiveUntil: 0,
  });
  return { ...update, asks: (update.actions ?? []).map(({ type, child, value }) => `${type} ${value ?? child.uid}`) };
}

describe("a pod behind the gate", () => {
  const counted = { nudge: "next", activePods: 1 };
  test.for([
    ["goes at once if it is the first", [gated()], {}, ["liftGate next"]],
    ["stays while its Job is suspended", [gated()], { suspended: true, createdAt: at(-1) }, []],
    ["needs a view of the Job that is newer than itself", [ended(false), gated()], { activePods: 1 }, ["nudge next"]],
    ["goes once that view counts it", [ended(false), gated()], counted, ["liftGate next"]],
    ["stays if that view does not count it", [ended(false), gated()], { ...counted, activePods: 0 }, []],
    ["stays if that view counts only a pod that runs", [running, gated()], counted, []],
    ["stays after a success, whatever the Job says", [ended(true), gated()], counted, []],
  ])("%s", ([, pods, job, asks]) => {
    expect(follow(pods, job)).toMatchObject({ result: { state: "Running" }, asks });
  });

  test("goes with the other first pods of a parallel Job", () => {
    expect(follow([gated("x"), gated("y")], {}, { parallelism: 2 }).asks).toEqual(["liftGate x", "liftGate y"]);
  });

  test("does not hide that the node is about to fail", () => {
    expect(follow([ended(false), gated()], {}, { backoffLimit: 0 }).failing).toBe(true);
  });

  test("shows its cause, and then times out, if the gate cannot be lifted", () => {
    const message = expect.stringContaining("scheduling gate");
    expect(follow([gated("next", at(-30))]).result).toEqual({ state: "Running", reason: "Queued", message });
    expect(follow([gated("next", at(LONG_AGO))]).result).toMatchObject({ reason: "StartTimeout", message });
  });
});

test.for([ONCE_GATE, "queue"])("a pod gets a full start timeout once it has lost the gate %s", (gate) => {
  const lifted = viewPod(storedPod({}), at(-1), viewPod(storedPod({ gates: [gate] }), at(-2)));
  expect(follow([lifted])).toMatchObject({ result: { state: "Running" }, queued: true });
  const bound = viewPod(storedPod({ nodeName: "a" }), NOW, lifted);
  const { startTimeoutSeconds } = snapshotOf().run.spec;
  expect(follow([bound])).toMatchObject({
    result: { state: "Running" },
    wakeAt: timeoutEnd(at(-1), startTimeoutSeconds),
  });
});
