import { describe, it } from "vitest";
import { GROUP } from "../../src/api/names.js";
import { Deployment, Pod } from "../../src/kit/core/builtins.js";
import { EXECUTORS, latch, useCluster } from "../support/cluster.js";
import {
  abandonedAt,
  CLAIMED,
  check,
  EVERY_STEP,
  FREE,
  LEFT_CORDONED,
  maintainedFleet,
  parkedAt,
  STEPS,
  workloadSpec,
} from "../support/maintained-fleet.js";

const cluster = useCluster();
const fleetOf = (nodes, executor = "Pod") => maintainedFleet(cluster, nodes, executor);

const DaemonSet = { ...Deployment, kind: "DaemonSet", plural: "daemonsets" };
const ownerless = { metadata: { ownerReferences: [] } };
const withEmptyDir = { spec: { volumes: [{ name: "scratch", emptyDir: {} }] } };
const forever = () => new Promise(() => {});
const isAt =
  (step) =>
  ({ nodes }) =>
    nodes.a?.reason === step;

describe.concurrent("maintenance", () => {
  describe.each(EXECUTORS)("under the %s executor", (executor) => {
    it("checks, drains, runs, reboots and uncordons one node after the other", async ({ expect }) => {
      const fleet = await fleetOf(2, executor);
      await fleet.workload("a", "web");
      await fleet.workload("b", "db");
      const neighbours = [];
      const commands = [];
      fleet.onCheck((_, pod) => void commands.push(pod.spec.containers[0].command));
      fleet.onTask(async (node) => {
        neighbours.push(await fleet.marks(node === "a" ? "b" : "a"));
        fleet.rebootSoon(node);
      });
      const status = await (await fleet.maintain(EVERY_STEP)).ended();

      expect(status).toMatchObject({ phase: "Completed", states: { a: "Succeeded", b: "Succeeded" } });
      expect(fleet.order()).toEqual(["a", "a", "b", "b"]);
      expect(commands).toEqual([check.command, check.command]);
      expect(fleet.checks).toMatchObject([
        { node: "a", cordoned: false, apps: ["web"] },
        { node: "b", cordoned: false, apps: ["db"] },
      ]);
      expect(fleet.tasks).toEqual(["a", "b"].map((node) => ({ node, ...CLAIMED, apps: [] })));
      expect(neighbours).toEqual([FREE, FREE]);
      for (const node of "ab") expect(await fleet.marks(node)).toEqual(FREE);
    });

    it("waits for a reboot that kills the task and outlasts the unreachable timeout", async ({ expect }) => {
      const fleet = await fleetOf(2, executor);
      const downtime = latch();
      const neighbours = [];
      fleet.onTask(async (node) => {
        neighbours.push(await fleet.marks(node === "a" ? "b" : "a"));
        await fleet.reboot(node, downtime.opened);
      });
      const run = await fleet.maintain({ cordon: true, awaitReboot: {} }, { unreachableTimeoutSeconds: 1 });
      await expect.poll(fleet.executions).toMatchObject([{ node: "a", exitCode: 137 }]);
      // An ordinary run that starts later and gives the node up shows that the timeout has passed.
      const witness = await fleet.submit({ nodeNames: [fleet.full("a")], startTimeoutSeconds: 3 }, { name: "witness" });
      expect((await witness.ended()).nodes.a.reason).toBe("NodeNotReady");

      expect((await run.until(() => true)).states).toEqual({ a: "Running", b: "Waiting" });
      expect([await fleet.marks("a"), await fleet.marks("b")]).toEqual([CLAIMED, FREE]);
      downtime.open();
      expect((await run.ended()).phase).toBe("Completed");
      expect(fleet.order()).toEqual(["a", "b"]);
      expect(neighbours).toEqual([FREE, FREE]);
      for (const node of "ab") expect(await fleet.marks(node)).toEqual(FREE);
    });

    it("does not replace a pod that the reboot killed, although tries are left", async ({ expect }) => {
      const fleet = await fleetOf(1, executor);
      fleet.onTask((node) => fleet.reboot(node));
      const run = await fleet.maintain({ cordon: true, awaitReboot: {} }, {}, { job: { backoffLimit: 2 } });

      expect((await run.ended()).phase).toBe("Completed");
      // A Job that is still active would start another pod after its back-off.
      const mayGoOn = ({ spec, status }) =>
        !spec.suspend && !status.conditions?.some(({ status }) => status === "True");
      await expect.poll(async () => (await run.jobs()).filter(mayGoOn)).toEqual([]);
      expect(fleet.executions()).toMatchObject([{ exitCode: 137 }]);
      expect(await fleet.marks("a")).toEqual(FREE);
    });
  });

  it("takes a task that the shutdown ends, while the node is still Ready, for no failure", async ({ expect }) => {
    const fleet = await fleetOf(1);
    fleet.onTask(() => ({ exitCode: 143 }));
    const run = await fleet.maintain({ cordon: true, awaitReboot: {} });
    expect((await run.until((view) => isAt("Rebooting")(view) || view.completionTime)).phase).toBe("Running");
    await fleet.reboot("a");

    expect((await run.ended()).phase).toBe("Completed");
    expect(fleet.order()).toEqual(["a"]);
  });

  it("fails a node whose reboot never comes, and leaves it cordoned", async ({ expect }) => {
    const fleet = await fleetOf(2);
    const { nodes } = await (await fleet.maintain({ cordon: true, awaitReboot: { timeoutSeconds: 3 } })).ended();

    expect(nodes).toMatchObject({ a: { state: "Failed", reason: "RebootTimeout" }, b: { state: "Waiting" } });
    expect(fleet.order()).toEqual(["a"]);
    expect([await fleet.marks("a"), await fleet.marks("b")]).toEqual([LEFT_CORDONED, FREE]);
  });

  it("fails a node that never returns from its reboot", async ({ expect }) => {
    const fleet = await fleetOf(1);
    fleet.onTask((node) => fleet.reboot(node, forever()));
    const { nodes } = await (await fleet.maintain({ cordon: true, awaitReboot: { timeoutSeconds: 3 } })).ended();

    expect(nodes.a).toMatchObject({ state: "Failed", reason: "RebootTimeout" });
    expect(await fleet.marks("a")).toEqual(LEFT_CORDONED);
  });

  it("goes on, passes over the node or fails it, as the check says", async ({ expect }) => {
    const fleet = await fleetOf(3);
    for (const node of "abc") await fleet.workload(node, `on-${node}`);
    fleet.onCheck((node) => ({ exitCode: "abc".indexOf(node) }));
    const { nodes } = await (await fleet.maintain({ check, drain: {} })).ended();

    expect(nodes).toMatchObject({
      a: { state: "Succeeded" },
      b: { state: "Succeeded", reason: "NotNeeded" },
      c: { state: "Failed", reason: "CheckFailed", exitCode: 2 },
    });
    expect(fleet.order()).toEqual(["a", "a", "b", "c"]);
    expect(await Promise.all([..."abc"].map(fleet.apps))).toEqual([[], ["on-b"], ["on-c"]]);
    for (const node of "abc") expect(await fleet.marks(node)).toEqual(FREE);
  });

  it("waits for a disruption budget to allow the eviction", async ({ expect }) => {
    const fleet = await fleetOf(1);
    const allowEviction = await fleet.protectedWorkload("a", "db");
    await fleet.workload("a", "web");
    const run = await fleet.maintain({ drain: {} });
    await run.until(isAt("Draining"));
    await expect.poll(() => fleet.apps("a")).toEqual(["db"]);
    expect(await fleet.marks("a")).toEqual(CLAIMED);
    expect(fleet.order()).toEqual([]);
    await allowEviction();

    expect((await run.ended()).phase).toBe("Completed");
    expect(fleet.tasks).toEqual([{ node: "a", ...CLAIMED, apps: [] }]);
    expect(await fleet.marks("a")).toEqual(FREE);
  });

  it("fails and uncordons a node whose disruption budget never allows it", async ({ expect }) => {
    const fleet = await fleetOf(2);
    await fleet.protectedWorkload("a", "ledger");
    const { nodes } = await (await fleet.maintain({ drain: { timeoutSeconds: 3 } })).ended();

    expect(nodes.a).toMatchObject({
      state: "Failed",
      reason: "DrainFailed",
      message: expect.stringContaining("ledger"),
    });
    expect(nodes.b.state).toBe("Waiting");
    expect(fleet.order()).toEqual([]);
    expect(await fleet.apps("a")).toEqual(["ledger"]);
    expect(await fleet.marks("a")).toEqual(FREE);
  });

  it("leaves DaemonSet and mirror pods in place", async ({ expect }) => {
    const { client } = cluster.sandbox;
    const fleet = await fleetOf(1);
    const { namespace } = fleet;
    const labels = { app: "agent" };
    const template = {
      metadata: { labels },
      spec: { ...workloadSpec, ...withEmptyDir.spec, nodeSelector: { fleet: namespace } },
    };
    await client.create(DaemonSet, {
      metadata: { name: "agent", namespace },
      spec: { selector: { matchLabels: labels }, template },
    });
    await fleet.workload("a", "mirror", {
      metadata: { ownerReferences: [], annotations: { "kubernetes.io/config.mirror": "hash" } },
    });
    await fleet.workload("a", "web");
    await expect.poll(() => fleet.apps("a")).toEqual(["agent", "mirror", "web"]);
    const staying = async () =>
      (await client.list(Pod, { namespace, labelSelector: "app in (agent,mirror)" })).map(
        ({ metadata }) => metadata.uid,
      );
    const before = await staying();

    expect((await (await fleet.maintain({ drain: {} })).ended()).phase).toBe("Completed");
    expect(fleet.tasks).toEqual([{ node: "a", ...CLAIMED, apps: ["agent", "mirror"] }]);
    expect(await staying()).toEqual(before);
  });

  it.for([
    { option: "deleteEmptyDirData", other: "force", pod: withEmptyDir },
    { option: "force", other: "deleteEmptyDirData", pod: ownerless },
  ])(
    "evicts nothing from a node with a pod that needs $option, until that is set",
    async ({ option, other, pod }, { expect }) => {
      const fleet = await fleetOf(1);
      await fleet.workload("a", "precious", pod);
      await fleet.workload("a", "web");
      const { nodes } = await (await fleet.maintain({ drain: { [other]: true } })).ended();

      expect(nodes.a).toMatchObject({
        state: "Failed",
        reason: "DrainFailed",
        message: expect.stringContaining("precious"),
      });
      expect(fleet.order()).toEqual([]);
      expect(await fleet.apps("a")).toEqual(["precious", "web"]);
      expect(await fleet.marks("a")).toEqual(FREE);

      const permitted = await fleet.maintain({ drain: { [option]: true } }, {}, { name: "permitted" });
      expect((await permitted.ended()).phase).toBe("Completed");
      expect(fleet.tasks).toEqual([{ node: "a", ...CLAIMED, apps: [] }]);
    },
  );

  it("does not end while it holds a node whose task is slow to stop", async ({ expect }) => {
    const { fleet, run } = await parkedAt(cluster, "RunningTask", 1);
    const stop = latch();
    fleet.scriptStop(() => stop.opened);
    await run.edit({ cancel: true });
    expect((await run.until(({ states }) => states.a === "Failed")).phase).toBe("Running");
    expect(await fleet.marks("a")).toEqual(CLAIMED);
    stop.open({ exitCode: 143 });

    expect((await run.ended()).reason).toBe("Cancelled");
    expect(await fleet.marks("a")).toEqual(LEFT_CORDONED);
  });

  it("leaves an administrator's cordon in place, through a failure and its retry too", async ({ expect }) => {
    const fleet = await fleetOf(2);
    for (const node of "ab") await fleet.patchNode(node, { spec: { unschedulable: true } });
    fleet.onTask(() => ({ exitCode: fleet.tasks.length === 2 ? 3 : 0 }));
    const run = await fleet.maintain({ cordon: true });
    expect((await run.ended()).states).toEqual({ a: "Succeeded", b: "Failed" });
    await run.edit({ attempt: 2 });

    expect((await run.ended()).phase).toBe("Completed");
    expect(fleet.order()).toEqual(["a", "b", "b"]);
    for (const node of "ab") expect(await fleet.marks(node)).toEqual({ ...FREE, cordoned: true });
  });

  it("leaves a node cordoned after a failed task, and uncordons it after a successful retry", async ({ expect }) => {
    const fleet = await fleetOf(2);
    fleet.onTask((node) => (fleet.tasks.length === 1 ? { exitCode: 3 } : fleet.rebootSoon(node)));
    const run = await fleet.maintain(EVERY_STEP);
    expect((await run.ended()).nodes.a).toMatchObject({ state: "Failed", reason: "TaskFailed", exitCode: 3 });
    expect(await fleet.marks("a")).toEqual(LEFT_CORDONED);
    expect((await fleet.node("a")).metadata.annotations[`${GROUP}/left-cordoned`]).toContain("TaskFailed");
    await run.edit({ attempt: 2 });

    expect((await run.ended()).phase).toBe("Completed");
    expect(fleet.tasks).toMatchObject([..."aab"].map((node) => ({ node, cordoned: true })));
    for (const node of "ab") expect(await fleet.marks(node)).toEqual(FREE);
  });

  it("makes a second run wait for a node that the first one holds", async ({ expect }) => {
    const fleet = await fleetOf(1);
    const task = latch();
    fleet.onTask(() => task.opened);
    const first = await fleet.maintain({ cordon: true }, {}, { name: "first" });
    await expect.poll(fleet.order).toEqual(["a"]);
    const second = await fleet.maintain({ cordon: true }, {}, { name: "second" });
    const cancelled = await fleet.maintain({ cordon: true }, {}, { name: "cancelled" });
    const deleted = await fleet.maintain({ cordon: true }, {}, { name: "deleted" });
    for (const run of [second, cancelled, deleted])
      expect((await run.waitsFor("WaitingForNode")).nodes.a).toMatchObject({ state: "Waiting", reason: "Claimed" });
    await cancelled.edit({ cancel: true });
    await deleted.delete();
    expect((await cancelled.ended()).reason).toBe("Cancelled");
    await expect.poll(deleted.find).toBeUndefined();
    expect(await fleet.marks("a")).toEqual(CLAIMED);
    task.open();

    for (const run of [first, second]) expect((await run.ended()).phase).toBe("Completed");
    expect(fleet.tasks).toMatchObject([CLAIMED, CLAIMED]);
    expect(fleet.peak()).toBe(1);
    expect(await fleet.marks("a")).toEqual(FREE);
  });

  it("never lets two runs that race for the same nodes share one", async ({ expect }) => {
    const fleet = await fleetOf(3);
    const overlaps = [];
    fleet.onTask(
      (node) =>
        void overlaps.push(
          ...fleet
            .running()
            .filter((busy) => busy === node)
            .slice(1),
        ),
    );
    const strategy = { type: "all", maxParallel: 3 };
    const runs = await Promise.all(["one", "two"].map((name) => fleet.maintain({ drain: {} }, { strategy }, { name })));

    for (const run of runs) expect((await run.ended()).phase).toBe("Completed");
    expect(fleet.started()).toEqual([..."aabbcc"]);
    expect(overlaps).toEqual([]);
    expect(fleet.tasks).toMatchObject(Array(6).fill(CLAIMED));
    for (const node of "abc") expect(await fleet.marks(node)).toEqual(FREE);
  });

  it.for(STEPS)("is cancelled at %s", async (step, { expect }) => {
    const { fleet, run } = await parkedAt(cluster, step);
    const before = fleet.order();
    await run.edit({ cancel: true });

    expect(await run.ended()).toMatchObject({
      reason: "Cancelled",
      nodes: { a: { state: "Failed", reason: "Cancelled" }, b: { state: "Waiting" } },
    });
    expect([await fleet.marks("a"), await fleet.marks("b")]).toEqual([abandonedAt(step), FREE]);
    await expect.poll(fleet.running).toEqual([]);
    expect(fleet.order()).toEqual(before);
  });

  it.for(STEPS)("is deleted at %s", async (step, { expect }) => {
    const { fleet, run } = await parkedAt(cluster, step);
    const before = fleet.order();
    await run.delete();

    await expect.poll(run.find).toBeUndefined();
    expect([await fleet.marks("a"), await fleet.marks("b")]).toEqual([abandonedAt(step), FREE]);
    expect(fleet.running()).toEqual([]);
    expect(fleet.order()).toEqual(before);
  });
});
