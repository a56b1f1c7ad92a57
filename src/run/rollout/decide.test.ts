// Orders of events that a cluster test cannot arrange on purpose.
import { describe, expect, it } from "vitest";
import { at, isoAt, nodeView, podView, snapshotOf } from "../../../test/support/snapshots.js";
import { viewNodePod } from "../../nodes/drain-rules.js";
import { identityAnnotations } from "../task/child-identity.js";
import { viewPod } from "../task/child-view.js";
import { urgencyIn } from "./cleanup.js";
import { decide } from "./decide.js";

const oneNode = (options) => snapshotOf({ groups: "a", states: "r", progress: { begunGroups: 1 }, ...options });
const resultOf = (snapshot) => decide(snapshot).status.results[0];
const actionsOf = (snapshot, type) => decide(snapshot).actions.filter((action) => action.type === type);

const jobView = (more) => ({ ...podView("a"), kind: "Job", uid: "job", knownPods: 1, endedPods: 0, ...more });
const exit = (exitCode) => ({ succeeded: exitCode === 0, exitCode, at: at(-5) });

describe("beside a container that admission added", () => {
  const running = { running: { startedAt: isoAt(-900) } };
  const exited = (exitCode) => ({ terminated: { exitCode, reason: "Completed" } });

  /** The view after the pod has gone through these statuses, each seen at its `second`. */
  function viewAfter(spec, ...statuses) {
    const annotations = identityAnnotations(podView("a"));
    const metadata = { name: "p", uid: "p", creationTimestamp: isoAt(-1000), annotations };
    const pod = { metadata, spec: { nodeName: "a", containers: [{ name: "task" }], ...spec } };
    const view = statuses.reduce(
      (before, { second = -1, deletionTimestamp, ...status }) =>
        viewPod({ ...pod, metadata: { ...metadata, deletionTimestamp }, status }, at(second), before),
      undefined,
    );
    return { ...view, nodeUid: "uid-a" };
  }
  const withProxy = { containers: [{ name: "task" }, { name: "proxy" }] };
  const states = (task, proxy, more) => ({
    phase: "Running",
    containerStatuses: [
      { name: "task", state: task },
      { name: "proxy", state: proxy },
    ],
    ...more,
  });
  const evicted = states(exited(0), exited(143), { phase: "Failed", reason: "Evicted" });
  const stateAfter = (...statuses) => resultOf(oneNode({ children: [viewAfter(withProxy, ...statuses)] })).state;

  it("waits for the phase when all containers end together, since the kubelet may have killed them", () => {
    expect(stateAfter(states(running, running), states(exited(0), exited(143)))).toBe("Running");
    expect(stateAfter(states(running, running), states(exited(0), exited(143)), evicted)).not.toBe("Succeeded");
  });

  it("keeps a success that came before the kubelet ended the pod", () => {
    expect(stateAfter(states(exited(0), running), evicted)).toBe("Succeeded");
  });

  it("keeps a success that came before someone deleted the pod, although the Job fails", () => {
    const deleted = states(exited(0), exited(143), { phase: "Failed", deletionTimestamp: isoAt(-2) });
    const job = jobView({ createdAt: at(-1001), finished: true, endedPods: 1, outcome: { succeeded: false } });
    const stateWith = (first) =>
      resultOf(oneNode({ spec: { executor: "Job" }, children: [job, viewAfter(withProxy, first, deleted)] })).state;
    expect(stateWith(states(exited(0), running))).toBe("Succeeded");
    expect(stateWith(states(running, running))).toBe("Failed");
  });

  it("does not restart the start timeout each time that a sidecar crashes", () => {
    const crash = (restartCount, second) => ({
      second,
      phase: "Pending",
      initContainerStatuses: [{ name: "proxy", restartCount, state: { waiting: { reason: "CrashLoopBackOff" } } }],
    });
    const spec = { initContainers: [{ name: "proxy", restartPolicy: "Always" }] };
    const pod = viewAfter(spec, crash(1, -700), crash(2, -400), crash(3, -100));
    expect(resultOf(oneNode({ children: [pod] }))).toMatchObject({ reason: "StartTimeout" });
  });
});

