import { describe, it } from "vitest";
import { LEFT_CORDONED_ANNOTATION } from "../../src/api/names.js";
import { removeRuns } from "../../src/install/uninstall.js";
import { Deployment, Node, Pod } from "../../src/kit/core/builtins.js";
import { EXECUTORS, latch, oneAtATime, useCluster } from "../support/cluster.js";
import {
  AUTOSCALER,
  BALANCERS,
  CLAIMED,
  check,
  EXCLUDED,
  FREE,
  GUARDED,
  KARPENTER,
  LEFT_CORDONED,
  maintainedFleet,
  workloadSpec,
} from "../support/maintained-fleet.js";

const cluster = useCluster();
const fleetOf = (nodes, executor = "Pod") => maintainedFleet(cluster, nodes, executor);

const together = { strategy: { type: "all", maxParallel: 9 } };
const soaking = (soakSeconds) => ({ strategy: { ...oneAtATime, soakSeconds } });
const verify = { command: ["healthy"] };
const noDelay = { excludeFromLoadBalancers: { delaySeconds: 0 } };
const reaches = (run, node, reason) => run.until(({ nodes }) => nodes[node]?.reason === reason);
const nodesIn = (records) => records.map(({ node }) => node);
const network = (status) => ({ conditions: [{ type: "NetworkUnavailable", status }] });

describe.concurrent("maxUnavailable", () => {
  it("counts nodes that others cordoned or that are not Ready, and starts one that is out already", async ({
    expect,
  }) => {
    const fleet = await fleetOf({ a: {}, b: {}, c: { ready: false }, d: {} });
    await fleet.cordon("b");
    await fleet.controllerSeesNodes();
    const run = await fleet.maintain(
      { cordon: true, maxUnavailable: "50%" },
      { ...together, unreadyNodePolicy: "Skip" },
    );
    const held = await run.until(({ states, reason }) => states.b === "Succeeded" && reason === "TooManyUnavailable");
    expect(held.message).toContain(fleet.full("c"));
    expect(fleet.order()).toEqual(["b"]);
    expect(await fleet.marks("a")).toEqual(FREE);
    await fleet.uncordon("b");

    expect((await run.ended()).phase).toBe("Completed");
    expect(fleet.started()).toEqual(["a", "b", "d"]);
    expect(fleet.peak()).toBe(1);
  });

  it.for([{}, { check }])("is shared by two runs that start at once, with %j", async (more, { expect }) => {
    const fleet = await fleetOf(3);
    const out = [];
    fleet.onTask(async () => {
      const nodes = await cluster.sandbox.client.list(Node, { labelSelector: `fleet=${fleet.namespace}` });
      out.push(nodes.filter(({ spec }) => spec.unschedulable).length);
    });
    const maintenance = { cordon: true, maxUnavailable: 1, ...more };
    const runs = await Promise.all(["one", "two"].map((name) => fleet.maintain(maintenance, together, { name })));

    for (const run of runs) expect((await run.ended()).phase).toBe("Completed");
    expect(out).toEqual(Array(6).fill(1));
  });

  it("stays used up until the health checks have passed", async ({ expect }) => {
    const fleet = await fleetOf(2);
    const { namespace } = fleet;
    const labels = { app: "shop" };
    const spec = { ...workloadSpec, nodeSelector: { "kubernetes.io/hostname": fleet.full("a") } };
    let isBroken = false;
    fleet.scriptStart((_, { metadata }) => (isBroken && metadata.labels.app ? { reason: "ErrImagePull" } : undefined));
    fleet.onTask((node) => {
      if (node === "a") isBroken = true;
    });
    await cluster.sandbox.client.create(Deployment, {
      metadata: { name: "shop", namespace },
      spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, spec } },
    });
    const strategy = { type: "batch", batch: { size: 2, order: "alphabetical" } };
    const healthChecks = [{ name: "shop", holdSeconds: 1, workloads: {} }];
    const run = await fleet.maintain({ drain: {}, maxUnavailable: 1 }, { strategy, healthChecks });
    await run.until(
      ({ states, reason, message }) =>
        states.a === "Succeeded" && reason === "WaitingForHealth" && message.includes("is unhealthy"),
    );
    expect(await fleet.marks("b")).toEqual(FREE);
    expect(fleet.order()).toEqual(["a"]);
    isBroken = false;

    expect((await run.ended()).phase).toBe("Completed");
    expect(fleet.order()).toEqual(["a", "b"]);
  });
});

