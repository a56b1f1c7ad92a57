import { describe, it } from "vitest";
import { RUN_LABEL } from "../../src/api/names.js";
import { Informer } from "../../src/kit/cache/informer.js";
import { defineSource } from "../../src/kit/cache/source.js";
import { Event, Job, Pod } from "../../src/kit/core/builtins.js";
import { EXECUTORS, oneAtATime, useCluster } from "../support/cluster.js";

const cluster = useCluster();

const zoned = { a: { labels: { zone: "y" } }, b: { labels: { zone: "x" } }, c: { labels: { zone: "y" } }, d: {} };

const STRATEGIES = [
  { strategy: { type: "all" }, names: ["run-all"], groups: [["a", "b", "c", "d"]] },
  {
    strategy: { type: "batch", batch: { size: 3, order: "alphabetical" } },
    names: ["run-0", "run-1"],
    groups: [["a", "b", "c"], ["d"]],
  },
  {
    strategy: { type: "perNodeGroup", perNodeGroup: { groupLabel: "zone" } },
    names: ["run-x", "run-y", "run-null-group"],
    groups: [["b"], ["a", "c"], ["d"]],
  },
];

describe.concurrent.each(EXECUTORS)("under the %s executor", (executor) => {
  const fleetOf = cluster.fleetsUnder(executor);

  describe.each(STRATEGIES)("the strategy $strategy.type", ({ strategy, names, groups }) => {
    it("runs every node once, a group at a time, and completes", async ({ expect }) => {
      const fleet = await fleetOf(zoned);
      const status = await (await fleet.submit({ strategy })).ended();

      expect(status).toMatchObject({ phase: "Completed", reason: "AllNodesSucceeded", groups, nodesDone: "4/4" });
      expect(status).toMatchObject({ completedGroups: groups.length, failedGroups: 0, waitGroups: 0 });
      expect(status.nodeGroups.map(({ name }) => name)).toEqual(names);
      expect(fleet.started()).toEqual(["a", "b", "c", "d"]);
      const groupOf = ({ node }) => groups.findIndex((group) => group.includes(node));
      for (const later of fleet.executions()) {
        for (const earlier of fleet.executions().filter((other) => groupOf(other) < groupOf(later))) {
          expect(later.startedAt).toBeGreaterThanOrEqual(earlier.endedAt);
        }
      }
    });

    it("with keepgoing, runs every node after a failure, and names the node that failed", async ({ expect }) => {
      const fleet = await fleetOf(zoned);
      fleet.script((node) => (node === "b" ? { exitCode: 3, message: "disk full\n" } : undefined));
      const status = await (await fleet.submit({ strategy })).ended();

      expect(fleet.started()).toEqual(["a", "b", "c", "d"]);
      expect(status).toMatchObject({ phase: "Failed", reason: "NodesFailed", failedGroups: 1, waitGroups: 0 });
      expect(status.message).toContain(fleet.full("b"));
      expect(status.nodes.b).toEqual({ state: "Failed", reason: "TaskFailed", exitCode: 3, message: "disk full" });
    });

    it("with exit, finishes the group that failed and begins no other", async ({ expect }) => {
      const fleet = await fleetOf(zoned);
      fleet.script((node) => ({ exitCode: node === "b" ? 1 : 0 }));
      const status = await (await fleet.submit({ strategy, failureStrategy: "exit" })).ended();

      expect(fleet.started()).toEqual(groups[0]);
      expect(status).toMatchObject({ phase: "Failed", reason: "FailureLimitReached", currentIndex: 0 });
      expect(status).toMatchObject({ completedGroups: 0, failedGroups: 1, waitGroups: groups.length - 1 });
      expect(status.nodeCounts).toMatchObject({ failed: 1, waiting: 4 - groups[0].length });
    });
  });

  describe("a run", () => {
    it("skips a node whose taint the template does not tolerate, and runs on a cordoned one", async ({ expect }) => {
      const taints = [{ key: "dedicated", value: "db", effect: "NoSchedule" }];
      const cordon = [{ key: "node.kubernetes.io/unschedulable", effect: "NoSchedule" }];
      const fleet = await fleetOf({ a: {}, b: {}, c: { taints }, d: { taints: cordon }, e: {} });
      const status = await (await fleet.submit()).ended();

      expect(fleet.started()).toEqual(["a", "b", "d", "e"]);
      expect(status).toMatchObject({
        phase: "Completed",
        reason: "CompletedWithSkips",
        groups: [["a", "b", "d", "e"]],
      });
      expect(status.nodes.c).toEqual({
        state: "Skipped",
        reason: "UntoleratedTaint",
        message: "dedicated=db:NoSchedule",
      });
    });

    it("pins each pod to its own node when the template's affinity has two terms", async ({ expect }) => {
      const fleet = await fleetOf({ ...zoned, e: { labels: { zone: "z" } } });
      const nodeSelectorTerms = ["x", "y"].map((zone) => ({
        matchExpressions: [{ key: "zone", operator: "In", values: [zone] }],
      }));
      const affinity = { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } } };
      const run = await fleet.submit({}, { pod: { affinity } });

      expect((await run.ended()).nodeCounts.total).toBe(3);
      expect(fleet.started()).toEqual(["a", "b", "c"]);
      for (const { spec } of await run.pods()) {
        expect(spec.containers[0].env).toEqual([{ name: "NODE_NAME", value: spec.nodeName }]);
        expect(spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms).toEqual([
          { matchFields: [{ key: "metadata.name", operator: "In", values: [spec.nodeName] }] },
        ]);
      }
    });

    it("keeps exit codes and messages after the pods are deleted", async ({ expect }) => {
      const fleet = await fleetOf(2);
      fleet.script((node) => ({ exitCode: node === "a" ? 0 : 7, message: `report of ${node}` }));
      const run = await fleet.submit();
      await run.ended();
      for (const { metadata } of await run.jobs()) await cluster.sandbox.client.delete(Job, metadata);
      for (const { metadata } of await run.pods()) await cluster.sandbox.client.delete(Pod, metadata);
      await expect.poll(run.children).toEqual([]);

      expect((await run.ended()).nodes).toEqual({
        a: { state: "Succeeded", exitCode: 0, message: "report of a" },
        b: { state: "Failed", reason: "TaskFailed", exitCode: 7, message: "report of b" },
      });
      expect(fleet.started()).toEqual(["a", "b"]);
    });

    it("fails when no node matches", async ({ expect }) => {
      const status = await (await (await fleetOf(0)).submit()).ended();
      expect(status).toMatchObject({ phase: "Failed", reason: "NoMatchingNodes", currentIndex: 0, waitGroups: 0 });
    });

    it("keeps the template's labels and annotations, and copes with the longest names", async ({ expect }) => {
      const fleet = await fleetOf({ [`${"n".repeat(50)}.${"o".repeat(8)}`]: {} });
      const metadata = (level) => ({ labels: { level }, annotations: { level } });
      const spec = { nodeSelector: { fleet: fleet.namespace }, containers: [{ name: "task", image: "busybox:1.36" }] };
      const jobTemplate = { metadata: metadata("job"), spec: { template: { metadata: metadata("pod"), spec } } };
      const run = await fleet.submit({ jobTemplate }, { name: `${"r".repeat(23)}.${"s".repeat(229)}` });

      expect((await run.ended()).phase).toBe("Completed");
      const ours = { namespace: fleet.namespace, labelSelector: RUN_LABEL };
      const jobs = executor === "Job" ? [{ metadata: metadata("job") }] : [];
      expect(await cluster.sandbox.client.list(Job, ours)).toMatchObject(jobs);
      expect(await cluster.sandbox.client.list(Pod, ours)).toMatchObject([{ metadata: metadata("pod") }]);
    });

    it("ends its tasks when it is deleted, and leaves nothing", async ({ expect }) => {
      const fleet = await fleetOf(2);
      fleet.hold();
      const run = await fleet.submit();
      await expect.poll(fleet.started).toEqual(["a", "b"]);
      await run.delete();

      await expect.poll(run.find).toBeUndefined();
      expect(fleet.executions()).toMatchObject([{ exitCode: 143 }, { exitCode: 143 }]);
      await expect.poll(run.children).toEqual([]);
    });

    it("records Events for its groups, its failures and its end", async ({ expect }) => {
      const fleet = await fleetOf(1);
      fleet.script(() => ({ exitCode: 1 }));
      await (await fleet.submit()).ended();
      const selection = { namespace: fleet.namespace, fieldSelector: "involvedObject.kind=ClusterJob" };
      await expect
        .poll(async () => (await cluster.sandbox.client.list(Event, selection)).map(({ reason }) => reason).sort())
        .toEqual(["Failed", "GroupEnded", "GroupStarted", "NodeFailed"]);
    });
  });

  describe("selection", () => {
    it("takes the nodes that match both the selector and the names, and skips a name that no node has", async ({
      expect,
    }) => {
      const fleet = await fleetOf(zoned);
      const nodeLabelSelector = { matchExpressions: [{ key: "zone", operator: "In", values: ["y"] }] };
      const run = await fleet.submit({ nodeLabelSelector, nodeNames: ["a", "b", "typo"].map(fleet.full) });
      const status = await run.ended();

      expect(fleet.started()).toEqual(["a"]);
      expect(status.states).toEqual({ a: "Succeeded", typo: "Skipped" });
      expect(status).toMatchObject({ reason: "CompletedWithSkips", nodes: { typo: { reason: "NodeNotFound" } } });
    });

    it("runs firstValues first, and leaves out unlabelled nodes with ignoreNull", async ({ expect }) => {
      const fleet = await fleetOf({ ...zoned, e: { labels: { zone: "z" } } });
      const perNodeGroup = { groupLabel: "zone", firstValues: ["z", "unused"], ignoreNull: true };
      const status = await (await fleet.submit({ strategy: { type: "perNodeGroup", perNodeGroup } })).ended();

      expect(status).toMatchObject({ groups: [["e"], ["b"], ["a", "c"]], nodeCounts: { total: 4 } });
      expect(fleet.order().slice(0, 2)).toEqual(["e", "b"]);
      expect(fleet.started()).toEqual(["a", "b", "c", "e"]);
    });

    it("checks each node again at its turn, goes on past those it skips, and takes no newcomer", async ({ expect }) => {
      const fleet = await fleetOf(5);
      const finish = fleet.hold();
      const run = await fleet.submit({ strategy: oneAtATime, failureStrategy: "exit" });
      await expect.poll(fleet.started).toEqual(["a"]);
      await fleet.remove("b");
      await fleet.patchNode("c", { metadata: { labels: { fleet: "other" } } });
      await fleet.patchNode("d", { spec: { taints: [{ key: "repair", effect: "NoSchedule" }] } });
      await fleet.add({ late: {} });
      await fleet.controllerSeesNodes();
      for (const node of "ae") finish(node);
      const status = await run.ended();

      expect(fleet.order()).toEqual(["a", "e"]);
      expect(status).toMatchObject({
        phase: "Completed",
        reason: "CompletedWithSkips",
        nodeCounts: { total: 5, skipped: 3 },
      });
      expect([..."bcd"].map((node) => status.nodes[node].reason)).toEqual([
        "NodeDeleted",
        "NoLongerSelected",
        "UntoleratedTaint",
      ]);
    });

    it("refuses a plan that could outgrow the object, and can still be deleted", async ({ expect }) => {
      const fleet = await fleetOf(1);
      const absent = Array.from({ length: 3000 }, (_, index) => `${index}`.padEnd(250, "n"));
      const run = await fleet.submit({ nodeNames: [fleet.full("a"), ...absent] });

      expect(await run.ended()).toMatchObject({ phase: "Failed", reason: "PlanTooLarge" });
      expect(await run.children()).toEqual([]);
      await run.delete();
      await expect.poll(run.find).toBeUndefined();
      expect(fleet.started()).toEqual([]);
    });
  });

  describe("limits", () => {
    it("slides maxParallel through a group, and takes a raised limit at once", async ({ expect }) => {
      const fleet = await fleetOf(6);
      const finish = fleet.hold();
      const run = await fleet.submit({ strategy: { type: "all", maxParallel: 2 } });
      await expect.poll(fleet.started).toEqual(["a", "b"]);
      finish("b");
      await expect.poll(fleet.started).toEqual(["a", "b", "c"]);
      await run.until(({ nodeCounts }) => nodeCounts.running === 2 && nodeCounts.waiting === 3);
      expect(fleet.peak()).toBe(2);
      await run.edit({ strategy: { maxParallel: 3 } });
      await expect.poll(fleet.started).toEqual(["a", "b", "c", "d"]);
      for (const node of "acdef") finish(node);

      expect((await run.ended()).phase).toBe("Completed");
      expect(fleet.started()).toEqual([..."abcdef"]);
      expect(fleet.peak()).toBe(3);
    });

    it("rounds percentages up, of the plan for a batch and of the group for maxParallel", async ({ expect }) => {
      const fleet = await fleetOf(7);
      const finish = fleet.hold();
      const batch = { size: "50%", order: "alphabetical" };
      const run = await fleet.submit({ strategy: { type: "batch", batch, maxParallel: "30%" } });
      await expect.poll(fleet.started).toEqual(["a", "b"]);
      await run.until(({ nodeCounts }) => nodeCounts.running === 2);
      for (const node of "abcdefg") finish(node);

      expect((await run.ended()).groups).toEqual([[..."abcd"], [..."efg"]]);
      expect(fleet.peak()).toBe(2);
    });

    it.for([
      { maxFailures: 2, reason: "NodesFailed", started: [..."abcd"] },
      { maxFailures: "49%", reason: "FailureLimitReached", started: [..."abc"] },
    ])(
      "ends with $reason after two failures in four with maxFailures $maxFailures",
      async ({ maxFailures, reason, started }, { expect }) => {
        const fleet = await fleetOf(4);
        fleet.script((node) => ({ exitCode: "ac".includes(node) ? 1 : 0 }));
        const run = await fleet.submit({
          strategy: { type: "all", maxParallel: 1 },
          failureStrategy: "exit",
          maxFailures,
        });

        expect(await run.ended()).toMatchObject({ phase: "Failed", reason });
        expect(fleet.order()).toEqual(started);
      },
    );

    it("lets running nodes finish after a stop, which a raised maxFailures does not lift", async ({ expect }) => {
      const fleet = await fleetOf(3);
      const finish = fleet.hold();
      const run = await fleet.submit({ strategy: { type: "all", maxParallel: 2 }, failureStrategy: "exit" });
      await expect.poll(fleet.started).toEqual(["a", "b"]);
      finish("a", { exitCode: 1 });
      await run.until(({ states }) => states.a === "Failed");
      await run.edit({ maxFailures: 3 });
      expect((await run.until(() => true)).phase).toBe("Running");
      finish("b");

      expect(await run.ended()).toMatchObject({
        reason: "FailureLimitReached",
        states: { b: "Succeeded", c: "Waiting" },
      });
      expect(fleet.started()).toEqual(["a", "b"]);
    });

    it("takes its canary from the Ready nodes, and runs it first", async ({ expect }) => {
      const fleet = await fleetOf({ a: { ready: false }, b: {}, c: {} });
      const run = await fleet.submit({ strategy: { type: "all", canaryNodes: 1 }, unreadyNodePolicy: "Skip" });
      const status = await run.ended();

      expect(status).toMatchObject({ phase: "Completed", groups: [["b"], ["a", "c"]] });
      expect(status.nodeGroups[0].name).toBe("run-canary");
      expect(fleet.order()).toEqual(["b", "c"]);
    });

    it("stops when the canary fails, even with keepgoing, and again on a retry", async ({ expect }) => {
      const fleet = await fleetOf(3);
      fleet.script(() => ({ exitCode: 1 }));
      const run = await fleet.submit({ strategy: { type: "all", canaryNodes: 1 } });
      expect(await run.ended()).toMatchObject({ phase: "Failed", reason: "CanaryFailed", waitGroups: 1 });
      await run.edit({ attempt: 2 });

      expect(await run.ended()).toMatchObject({ reason: "CanaryFailed", attempt: 2 });
      expect(fleet.started()).toEqual(["a", "a"]);
    });

    it("stops when no canary succeeds", async ({ expect }) => {
      const fleet = await fleetOf(2);
      const run = await fleet.submit({ strategy: { type: "all", canaryNodes: 1, approval: "EveryGroup" } });
      await run.waitsFor("AwaitingApproval");
      await fleet.remove("a");
      await fleet.controllerSeesNodes();
      await run.edit({ approvedGroupCount: 2 });

      expect(await run.ended()).toMatchObject({ reason: "CanaryFailed", states: { a: "Skipped", b: "Waiting" } });
      expect(fleet.started()).toEqual([]);
    });
  });
});