describe("a Job with one try that is suspended in mid-task", () => {
  const jobTemplate = { spec: { backoffLimit: 0, template: { spec: { containers: [{ name: "task" }] } } } };
  const suspended = (job, pod) =>
    oneNode({
      spec: { executor: "Job", jobTemplate },
      children: [jobView(job), podView("a", { deleteBy: at(20), ...pod })],
    });

  it.each([{ suspended: true }, { suspendedAt: at(-1) }])("is deleted while its pod still stops (%j)", (job) => {
    expect(actionsOf(suspended(job, {}), "delete")).toMatchObject([{ child: { kind: "Job" } }]);
  });

  it.each([
    [0, "Succeeded"],
    [143, "Failed"],
  ])("ends with the pod's exit code %i", (exitCode, state) => {
    expect(resultOf(suspended({ suspended: true }, { end: exit(exitCode) }))).toMatchObject({ state, exitCode });
  });
});

it("goes on with a retry although a node keeps its Misplaced failure", () => {
  const results = [
    { state: "Failed", reason: "Misplaced", nodes: ["a"] },
    { state: "Waiting", nodes: ["b"] },
  ];
  const nodes = [nodeView("a", { taints: [{ key: "k", effect: "NoSchedule" }] }), nodeView("b")];
  const snapshot = snapshotOf({ groups: "ab", spec: { attempt: 2 }, status: { phase: "Failed", results }, nodes });
  expect(actionsOf(snapshot, "create")).toMatchObject([{ node: "b" }]);
});

it("records that a node was deleted during a soak, although its pod has gone", () => {
  const spec = { strategy: { soakSeconds: 10 }, deletedNodePolicy: "Skip" };
  const progress = { begunGroups: 1, soakStartTime: isoAt(-20) };
  const decision = decide(snapshotOf({ groups: "a b", states: "sw", spec, progress, nodes: [nodeView("b")] }));
  expect(decision.endedNodes()).toMatchObject([{ node: "a", result: { state: "Skipped", reason: "NodeDeleted" } }]);
});

