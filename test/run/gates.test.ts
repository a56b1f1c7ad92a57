import { beforeAll, beforeEach, describe, it } from "vitest";
import { ClusterJob } from "../../src/api/cluster-job.js";
import { RUN_LABEL } from "../../src/api/names.js";
import { MOST_NODE_QUERIES } from "../../src/nodes/selection.js";
import { clusterjob } from "../support/cli.js";
import { EXECUTORS, latch, oneAtATime, useCluster } from "../support/cluster.js";
import { startFaultProxy } from "../support/fault-proxy.js";
import { maintainedFleet } from "../support/maintained-fleet.js";

const cluster = useCluster();

const MINUTE = 60_000;
const HOUR = 60 * MINUTE;
const clock = (time) => new Date(time).toISOString().slice(11, 16);
const windowFrom = (time) => ({ start: clock(time), end: clock(time + 2 * HOUR) });
const open = [windowFrom(Date.now() - HOUR)];
const closed = [windowFrom(Date.now() + 6 * HOUR)];
const runsOf = (fleet) => fleet.executions().map(({ labels }) => labels[RUN_LABEL]);

it.concurrent("starts a run when the clock opens its window", async ({ expect }) => {
  const fleet = await cluster.fleet(1);
  const opensAt = Math.ceil((Date.now() + 5000) / MINUTE) * MINUTE;
  await fleet.submit({ windows: [windowFrom(opensAt)] });

  await expect.poll(fleet.started).toEqual(["a"]);
  expect(fleet.executions()[0].startedAt).toBeGreaterThanOrEqual(opensAt);
});

