import { describe, it } from "vitest";
import { ClusterJob } from "../../src/api/cluster-job.js";
import { PINNED_NODES_ANNOTATION, SETUP_LABEL } from "../../src/api/names.js";
import { NodeSetup } from "../../src/api/node-setup.js";
import { Deployment } from "../../src/kit/core/builtins.js";
import { recordKeysOf } from "../../src/setup/state/record.js";
import { startWebhook } from "../support/admission-webhook.js";
import { kubectl } from "../support/cli.js";
import { EXECUTORS, latch, oneAtATime, useCluster } from "../support/cluster.js";
import { setupFleet, TAINT, tainted, taskOfVersion } from "../support/setup.js";

const cluster = useCluster();

// Without the wait, a first rollout could miss a node that the controller has yet to see.
async function fleetOf(nodes) {
  const fleet = await setupFleet(cluster, nodes);
  await fleet.controllerSeesNodes();
  return fleet;
}

const CANARY = { strategy: { ...oneAtATime, canaryNodes: 1 }, failureStrategy: "exit" };
const hour = (offset) => `${String((new Date().getUTCHours() + offset) % 24).padStart(2, "0")}:00`;
const CLOSED = { windows: [{ start: hour(6), end: hour(7) }] };
const trueConditions = ({ conditions }) => conditions.filter(({ status }) => status === "True").map(({ type }) => type);
const versionsOn = (fleet, ...nodes) => nodes.map((node) => fleet.ranOn(node).join(" "));

/** A fleet whose nodes all have v1, which is stable. */
async function settled(nodes, options = {}) {
  const fleet = await fleetOf(nodes);
  const setup = await fleet.setUp("v1", { startupTaint: TAINT, ...options });
  const { revision } = await setup.until(
    (status) => !status.active && status.stableRevision && status.nodeCounts.behind === 0,
  );
  return { fleet, setup, v1: revision };
}

/** Holds the tasks of one version on one node, until `open` is called. */
function hold(fleet, node, version) {
  const task = latch();
  fleet.onTask((...started) => (started.join() === [node, version].join() ? task.opened : undefined));
  return task;
}

