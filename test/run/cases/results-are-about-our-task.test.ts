// Clusters rewrite pods. A result says what the template's own containers did, on the node that it names.

import { beforeAll, describe, it } from "vitest";
import { Job, Pod } from "../../../src/kit/core/builtins.js";
import { isNotFound } from "../../../src/kit/core/errors.js";
import { startWebhook } from "../../support/admission-webhook.js";
import { EXECUTORS, latch, oneAtATime, startController, useCluster } from "../../support/cluster.js";
import { check, FREE, maintainedFleet } from "../../support/maintained-fleet.js";

const cluster = useCluster({ controller: false });
beforeAll(async () => {
  const flags = ["--no-leader-elect", "--metrics-bind-address", "127.0.0.1:0"];
  cluster.controller = await startController(cluster.controllerKubeconfig, flags);
});

const forever = () => new Promise(() => {});
const container = (name) => ({ name, image: "busybox:1.36" });
const exitCodes = (fleet) => fleet.executions().map(({ exitCode }) => exitCode);
const livePods = async (run) =>
  (await run.pods()).flatMap(({ metadata, status }) =>
    ["Succeeded", "Failed"].includes(status.phase) ? [] : metadata.name,
  );

/** Has admission apply the JSON patch that `patchFor` gives to each new object in the fleet's namespace. */
function rewrite({ namespace }, resource, patchFor) {
  const options = { resources: [resource], namespace, mutating: true };
  return startWebhook(cluster.sandbox.client, options, (object) => ({ patch: patchFor(object) }));
}

/** Adds a container to every pod, ahead of the template's own as meshes do. */
function inject(fleet, list, name, script) {
  fleet.scriptContainer(name, script);
  return rewrite(fleet, "pods", ({ spec }) => [
    { op: "add", path: `/spec/${list}`, value: [container(name), ...(spec[list] ?? [])] },
  ]);
}

// The histogram has no label for the run, so nothing else may end while these tests do.
it.for(EXECUTORS)("the duration metric counts nodes by their results under %s", async (executor, { expect }) => {
  const line = cluster.controller.output.stderr.split("\n").find((each) => each.includes('"/metrics"'));
  async function counts() {
    const text = await (await fetch(`http://127.0.0.1:${JSON.parse(line).address.port}/metrics`)).text();
    const countOf = (state) => text.match(`clusterjob_node_duration_seconds_count{state="${state}"} (\\d+)`)?.[1];
    return { succeeded: Number(countOf("Succeeded") ?? 0), failed: Number(countOf("Failed") ?? 0) };
  }
  const before = await counts();
  const fleet = await maintainedFleet(cluster, 3, executor);
  fleet.onCheck((node) => ({ exitCode: node === "a" ? 1 : 0 }));
  fleet.onTask((node) => (node === "b" ? fleet.reboot(node) : { exitCode: 3 }));
  const run = await fleet.maintain({ check, awaitReboot: {} });

  expect((await run.ended()).nodes).toMatchObject({
    a: { state: "Succeeded", reason: "NotNeeded" },
    b: { state: "Succeeded" },
    c: { state: "Failed" },
  });
  await expect.poll(counts).toEqual({ succeeded: before.succeeded + 2, failed: before.failed + 1 });
});