describe.concurrent.each(EXECUTORS)("under the %s executor", (executor) => {
  const fleetOf = cluster.fleetsUnder(executor);

  describe.each([
    { reason: "Suspended", shut: { suspend: true }, reopen: { suspend: false } },
    { reason: "OutsideWindow", shut: { windows: closed }, reopen: { windows: [...closed, ...open] } },
  ])("a run that is $reason", ({ reason, shut, reopen }) => {
    it("makes its plan only when it may start", async ({ expect }) => {
      const fleet = await fleetOf(1);
      const run = await fleet.submit(shut);
      expect(await run.waitsFor(reason)).toMatchObject({ phase: "Preparing", groups: [] });
      expect(await run.children()).toEqual([]);
      await fleet.add({ b: {} });
      await run.edit(reopen);

      expect((await run.ended()).phase).toBe("Completed");
      expect(fleet.started()).toEqual(["a", "b"]);
    });

    it("lets the running node finish, and runs the rest later without repeating any", async ({ expect }) => {
      const fleet = await fleetOf(3);
      const finish = fleet.hold();
      const run = await fleet.submit({ strategy: { type: "all", maxParallel: 1 }, windows: open });
      await expect.poll(fleet.started).toEqual(["a"]);
      await run.edit(shut);
      await run.waitsFor(reason);
      for (const node of "abc") finish(node);
      const status = await run.until(({ states }) => states.a === "Succeeded");
      expect(status).toMatchObject({ phase: "Running", reason, nodeCounts: { waiting: 2 } });
      expect(await run.pods()).toHaveLength(1);
      await run.edit(reopen);

      expect((await run.ended()).phase).toBe("Completed");
      expect(fleet.order()).toEqual(["a", "b", "c"]);
    });

    it("gives its lock up once it is idle, and waits for it afterwards", async ({ expect }) => {
      const fleet = await fleetOf(3);
      const finish = fleet.hold();
      const on = (nodes) => ({ lockName: "disks", strategy: oneAtATime, nodeNames: nodes.map(fleet.full) });
      const first = await fleet.submit(on(["a", "b"]), { name: "first" });
      await expect.poll(fleet.started).toEqual(["a"]);
      await first.edit(shut);
      await first.waitsFor(reason);
      const second = await fleet.submit(on(["c"]), { name: "second" });
      await second.waitsFor("WaitingForLock");
      finish("a");
      await expect.poll(fleet.order).toEqual(["a", "c"]);
      await first.edit(reopen);
      await first.waitsFor("WaitingForLock");
      for (const node of "bc") finish(node);

      expect((await first.ended()).phase).toBe("Completed");
      expect(fleet.order()).toEqual(["a", "c", "b"]);
      expect(fleet.peak()).toBe(1);
    });
  });

  it("starts no node with an unknown time zone, and runs on a retry that corrects it", async ({ expect }) => {
    const fleet = await fleetOf(1);
    const run = await fleet.submit({ windows: [{ ...open[0], timeZone: "Mars/Olympus" }] });
    expect(await run.ended()).toMatchObject({
      phase: "Failed",
      reason: "InvalidSpec",
      message: expect.stringContaining("Mars/Olympus"),
    });
    expect(await run.children()).toEqual([]);
    await run.edit({ windows: open, attempt: 2 });

    expect((await run.ended()).phase).toBe("Completed");
    expect(fleet.started()).toEqual(["a"]);
  });

  describe("approval", () => {
    it("for EveryGroup shows the plan first, and lets one group run for each approval", async ({ expect }) => {
      const fleet = await fleetOf(3);
      const run = await fleet.submit({ strategy: { ...oneAtATime, approval: "EveryGroup" } });
      expect(await run.waitsFor("AwaitingApproval")).toMatchObject({
        phase: "Preparing",
        groups: [["a"], ["b"], ["c"]],
        waitGroups: 3,
      });
      expect(await run.children()).toEqual([]);
      await run.edit({ approvedGroupCount: 1 });
      expect(await run.waitsFor("AwaitingApproval")).toMatchObject({ completedGroups: 1, waitGroups: 2 });
      expect(fleet.started()).toEqual(["a"]);
      await run.edit({ approvedGroupCount: 3 });

      expect((await run.ended()).phase).toBe("Completed");
      expect(fleet.order()).toEqual(["a", "b", "c"]);
    });

    it("for AfterCanary holds only the group after the canary", async ({ expect }) => {
      const fleet = await fleetOf(3);
      const run = await fleet.submit({ strategy: { ...oneAtATime, canaryNodes: 1, approval: "AfterCanary" } });
      expect((await run.waitsFor("AwaitingApproval")).completedGroups).toBe(1);
      expect(fleet.started()).toEqual(["a"]);
      await run.edit({ approvedGroupCount: 2 });

      expect((await run.ended()).phase).toBe("Completed");
      expect(fleet.order()).toEqual(["a", "b", "c"]);
    });
  });

  describe("a soak", () => {
    it("delays the next group", async ({ expect }) => {
      const fleet = await fleetOf(2);
      await (await fleet.submit({ strategy: { ...oneAtATime, soakSeconds: 4 } })).ended();

      const [first, second] = fleet.executions();
      // Kubernetes stores times in whole seconds.
      expect(second.startedAt).toBeGreaterThanOrEqual(first.endedAt + 3000);
    });

    it("does not follow the last group", async ({ expect }) => {
      const fleet = await fleetOf(1);
      const run = await fleet.submit({ strategy: { type: "all", soakSeconds: 3600 } });
      expect((await run.ended()).phase).toBe("Completed");
    });

    async function soakCanary(harm, canaryNodes = 1, spec = {}) {
      const fleet = await fleetOf(canaryNodes + 1);
      const run = await fleet.submit({ strategy: { type: "all", canaryNodes, soakSeconds: 3600 }, ...spec });
      await run.waitsFor("Soaking");
      await harm(fleet);
      await run.edit({ strategy: { soakSeconds: 2 } });
      return { status: await run.ended(), started: fleet.started() };
    }

    it.for([
      ["turns not Ready", (fleet) => fleet.setReady("a", false)],
      ["is deleted", (fleet) => fleet.remove("a")],
    ])("fails a canary that %s, and no further group starts", async ([, harm], { expect }) => {
      const { status, started } = await soakCanary(harm);
      expect(status).toMatchObject({
        reason: "CanaryFailed",
        nodes: { a: { state: "Failed", reason: "UnhealthyAfterRun" } },
      });
      expect(started).toEqual(["a"]);
    });

    it("forgives a deleted node under deletedNodePolicy Skip", async ({ expect }) => {
      const { status, started } = await soakCanary((fleet) => fleet.remove("a"), 2, { deletedNodePolicy: "Skip" });
      expect(status).toMatchObject({ phase: "Completed", nodes: { a: { state: "Skipped", reason: "NodeDeleted" } } });
      expect(started).toEqual(["a", "b", "c"]);
    });
  });

  describe("a lock", () => {
    it("passes to the oldest run that waits, and holds up no run of another lock", async ({ expect }) => {
      const fleet = await fleetOf(1);
      const task = latch();
      fleet.script((_, { metadata }) => (metadata.labels[RUN_LABEL] === "holder" ? task.opened : undefined));
      await fleet.submit({ lockName: "disks" }, { name: "holder" });
      await expect.poll(fleet.started).toEqual(["a"]);
      const older = await fleet.submit({ lockName: "disks" }, { name: "older" });
      expect((await older.waitsFor("WaitingForLock")).message).toContain("holder");
      await (await fleet.submit({ lockName: "other" }, { name: "unrelated" })).ended();
      // Ages differ only in whole seconds.
      await expect.poll(Date.now).toBeGreaterThan(Date.parse((await older.find()).metadata.creationTimestamp) + 1000);
      const newer = await fleet.submit({ lockName: "disks" }, { name: "newer" });
      await newer.waitsFor("WaitingForLock");
      task.open();

      await newer.ended();
      expect(runsOf(fleet)).toEqual(["holder", "unrelated", "older", "newer"]);
    });

    it("is kept by a deleted run until its pods have ended", async ({ expect }) => {
      const fleet = await fleetOf(1);
      const [stopping, stop] = [latch(), latch()];
      fleet.script((_, { metadata }) => (metadata.labels[RUN_LABEL] === "first" ? latch().opened : undefined));
      fleet.scriptStop(() => {
        stopping.open();
        return stop.opened;
      });
      const first = await fleet.submit({ lockName: "disks" }, { name: "first" });
      await expect.poll(fleet.started).toEqual(["a"]);
      const second = await fleet.submit({ lockName: "disks" }, { name: "second" });
      await first.delete();
      await stopping.opened;
      await second.edit({ startTimeoutSeconds: 601 });
      await second.waitsFor("WaitingForLock");
      stop.open({ exitCode: 143 });

      expect((await second.ended()).phase).toBe("Completed");
      expect(runsOf(fleet)).toEqual(["first", "second"]);
      expect(fleet.peak()).toBe(1);
    });
  });
});

