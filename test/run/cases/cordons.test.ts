// A cordon is ours only while nobody else has touched it, and it stays only if the task ran.

import { describe, it } from "vitest";
import { ClusterCronJob } from "../../../src/api/cluster-cron-job.js";
import { ClusterJob } from "../../../src/api/cluster-job.js";
import { GROUP, TRIGGER_ANNOTATION } from "../../../src/api/names.js";
import { EXECUTORS, handleOf, latch, runManifest, useCluster } from "../../support/cluster.js";
import { CLAIMED, FREE, LEFT_CORDONED, maintainedFleet } from "../../support/maintained-fleet.js";

const cluster = useCluster();
const fleetOf = (nodes, executor = "Pod") => maintainedFleet(cluster, nodes, executor);

const ADMINISTRATORS_CORDON = { ...FREE, cordoned: true };

const cancel = (run) => run.edit({ cancel: true }).then(run.ended);

async function remove(run, expect) {
  await run.delete();
  await expect.poll(run.find).toBeUndefined();
}

/** The status from a decision that was made after this call. */
async function decidedAgain(run) {
  await run.edit({ startTimeoutSeconds: (await run.find()).spec.startTimeoutSeconds + 1 });
  return run.until(() => true);
}

async function uncordonAndCordon(fleet) {
  await fleet.uncordon("a");
  await fleet.cordon("a");
}

/** Node a is drained, and its task waits for its image until `deliverImage` is called. */
async function pullingImage(executor, maintenance = {}) {
  const fleet = await fleetOf(1, executor);
  await fleet.workload("a", "web");
  fleet.scriptStart(() => ({ reason: "ImagePullBackOff", message: "no such tag" }));
  const run = await fleet.maintain({ drain: {}, ...maintenance });
  await run.until(({ nodes }) => nodes.a?.message?.includes("ImagePullBackOff"));
  return { fleet, run, deliverImage: () => fleet.scriptStart(() => undefined) };
}

/** The task has failed on node a, and will succeed when it is retried. */
async function failedOnce() {
  const fleet = await fleetOf(1);
  fleet.onTask(() => ({ exitCode: fleet.tasks.length === 1 ? 3 : 0 }));
  const run = await fleet.maintain({ cordon: true });
  await run.ended();
  return { fleet, run };
}

/** The task runs on node a until `finish` is called. */
async function runningTask(expect) {
  const fleet = await fleetOf(1);
  const task = latch();
  fleet.onTask(() => task.opened);
  const run = await fleet.maintain({ drain: {} });
  await expect.poll(() => fleet.tasks).toMatchObject([CLAIMED]);
  return { fleet, run, finish: task.open };
}

describe.concurrent("a task that never ran", () => {
  describe.each(EXECUTORS)("under the %s executor", (executor) => {
    it.for([
      { how: "is cancelled", end: cancel },
      { how: "is deleted", end: remove },
      { how: "passes its deadline", end: (run) => run.edit({ activeDeadlineSeconds: 1 }).then(run.ended) },
    ])("leaves no cordon if its run $how while the image is pulled", async ({ end }, { expect }) => {
      const { fleet, run } = await pullingImage(executor);
      expect(await fleet.marks("a")).toEqual(CLAIMED);
      await end(run, expect);

      expect(await fleet.marks("a")).toEqual(FREE);
      expect(fleet.started()).toEqual([]);
    });

    it("fails its node if someone uncordons that while the image is pulled", async ({ expect }) => {
      const { fleet, run, deliverImage } = await pullingImage(executor, { awaitReboot: {} });
      await fleet.uncordon("a");

      expect((await run.ended()).nodes.a).toMatchObject({ state: "Failed", reason: "Uncordoned" });
      deliverImage();
      await expect.poll(run.children).toEqual([]);
      expect(fleet.started()).toEqual([]);
      expect(await fleet.marks("a")).toEqual(FREE);
    });

    it("does not start once a failure on another node has stopped the run", async ({ expect }) => {
      const fleet = await fleetOf(2, executor);
      const allowEviction = await fleet.protectedWorkload("b", "db");
      const firstTask = latch();
      fleet.onTask(() => (fleet.tasks.length === 1 ? firstTask.opened : undefined));
      const run = await fleet.maintain({ drain: {} }, { strategy: { type: "all", maxParallel: 2 } });
      await run.until(({ nodes }) => nodes.a?.reason === "RunningTask" && nodes.b.reason === "Draining");
      firstTask.open({ exitCode: 3 });
      await run.waitsFor("FailureLimitReached");
      await allowEviction();

      expect((await run.ended()).states).toEqual({ a: "Failed", b: "Waiting" });
      expect(fleet.started()).toEqual(["a"]);
      expect([await fleet.marks("a"), await fleet.marks("b")]).toEqual([LEFT_CORDONED, FREE]);

      await run.edit({ attempt: 2 });
      expect((await run.ended()).phase).toBe("Completed");
      expect(fleet.tasks).toMatchObject(Array(3).fill({ cordoned: true, apps: [] }));
    });
  });
});