describe.concurrent("a new node", () => {
  it.for(EXECUTORS)("keeps its taint until its task has succeeded, under %s", async (executor, { expect }) => {
    const { fleet, setup, v1 } = await settled(2, { template: { executor } });
    const task = hold(fleet, "c", "v1");
    await fleet.add({ c: tainted() });
    await expect.poll(() => fleet.ranOn("c")).toEqual(["v1"]);
    expect(trueConditions(await setup.until(({ nodeCounts }) => nodeCounts.running === 1))).toEqual(["Reconciling"]);
    expect([await fleet.taintsOn("c"), await setup.labelOn("c")]).toEqual([[TAINT], undefined]);
    task.open();

    expect(trueConditions(await setup.rests("UpToDate", { upToDate: 3 }))).toEqual(["Ready"]);
    expect([await fleet.taintsOn("c"), await setup.labelOn("c")]).toEqual([[], v1]);
    expect(fleet.started()).toEqual(["a", "b", "c"]);
  });

  it("comes up in a pool that scales from zero", async ({ expect }) => {
    const fleet = await fleetOf(0);
    const setup = await fleet.setUp("v1", { startupTaint: TAINT, template: { ...CANARY, ...CLOSED } });
    const status = await setup.rests("NoMatchingNodes", { total: 0 });
    expect(trueConditions(status)).toEqual(["Ready"]);
    expect(status.stableRevision).toBe(status.revision);

    await fleet.add({ a: tainted(), b: tainted() });
    await setup.rests("UpToDate", { upToDate: 2 });
    expect([...(await fleet.taintsOn("a")), ...(await fleet.taintsOn("b"))]).toEqual([]);
  });

  it("waits for no window, approval or lock, while an old node does", async ({ expect }) => {
    const fleet = await fleetOf(1);
    const holder = await fleet.submit({ lockName: "busy" });
    await holder.until(({ states }) => states.a === "Running");
    const gates = { strategy: { ...CANARY.strategy, approval: "EveryGroup" }, ...CLOSED, lockName: "busy" };
    const setup = await fleet.setUp("v1", { startupTaint: TAINT, template: gates });
    await fleet.join({ b: tainted(), c: {} });

    const status = await setup.until(({ nodeCounts }) => nodeCounts.upToDate === 2);
    expect(status.stableRevision).toBeUndefined();
    expect(versionsOn(fleet, "a", "b", "c")).toEqual(["", "v1", "v1"]);
  });

  it.for([
    { why: "is older than maxAgeSeconds", spec: { newNodes: { maxAgeSeconds: 0 } } },
    { why: "would go through maintenance", template: { ...CANARY, maintenance: { cordon: true } } },
  ])("is not new without the taint if it $why", async ({ spec, template }, { expect }) => {
    const fleet = await fleetOf(0);
    const setup = await fleet.setUp("v1", {
      startupTaint: TAINT,
      ...spec,
      template: { ...template, ...CLOSED },
    });
    await setup.rests("NoMatchingNodes");
    await fleet.join({ a: {}, b: tainted() });

    await setup.until(({ reason, nodeCounts }) => reason === "OutsideWindow" && nodeCounts.upToDate === 1);
    expect(versionsOn(fleet, "a", "b")).toEqual(["", "v1"]);
    await expect.poll(async () => (await fleet.node("b")).spec.unschedulable).toBeUndefined();
  });

  it("is not new if it runs a pod that does not tolerate the taint", async ({ expect }) => {
    const fleet = await fleetOf({ a: tainted(), b: tainted() });
    await fleet.workload("a");
    await fleet.workload("b", { tolerations: [{ operator: "Exists" }] });
    const setup = await fleet.setUp("v1", { startupTaint: TAINT, template: CLOSED });
    await setup.until(({ reason, nodeCounts }) => reason === "OutsideWindow" && nodeCounts.upToDate === 1);
    expect(versionsOn(fleet, "a", "b")).toEqual(["", "v1"]);

    await (await setup.activeRun()).edit({ windows: null });
    await setup.rests("UpToDate", { upToDate: 2 });
    expect(await fleet.taintsOn("a")).toEqual([]);
  });

  it("runs as soon as it is Ready and has no other taint, and causes no run before", async ({ expect }) => {
    const { fleet, setup } = await settled(0);
    await fleet.add({ a: { ...tainted(), ready: false }, b: tainted(TAINT, "example.com/no-network") });
    const { message } = await setup.rests("WaitingForNode", { behind: 2 });
    expect(message).toContain("example.com/no-network");
    expect(await setup.runs()).toEqual([]);

    await fleet.setReady("a", true);
    await setup.rests("WaitingForNode", { upToDate: 1 });
    await fleet.patchNode("b", { spec: tainted() });
    await setup.rests("UpToDate", { upToDate: 2 });
    expect(fleet.order()).toEqual(["a", "b"]);
  });

  it("is not held up by one that is slow or fails, and one that fails is named and keeps its taint", async ({
    expect,
  }) => {
    const { fleet, setup } = await settled(0, { template: CANARY });
    const slow = latch();
    fleet.onTask((node) => ({ a: slow.opened, b: { exitCode: 3 } })[node]);
    await fleet.add({ a: tainted(), b: tainted(), c: tainted() });
    await expect.poll(() => fleet.taintsOn("c")).toEqual([]);
    await fleet.add({ d: tainted() });
    await expect.poll(() => fleet.taintsOn("d")).toEqual([]);
    slow.open();

    const status = await setup.rests("NodesFailed", { upToDate: 3, failed: 1 });
    expect(status).toMatchObject({ failedNodes: [fleet.full("b")], strandedNodes: 1 });
    expect(trueConditions(status)).toEqual(["Stalled"]);
    expect(await fleet.taintsOn("b")).toEqual([TAINT]);
    await expect
      .poll(setup.events)
      .toContainEqual(
        expect.objectContaining({ reason: "NodeFailed", message: expect.stringContaining(fleet.full("b")) }),
      );

    fleet.onTask(undefined);
    await setup.retry();
    await setup.rests("UpToDate", { upToDate: 4 });
    expect(fleet.started()).toEqual(["a", "b", "b", "c", "d"]);
    expect(await fleet.taintsOn("b")).toEqual([]);
  });

  it("waits for a place under newNodes.maxParallel", async ({ expect }) => {
    const { fleet, setup } = await settled(0, { newNodes: { maxParallel: 2 } });
    const tasks = latch();
    fleet.onTask(() => tasks.opened);
    await fleet.add({ a: tainted(), b: tainted(), c: tainted(), d: tainted(), e: tainted() });
    await setup.until(({ nodeCounts }) => nodeCounts.running === 2 && nodeCounts.behind === 3);
    await expect.poll(fleet.running).toHaveLength(2);
    tasks.open();

    await setup.rests("UpToDate", { upToDate: 5 });
    expect(fleet.peak()).toBe(2);
  });

  it("gets the current revision if the stable one failed on it", async ({ expect }) => {
    const { fleet, setup } = await settled(1);
    await setup.editTemplate({ jobTemplate: taskOfVersion("v2"), ...CLOSED });
    await setup.until(({ reason }) => reason === "OutsideWindow");
    fleet.onTask((_node, version) => ({ exitCode: version === "v1" ? 1 : 0 }));
    await fleet.add({ b: tainted() });

    await expect.poll(() => fleet.taintsOn("b")).toEqual([]);
    expect(versionsOn(fleet, "a", "b")).toEqual(["v1", "v1 v2"]);
  });

  it("comes up while admission refuses the rollout of an edit", async ({ expect }) => {
    const { fleet, setup } = await settled(1);
    const rule = { resources: ["clusterjobs"], namespace: fleet.namespace };
    await startWebhook(cluster.sandbox.client, rule, ({ spec }) =>
      JSON.stringify(spec).includes('"unsigned"') ? { deny: "the image is not signed" } : undefined,
    );
    await setup.setVersion("unsigned");
    expect((await setup.rests("FailedCreate")).message).toContain("the image is not signed");
    await fleet.add({ b: tainted() });

    await expect.poll(() => fleet.taintsOn("b")).toEqual([]);
    expect(versionsOn(fleet, "a", "b")).toEqual(["v1", "v1"]);
  });

  it.for(["labels", "labels and annotations"])(
    "runs again if it is recreated with its old %s",
    async (kept, { expect }) => {
      const { fleet, setup, v1 } = await settled(1);
      const { labels, annotations } = (await fleet.node("a")).metadata;
      await fleet.remove("a");
      await fleet.add({ a: { ...tainted(), ready: false } });
      await fleet.patchNode("a", { metadata: kept === "labels" ? { labels } : { labels, annotations } });
      await expect.poll(() => setup.labelOn("a")).toBeUndefined();
      expect(await fleet.taintsOn("a")).toEqual([TAINT]);
      await fleet.setReady("a", true);

      await expect.poll(() => setup.labelOn("a")).toBe(v1);
      expect(fleet.ranOn("a")).toEqual(["v1", "v1"]);
    },
  );

  it("gets no credit for a task that ran on the node that had its name", async ({ expect }) => {
    const { fleet, setup } = await settled(0);
    const first = hold(fleet, "a", "v1");
    await fleet.add({ a: tainted() });
    await expect.poll(() => fleet.ranOn("a")).toEqual(["v1"]);
    await fleet.remove("a");
    const second = hold(fleet, "a", "v1");
    await fleet.add({ a: tainted() });
    first.open();
    await expect.poll(() => fleet.ranOn("a")).toEqual(["v1", "v1"]);
    expect(await fleet.taintsOn("a")).toEqual([TAINT]);
    second.open();

    await setup.rests("UpToDate", { upToDate: 1 });
  });
});