describe("the requests of small runs", () => {
  let proxy;
  const isNodes = ({ path }) => path.endsWith("/nodes");
  const isNodeList = (request) => isNodes(request) && !request.watch;
  const isFullList = (request) => isNodeList(request) && !/Selector=/.test(request.query.toString());

  beforeAll(async () => {
    proxy = await startFaultProxy(cluster.controllerKubeconfig);
    await cluster.killController();
    await cluster.startController(proxy.kubeconfig);
    return () => proxy.stop();
  });
  beforeEach(() => void proxy.requests.splice(0));

  it("stay few in a queue for one lock, and list no other nodes", async ({ expect }) => {
    const fleet = await cluster.fleetsUnder("Pod")(1);
    const finish = fleet.hold();
    const runs = [await fleet.submit({ lockName: "disks" }, { name: "holder" })];
    await expect.poll(fleet.started).toEqual(["a"]);
    const names = [..."abcdefghijkl"].map((letter) => `waiter-${letter}`);
    for (const [index, name] of names.entries()) {
      const nodeNames = index % 2 ? [fleet.full("a")] : undefined;
      runs.push(await fleet.submit({ lockName: "disks", nodeNames }, { name }));
    }
    for (const run of runs.slice(1)) await run.waitsFor("WaitingForLock");
    const { stdout } = await clusterjob(["status", "waiter-l", "-n", fleet.namespace], cluster.sandbox);
    expect(stdout).toContain("waiter-k is ahead for the lock disks.");
    expect(stdout).toContain("holder holds the lock.");
    finish("a");
    for (const run of runs) expect((await run.ended()).phase).toBe("Completed");

    expect(runsOf(fleet)).toEqual(["holder", ...names]);
    const writesOf = (name) => proxy.requests.filter(({ path }) => path.endsWith(`/${name}/status`)).length;
    expect(Math.max(...names.map(writesOf))).toBeLessThanOrEqual(8);
    expect(proxy.requests.filter(isFullList)).toEqual([]);
  });

  it("list no other nodes although a late watch shows a newer heartbeat than the list", async ({ expect }) => {
    const fleet = await cluster.fleetsUnder("Pod")(2);
    const beat = (count) => fleet.patchNode("a", { metadata: { annotations: { beat: `${count}` } } });
    const asksFor = (node) => (request) => request.query.get("fieldSelector") === `metadata.name=${fleet.full(node)}`;
    const deliver = proxy.holdWatches(isNodes);
    const delivered = latch();
    // The controller begins to wait for its watch only when it has both answers.
    proxy.intercept((request) => (asksFor("b")(request) ? delivered.opened : undefined));
    await beat(1);
    const run = await fleet.submit({ nodeNames: ["a", "b"].map(fleet.full) });
    await expect.poll(() => proxy.requests.find(asksFor("a"))?.status).toBe(200);
    await beat(2);
    deliver();
    delivered.open();

    await run.ended();
    expect(fleet.started()).toEqual(["a", "b"]);
    expect(proxy.requests.filter(isFullList)).toEqual([]);
  });

  it("share a list of all nodes while many lists by label are under way", async ({ expect, onTestFinished }) => {
    const fleets = await Promise.all(Array.from({ length: 10 }, () => cluster.fleetsUnder("Pod")(1)));
    const answer = latch();
    onTestFinished(proxy.intercept((request) => (isNodeList(request) ? answer.opened : undefined)));
    const runs = await Promise.all(fleets.map((fleet) => fleet.submit()));
    // A run gets its finalizer while it waits for its list.
    for (const run of runs) await expect.poll(async () => (await run.find()).metadata.finalizers).toHaveLength(1);
    answer.open();
    for (const run of runs) expect((await run.ended()).groups).toEqual([["a"]]);

    const lists = proxy.requests.filter(isNodeList);
    expect(lists.filter(({ query }) => query.has("labelSelector"))).toHaveLength(4);
    expect(lists.length).toBeLessThanOrEqual(6);
  });

  it("leave out a node that has lost its label while the watch is stuck", async ({ expect, onTestFinished }) => {
    const fleet = await cluster.fleetsUnder("Pod")(2);
    await (await fleet.submit({}, { name: "both" })).ended();
    onTestFinished(proxy.holdWatches(isNodes));
    await fleet.patchNode("b", { metadata: { labels: { fleet: null } } });

    expect((await (await fleet.submit()).ended()).groups).toEqual([["a"]]);
    expect(fleet.started()).toEqual(["a", "a", "b"]);
  });

  it("keep the watch of nodes when it is late to show that many have lost their label", async ({ expect }) => {
    const names = Array.from({ length: MOST_NODE_QUERIES + 1 }, (_, index) => `n${index}`);
    const fleet = await cluster.fleetsUnder("Pod")(Object.fromEntries(["a", ...names].map((name) => [name, {}])));
    await fleet.controllerSeesNodes();
    const deliver = proxy.holdWatches(isNodes);
    await Promise.all(names.map((name) => fleet.patchNode(name, { metadata: { labels: { fleet: null } } })));
    proxy.requests.splice(0);
    const stopIntercepting = proxy.intercept((request) => void (isFullList(request) && deliver()));

    expect((await (await fleet.submit()).ended()).groups).toEqual([["a"]]);
    stopIntercepting();
    expect(proxy.requests.filter((request) => isNodes(request) && request.watch)).toEqual([]);
  });

  it("find that a selector which the API server refuses matches no node", async ({ expect }) => {
    const fleet = await cluster.fleet(0);
    const run = await fleet.submit({ nodeLabelSelector: { matchLabels: { "a/b/c": "-" } } });
    expect((await run.ended()).reason).toBe("NoMatchingNodes");
  });

  /** The controller gets no chance to release the run's node. */
  async function removeByForce(run) {
    const deliver = proxy.holdWatches(({ path }) => path.endsWith("/clusterjobs"));
    await cluster.sandbox.client.patch(ClusterJob, run.ref, { metadata: { finalizers: [] } });
    await run.delete();
    deliver();
  }

  it.for([
    ["cancelled", (run) => run.edit({ cancel: true })],
    ["vanished", removeByForce],
  ])("find a %s holder's pending reboot while the watch is stuck", async ([, end], { expect }) => {
    const fleet = await maintainedFleet(cluster, 2);
    const task = latch();
    fleet.onTask(() => task.opened);
    const on = (node) => ({ lockName: "reboots", nodeNames: [fleet.full(node)] });
    const first = await fleet.maintain({ cordon: true, awaitReboot: {} }, on("a"), { name: "first" });
    await expect.poll(fleet.started).toEqual(["a"]);
    const second = await fleet.submit(on("b"), { name: "second" });
    await second.waitsFor("WaitingForLock");
    const deliver = proxy.holdWatches(isNodes);
    task.open();
    await first.until(({ nodes }) => nodes.a.reason === "Rebooting");
    await end(first);

    const { message } = await second.until(({ message }) => !message?.startsWith("first is ahead"));
    expect(message).toContain(`${fleet.full("a")} has yet to reboot`);
    expect(fleet.started()).toEqual(["a"]);
    deliver();
    await fleet.reboot("a");
    expect((await second.ended()).phase).toBe("Completed");
  });
});
