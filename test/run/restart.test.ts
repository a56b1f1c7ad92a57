import { describe, expect, it, onTestFinished } from "vitest";
import { ClusterJob } from "../../src/api/cluster-job.js";
import { RESULT_FINALIZER, RUN_FINALIZER, RUN_LABEL } from "../../src/api/names.js";
import { Event, Job, Pod } from "../../src/kit/core/builtins.js";
import { EXECUTORS, latch, oneAtATime, useCluster } from "../support/cluster.js";
import { startFaultProxy } from "../support/fault-proxy.js";

const cluster = useCluster();

async function putControllerBehindProxy() {
  const proxy = await startFaultProxy(cluster.controllerKubeconfig);
  onTestFinished(async () => {
    await cluster.killController();
    await proxy.stop();
    await cluster.startController();
  });
  await cluster.killController();
  await cluster.startController(proxy.kubeconfig);
  return proxy;
}

const hasSucceeded = ({ status }) =>
  status.phase === "Succeeded" || status.conditions?.some(({ type }) => type === "Complete");

describe.each(EXECUTORS)("under the %s executor", (executor) => {
  const fleetOf = cluster.fleetsUnder(executor);

  it("runs each node once although the controller is killed at every node", async () => {
    const fleet = await fleetOf(4);
    let restarted = Promise.resolve();
    fleet.script(async () => {
      await restarted;
      await cluster.killController();
      restarted = cluster.startController();
    });
    const status = await (await fleet.submit({ strategy: oneAtATime })).ended();

    expect(status).toMatchObject({ phase: "Completed", completedGroups: 4 });
    expect(fleet.order()).toEqual(["a", "b", "c", "d"]);
  });

  it("keeps a result that comes, with a TTL of 0, and is swept away while the controller is down", async () => {
    const { client } = cluster.sandbox;
    const fleet = await fleetOf(2);
    const task = latch();
    fleet.script((node) => task.opened.then(() => ({ exitCode: 0, message: `done on ${node}` })));
    const run = await fleet.submit({}, { job: { ttlSecondsAfterFinished: 0 } });
    await expect.poll(fleet.started).toEqual(["a", "b"]);
    await cluster.killController();
    task.open();
    await expect.poll(async () => (await run.children()).every(hasSucceeded)).toBe(true);
    if (executor === "Job") await client.delete(Job, (await run.jobs())[0].metadata);
    for (const { metadata } of await run.pods()) await client.delete(Pod, metadata);
    await cluster.startController();

    expect((await run.ended()).nodes).toEqual({
      a: { state: "Succeeded", exitCode: 0, message: "done on a" },
      b: { state: "Succeeded", exitCode: 0, message: "done on b" },
    });
    if (executor === "Job") await expect.poll(run.jobs).toMatchObject([{ spec: { ttlSecondsAfterFinished: 30 } }]);
    expect(fleet.started()).toEqual(["a", "b"]);
  });

  it("ends the tasks of a run that was deleted without its children while the controller was down", async () => {
    const fleet = await fleetOf(1);
    fleet.hold();
    const run = await fleet.submit({}, { job: { backoffLimit: 3 } });
    await expect.poll(fleet.started).toEqual(["a"]);
    await cluster.killController();
    await cluster.sandbox.client.delete(ClusterJob, run.ref, { propagationPolicy: "Orphan" });
    await expect.poll(async () => (await run.children())[0].metadata.ownerReferences).toBeUndefined();
    await cluster.startController();

    await expect.poll(run.find).toBeUndefined();
    expect(await run.jobs()).toEqual([]);
    expect(fleet.executions()).toMatchObject([{ exitCode: 143 }]);
  });

  it("lets go of the children of a run that was removed by force while the controller was down", async () => {
    const fleet = await fleetOf(1);
    fleet.hold();
    const run = await fleet.submit();
    await expect.poll(fleet.started).toEqual(["a"]);
    await cluster.killController();
    expect((await run.find()).metadata.finalizers).toEqual([RUN_FINALIZER]);
    expect((await run.pods())[0].metadata.finalizers).toContain(RESULT_FINALIZER);
    await cluster.sandbox.client.patch(ClusterJob, run.ref, { metadata: { finalizers: [] } });
    await run.delete();
    await cluster.startController();

    await expect.poll(run.children).toEqual([]);
  });

  it("enforces the run's and the template's deadlines after a restart that no event follows", async () => {
    const fleet = await fleetOf(1);
    fleet.hold();
    const runs = [
      await fleet.submit({ activeDeadlineSeconds: 8 }, { name: "own" }),
      await fleet.submit({}, { name: "template", job: { activeDeadlineSeconds: 8 } }),
    ];
    await expect.poll(fleet.started).toEqual(["a", "a"]);
    await cluster.killController();
    await cluster.startController();

    for (const run of runs)
      expect((await run.ended()).nodes.a).toMatchObject({ state: "Failed", reason: "DeadlineExceeded" });
    await expect.poll(fleet.executions).toMatchObject([{ exitCode: 143 }, { exitCode: 143 }]);
  });

  it("plans for nodes that joined a moment ago, which its watch has yet to show", async () => {
    const proxy = await putControllerBehindProxy();
    proxy.holdWatches(({ path }) => path.endsWith("/nodes"));
    const fleet = await fleetOf(2);

    expect((await (await fleet.submit()).ended()).phase).toBe("Completed");
    expect(fleet.started()).toEqual(["a", "b"]);
  });

  it("keeps to maxParallel while its caches lag behind its own creates", async () => {
    const proxy = await putControllerBehindProxy();
    const fleet = await fleetOf(6);
    const finish = fleet.hold();
    const deliver = proxy.holdWatches(({ path }) => /\/(jobs|pods)$/.test(path));
    const run = await fleet.submit({ strategy: { type: "all", maxParallel: 2 } });
    await expect.poll(run.pods).toHaveLength(2);
    // Each edit forces a pass over caches that hold none of the children.
    for (const startTimeoutSeconds of [601, 602, 603]) {
      await run.edit({ startTimeoutSeconds });
      expect((await run.until(() => true)).nodeCounts).toMatchObject({ running: 2, waiting: 4 });
    }
    expect(await run.pods()).toHaveLength(2);
    deliver();
    await expect.poll(fleet.started).toEqual(["a", "b"]);
    for (const node of "abcdef") finish(node);

    expect((await run.ended()).phase).toBe("Completed");
    expect(fleet.started()).toEqual([..."abcdef"]);
    expect(fleet.peak()).toBe(2);
  });
});