describe.concurrent("an edit", () => {
  it("that is bad stops at the canary while a new node still comes up, and its revert runs only that canary", async ({
    expect,
  }) => {
    const { fleet, setup, v1 } = await settled(3, { historyLimit: 0, template: CANARY });
    await setup.setVersion("bad");
    const status = await setup.rests("RolloutStopped", { failed: 1, behind: 2 });
    expect(status).toMatchObject({ stableRevision: v1, failedNodes: [fleet.full("a")] });
    expect(trueConditions(status)).toEqual(["Stalled"]);
    expect([await setup.labelOn("a"), await setup.labelOn("b")]).toEqual([undefined, v1]);

    await fleet.add({ d: tainted() });
    await expect.poll(() => fleet.taintsOn("d")).toEqual([]);
    await setup.rests("RolloutStopped", { behind: 3 });
    await expect
      .poll(async () => (await setup.runs()).map(({ metadata }) => metadata.name))
      .toEqual([status.stopped.run]);
    expect(versionsOn(fleet, "a", "b", "c", "d")).toEqual(["v1 bad", "v1", "v1", "v1"]);

    await setup.setVersion("v1");
    expect((await setup.rests("UpToDate", { upToDate: 4 })).revision).toBe(v1);
    expect(versionsOn(fleet, "a", "b", "c", "d")).toEqual(["v1 bad v1", "v1", "v1", "v1"]);
  });

  it("in mid-rollout lets running nodes finish, and starts no other with the old revision", async ({ expect }) => {
    const { fleet, setup } = await settled(3, { template: CANARY });
    const task = hold(fleet, "b", "v2");
    await setup.setVersion("v2");
    await expect.poll(() => fleet.ranOn("b")).toContain("v2");
    const old = await setup.activeRun();
    await setup.setVersion("v3");
    await old.until(({ progress }) => progress?.stop?.reason === "Superseded");
    expect(fleet.running()).toEqual(["b"]);
    task.open();

    const status = await setup.rests("UpToDate", { upToDate: 3 });
    expect(status.stableRevision).toBe(status.revision);
    expect(versionsOn(fleet, "a", "b", "c")).toEqual(["v1 v2 v3", "v1 v2 v3", "v1 v3"]);
    expect(fleet.peak()).toBe(1);
  });

  it("of the strategy, windows or selector reruns nothing, and one of rerun runs every node", async ({ expect }) => {
    const { fleet, setup, v1 } = await settled(2);
    const nodeLabelSelector = { matchExpressions: [{ key: "absent", operator: "DoesNotExist" }] };
    await setup.editTemplate({ ...CANARY, nodeLabelSelector, windows: [{ start: "00:00", end: "00:01" }] });
    expect((await setup.rests("UpToDate")).revision).toBe(v1);
    expect(await setup.runs()).toHaveLength(1);

    await setup.edit({ rerun: "again", clusterJobTemplate: { spec: { windows: null } } });
    expect((await setup.rests("UpToDate")).revision).not.toBe(v1);
    expect(fleet.started()).toEqual(["a", "a", "b", "b"]);
  });

  it("reaches the active run where a run takes it, and otherwise the next one", async ({ expect }) => {
    const fleet = await fleetOf(2);
    const setup = await fleet.setUp("v1", { template: { strategy: oneAtATime, ...CLOSED } });
    const run = await setup.activeRun();
    await run.waitsFor("OutsideWindow");
    await setup.editTemplate({ windows: null, strategy: { batch: { size: 2 } } });
    expect((await run.ended()).groups).toEqual([["a"], ["b"]]);

    await setup.setVersion("v2");
    await setup.rests("UpToDate", { upToDate: 2 });
    expect((await setup.runs()).map(({ status }) => status.nodeGroups.length)).toEqual([2, 1]);
  });

  it("does not take back an approval of the active run, but can remove the need for one", async ({ expect }) => {
    const fleet = await fleetOf(3);
    const setup = await fleet.setUp("v1", { template: { strategy: { ...oneAtATime, approval: "EveryGroup" } } });
    const run = await setup.activeRun();
    await run.edit({ approvedGroupCount: 2 });
    await setup.editTemplate({ startTimeoutSeconds: 99 });
    await expect.poll(async () => (await run.find()).spec).toMatchObject({ startTimeoutSeconds: 99 });
    await setup.until(({ reason, nodeCounts }) => reason === "AwaitingApproval" && nodeCounts.upToDate === 2);

    await setup.editTemplate({ strategy: { approval: "None" } });
    await setup.rests("UpToDate", { upToDate: 3 });
  });

  it("rolls out again to a node that joined with the stable revision meanwhile", async ({ expect }) => {
    const { fleet, setup } = await settled(1);
    const task = hold(fleet, "a", "v2");
    await setup.setVersion("v2");
    await expect.poll(() => fleet.ranOn("a")).toContain("v2");
    await fleet.add({ b: tainted() });
    await expect.poll(() => fleet.taintsOn("b")).toEqual([]);
    task.open();

    await setup.rests("UpToDate", { upToDate: 2 });
    expect(versionsOn(fleet, "a", "b")).toEqual(["v1 v2", "v1 v2"]);
  });

  it.for([
    { failing: ["a"], isStable: true },
    { failing: ["a", "b"], isStable: false },
  ])("that fails on $failing of three nodes is stable: $isStable", async ({ failing, isStable }, { expect }) => {
    const { fleet, setup, v1 } = await settled(3);
    fleet.onTask((node) => ({ exitCode: Number(failing.includes(node)) }));
    await setup.setVersion("v2");
    const { revision, stableRevision } = await setup.rests("NodesFailed", { failed: failing.length });
    expect(stableRevision).toBe(isStable ? revision : v1);

    await fleet.add({ d: tainted() });
    await setup.rests("NodesFailed", { upToDate: 4 - failing.length });
    expect(versionsOn(fleet, "a", "d")).toEqual(["v1 v2", isStable ? "v2" : "v1 v2"]);
  });
});