describe.concurrent("an administrator who uncordons", () => {
  it("and cordons again after a failure keeps that cordon through a retry", async ({ expect }) => {
    const { fleet, run } = await failedOnce();
    await uncordonAndCordon(fleet);
    await run.edit({ attempt: 2 });

    expect((await run.ended()).phase).toBe("Completed");
    expect(await fleet.marks("a")).toEqual(ADMINISTRATORS_CORDON);
  });

  it("and cordons again while the task runs keeps that cordon after its success", async ({ expect }) => {
    const { fleet, run, finish } = await runningTask(expect);
    await uncordonAndCordon(fleet);
    finish();

    expect((await run.ended()).phase).toBe("Completed");
    expect(await fleet.marks("a")).toEqual(ADMINISTRATORS_CORDON);
  });

  it.for(["still exists", "is gone"])("clears the left-cordoned annotation of a run that %s", async (fate, context) => {
    const { expect } = context;
    const { fleet, run } = await failedOnce();
    if (fate === "is gone") await remove(run, expect);
    expect(await fleet.marks("a")).toEqual(LEFT_CORDONED);
    await fleet.uncordon("a");

    await expect.poll(() => fleet.marks("a")).toEqual(FREE);
  });
});

describe.concurrent("the runs of a ClusterCronJob", () => {
  /** Gives a function that triggers a run, which drains one node at a time in random order. */
  async function drainingCron({ namespace }, expect, settings = {}) {
    const { client } = cluster.sandbox;
    const ref = { name: "cron", namespace };
    const strategy = { type: "batch", batch: { size: 1, order: "random" } };
    const { spec } = runManifest(
      { executor: "Pod", strategy, failureStrategy: "exit", maintenance: { drain: {} }, ...settings },
      { pod: { nodeSelector: { fleet: namespace } } },
    );
    await client.create(ClusterCronJob, {
      metadata: ref,
      spec: { schedule: "@yearly", suspend: true, clusterJobTemplate: { spec } },
    });
    return async (trigger) => {
      await client.patch(ClusterCronJob, ref, { metadata: { annotations: { [TRIGGER_ANNOTATION]: trigger } } });
      const triggered = async () =>
        (await client.list(ClusterJob, { namespace })).find(
          ({ metadata }) => metadata.annotations?.[TRIGGER_ANNOTATION] === trigger,
        );
      await expect.poll(triggered).toBeDefined();
      return handleOf(client, (await triggered()).metadata);
    };
  }

  async function cordonedOf(fleet, nodes) {
    const marks = await Promise.all([...nodes].map(fleet.marks));
    return [...nodes].filter((_, index) => marks[index].cordoned);
  }

  it("keep one node cordoned while their task fails, and uncordon it once that succeeds", async ({ expect }) => {
    const fleet = await fleetOf(5);
    fleet.onTask(() => ({ exitCode: 3 }));
    const trigger = await drainingCron(fleet, expect);
    for (const name of ["first", "second", "third", "fourth"]) {
      const run = await trigger(name);
      expect((await run.ended()).reason).toBe("FailureLimitReached");
      // As the history limit would. The cordon must outlive the run that set it.
      await remove(run, expect);
    }
    const [broken] = fleet.order();
    expect(await cordonedOf(fleet, "abcde")).toEqual([broken]);
    expect(fleet.order()).toEqual(Array(4).fill(broken));

    fleet.onTask(() => undefined);
    expect((await (await trigger("mended")).ended()).phase).toBe("Completed");
    expect(fleet.order()[4]).toBe(broken);
    for (const node of "abcde") expect(await fleet.marks(node)).toEqual(FREE);
  });

  it("take out no further node while the inherited one is not Ready, under Skip too", async ({ expect }) => {
    const fleet = await fleetOf(3);
    fleet.onTask(() => ({ exitCode: 3 }));
    const trigger = await drainingCron(fleet, expect, { unreadyNodePolicy: "Skip" });
    await (await trigger("first")).ended();
    const [broken] = fleet.order();
    await fleet.setReady(broken, false);
    const second = await trigger("second");
    await second.until(({ completionTime, reason }) => completionTime || reason === "WaitingForNode");

    expect(await cordonedOf(fleet, "abc")).toEqual([broken]);
    expect(fleet.order()).toEqual([broken]);
  });
});