describe.concurrent.each(EXECUTORS)("under the %s executor", (executor) => {
  const fleetOf = cluster.fleetsUnder(executor);

  describe("a policy that moves pods to another pool", () => {
    const NODES = { a: {}, b: {}, general: { labels: { pool: "general" } } };
    const onAAndB = (fleet) => ({ nodeNames: [fleet.full("a"), fleet.full("b")] });
    const misplaced = (expect, fleet) => ({
      state: "Failed",
      reason: "Misplaced",
      message: expect.stringContaining(fleet.full("general")),
    });

    function affinityPatch({ namespace }) {
      const matchExpressions = [
        { key: "pool", operator: "In", values: ["general"] },
        { key: "fleet", operator: "In", values: [namespace] },
      ];
      const required = { nodeSelectorTerms: [{ matchExpressions }] };
      const value = { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: required } };
      return { op: "add", path: "/spec/affinity", value };
    }

    function replaceAffinity(fleet) {
      // A kubelet checks the affinity of a pod that was bound without the scheduler.
      const rejection = { reason: "NodeAffinity", message: "Predicate NodeAffinity failed", rejects: true };
      fleet.scriptStart((node) => (node === "general" ? undefined : rejection));
      return rewrite(fleet, "pods", () => [affinityPatch(fleet)]);
    }

    const replaceEveryPin = (fleet) =>
      rewrite(fleet, "pods", () => [
        affinityPatch(fleet),
        { op: "add", path: "/spec/nodeSelector", value: { pool: "general" } },
        { op: "add", path: "/spec/nodeName", value: "" },
      ]);

    it("by their affinity fails the nodes, and the task runs nowhere", async ({ expect }) => {
      const fleet = await fleetOf(NODES);
      await replaceAffinity(fleet);
      const run = await fleet.submit(onAAndB(fleet));

      const nodes = { a: misplaced(expect, fleet), b: misplaced(expect, fleet) };
      expect(await run.ended()).toMatchObject({ phase: "Failed", reason: "Misplaced", nodes });
      await expect.poll(() => livePods(run)).toEqual([]);
      expect(fleet.started()).toEqual([]);
    });

    it("by every pin fails the nodes, and ends the tasks that run elsewhere", async ({ expect }) => {
      const fleet = await fleetOf(NODES);
      fleet.hold();
      await replaceEveryPin(fleet);
      const run = await fleet.submit(onAAndB(fleet), { job: { backoffLimit: 3 } });

      const nodes = { a: misplaced(expect, fleet), b: misplaced(expect, fleet) };
      expect(await run.ended()).toMatchObject({ phase: "Failed", reason: "Misplaced", nodes });
      await expect.poll(() => livePods(run)).toEqual([]);
      expect(fleet.running()).toEqual([]);
      expect(fleet.started().length).toBeLessThanOrEqual(2);
    });

    it.for([
      { pins: "their affinity", policy: replaceAffinity },
      { pins: "every pin", policy: replaceEveryPin },
    ])("by $pins stops a run that would go on after a failure", async ({ policy }, { expect }) => {
      const fleet = await fleetOf(NODES);
      await policy(fleet);
      const run = await fleet.submit({ ...onAAndB(fleet), strategy: oneAtATime, failureStrategy: "keepgoing" });

      const nodes = { a: misplaced(expect, fleet), b: { state: "Waiting" } };
      expect(await run.ended()).toMatchObject({ phase: "Failed", reason: "Misplaced", nodes });
      expect(fleet.started().length).toBeLessThanOrEqual(1);
    });

    it("does not let another node answer a check", async ({ expect }) => {
      const fleet = await maintainedFleet(cluster, NODES, executor);
      fleet.onCheck(() => ({ exitCode: 1 }));
      await replaceEveryPin(fleet);
      const run = await fleet.maintain({ check, cordon: true }, onAAndB(fleet));

      const nodes = { a: misplaced(expect, fleet), b: { state: "Waiting" } };
      expect(await run.ended()).toMatchObject({ phase: "Failed", reason: "Misplaced", nodes });
      await expect.poll(() => fleet.marks("a")).toEqual(FREE);
      expect(fleet.tasks).toEqual([]);
    });
  });

  describe("beside an injected container that never ends", () => {
    const injectProxy = (fleet) => inject(fleet, "containers", "mesh-proxy", forever);

    it("a task gets its own result, and its pod is ended", async ({ expect }) => {
      const fleet = await fleetOf(2);
      fleet.script((node) => (node === "a" ? { exitCode: 0, message: "done" } : { exitCode: 3, message: "no disk" }));
      await injectProxy(fleet);
      const run = await fleet.submit();

      expect((await run.ended()).nodes).toEqual({
        a: { state: "Succeeded", exitCode: 0, message: "done" },
        b: { state: "Failed", reason: "TaskFailed", exitCode: 3, message: "no disk" },
      });
      await expect.poll(() => livePods(run)).toEqual([]);
      expect(fleet.started()).toEqual(["a", "b"]);
    });

    it("a task that fails gets its next try, and one that succeeds gets no other", async ({ expect }) => {
      const fleet = await fleetOf(2);
      const outcomes = { a: [0], b: [3, 0] };
      fleet.script((node) => ({ exitCode: outcomes[node].shift() }));
      await injectProxy(fleet);
      const run = await fleet.submit({}, { job: { backoffLimit: 2 } });

      expect((await run.ended()).states).toEqual({ a: "Succeeded", b: "Succeeded" });
      await expect.poll(() => livePods(run)).toEqual([]);
      expect(fleet.started()).toEqual(["a", "b", "b"]);
    });

    it("a check gives its own answer", async ({ expect }) => {
      const fleet = await maintainedFleet(cluster, 3, executor);
      fleet.onCheck((node) => ({ exitCode: "abc".indexOf(node) }));
      await injectProxy(fleet);
      const run = await fleet.maintain({ check, drain: {} });

      expect((await run.ended()).nodes).toMatchObject({
        a: { state: "Succeeded", exitCode: 0 },
        b: { state: "Succeeded", reason: "NotNeeded" },
        c: { state: "Failed", reason: "CheckFailed", exitCode: 2 },
      });
      expect(fleet.order()).toEqual(["a", "a", "b", "c"]);
      await expect.poll(() => livePods(run)).toEqual([]);
      for (const node of "abc") await expect.poll(() => fleet.marks(node)).toEqual(FREE);
    });
  });

  it("an injected container that fails does not fail the task, or run it again", async ({ expect }) => {
    const fleet = await fleetOf(1);
    await inject(fleet, "containers", "log-shipper", () => ({ exitCode: 7 }));
    const run = await fleet.submit({}, { job: { backoffLimit: 1 } });

    expect((await run.ended()).nodes.a).toEqual({ state: "Succeeded", exitCode: 0 });
    // A Job that is left active would start another pod after its back-off.
    await expect.poll(async () => (await run.jobs()).filter(isActive)).toEqual([]);
    expect(fleet.started()).toEqual(["a"]);
  });

  it("an injected init container that exits 1 fails a check, and is named", async ({ expect }) => {
    const fleet = await maintainedFleet(cluster, 1, executor);
    await inject(fleet, "initContainers", "mesh-init", () => ({ exitCode: 1 }));
    const run = await fleet.maintain({ check, cordon: true });

    const a = { state: "Failed", reason: "CheckFailed", message: expect.stringContaining("mesh-init") };
    expect(await run.ended()).toMatchObject({ phase: "Failed", nodes: { a } });
    expect(fleet.started()).toEqual([]);
  });

  it("an injected init container that never ends is named at the start timeout", async ({ expect }) => {
    const fleet = await fleetOf(1);
    await inject(fleet, "initContainers", "vault-agent", forever);
    const run = await fleet.submit();
    await expect.poll(async () => (await run.pods())[0]?.status.initContainerStatuses?.[0].started).toBe(true);
    await run.edit({ startTimeoutSeconds: 2 });

    const { a } = (await run.ended()).nodes;
    expect(a).toMatchObject({ reason: "StartTimeout", message: expect.stringContaining("vault-agent") });
    await expect.poll(() => livePods(run)).toEqual([]);
    expect(fleet.started()).toEqual([]);
  });

  it("a pod from which admission removes the task's container fails its node", async ({ expect }) => {
    const fleet = await fleetOf(1);
    await rewrite(fleet, "pods", () => [{ op: "add", path: "/spec/containers", value: [container("placeholder")] }]);

    expect(await (await fleet.submit()).ended()).toMatchObject({ phase: "Failed", states: { a: "Failed" } });
  });

  it("the template's own second container is waited for, and named", async ({ expect }) => {
    const fleet = await fleetOf(1);
    const pause = latch();
    fleet.scriptContainer("pause", () => pause.opened);
    const run = await fleet.submit({}, { pod: { containers: [container("task"), container("pause")] } });
    const { nodes } = await run.until(({ nodes }) => nodes.a?.reason === "WaitingForContainer");
    expect(nodes.a).toMatchObject({ state: "Running", message: expect.stringContaining("pause") });
    pause.open({ exitCode: 0 });

    expect((await run.ended()).phase).toBe("Completed");
    expect(exitCodes(fleet)).toEqual([0]);
  });

  it("a task that needs a device waits for the scheduler to find one", async ({ expect }) => {
    const fleet = await fleetOf(1);
    const containers = [{ ...container("task"), resources: { limits: { "nvidia.com/gpu": "1" } } }];
    const run = await fleet.submit({}, { pod: { containers } });

    const { nodes } = await run.until(({ nodes, completionTime }) => nodes.a?.reason || completionTime);
    expect(nodes.a).toMatchObject({ reason: "Unschedulable", message: expect.stringContaining("nvidia.com/gpu") });
    expect(fleet.started()).toEqual([]);
  });

  describe("a retry leaves a failed node Failed", () => {
    const taint = (fleet) => fleet.patchNode("b", { spec: { taints: [{ key: "broken", effect: "NoSchedule" }] } });

    it.for([
      { since: "has been tainted", change: taint },
      {
        since: "is no longer selected",
        change: (fleet) => fleet.patchNode("b", { metadata: { labels: { fleet: null } } }),
      },
      { since: "is not Ready, under unreadyNodePolicy Skip", change: (fleet) => fleet.setReady("b", false) },
    ])("if it $since", async ({ change }, { expect }) => {
      const fleet = await fleetOf(2);
      fleet.script((node) => ({ exitCode: node === "b" ? 3 : 0 }));
      const run = await fleet.submit({ unreadyNodePolicy: "Skip" });
      await run.ended();
      await change(fleet);
      await fleet.controllerSeesNodes();
      await run.edit({ attempt: 2 });

      expect(await run.ended()).toMatchObject({ attempt: 2, phase: "Failed", states: { a: "Succeeded", b: "Failed" } });
      expect(fleet.started()).toEqual(["a", "b"]);
    });

    it("if it is tainted after the retry began, and before its turn", async ({ expect }) => {
      const fleet = await fleetOf(2);
      fleet.script(() => ({ exitCode: 3 }));
      const run = await fleet.submit({ strategy: oneAtATime, failureStrategy: "keepgoing" });
      await run.ended();
      const finish = fleet.hold();
      await run.edit({ attempt: 2 });
      await run.until(({ attempt, states }) => attempt === 2 && states.a === "Running");
      await taint(fleet);
      await fleet.controllerSeesNodes();
      finish("a");

      expect(await run.ended()).toMatchObject({ phase: "Failed", states: { a: "Succeeded", b: "Failed" } });
      expect(fleet.order()).toEqual(["a", "b", "a"]);
    });
  });

  it.for([
    { end: "the task's deadline", job: { activeDeadlineSeconds: 15 }, edit: {}, reason: "DeadlineExceeded" },
    { end: "the run's deadline", edit: { activeDeadlineSeconds: 1 }, reason: "DeadlineExceeded" },
    { end: "a cancel", edit: { cancel: true }, reason: "Cancelled" },
  ])("a pull error is still in the result after $end", async ({ job, edit, reason }, { expect }) => {
    const fleet = await fleetOf(1);
    fleet.scriptStart(() => ({ reason: "ImagePullBackOff", message: "no such tag" }));
    const run = await fleet.submit({}, { job });
    await run.until(({ nodes }) => nodes.a?.reason === "ImagePullBackOff");
    await run.edit(edit);

    const { a } = (await run.ended()).nodes;
    expect(a).toMatchObject({ state: "Failed", reason, message: expect.stringContaining("no such tag") });
  });

  it("a reboot task that the kubelet evicts fails with the eviction's message", async ({ expect }) => {
    const fleet = await maintainedFleet(cluster, 1, executor);
    fleet.onTask(forever);
    const run = await fleet.maintain({ cordon: true, awaitReboot: { timeoutSeconds: 10 } });
    await expect.poll(fleet.started).toEqual(["a"]);
    const [{ metadata, status }] = await run.pods();
    const message = "The node was low on resource: ephemeral-storage.";
    const [task] = status.containerStatuses;
    const now = new Date().toISOString();
    const terminated = { exitCode: 137, reason: "Error", startedAt: task.state.running.startedAt, finishedAt: now };
    const evicted = {
      phase: "Failed",
      reason: "Evicted",
      message,
      conditions: [{ type: "DisruptionTarget", status: "True", reason: "TerminationByKubelet", message }],
      containerStatuses: [{ ...task, ready: false, started: false, state: { terminated } }],
    };
    await cluster.sandbox.client.patch(
      Pod,
      metadata,
      { status: evicted },
      { type: "strategic", subresource: "status" },
    );

    const { a } = (await run.ended()).nodes;
    expect(a).toMatchObject({ state: "Failed", message: expect.stringContaining(message) });
    expect(a.reason).not.toBe("RebootTimeout");
  });
});