describe.concurrent("a rollout", () => {
  it("that stopped goes on after a retry, with the failed canary first", async ({ expect }) => {
    const fleet = await fleetOf(3);
    fleet.onTask((node) => ({ exitCode: Number(node === "b") }));
    const setup = await fleet.setUp("v1", { template: CANARY });
    await setup.rests("RolloutStopped", { upToDate: 1, failed: 1, behind: 1 });
    fleet.onTask(undefined);
    await setup.retry();

    await setup.rests("UpToDate", { upToDate: 3 });
    expect(fleet.order()).toEqual(["a", "b", "b", "c"]);
  });

  it("that is deleted in mid-task takes the label off, and stays stopped", async ({ expect }) => {
    const { fleet, setup, v1 } = await settled(2, { template: CANARY });
    hold(fleet, "a", "v2");
    await setup.setVersion("v2");
    await expect.poll(() => fleet.ranOn("a")).toContain("v2");
    const run = await setup.activeRun();
    await run.delete();
    await expect.poll(run.find).toBeUndefined();
    expect([await setup.labelOn("a"), await setup.labelOn("b")]).toEqual([undefined, v1]);

    await setup.edit({ historyLimit: 5 });
    await setup.rests("RolloutStopped", { failed: 1, behind: 1 });
    expect(versionsOn(fleet, "a", "b")).toEqual(["v1 v2", "v1"]);
  });

  it("that is deleted before it began stays stopped until a retry", async ({ expect }) => {
    const fleet = await fleetOf(1);
    const setup = await fleet.setUp("v1", { template: CLOSED });
    const run = await setup.activeRun();
    await run.waitsFor("OutsideWindow");
    await run.delete();
    await setup.rests("RolloutStopped", { behind: 1 });
    await setup.editTemplate({ windows: null });
    await setup.rests("RolloutStopped", { behind: 1 });
    expect(fleet.started()).toEqual([]);

    await setup.retry();
    await setup.rests("UpToDate", { upToDate: 1 });
  });

  it("whose canary is scaled down before its turn takes another", async ({ expect }) => {
    const fleet = await fleetOf(2);
    const setup = await fleet.setUp("v1", { template: { strategy: { ...CANARY.strategy, approval: "EveryGroup" } } });
    expect((await (await setup.activeRun()).waitsFor("AwaitingApproval")).groups).toEqual([["a"], ["b"]]);
    await fleet.remove("a");
    await setup.until(({ nodeCounts }) => nodeCounts.total === 1);
    await setup.editTemplate({ strategy: { approval: "None" } });

    await setup.rests("UpToDate", { upToDate: 1 });
    expect(fleet.started()).toEqual(["b"]);
  });

  it("that someone has paused stays paused when the NodeSetup is edited", async ({ expect }) => {
    const fleet = await fleetOf(1);
    const setup = await fleet.setUp("v1", { template: CLOSED });
    const run = await setup.activeRun();
    await run.edit({ suspend: true });
    await setup.editTemplate({ windows: null });
    await expect.poll(async () => (await run.find()).spec.windows).toBeUndefined();

    expect((await run.until(() => true)).reason).toBe("Suspended");
    expect(fleet.started()).toEqual([]);
  });

  it("that soaks holds up no new node, and takes the label off a canary that turns unhealthy", async ({ expect }) => {
    const { fleet, setup, v1 } = await settled(2, { template: CANARY });
    await setup.editTemplate({ jobTemplate: taskOfVersion("v2"), strategy: { soakSeconds: 3600 } });
    const { revision } = await setup.until(({ reason, nodeCounts }) => reason === "Soaking" && nodeCounts.upToDate);
    await fleet.add({ c: tainted() });
    await expect.poll(() => fleet.taintsOn("c")).toEqual([]);
    expect(await setup.labelOn("a")).toBe(revision);
    await fleet.setReady("a", false);
    await fleet.controllerSeesNodes();
    await setup.editTemplate({ strategy: { soakSeconds: 1 } });

    expect(await setup.rests("RolloutStopped", { failed: 1, behind: 2 })).toMatchObject({ stableRevision: v1 });
    expect(await setup.labelOn("a")).toBeUndefined();
    expect(versionsOn(fleet, "a", "b", "c")).toEqual(["v1 v2", "v1", "v1"]);
  });

  it("takes up a skipped node when its obstacle has gone, and a newly selected one", async ({ expect }) => {
    const fleet = await fleetOf({ a: {}, b: tainted("example.com/gpu"), c: { labels: { fleet: "other" } } });
    const setup = await fleet.setUp("v1");
    expect(trueConditions(await setup.rests("UpToDateWithSkips", { upToDate: 1, behind: 1 }))).toEqual(["Ready"]);
    expect(await setup.runs()).toHaveLength(1);

    await fleet.patchNode("b", { spec: { taints: null } });
    await setup.rests("UpToDate", { upToDate: 2 });
    await fleet.patchNode("c", { metadata: { labels: { fleet: fleet.namespace } } });
    await setup.rests("UpToDate", { upToDate: 3 });
    expect(fleet.order()).toEqual(["a", "b", "c"]);
  });

  it("and new nodes both wait while the NodeSetup is suspended", async ({ expect }) => {
    const { fleet, setup } = await settled(2, { template: CANARY });
    const task = hold(fleet, "a", "v2");
    await setup.setVersion("v2");
    await expect.poll(() => fleet.ranOn("a")).toContain("v2");
    const run = await setup.activeRun();
    await setup.edit({ suspend: true });
    await expect.poll(async () => (await run.find()).spec.suspend).toBe(true);
    await run.until(() => true);
    await fleet.add({ c: tainted() });
    task.open();
    await setup.until(
      ({ reason, nodeCounts }) => reason === "Suspended" && nodeCounts.upToDate === 1 && nodeCounts.total === 3,
    );
    await run.waitsFor("Suspended");
    expect(versionsOn(fleet, "b", "c")).toEqual(["v1", ""]);

    await setup.edit({ suspend: false });
    await setup.rests("UpToDate", { upToDate: 3 });
  });

  it("earns no label with another template than its revision's", async ({ expect }) => {
    const fleet = await fleetOf({ a: tainted() });
    await fleet.workload("a");
    const setup = await fleet.setUp("bad", { startupTaint: TAINT, template: CANARY });
    const { stopped } = await setup.rests("RolloutStopped");
    const ref = { namespace: fleet.namespace, name: stopped.run };
    const { tolerations } = (await cluster.sandbox.client.get(ClusterJob, ref)).spec.jobTemplate.spec.template.spec;
    await cluster.sandbox.client.patch(ClusterJob, ref, {
      spec: { attempt: 2, jobTemplate: taskOfVersion("other", { tolerations }) },
    });
    await expect.poll(async () => (await cluster.sandbox.client.get(ClusterJob, ref)).status.phase).toBe("Completed");

    await setup.until(({ active, lastEndedRollout }) => !active && lastEndedRollout.endsWith("/2"));
    expect([await fleet.taintsOn("a"), await setup.labelOn("a")]).toEqual([[TAINT], undefined]);
  });

  it("leaves only historyLimit runs, and no node runs again for that", async ({ expect }) => {
    const { fleet, setup } = await settled(1, { historyLimit: 1 });
    for (const node of ["b", "c"]) {
      await fleet.add({ [node]: tainted() });
      await expect.poll(() => fleet.taintsOn(node)).toEqual([]);
    }
    await setup.rests("UpToDate", { upToDate: 3 });

    await expect.poll(setup.runs).toMatchObject([{ spec: { nodeNames: [fleet.full("c")] } }]);
    expect(fleet.started()).toEqual(["a", "b", "c"]);
  });
});

