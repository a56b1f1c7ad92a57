import { expect, it, onTestFinished } from "vitest";
import { ClusterJob } from "../../src/api/cluster-job.js";
import { LEFT_CORDONED_ANNOTATION } from "../../src/api/names.js";
import { ClusterRoleBinding, Node, Pod } from "../../src/kit/core/builtins.js";
import { latch, useCluster } from "../support/cluster.js";
import { startFaultProxy } from "../support/fault-proxy.js";
import {
  abandonedAt,
  CLAIMED,
  EVERY_STEP,
  EXCLUDED,
  FREE,
  GUARDED,
  LEFT_CORDONED,
  maintainedFleet,
  parkedAt,
  STEPS,
} from "../support/maintained-fleet.js";

const cluster = useCluster();

const parkAtEveryStep = () => Promise.all(STEPS.map((step) => parkedAt(cluster, step, 1)));

async function expectMaintainedOnce(fleet, run) {
  expect((await run.ended()).phase).toBe("Completed");
  expect(fleet.order()).toEqual(["a", "a"]);
  expect(fleet.tasks).toEqual([{ node: "a", ...CLAIMED, apps: [] }]);
  expect(await fleet.marks("a")).toEqual(FREE);
}

it("carries on from every step, whether that ends while the controller is down or later", async () => {
  const [early, late] = await Promise.all([parkAtEveryStep(), parkAtEveryStep()]);
  await cluster.killController();
  for (const { proceed } of early) await proceed();
  await cluster.startController();
  for (const { fleet, run } of early) await expectMaintainedOnce(fleet, run);

  for (const { run, step, proceed } of late) {
    expect((await run.until(() => true)).nodes.a).toMatchObject({ state: "Running", reason: step });
    await proceed();
  }
  for (const { fleet, run } of late) await expectMaintainedOnce(fleet, run);
});

it("releases the nodes of runs that were deleted, or removed by force, while the controller was down", async () => {
  const [deleted, forced] = await Promise.all([parkAtEveryStep(), parkAtEveryStep()]);
  await cluster.killController();
  for (const { run } of forced)
    await cluster.sandbox.client.patch(ClusterJob, run.ref, { metadata: { finalizers: [] } });
  for (const { run } of [...deleted, ...forced]) await run.delete();
  await cluster.startController();

  for (const { fleet, run, step } of [...deleted, ...forced]) {
    await expect.poll(run.find).toBeUndefined();
    await expect.poll(() => fleet.marks("a"), { message: step }).toEqual(abandonedAt(step));
    expect(await fleet.guards("a"), step).toEqual(abandonedAt(step) === FREE ? {} : GUARDED);
    await expect.poll(fleet.running).toEqual([]);
  }
});

it("carries on from holds, load balancers, a deleted Node and verify, and guards an older version's cordon", async () => {
  const [limited, busy, balanced, away, verified, older] = await Promise.all(
    [2, 1, 1, 1, 1, 1].map((nodes) => maintainedFleet(cluster, nodes)),
  );
  const [task, verification] = [latch(), latch()];
  await Promise.all([limited.setReady("b", false), busy.workload("a", "backup"), balanced.workload("a", "web")]);
  await limited.controllerSeesNodes();
  away.onTask(() => task.opened);
  verified.onVerify(() => verification.opened);
  const runs = {
    TooManyUnavailable: await limited.maintain({ cordon: true, maxUnavailable: 1 }),
    WaitingForPods: await busy.maintain({ cordon: true, waitForPods: { matchLabels: { app: "backup" } } }),
    RunningTask: await away.maintain({ cordon: true, awaitReboot: { nodeMayReregister: true } }),
    Verifying: await verified.maintain({ cordon: true }, { verify: { command: ["healthy"] } }),
    LeavingLoadBalancers: await balanced.maintain({ drain: {}, excludeFromLoadBalancers: { delaySeconds: 3600 } }),
  };
  for (const [reason, run] of Object.entries(runs)) await run.until(({ nodes }) => nodes.a?.reason === reason);
  await expect.poll(() => [away.tasks.length, verified.verifications.length]).toEqual([1, 1]);
  await cluster.killController();
  await away.remove("a");
  await away.add({ a: {} });
  verification.open();
  const annotations = { [LEFT_CORDONED_ANNOTATION]: "The task of ClusterJob ops/old (1) did not succeed: TaskFailed." };
  const leftCordoned = { metadata: { annotations }, spec: { unschedulable: true } };
  await cluster.sandbox.client.patch(Node, { name: older.full("a") }, leftCordoned, { fieldManager: "unknown" });
  await cluster.startController();

  for (const run of [runs.RunningTask, runs.Verifying]) expect((await run.ended()).phase).toBe("Completed");
  expect([away.order(), verified.order()]).toEqual([["a"], ["a", "a"]]);
  await expect.poll(() => older.guards("a")).toEqual(GUARDED);
  expect([limited.order(), busy.order(), balanced.order()]).toEqual([[], [], []]);
  expect([await balanced.guards("a"), await balanced.apps("a")]).toEqual([EXCLUDED, ["web"]]);

  await Promise.all([
    limited.setReady("b", true),
    older.uncordon("a"),
    runs.LeavingLoadBalancers.edit({ cancel: true }),
  ]);
  await cluster.sandbox.client.delete(Pod, { name: "backup", namespace: busy.namespace });
  for (const run of [runs.TooManyUnavailable, runs.WaitingForPods]) expect((await run.ended()).phase).toBe("Completed");
  for (const fleet of [limited, busy, balanced, away, verified, older])
    await expect.poll(() => fleet.guards("a")).toEqual({});
});