describe("under maintenance", () => {
  const holder = { namespace: "default", run: "run", runUid: "run-uid", attempt: 1, ownsCordon: true };
  const claim = { ...holder, step: "RunningTask", since: at(-60), bootId: "1", taskRan: false };
  const claimed = (more = {}, node = {}) => [
    nodeView("a", { unschedulable: true, bootId: "1", claim: { ...claim, ...more }, ...node }),
  ];
  const ended = (reason) => ({ results: [{ state: "Failed", reason, nodes: ["a"] }] });
  const maintained = ({ spec, ...options }) =>
    oneNode({ spec: { maintenance: { cordon: true }, ...spec }, nodes: claimed(), ...options });
  const writeOf = (snapshot) => actionsOf(snapshot, "patchNode")[0].change;

  it("leaves the cordon after a task that failed before we saw it run, even if the run is busy", () => {
    const pod = podView("a", { end: exit(1), hasResultFinalizer: true });
    const snapshot = maintained({ status: ended("TaskFailed") });
    const children = [pod].filter((child) => urgencyIn(snapshot.run)(child) === "now");
    expect(writeOf({ ...snapshot, children })).toEqual({ claim: null, leftCordoned: expect.any(String) });
  });

  it("uncordons after a pod that never started was deleted and has gone", () => {
    const deletedPods = [podView("a", { ran: false, end: { succeeded: false, at: at(-5) } })];
    const job = jobView({ finished: true, outcome: { succeeded: false } });
    const snapshot = maintained({
      status: ended("TaskFailed"),
      progress: { begunGroups: 1, deletedPods },
      children: [job],
    });
    expect(writeOf(snapshot)).toMatchObject({ unschedulable: false });
    expect(decide(snapshot).status.progress.deletedPods).toHaveLength(1);
  });

  it("does not remember a deleted pod that ran elsewhere as having started on its node", () => {
    const state = { nodeName: "b", containers: [{ name: "task" }] };
    const pod = podView("a", { state, deleteBy: at(-1), end: exit(143) });
    const { progress } = decide(maintained({ status: ended("Misplaced"), children: [pod] })).status;
    expect(progress.deletedPods).toHaveLength(1);
    expect(writeOf(maintained({ status: ended("Misplaced"), progress }))).toMatchObject({ unschedulable: false });
  });

  it("does not fail a cancelled check whose exit code it has yet to see", () => {
    const job = jobView({ role: "check", finished: true, endedPods: 1, seenAt: at(-1), outcome: { succeeded: false } });
    const snapshot = maintained({
      spec: { executor: "Job", cancel: true, maintenance: { check: { command: ["is-needed"] } } },
      nodes: claimed({ step: "Checking" }),
      children: [job, podView("a", { role: "check" })],
    });
    expect(resultOf(snapshot).reason).toBe("Cancelled");
  });

  it.each([
    ["with", maintained],
    ["without", oneNode],
  ])("takes no Job's word for a success at a cancel, %s maintenance", (_, snapshotWith) => {
    const job = jobView({ finished: true, endedPods: 1, seenAt: at(-1), outcome: { succeeded: true } });
    const withPods = (...pods) => snapshotWith({ spec: { executor: "Job", cancel: true }, children: [job, ...pods] });
    const podOn = (nodeName) => podView("a", { end: exit(0), state: { nodeName, containers: [{ name: "task" }] } });
    expect(decide(withPods())).toMatchObject({ wakeAt: at(29), status: { results: [{ state: "Running" }] } });
    expect(resultOf(withPods(podOn("a"))).state).toBe("Succeeded");
    expect(resultOf(withPods(podOn("b"))).reason).toBe("Misplaced");
  });

  it("ends a check's added container while the node is held, since it may fill the quota that others wait for", () => {
    const snapshot = maintained({
      spec: { maintenance: { cordon: true, check: { command: ["is-needed"] }, maxUnavailable: 1 } },
      nodes: [...claimed({ step: "Checking" }, { unschedulable: false }), nodeView("b", { unschedulable: true })],
      children: [podView("a", { role: "check", end: exit(0), finished: false })],
    });
    expect(resultOf(snapshot).reason).toBe("TooManyUnavailable");
    expect(actionsOf(snapshot, "endPod")).toHaveLength(1);
  });

  it("uncordons although a pod that was placed elsewhere never stops", () => {
    const state = { nodeName: "b", containers: [{ name: "task" }] };
    const children = [jobView({ deleteBy: at(-900) }), podView("a", { state, deleteBy: at(-900) })];
    expect(writeOf(maintained({ status: ended("Misplaced"), children }))).toMatchObject({ unschedulable: false });
  });

  it("notes in an older controller's claim that the task has not started", () => {
    const snapshot = maintained({ nodes: claimed({ taskRan: undefined }), children: [podView("a", { ran: false })] });
    delete snapshot.nodes.get("a").claim.taskRan;
    expect(writeOf(snapshot).claim.taskRan).toBe(false);
  });

  it("keeps the lock for a pending reboot although the claim does not name it", () => {
    const spec = { maintenance: { cordon: true, awaitReboot: {} }, lockName: "disks" };
    const snapshot = maintained({ spec, status: ended("Cancelled"), children: [podView("a", { end: exit(0) })] });
    expect(writeOf(snapshot).pendingReboot).toMatchObject({ lockName: "disks" });
  });

  it("awaits the reboot of a cancelled task that goes on to exit 0", () => {
    const spec = { maintenance: { cordon: true, awaitReboot: {} } };
    const withPod = (more) => {
      const children = [podView("a", { deleteBy: at(20), hasResultFinalizer: true, ...more })];
      return maintained({ spec, status: ended("Cancelled"), nodes: claimed({ taskRan: true }), children });
    };
    expect(actionsOf(withPod({}), "removeFinalizer")).toEqual([]);
    expect(writeOf(withPod({ end: { ...exit(0), deleted: true } })).pendingReboot).toBeDefined();
    expect(writeOf(withPod({ end: { ...exit(143), deleted: true } })).pendingReboot).toBeUndefined();
  });

  it("remembers an uncordon in mid-task, so that a later cordon stays whoever sets it", () => {
    const seen = maintained({ nodes: claimed({ taskRan: true }, { unschedulable: false }), children: [podView("a")] });
    const later = maintained({ states: "s", nodes: claimed(writeOf(seen).claim) });
    expect(writeOf(later).unschedulable).toBeUndefined();
  });

  it.each([
    [["disk-1"], "RunningTask"],
    [["disk-1", "disk-2"], undefined],
  ])("with %j in use and a staying pod that has one inline disk, moves on to %s", (volumesInUse, step) => {
    const metadata = { name: "agent", ownerReferences: [{ kind: "DaemonSet", controller: true }] };
    const pods = [viewNodePod({ metadata, spec: { volumes: [{ iscsi: {} }] } })];
    const drain = { id: `uid-a ${claim.since}`, pods, answers: new Map(), volumes: new Map(), listedAt: at(-1) };
    const snapshot = maintained({
      spec: { maintenance: { drain: {} } },
      nodes: claimed({ step: "Draining" }, { volumesInUse }),
      drains: new Map([["a", drain]]),
    });
    expect(actionsOf(snapshot, "patchNode")[0]?.change.claim.step).toBe(step);
  });
});