describe.concurrent("with maintenance", () => {
  const isCordoned = async (fleet, node) => (await fleet.node(node)).spec.unschedulable === true;
  const maintained = (maintenance) => ({ startupTaint: TAINT, template: { ...CANARY, maintenance } });

  it("a new node keeps its taint until it is back from its reboot", async ({ expect }) => {
    const { fleet, setup, v1 } = await settled(0, maintained({ drain: {}, awaitReboot: {} }));
    await fleet.add({ a: tainted() });
    await (await setup.activeRun()).until(({ nodes }) => nodes.a?.reason === "Rebooting");
    const downtime = latch();
    const rebooted = fleet.reboot("a", downtime.opened);
    await fleet.add({ b: { ready: false } });
    await setup.until(({ nodeCounts }) => nodeCounts.total === 2 && nodeCounts.running === 1);
    expect([await fleet.taintsOn("a"), await setup.labelOn("a")]).toEqual([[TAINT], undefined]);
    downtime.open();
    await rebooted;

    await expect.poll(() => setup.labelOn("a")).toBe(v1);
    await expect.poll(() => isCordoned(fleet, "a")).toBe(false);
    expect([await fleet.taintsOn("a"), fleet.ranOn("a")]).toEqual([[], ["v1"]]);
  });

  it("a new node that does not reboot fails, and a retry frees it of cordon and taint", async ({ expect }) => {
    const { fleet, setup } = await settled(0, maintained({ cordon: true, awaitReboot: { timeoutSeconds: 1 } }));
    await fleet.add({ a: tainted() });
    expect((await setup.rests("NodesFailed", { failed: 1 })).message).toContain("RebootTimeout");
    expect([await fleet.taintsOn("a"), await isCordoned(fleet, "a")]).toEqual([[TAINT], true]);

    fleet.onTask((node) => void setImmediate(() => fleet.reboot(node)));
    await setup.editTemplate({ maintenance: { awaitReboot: { timeoutSeconds: 600 } } });
    await setup.rests("NodesFailed");
    await setup.retry();
    await setup.rests("UpToDate", { upToDate: 1 });
    expect([await fleet.taintsOn("a"), await isCordoned(fleet, "a")]).toEqual([[], false]);
    expect(fleet.ranOn("a")).toEqual(["v1", "v1"]);
  });

  it("a check that finds nothing to do sets a node up, and one that fails does not", async ({ expect }) => {
    const fleet = await fleetOf({ a: {}, b: tainted(), c: tainted(), d: tainted() });
    fleet.onTask((node, command) => (command === "check" ? { exitCode: { a: 1, b: 1, c: 2, d: 0 }[node] } : undefined));
    const setup = await fleet.setUp("v1", maintained({ check: { command: ["check"] } }));

    expect((await setup.rests("NodesFailed", { upToDate: 3, failed: 1 })).message).toContain("CheckFailed");
    expect(versionsOn(fleet, "a", "b", "c", "d")).toEqual(["check", "check", "check", "check v1"]);
    expect(await Promise.all(["b", "c", "d"].map(fleet.taintsOn))).toEqual([[], [TAINT], []]);
  });

  it("a node that cannot be drained keeps its label, and runs after a retry", async ({ expect }) => {
    const { fleet, setup, v1 } = await settled(2, maintained({ drain: {} }));
    await fleet.workload("a");
    await setup.editTemplate({ jobTemplate: taskOfVersion("v2"), maintenance: { drain: { timeoutSeconds: 1 } } });
    expect((await setup.rests("RolloutStopped", { failed: 1, behind: 1 })).message).toContain("DrainFailed");
    expect([await setup.labelOn("a"), await isCordoned(fleet, "a"), fleet.ranOn("a")]).toEqual([v1, false, ["v1"]]);

    await setup.editTemplate({ maintenance: { drain: { timeoutSeconds: 600, force: true } } });
    await setup.retry();
    await setup.rests("UpToDate", { upToDate: 2 });
    expect(versionsOn(fleet, "a", "b")).toEqual(["v1 v2", "v1 v2"]);
  });

  it("the next revision takes first the node that a bad one left cordoned, and uncordons it", async ({ expect }) => {
    const { fleet, setup } = await settled(2, maintained({ drain: {} }));
    fleet.onTask((node, version) => ({ exitCode: Number(node === "b" && version === "v2") }));
    await setup.setVersion("v2");
    await setup.rests("RolloutStopped", { upToDate: 1, failed: 1 });
    expect([await setup.labelOn("b"), await isCordoned(fleet, "b")]).toEqual([undefined, true]);

    await setup.setVersion("v3");
    await setup.rests("UpToDate", { upToDate: 2 });
    expect(fleet.order()).toEqual(["a", "b", "a", "b", "b", "a"]);
    expect([await isCordoned(fleet, "a"), await isCordoned(fleet, "b")]).toEqual([false, false]);
  });

  it("a rollout that is superseded during a reboot waits for that node", async ({ expect }) => {
    const fleet = await fleetOf(2);
    const setup = await fleet.setUp("v1", maintained({ cordon: true, awaitReboot: {} }));
    const old = await setup.activeRun();
    await old.until(({ nodes }) => nodes.a?.reason === "Rebooting");
    fleet.onTask((node) => void setImmediate(() => fleet.reboot(node)));
    await setup.setVersion("v2");
    await old.until(({ progress }) => progress?.stop?.reason === "Superseded");
    expect(await setup.runs()).toHaveLength(1);
    await fleet.reboot("a");

    await setup.rests("UpToDate", { upToDate: 2 });
    expect(versionsOn(fleet, "a", "b")).toEqual(["v1 v2", "v2"]);
  });
});

describe.concurrent("skipNodes", () => {
  it("keeps a node out of every lane, until it is taken off the list", async ({ expect }) => {
    const { fleet, setup } = await settled(2, { rerunOnBoot: true });
    await setup.editTemplate({ skipNodes: ["a", "b", "c"].map(fleet.full) });
    await setup.rests("UpToDate");
    await Promise.all([fleet.reboot("a", 0), fleet.add({ c: tainted() })]);
    await setup.rests("UpToDateWithSkips", { behind: 2 });
    await setup.setVersion("v2");
    const status = await setup.rests("UpToDateWithSkips", { behind: 3 });
    expect(status.message).toBe(`In skipNodes: ${["a", "b", "c"].map(fleet.full).join(", ")}.`);
    expect([status.stableRevision, trueConditions(status)]).toEqual([status.revision, ["Ready"]]);
    expect([(await setup.runs()).length, await fleet.taintsOn("c")]).toEqual([1, [TAINT]]);

    await setup.editTemplate({ skipNodes: null });
    await setup.rests("UpToDate", { upToDate: 3 });
    expect(versionsOn(fleet, "a", "b", "c")).toEqual(["v1 v2", "v1 v2", "v2"]);
  });

  it("reaches the active rollout, even beside an edit that the run refuses", async ({ expect }) => {
    const fleet = await fleetOf(2);
    const task = hold(fleet, "a", "v1");
    const setup = await fleet.setUp("v1", { template: { ...CANARY, maintenance: { cordon: true } } });
    const run = await setup.activeRun();
    await setup.editTemplate({ skipNodes: [fleet.full("b")], maintenance: null, failureStrategy: "keepgoing" });
    await run.until(({ nodes }) => nodes.b?.reason === "SkippedByUser");
    task.open();

    const status = await setup.rests("UpToDateWithSkips", { upToDate: 1 });
    expect([status.stableRevision, fleet.started()]).toEqual([status.revision, ["a"]]);
  });

  it("and a retry make a revision stable that stopped on its last node", async ({ expect }) => {
    const { fleet, setup, v1 } = await settled(2, { template: CANARY });
    fleet.onTask((node) => ({ exitCode: Number(node === "b") }));
    await setup.setVersion("v2");
    expect((await setup.rests("RolloutStopped")).stableRevision).toBe(v1);
    await setup.editTemplate({ skipNodes: [fleet.full("b")] });
    await setup.retry();

    await setup.until(
      ({ reason, revision, stableRevision }) => reason === "UpToDateWithSkips" && stableRevision === revision,
    );
    expect(versionsOn(fleet, "a", "b")).toEqual(["v1 v2", "v1 v2"]);
  });
});