describe.concurrent("pods on the node", () => {
  it.for([{}, { check }])("waitForPods lets the others of a group go first, with %j", async (more, { expect }) => {
    const fleet = await fleetOf(2);
    await fleet.workload("a", "backup");
    const strategy = { type: "batch", batch: { size: 2, order: "alphabetical" }, maxParallel: 1 };
    const waitForPods = { matchLabels: { app: "backup" } };
    const run = await fleet.maintain({ drain: {}, waitForPods, ...more }, { strategy });
    const { nodes } = await run.until(({ states, nodes }) => states.b === "Succeeded" && nodes.a.reason);
    expect(nodes.a).toMatchObject({ state: "Waiting", reason: "WaitingForPods" });
    expect(nodes.a.message).toContain(`${fleet.namespace}/backup`);
    expect([await fleet.marks("a"), await fleet.apps("a")]).toEqual([FREE, ["backup"]]);
    await cluster.sandbox.client.delete(Pod, { name: "backup", namespace: fleet.namespace });

    expect((await run.ended()).phase).toBe("Completed");
    expect(nodesIn(fleet.tasks)).toEqual(["b", "a"]);
  });

  it("a drain evicts only the selected pods, with its grace period, and gives up on one that stays", async ({
    expect,
  }) => {
    const fleet = await fleetOf(1);
    await fleet.workload("a", "stuck", { spec: { terminationGracePeriodSeconds: 3600 } });
    await fleet.workload("a", "bystander", { metadata: { ownerReferences: [] } });
    fleet.scriptStop(() => new Promise(() => {}));
    const podSelector = { matchLabels: { app: "stuck" } };
    const drain = { podSelector, gracePeriodSeconds: 1, skipWaitForDeleteTimeoutSeconds: 1 };

    expect((await (await fleet.maintain({ drain })).ended()).phase).toBe("Completed");
    expect(fleet.tasks).toEqual([{ node: "a", ...CLAIMED, apps: ["bystander", "stuck"] }]);
    const pod = (name) => cluster.sandbox.client.get(Pod, { name, namespace: fleet.namespace });
    expect((await pod("stuck")).metadata.deletionGracePeriodSeconds).toBe(1);
    expect((await pod("bystander")).metadata.deletionTimestamp).toBeUndefined();
  });
});