describe.concurrent("a Job that someone suspends", () => {
  const fleetOf = cluster.fleetsUnder("Job");
  const setSuspend = ({ metadata }, suspend) => cluster.sandbox.client.patch(Job, metadata, { spec: { suspend } });

  it("at its creation says so, and runs once it is resumed", async ({ expect }) => {
    const fleet = await fleetOf(1);
    await rewrite(fleet, "jobs", () => [{ op: "add", path: "/spec/suspend", value: true }]);
    const run = await fleet.submit();
    const { nodes } = await run.until(({ nodes }) => nodes.a?.reason);
    expect(nodes.a).toMatchObject({ reason: "JobSuspended", message: expect.stringContaining("suspended") });
    await setSuspend((await run.jobs())[0], false);

    expect((await run.ended()).phase).toBe("Completed");
    expect(fleet.started()).toEqual(["a"]);
  });

  it("in mid-task with no try left fails its node, and does not run again when it is resumed", async ({ expect }) => {
    const fleet = await fleetOf(1);
    fleet.hold();
    const run = await fleet.submit();
    await expect.poll(fleet.started).toEqual(["a"]);
    const [job] = await run.jobs();
    await setSuspend(job, true);
    expect((await run.ended()).states).toEqual({ a: "Failed" });

    await expect.poll(() => livePods(run)).toEqual([]);
    await expect.poll(async () => (await run.find()).metadata.finalizers ?? []).toEqual([]);
    await setSuspend(job, false).catch((error) => expect(isNotFound(error)).toBe(true));
    await expect.poll(async () => (await run.jobs()).filter(isActive)).toEqual([]);
    expect(exitCodes(fleet)).toEqual([143]);
  });
});

function isActive({ status }) {
  return !status.conditions?.some(({ type, status }) => ["Complete", "Failed"].includes(type) && status === "True");
}