describe.concurrent("health", () => {
  const checks = (timeoutSeconds) => [{ name: "app", workloads: {}, holdSeconds: 0, timeoutSeconds }];

  /** With no replicas it is healthy for as long as it exists. */
  function appIn({ namespace }) {
    const { client } = cluster.sandbox;
    const metadata = { name: "app", namespace };
    const labels = { app: "app" };
    const template = { metadata: { labels }, spec: { containers: [{ name: "app", image: "busybox:1.36" }] } };
    const spec = { replicas: 0, selector: { matchLabels: labels }, template };
    return {
      mend: () => client.create(Deployment, { metadata, spec }),
      harm: () => client.delete(Deployment, metadata),
    };
  }

  /** A first rollout that its check stopped after the only node. */
  async function stoppedAtTheEnd() {
    const fleet = await fleetOf(1);
    const app = appIn(fleet);
    await app.mend();
    fleet.onTask(async () => void (await app.harm()));
    const setup = await fleet.setUp("v1", { historyLimit: 0, template: { healthChecks: checks(600) } });
    await setup.until(({ reason, nodeCounts }) => reason === "WaitingForHealth" && nodeCounts.upToDate === 1);
    const run = await setup.activeRun();
    await setup.editTemplate({ healthChecks: checks(1) });
    await setup.rests("RolloutStopped");
    return { fleet, app, setup, run };
  }

  it("is checked again on a retry with no node left, and only a pass makes the revision stable", async ({ expect }) => {
    const { fleet, app, setup, run } = await stoppedAtTheEnd();
    await setup.retry();
    const status = await setup.until(({ lastEndedRollout }) => lastEndedRollout === `${run.ref.name}/2`);
    expect([status.reason, status.stableRevision]).toEqual(["RolloutStopped", undefined]);

    await setup.editTemplate({ healthChecks: checks(600) });
    await setup.retry();
    expect((await setup.until(({ reason }) => reason === "WaitingForHealth")).stableRevision).toBeUndefined();
    await app.mend();
    expect((await setup.rests("UpToDate")).stableRevision).toBe(status.revision);
    expect(fleet.ranOn("a")).toEqual(["v1"]);
  });

  it("that failed is not forgotten through another revision and a revert", async ({ expect }) => {
    const { fleet, setup } = await stoppedAtTheEnd();
    await setup.setVersion("v2");
    await setup.rests("RolloutStopped", { behind: 1 });
    await setup.setVersion("v1");
    expect((await setup.rests("UpToDate")).stableRevision).toBeUndefined();
    expect(fleet.ranOn("a")).toEqual(["v1"]);
  });

  it("and maxUnavailable hold up no new node, but the stable revision's verify does", async ({ expect }) => {
    const maintenance = { cordon: true, maxUnavailable: 1 };
    const { fleet, setup } = await settled(1, { template: { ...CANARY, maintenance, verify: { command: ["ok1"] } } });
    await setup.editTemplate({
      jobTemplate: taskOfVersion("v2"),
      verify: { command: ["ok2"] },
      healthChecks: checks(600),
    });
    await setup.until(({ reason }) => reason === "WaitingForHealth");
    const verify = latch();
    fleet.onTask((_node, version) => (version === "ok1" ? verify.opened : undefined));
    await fleet.add({ b: tainted(), c: tainted() });
    await expect.poll(() => versionsOn(fleet, "b", "c")).toEqual(["v1 ok1", "v1 ok1"]);
    expect([await fleet.taintsOn("b"), await fleet.taintsOn("c")]).toEqual([[TAINT], [TAINT]]);
    verify.open();

    await expect.poll(async () => [await fleet.taintsOn("b"), await fleet.taintsOn("c")]).toEqual([[], []]);
    expect(fleet.ranOn("a")).toEqual(["v1", "ok1"]);
  });

  it("hooks reach the active rollout, and the history limit waits for them", async ({ expect }) => {
    const fleet = await fleetOf(1);
    const setup = await fleet.setUp("v1", { historyLimit: 0, template: CLOSED });
    const run = await setup.activeRun();
    // Without its service account the pod is refused, so the hook stays pending.
    const hooks = [
      { name: "chat", events: ["Completed"], pod: { image: "busybox:1.36", serviceAccountName: "absent" } },
    ];
    await setup.editTemplate({ hooks, windows: null });
    await setup.rests("UpToDate");
    await setup.setVersion("v2");
    await setup.rests("UpToDate");
    expect((await run.ended()).hooks).toMatchObject([{ name: "chat", state: "Pending" }]);

    await run.edit({ hooks: null });
    await expect.poll(run.find).toBeUndefined();
  });
});

describe.concurrent("a boot", () => {
  it("runs the task again under rerunOnBoot, and the third within an hour fails the node", async ({ expect }) => {
    const { fleet, setup } = await settled(2, { rerunOnBoot: true });
    await setup.editTemplate(CLOSED);
    for (const count of [2, 3]) {
      await fleet.reboot("a");
      await expect.poll(() => fleet.ranOn("a")).toHaveLength(count);
      await expect.poll(async () => (await setup.runs()).at(count - 1)?.metadata.finalizers ?? []).toEqual([]);
      await setup.rests("UpToDate", { upToDate: 2 });
    }
    await fleet.reboot("a");

    expect((await setup.rests("NodesFailed", { failed: 1 })).message).toContain("BootLoop");
    expect(fleet.started()).toEqual(["a", "a", "a", "b"]);
  });

  it("runs the stable revision on a node that waits in a rollout, which still waits for its approval", async ({
    expect,
  }) => {
    const { fleet, setup } = await settled(3, { rerunOnBoot: true, template: CANARY });
    await setup.editTemplate({ jobTemplate: taskOfVersion("v2"), strategy: { approval: "AfterCanary" } });
    const run = await setup.activeRun();
    await run.waitsFor("AwaitingApproval");
    await fleet.reboot("b");
    await expect.poll(() => fleet.ranOn("b")).toEqual(["v1", "v1"]);
    expect((await run.until(({ states }) => states.b === "Skipped")).reason).toBe("AwaitingApproval");
    expect(fleet.ranOn("c")).toEqual(["v1"]);

    await run.edit({ approvedGroupCount: 2 });
    await setup.rests("UpToDate", { upToDate: 3 });
    expect(versionsOn(fleet, "a", "b", "c")).toEqual(["v1 v2", "v1 v1 v2", "v1 v2"]);
  });

  it("runs the stable revision on a canary that waits for approval", async ({ expect }) => {
    const { fleet, setup } = await settled(2, { rerunOnBoot: true, template: CANARY });
    await setup.editTemplate({ jobTemplate: taskOfVersion("v2"), strategy: { approval: "EveryGroup" } });
    await (await setup.activeRun()).waitsFor("AwaitingApproval");
    await fleet.reboot("a");
    await expect.poll(() => fleet.ranOn("a")).toEqual(["v1", "v1"]);

    await setup.editTemplate({ strategy: { approval: "None" } });
    await setup.rests("UpToDate", { upToDate: 2 });
    expect(versionsOn(fleet, "a", "b")).toEqual(["v1 v1 v2", "v1 v2"]);
  });

  it("before a node's turn in its first rollout causes no second run", async ({ expect }) => {
    const fleet = await fleetOf(1);
    const setup = await fleet.setUp("v1", { rerunOnBoot: true, template: CLOSED });
    const run = await setup.activeRun();
    const pins = async () => (await run.find()).metadata.annotations[PINNED_NODES_ANNOTATION];
    const before = await pins();
    await fleet.reboot("a");
    await expect.poll(pins).not.toBe(before);
    await setup.editTemplate({ windows: null });

    await setup.rests("UpToDate", { upToDate: 1 });
    expect(fleet.started()).toEqual(["a"]);
  });

  it("runs nothing without rerunOnBoot", async ({ expect }) => {
    const { fleet, setup } = await settled(1);
    await fleet.reboot("a");
    await fleet.add({ b: tainted() });
    await setup.rests("UpToDate", { upToDate: 2 });
    expect(fleet.started()).toEqual(["a", "b"]);
  });
});