describe.concurrent("keys for autoscalers and load balancers", () => {
  it.for(EXECUTORS)("last as long as the claim, and mark the task's pod, under %s", async (executor, { expect }) => {
    const fleet = await fleetOf(1, executor);
    const seen = [];
    const look = async (node, pod) => void seen.push([await fleet.guards(node), pod.metadata.annotations[KARPENTER]]);
    fleet.onCheck(look);
    fleet.onTask(look);

    expect((await (await fleet.maintain({ check, drain: {}, ...noDelay })).ended()).phase).toBe("Completed");
    expect(seen).toEqual([
      [GUARDED, "true"],
      [EXCLUDED, "true"],
    ]);
    expect(await fleet.guards("a")).toEqual({});
  });

  it("stay as an administrator or the template had set them", async ({ expect }) => {
    const fleet = await fleetOf({ a: { labels: { [BALANCERS]: "" } } });
    await fleet.patchNode("a", { metadata: { annotations: { [KARPENTER]: "true", [AUTOSCALER]: "false" } } });
    const spec = { ...workloadSpec, nodeSelector: { fleet: fleet.namespace } };
    const jobTemplate = { spec: { template: { metadata: { annotations: { [KARPENTER]: "false" } }, spec } } };
    const run = await fleet.maintain({ cordon: true, ...noDelay }, { jobTemplate });

    expect((await run.ended()).phase).toBe("Completed");
    expect(await fleet.guards("a")).toEqual({ [BALANCERS]: "", [KARPENTER]: "true", [AUTOSCALER]: "false" });
    expect((await run.pods())[0].metadata.annotations[KARPENTER]).toBe("false");
  });

  it.for(["as it was", "reworded"])(
    "stay on a node left cordoned, its reason %s, until a person uncordons it",
    async (reason, { expect }) => {
      const fleet = await fleetOf(1);
      fleet.onTask(() => ({ exitCode: 3 }));
      const run = await fleet.maintain({ cordon: true, ...noDelay });
      await run.ended();
      await run.delete();
      await expect.poll(run.find).toBeUndefined();
      expect(await fleet.guards("a")).toEqual(EXCLUDED);
      const annotations = { [LEFT_CORDONED_ANNOTATION]: "Bad disk, ask Kim." };
      if (reason === "reworded") await fleet.patchNode("a", { metadata: { annotations } });
      await fleet.uncordon("a");

      await expect.poll(() => fleet.guards("a")).toEqual({});
      expect(await fleet.marks("a")).toEqual(FREE);
    },
  );

  it.for([
    ["the run is deleted", ({ run }) => run.delete()],
    ["a person uncordons the node", ({ fleet }) => fleet.uncordon("a")],
  ])("go if %s while load balancers get their time, and nothing is evicted", async ([, interrupt], { expect }) => {
    const fleet = await fleetOf(1);
    await fleet.workload("a", "web");
    const run = await fleet.maintain({ drain: {}, excludeFromLoadBalancers: { delaySeconds: 3600 } });
    await reaches(run, "a", "LeavingLoadBalancers");
    expect(await fleet.guards("a")).toEqual(EXCLUDED);
    await interrupt({ fleet, run });

    await expect.poll(() => fleet.guards("a")).toEqual({});
    expect([await fleet.marks("a"), await fleet.apps("a"), fleet.order()]).toEqual([FREE, ["web"], []]);
  });
});

describe.concurrent("nodeMayReregister", () => {
  /** Resolves once the task on node a has deleted its Node. */
  async function deletedInReboot({ executor, awaitReboot, maintenance, spec, nodes = 1 } = {}) {
    const fleet = await fleetOf(nodes, executor);
    const { bootID } = (await fleet.node("a")).status.nodeInfo;
    const removal = latch();
    fleet.onTask((node) => (node === "a" ? fleet.remove(node).then(removal.open) : fleet.rebootSoon(node)));
    const run = await fleet.maintain(
      { cordon: true, awaitReboot: { nodeMayReregister: true, ...awaitReboot }, ...maintenance },
      spec,
    );
    await removal.opened;
    return { fleet, run, bootID };
  }

  it.for(EXECUTORS)("verifies and soaks the Node that comes back, under %s", async (executor, { expect }) => {
    const spec = { verify, ...soaking(1) };
    const { fleet, run } = await deletedInReboot({ executor, maintenance: noDelay, spec, nodes: 2 });
    const guards = [];
    fleet.onVerify(async (node) => void guards.push(await fleet.guards(node)));
    await reaches(run, "a", "Rebooting");
    await fleet.add({ a: {} });

    expect(await run.ended()).toMatchObject({ phase: "Completed", states: { a: "Succeeded", b: "Succeeded" } });
    expect(nodesIn(fleet.tasks)).toEqual(["a", "b"]);
    expect(fleet.verifications).toMatchObject(["a", "b"].map((node) => ({ node, ...CLAIMED })));
    expect(guards).toEqual([EXCLUDED, EXCLUDED]);
    expect([await fleet.marks("a"), await fleet.guards("a")]).toEqual([FREE, {}]);
  });

  it("fails a node that never comes back", async ({ expect }) => {
    const { fleet, run } = await deletedInReboot({ awaitReboot: { timeoutSeconds: 1 }, nodes: 2 });

    expect((await run.ended()).nodes).toMatchObject({ a: { reason: "RebootTimeout" }, b: { state: "Waiting" } });
    expect(fleet.order()).toEqual(["a"]);
  });

  it("goes on waiting for a Node that comes back with the same boot ID", async ({ expect }) => {
    const { fleet, run, bootID } = await deletedInReboot();
    await fleet.add({ a: { ready: false } });
    await fleet.patchStatus("a", { nodeInfo: { bootID } });
    await fleet.setReady("a", true);
    await expect.poll(() => fleet.marks("a")).toEqual(CLAIMED);
    await fleet.controllerSeesNodes();
    await run.edit({ cancel: true });

    expect((await run.ended()).nodes.a).toMatchObject({ state: "Failed", reason: "Cancelled" });
    expect(await fleet.marks("a")).toEqual(LEFT_CORDONED);
  });

  it("can be cancelled while the Node is away", async ({ expect }) => {
    const { run } = await deletedInReboot();
    await reaches(run, "a", "Rebooting");
    await run.edit({ cancel: true });

    expect(await run.ended()).toMatchObject({ reason: "Cancelled", nodes: { a: { reason: "Cancelled" } } });
  });
});