it("ends right although the controller dies after each write to a node, before the reply", async () => {
  await cluster.killController();
  const proxy = await startFaultProxy(cluster.controllerKubeconfig);
  onTestFinished(async () => {
    await cluster.killController();
    await proxy.stop();
    await cluster.startController();
  });
  let lastWrite;
  proxy.intercept((request) => {
    if (lastWrite) return "silence";
    if (request.method === "GET" || !request.path.includes("/nodes/") || request.query.has("dryRun")) return undefined;
    lastWrite = request;
    return "drop-reply";
  });
  const [healthy, failing] = await Promise.all([maintainedFleet(cluster, 1), maintainedFleet(cluster, 1)]);
  await healthy.workload("a", "web");
  healthy.onTask((node) => healthy.rebootSoon(node));
  failing.onTask(() => ({ exitCode: 3 }));
  const replaced = await maintainedFleet(cluster, 1);
  await replaced.workload("a", "web");
  replaced.onTask((node) => replaced.remove(node).then(() => replaced.add({ a: {} })));
  const everyField = {
    maxUnavailable: 1,
    excludeFromLoadBalancers: { delaySeconds: 0 },
    drain: {
      podSelector: { matchLabels: { app: "web" } },
      gracePeriodSeconds: 1,
      skipWaitForDeleteTimeoutSeconds: 600,
    },
    awaitReboot: { nodeMayReregister: true },
  };
  const runs = [
    await healthy.maintain(EVERY_STEP),
    await failing.maintain({ cordon: true }),
    await replaced.maintain(everyField, { verify: { command: ["healthy"] } }),
  ];
  const haveEnded = async () =>
    (await Promise.all(runs.map((run) => run.find()))).every(({ status }) => status?.completionTime);

  let kills = 0;
  for (; ; kills++) {
    lastWrite = undefined;
    await cluster.startController(proxy.kubeconfig);
    await expect.poll(async () => lastWrite?.status !== undefined || (await haveEnded())).toBe(true);
    if (!lastWrite) break;
    await cluster.killController();
  }

  expect(kills).toBeGreaterThanOrEqual(6);
  await expectMaintainedOnce(healthy, runs[0]);
  expect((await runs[1].ended()).nodes.a).toMatchObject({ state: "Failed", reason: "TaskFailed" });
  expect(failing.tasks).toMatchObject([CLAIMED]);
  expect(await failing.marks("a")).toEqual(LEFT_CORDONED);
  expect((await runs[2].ended()).phase).toBe("Completed");
  expect([replaced.tasks, replaced.verifications]).toEqual(Array(2).fill([{ node: "a", ...CLAIMED, apps: [] }]));
  expect(await Promise.all([healthy, failing, replaced].map(({ guards }) => guards("a")))).toEqual([{}, GUARDED, {}]);
});

it("says in status that the maintenance role is missing, and goes on once it is granted", async () => {
  const { client } = cluster.sandbox;
  const name = "clusterjob-maintenance";
  const { roleRef, subjects } = await client.get(ClusterRoleBinding, { name });
  await client.delete(ClusterRoleBinding, { name });
  // This controller logs refusals, which fail the file if they come from its last one.
  onTestFinished(async () => {
    await cluster.killController();
    await cluster.startController();
  });
  const fleet = await maintainedFleet(cluster, 1);
  const run = await fleet.maintain({ drain: {} });

  const { nodes } = await run.until(({ nodes }) => nodes.a?.reason === "CannotPatchNode");
  expect(nodes.a).toMatchObject({ state: "Waiting", message: expect.stringContaining(name) });
  expect(fleet.order()).toEqual([]);
  expect(await fleet.marks("a")).toEqual(FREE);

  await client.create(ClusterRoleBinding, { metadata: { name }, roleRef, subjects });
  expect((await run.ended()).phase).toBe("Completed");
  expect(fleet.tasks).toMatchObject([CLAIMED]);
});