describe.concurrent("a startup taint", () => {
  it("that two NodeSetups name is lifted when both have succeeded, or the only one that selects the node", async ({
    expect,
  }) => {
    const fleet = await fleetOf(0);
    const selecting = (labels) => ({ nodeLabelSelector: { matchLabels: { fleet: fleet.namespace, ...labels } } });
    const ca = await fleet.setUp("ca", { name: "ca", startupTaint: TAINT, template: selecting({ ca: "yes" }) });
    const gpu = await fleet.setUp("gpu", { name: "gpu", startupTaint: TAINT, template: selecting({ gpu: "yes" }) });
    await Promise.all([ca, gpu].map((setup) => setup.rests("NoMatchingNodes")));
    const task = hold(fleet, "both", "gpu");
    await fleet.add({
      neither: tainted(),
      both: { ...tainted(), labels: { ca: "yes", gpu: "yes" } },
      one: { ...tainted(), labels: { ca: "yes" } },
    });
    await ca.rests("UpToDate", { upToDate: 2 });
    expect([await fleet.taintsOn("both"), await fleet.taintsOn("one")]).toEqual([[TAINT], []]);
    task.open();

    await expect.poll(() => fleet.taintsOn("both")).toEqual([]);
    expect(await fleet.taintsOn("neither")).toEqual([TAINT]);
  });

  it("of each of two NodeSetups is lifted by its own, and neither waits for the other", async ({ expect }) => {
    const fleet = await fleetOf(0);
    const [first, second] = ["example.com/first", "example.com/second"];
    await fleet.setUp("one", { name: "one", startupTaint: first });
    await fleet.setUp("two", { name: "two", startupTaint: second });
    const task = hold(fleet, "a", "two");
    await fleet.add({ a: tainted(first, second) });
    await expect.poll(() => fleet.taintsOn("a")).toEqual([second]);
    task.open();

    await expect.poll(() => fleet.taintsOn("a")).toEqual([]);
    expect(fleet.ranOn("a").sort()).toEqual(["one", "two"]);
  });

  it("that is put back is lifted again, without a run", async ({ expect }) => {
    const { fleet } = await settled(1);
    await fleet.patchNode("a", { spec: tainted(TAINT, "example.com/gpu") });
    await expect.poll(() => fleet.taintsOn("a")).toEqual(["example.com/gpu"]);
    expect(fleet.started()).toEqual(["a"]);
  });
});