describe.concurrent("after the task", () => {
  it.for(EXECUTORS)("verify waits for the reboot and the network, under %s", async (executor, { expect }) => {
    const fleet = await fleetOf(1, executor);
    const rebooted = latch();
    fleet.onTask(async (node) => {
      await fleet.patchStatus(node, network("True"));
      await fleet.reboot(node).then(rebooted.open);
    });
    fleet.onVerify(() => ({ exitCode: fleet.verifications.length === 1 ? 7 : 0 }));
    const run = await fleet.maintain({ cordon: true, awaitReboot: {} }, { verify });
    await rebooted.opened;
    await fleet.controllerSeesNodes();
    await run.edit({ startTimeoutSeconds: 999 });
    await reaches(run, "a", "Rebooting");
    expect(fleet.verifications).toEqual([]);
    await fleet.patchStatus("a", network("False"));

    expect((await run.ended()).phase).toBe("Completed");
    expect(fleet.tasks).toHaveLength(1);
    expect(fleet.verifications).toMatchObject([CLAIMED, CLAIMED]);
    expect(await fleet.marks("a")).toEqual(FREE);
  });

  it("a failing verify leaves its node cordoned, and starts no other", async ({ expect }) => {
    const fleet = await fleetOf(2);
    fleet.onVerify(() => ({ exitCode: 7 }));
    const run = await fleet.maintain({ cordon: true }, { verify: { ...verify, timeoutSeconds: 2 } });

    expect((await run.ended()).nodes).toMatchObject({ a: { reason: "VerifyFailed" }, b: { state: "Waiting" } });
    expect(nodesIn(fleet.tasks)).toEqual(["a"]);
    expect([await fleet.marks("a"), await fleet.marks("b")]).toEqual([LEFT_CORDONED, FREE]);
    expect(await fleet.guards("a")).toEqual(GUARDED);
  });

  it("a node with NetworkUnavailable fails its soak", async ({ expect }) => {
    const fleet = await fleetOf(2);
    fleet.onTask(async (node) => void (await fleet.patchStatus(node, network("True"))));
    const { nodes } = await (await fleet.maintain({ cordon: true }, soaking(1))).ended();

    expect(nodes.a).toMatchObject({ reason: "UnhealthyAfterRun", message: expect.stringContaining("Network") });
    expect(fleet.order()).toEqual(["a"]);
  });
});

// It ends the controller and every run, so it comes last.
it("uninstall removes our keys, also from nodes that stay cordoned, and no others", async ({ expect }) => {
  const [failed, running] = await Promise.all([fleetOf(1), fleetOf(1)]);
  await failed.patchNode("a", { metadata: { annotations: { [KARPENTER]: "true" } } });
  failed.onTask(() => ({ exitCode: 3 }));
  running.onTask(() => new Promise(() => {}));
  await running.maintain({ cordon: true, ...noDelay });
  await (await failed.maintain({ cordon: true })).ended();
  await expect.poll(running.order).toEqual(["a"]);
  await cluster.killController();
  await removeRuns(cluster.sandbox.client);

  expect([await failed.guards("a"), await running.guards("a")]).toEqual([{ [KARPENTER]: "true" }, {}]);
  expect([await failed.marks("a"), await running.marks("a")]).toEqual([LEFT_CORDONED, LEFT_CORDONED]);
});