describe.concurrent("a reboot that is pending", () => {
  const lockName = "reboots";
  const pendingOn = async (fleet) => (await fleet.node("a")).metadata.annotations?.[`${GROUP}/reboot-pending`];

  /** The first run's task has scheduled a reboot of node a. The second run waits for the lock, to maintain node b. */
  async function awaitingReboot(executor, awaitReboot = {}) {
    const fleet = await fleetOf(2, executor);
    const on = (node) => ({ lockName, nodeNames: [fleet.full(node)] });
    const first = await fleet.maintain({ cordon: true, awaitReboot }, on("a"), { name: "first" });
    await first.until(({ nodes }) => nodes.a?.reason === "Rebooting");
    const second = await fleet.maintain({ cordon: true }, on("b"), { name: "second" });
    await second.waitsFor("WaitingForLock");
    return { fleet, first, second };
  }

  describe.each(EXECUTORS)("under the %s executor", (executor) => {
    it.for([
      { how: "cancelled", end: cancel },
      { how: "deleted", end: remove },
    ])("keeps the lock of a $how run until the node is back", async ({ end }, { expect }) => {
      const { fleet, first, second } = await awaitingReboot(executor);
      await end(first, expect);
      await fleet.controllerSeesNodes();
      expect((await decidedAgain(second)).reason).toBe("WaitingForLock");
      expect(await fleet.marks("a")).toEqual(LEFT_CORDONED);
      expect(await pendingOn(fleet)).toBeDefined();

      await fleet.setReady("a", false);
      await fleet.controllerSeesNodes();
      expect((await decidedAgain(second)).reason).toBe("WaitingForLock");
      expect(fleet.order()).toEqual(["a"]);
      expect(await fleet.marks("b")).toEqual(FREE);
      await fleet.reboot("a");

      expect((await second.ended()).phase).toBe("Completed");
      expect(fleet.order()).toEqual(["a", "b"]);
      await expect.poll(() => pendingOn(fleet)).toBeUndefined();
    });
  });

  it("keeps the lock no longer than its timeout", async ({ expect }) => {
    const { fleet, first, second } = await awaitingReboot("Pod", { timeoutSeconds: 20 });
    await cancel(first);
    expect(await pendingOn(fleet)).toBeDefined();

    expect((await second.ended()).phase).toBe("Completed");
    await expect.poll(() => pendingOn(fleet)).toBeUndefined();
    expect(await fleet.marks("a")).toEqual(LEFT_CORDONED);
  });

  it("keeps a run of another namespace, with no lock, off that node", async ({ expect }) => {
    const [{ fleet, first }, tenant] = await Promise.all([awaitingReboot("Pod"), cluster.fleet(0)]);
    await cancel(first);
    const a = fleet.full("a");
    const strategy = { type: "all", maxParallel: 1 };
    const spec = { nodeNames: [a], strategy, failureStrategy: "exit", maintenance: { cordon: true } };
    const run = await tenant.submit(spec, { pod: { nodeSelector: {} } });
    const { nodes } = await run.until((view) => view.completionTime || view.nodes[a]?.reason === "RebootPending");
    expect(nodes[a]).toMatchObject({ state: "Waiting", reason: "RebootPending" });
    expect(tenant.started()).toEqual([]);
    await fleet.reboot("a");

    expect((await run.ended()).phase).toBe("Completed");
    expect(tenant.started()).toEqual([a]);
  });
});

describe("an administrator who uncordons and cordons while the controller is down", () => {
  async function unseenByController(fleet) {
    await cluster.killController();
    await uncordonAndCordon(fleet).finally(() => cluster.startController());
  }

  it("keeps that cordon through the retry of an earlier failure", async ({ expect }) => {
    const { fleet, run } = await failedOnce();
    await unseenByController(fleet);
    await run.edit({ attempt: 2 });

    expect((await run.ended()).phase).toBe("Completed");
    expect(await fleet.marks("a")).toEqual(ADMINISTRATORS_CORDON);
  });

  it("keeps that cordon after the success of a task that was running", async ({ expect }) => {
    const { fleet, run, finish } = await runningTask(expect);
    await unseenByController(fleet);
    finish();

    expect((await run.ended()).phase).toBe("Completed");
    expect(await fleet.marks("a")).toEqual(ADMINISTRATORS_CORDON);
  });

  it("keeps a task from starting, since pods may have come back in between", async ({ expect }) => {
    const { fleet, run } = await pullingImage("Pod");
    await unseenByController(fleet);

    expect((await run.ended()).nodes.a).toMatchObject({ state: "Failed", reason: "Uncordoned" });
    expect(fleet.started()).toEqual([]);
    expect(await fleet.marks("a")).toEqual(ADMINISTRATORS_CORDON);
  });
});