it("runs a node once although its create arrives long after the connection broke", async () => {
  const proxy = await putControllerBehindProxy();
  const fleet = await cluster.fleetsUnder("Pod")(1);
  const isCreate = ({ method, path }) => method === "POST" && path.endsWith(`/${fleet.namespace}/pods`);
  const answers = () => proxy.requests.filter(isCreate).map(({ status }) => status);
  proxy.inject({ lateByMs: 3500 }, isCreate, 1);
  const run = await fleet.submit();
  expect((await run.ended()).phase).toBe("Completed");
  // This frees the pod's name.
  await cluster.sandbox.client.delete(Pod, (await run.pods())[0].metadata);
  await expect.poll(() => answers()[0]).toBeDefined();
  await expect.poll(run.pods).toEqual([]);

  expect(fleet.started()).toEqual(["a"]);
  expect(answers().filter((status) => status === 201)).toHaveLength(1);
});

it("gives up no node whose create is still on its way", async () => {
  const proxy = await putControllerBehindProxy();
  const fleet = await cluster.fleetsUnder("Pod")(1);
  const isCreate = ({ method, path }) => method === "POST" && path.endsWith(`/${fleet.namespace}/pods`);
  const create = () => proxy.requests.find(isCreate);
  proxy.inject({ lateByMs: 3500 }, isCreate, 1);
  const run = await fleet.submit();
  await expect.poll(create).toBeDefined();
  await run.edit({ skipNodes: [fleet.full("a")] });

  expect((await run.ended()).states).toEqual({ a: "Succeeded" });
  expect(fleet.started()).toEqual(["a"]);
});

it("reports no failure when a pod loses its label in the middle of a pass", async () => {
  const { client } = cluster.sandbox;
  const proxy = await putControllerBehindProxy();
  const fleet = await cluster.fleetsUnder("Pod")(2);
  const finish = fleet.hold();
  const run = await fleet.submit({ nodeNames: [fleet.full("a")] });
  await expect.poll(fleet.started).toEqual(["a"]);
  const [writing, unlabelled] = [latch(), latch()];
  proxy.intercept(async ({ path }) => {
    if (!path.endsWith("/run/status")) return;
    writing.open();
    await unlabelled.opened;
  });
  await run.edit({ startTimeoutSeconds: 601 });
  await writing.opened;
  await client.patch(Pod, (await run.pods())[0].metadata, { metadata: { labels: { [RUN_LABEL]: null } } });
  // The end of a later run shows that the controller's watch has delivered that change.
  finish("b");
  await (await fleet.submit({ nodeNames: [fleet.full("b")] }, { name: "later" })).ended();
  unlabelled.open();
  await run.until(() => true);
  await run.edit({ startTimeoutSeconds: 602 });
  await run.until(() => true);

  expect(await client.list(Event, { namespace: fleet.namespace, fieldSelector: "reason=ReconcileFailed" })).toEqual([]);
  expect(fleet.started()).toEqual(["a", "b"]);
});