describe.concurrent("a NodeSetup", () => {
  it("that is deleted ends its runs, takes the label off a node in mid-task, and leaves the rest", async ({
    expect,
  }) => {
    const { fleet, setup, v1 } = await settled(2, { template: CANARY });
    fleet.onTask(() => latch().opened);
    await setup.setVersion("v2");
    await fleet.add({ c: tainted() });
    await expect.poll(() => fleet.running().sort()).toEqual(["a", "c"]);
    await setup.delete();

    await expect.poll(setup.find).toBeUndefined();
    expect(fleet.running()).toEqual([]);
    expect([await setup.labelOn("a"), await setup.labelOn("b")]).toEqual([undefined, v1]);
    expect(await fleet.taintsOn("c")).toEqual([TAINT]);
    await expect.poll(setup.runs).toEqual([]);
  });

  it.for(["Background", "Foreground", "Orphan"])(
    "that is deleted (%s) and recreated runs no node again",
    async (propagationPolicy, { expect }) => {
      const { fleet, setup, v1 } = await settled(2);
      await cluster.sandbox.client.delete(NodeSetup, setup.ref, { propagationPolicy });
      await expect.poll(setup.find).toBeUndefined();
      await fleet.add({ c: tainted() });
      await fleet.setUp("v1", { startupTaint: TAINT });

      expect((await setup.rests("UpToDate", { upToDate: 3 })).stableRevision).toBe(v1);
      expect(fleet.started()).toEqual(["a", "b", "c"]);
    },
  );

  it("that is recreated after a stop does not go on to the next canary", async ({ expect }) => {
    const fleet = await fleetOf(2);
    const setup = await fleet.setUp("bad", { template: CANARY });
    await setup.rests("RolloutStopped");
    await setup.delete();
    await expect.poll(setup.find).toBeUndefined();
    await fleet.setUp("bad", { template: CANARY });

    await setup.rests("RolloutStopped", { failed: 1, behind: 1 });
    expect(fleet.started()).toEqual(["a"]);
  });

  it("that is restored from a backup with its runs runs no node again", async ({ expect }) => {
    const { client } = cluster.sandbox;
    const { fleet, setup } = await settled(2);
    const backup = [[NodeSetup, await setup.find()], ...(await setup.runs()).map((run) => [ClusterJob, run])];
    await setup.delete();
    await expect.poll(async () => [await setup.find(), ...(await setup.runs())]).toEqual([undefined]);
    for (const [kind, { metadata, spec }] of backup) {
      const { name, namespace, labels, annotations, finalizers } = metadata;
      await client.create(kind, { metadata: { name, namespace, labels, annotations, finalizers }, spec });
    }
    await fleet.add({ c: tainted() });

    await setup.rests("UpToDate", { upToDate: 3 });
    expect(fleet.started()).toEqual(["a", "b", "c"]);
  });

  it("gives no credit for a run that only has its label", async ({ expect }) => {
    const { fleet, setup } = await settled(0, { suspend: true });
    await fleet.add({ a: tainted() });
    const jobTemplate = taskOfVersion("v1", { tolerations: [{ operator: "Exists" }] });
    await cluster.sandbox.client.create(ClusterJob, {
      metadata: { name: "other", namespace: fleet.namespace, labels: { [SETUP_LABEL]: "setup" } },
      spec: { executor: "Pod", strategy: { type: "all" }, nodeNames: [fleet.full("a")], jobTemplate },
    });
    await expect.poll(setup.runs).toMatchObject([{ status: { phase: "Completed" } }]);
    await setup.edit({ historyLimit: 0 });

    await setup.rests("Suspended", { behind: 1 });
    expect(await fleet.taintsOn("a")).toEqual([TAINT]);
  });

  it("names only the first 20 failed nodes, and shows its state in kubectl get", async ({ expect }) => {
    const fleet = await fleetOf(22);
    fleet.onTask((node) => ({ exitCode: Number(node !== "v") }));
    const setup = await fleet.setUp("v1");
    const { failedNodes, revision } = await setup.rests("NodesFailed", { failed: 21 });
    expect(failedNodes).toHaveLength(20);
    await fleet.join({ w: {} });
    await expect
      .poll(async () => (await setup.events()).map(({ message }) => message))
      .toContain("Failed: 1 that status does not name.");

    const { stdout } = await kubectl(cluster.sandbox, ["get", "nsu", "--no-headers", "-n", fleet.namespace]);
    expect(stdout.split(/\s+/).slice(0, 5)).toEqual(["setup", revision, "1/23", "22", "NodesFailed"]);
  });

  it("says that admission refuses an edit of its rollout, and still tends and suspends its runs", async ({
    expect,
  }) => {
    const fleet = await fleetOf(1);
    const setup = await fleet.setUp("v1", { startupTaint: TAINT, historyLimit: 0, template: CLOSED });
    const rollout = await setup.activeRun();
    await rollout.waitsFor("OutsideWindow");
    const rule = { resources: ["clusterjobs"], operations: ["UPDATE"], namespace: fleet.namespace };
    const webhook = await startWebhook(cluster.sandbox.client, rule, ({ metadata, spec }) =>
      metadata.name === rollout.ref.name && !spec.windows ? { deny: "a window is required" } : undefined,
    );
    await setup.editTemplate({ windows: null });
    await fleet.add({ b: tainted() });
    await expect.poll(() => fleet.taintsOn("b")).toEqual([]);
    await expect.poll(setup.runs).toHaveLength(1);
    expect((await setup.until(({ reason }) => reason === "FailedUpdate")).message).toContain("a window is required");
    await setup.edit({ suspend: true });
    await expect.poll(async () => (await rollout.find()).spec.suspend).toBe(true);

    await webhook.remove();
    await setup.edit({ suspend: false });
    await setup.rests("UpToDate", { upToDate: 2 });
  });

  it.for([1e21, 2 ** 31, 1_000_000_000])(
    "sets up other nodes although one node's record has the sequence number %d",
    async (sequence, { expect }) => {
      const { fleet, setup } = await settled(1, { name: "n".repeat(52) });
      const { annotation } = recordKeysOf(setup.ref);
      const record = { ...JSON.parse((await fleet.node("a")).metadata.annotations[annotation]), sequence };
      await fleet.patchNode("a", { metadata: { annotations: { [annotation]: JSON.stringify(record) } } });
      await fleet.add({ b: tainted() });

      await setup.rests("UpToDate", { upToDate: 2 });
      expect([await fleet.taintsOn("b"), fleet.ranOn("b")]).toEqual([[], ["v1"]]);
    },
  );

  it("is not Ready when its affinity is invalid, and so selects no node", async ({ expect }) => {
    const nodeSelectorTerms = [{ matchExpressions: [{ key: "fleet", operator: "In" }] }];
    const affinity = { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } } };
    const setup = await (await fleetOf(1)).setUp("v1", {
      template: { jobTemplate: taskOfVersion("v1", { affinity }) },
    });

    const status = await setup.until(() => true);
    expect([status.reason, trueConditions(status)]).toEqual(["InvalidSpec", ["Stalled"]]);
  });

  it("works with the longest name", async ({ expect }) => {
    const { fleet, setup, v1 } = await settled(1, { name: "n".repeat(52), template: { executor: "Job" } });
    expect([fleet.ranOn("a"), await setup.labelOn("a")]).toEqual([["v1"], v1]);
  });

  it.for([
    [{ name: "n".repeat(53) }, "at most 52 characters"],
    [{ template: { ttlSecondsAfterFinished: 60 } }, "Use historyLimit"],
    [{ rerunOnBoot: true, template: { ...CANARY, maintenance: { cordon: true } } }, "remove maintenance"],
    [
      { template: { ...CANARY, maintenance: { cordon: true, awaitReboot: { nodeMayReregister: true } } } },
      "has no record",
    ],
    [{ startupTaint: `${TAINT}:NoSchedule` }, "only the taint's key"],
    [{ startupTaint: "node.kubernetes.io/not-ready" }, "a key of your own"],
  ])("with %j is refused", async ([options, message], { expect }) => {
    await expect((await fleetOf(0)).setUp("v1", options)).rejects.toThrow(message);
  });
});

// Alone, because it stops the controller.
it("records a result that came while the controller was down, and runs no node again", async ({ expect }) => {
  const { fleet, setup } = await settled(1, { historyLimit: 0 });
  const task = hold(fleet, "b", "v1");
  await fleet.add({ b: tainted() });
  await expect.poll(fleet.running).toEqual(["b"]);
  await cluster.killController();
  task.open();
  await fleet.add({ c: tainted() });
  await cluster.startController();

  await setup.rests("UpToDate", { upToDate: 3 });
  expect(fleet.started()).toEqual(["a", "b", "c"]);
  expect(await fleet.taintsOn("b")).toEqual([]);
});

it("does not miss a boot that came after a rollout's task while the controller was down", async ({ expect }) => {
  const fleet = await fleetOf(1);
  const task = hold(fleet, "a", "v1");
  const setup = await fleet.setUp("v1", { rerunOnBoot: true });
  const run = await setup.activeRun();
  await expect.poll(fleet.running).toEqual(["a"]);
  await run.until(({ states }) => states.a === "Running");
  await cluster.killController();
  task.open();
  await expect.poll(run.pods).toMatchObject([{ status: { phase: "Succeeded" } }]);
  await fleet.reboot("a");
  await cluster.startController();

  await setup.rests("UpToDate", { upToDate: 1 });
  expect(fleet.started()).toEqual(["a", "a"]);
});