it.concurrent.for([
  ["clears a pod's managedFields along with its finalizer", {}, false],
  ["keeps them if a soak may need the time of the pod's end", { soakSeconds: 1 }, true],
])("%s", async ([, strategy, areKept], { expect }) => {
  const fleet = await cluster.fleetsUnder("Pod")(1);
  await (await fleet.submit({ strategy: { type: "all", ...strategy } })).ended();
  const metadata = async () => (await cluster.sandbox.client.list(Pod, { namespace: fleet.namespace }))[0].metadata;
  await expect.poll(async () => (await metadata()).finalizers).toBeUndefined();
  expect((await metadata()).managedFields !== undefined).toBe(areKept);
});

it("keeps at most 20 Jobs waiting for their first pod", async ({ expect, onTestFinished }) => {
  const fleet = await cluster.fleet(Object.fromEntries(Array.from({ length: 70 }, (_, index) => [`n${index}`, {}])));
  const watching = new AbortController();
  onTestFinished(() => watching.abort());
  // One etcd numbers both kinds, so resource versions put all creations in order.
  const creations = [];
  for (const [kind, change] of [
    [Job, 1],
    [Pod, -1],
  ]) {
    const informer = new Informer(cluster.sandbox.client, defineSource(kind, { labelSelector: `${RUN_LABEL}=wide` }));
    informer.onChange(
      (next, previous) => previous || creations.push({ at: Number(next.metadata.resourceVersion), change }),
    );
    await informer.start(watching.signal);
  }
  fleet.hold();
  await fleet.submit({ executor: "Job" }, { name: "wide" });
  await expect.poll(() => [fleet.started().length, creations.length]).toEqual([70, 140]);

  let waiting = 0;
  for (const { change } of creations.sort((a, b) => a.at - b.at)) {
    waiting += change;
    expect(waiting).toBeLessThanOrEqual(20);
  }
});
