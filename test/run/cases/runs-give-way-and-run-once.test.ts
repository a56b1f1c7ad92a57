// A run holds up neither the cluster nor itself, and runs only what its author meant, once.

import { setTimeout as sleep } from "node:timers/promises";
import { describe, it } from "vitest";
import { ClusterJob } from "../../../src/api/cluster-job.js";
import { GROUP } from "../../../src/api/names.js";
import { ConfigMap, Event } from "../../../src/kit/core/builtins.js";
import { startWebhook } from "../../support/admission-webhook.js";
import { kubectl } from "../../support/cli.js";
import { EXECUTORS, handleOf, latch, oneAtATime, useCluster } from "../../support/cluster.js";

const cluster = useCluster();

const ResourceQuota = { ...ConfigMap, kind: "ResourceQuota", plural: "resourcequotas" };
const STARTED = `${GROUP}/started`;

const exitCodes = (fleet) => fleet.executions().map(({ exitCode }) => exitCode);

/** A run whose task has two tries, and has lost the first to `kubectl drain`. */
async function drainedInMidTask(executor, expect) {
  const fleet = await cluster.fleetsUnder(executor)(1);
  const finish = fleet.hold();
  const run = await fleet.submit({}, { job: { backoffLimit: 1 } });
  await expect.poll(fleet.started).toEqual(["a"]);
  const [evicted] = await run.pods();
  const { code, stderr } = await kubectl(cluster.sandbox, ["drain", fleet.full("a"), "--timeout=30s"]);

  expect(code, stderr).toBe(0);
  expect((await run.pods()).map(({ metadata }) => metadata.uid)).not.toContain(evicted.metadata.uid);
  return { fleet, finish, run };
}

describe.concurrent("a webhook that hangs", () => {
  const fleetOf = cluster.fleetsUnder("Pod");

  /** `asked` has the objects that the webhook has been asked about. It admits them all at `answer`. */
  async function hangIn({ namespace }, resources = ["pods"]) {
    const [asked, answering] = [[], latch()];
    await startWebhook(cluster.sandbox.client, { resources, namespace, timeoutSeconds: 30 }, (object) => {
      asked.push(object);
      return answering.opened;
    });
    return { asked, answer: () => answering.open() };
  }

  it("holds up no run in another namespace, however many wait for it", async ({ expect }) => {
    const [stuck, other] = [await fleetOf(2), await fleetOf(3)];
    const { asked, answer } = await hangIn(stuck);
    const runs = await Promise.all(Array.from({ length: 18 }, (_, index) => stuck.submit({}, { name: `r${index}` })));
    await expect.poll(() => asked.length).toBe(32);

    expect((await (await other.submit()).ended()).phase).toBe("Completed");
    expect(other.started()).toEqual(["a", "b", "c"]);
    // No request has had to time out to make room.
    expect(asked).toHaveLength(32);
    answer();
    for (const run of runs) expect(await run.ended()).toMatchObject({ phase: "Completed" });
    expect(stuck.started()).toHaveLength(36);
  });

  it("holds up no Event in another namespace", async ({ expect }) => {
    const [stuck, other] = [await fleetOf(1), await fleetOf(1)];
    const { asked, answer } = await hangIn(stuck, ["events"]);
    await (await stuck.submit()).ended();
    await (await other.submit()).ended();
    await expect.poll(() => cluster.sandbox.client.list(Event, { namespace: other.namespace })).not.toEqual([]);
    // No request has had to time out first.
    expect(asked).toHaveLength(1);
    answer();
  });

  it("on some pods keeps no cancel from ending the others", async ({ expect }) => {
    const fleet = await fleetOf(Object.fromEntries(Array.from({ length: 34 }, (_, index) => [`n${index}`, {}])));
    fleet.hold();
    const run = await fleet.submit();
    await expect.poll(fleet.started).toHaveLength(34);
    const [stuck, mending] = [new Set(), latch()];
    const scope = { resources: ["pods"], operations: ["DELETE"], namespace: fleet.namespace, timeoutSeconds: 6 };
    await startWebhook(cluster.sandbox.client, scope, ({ metadata }) => {
      if (stuck.size < 32) stuck.add(metadata.name);
      return stuck.has(metadata.name) ? mending.opened : undefined;
    });
    await run.edit({ cancel: true });

    await expect.poll(() => exitCodes(fleet).filter(Boolean)).toEqual([143, 143]);
    mending.open();
    await expect.poll(() => exitCodes(fleet).filter(Boolean)).toHaveLength(34);
  });

  it("shows in the run's status, and a cancel then sends no more pods", async ({ expect }) => {
    const fleet = await fleetOf(20);
    const { asked, answer } = await hangIn(fleet);
    const run = await fleet.submit();
    expect((await run.waitsFor("WaitingForApiServer")).message).toContain("admission webhook");
    await run.edit({ cancel: true });
    answer();

    const { reason, nodes } = await run.ended();
    expect(reason).toBe("Cancelled");
    expect(asked).toHaveLength(16);
    // The pods that were on their way are accounted for.
    expect(Object.values(nodes).filter(({ state }) => state === "Waiting")).toHaveLength(4);
    for (const node of fleet.started()) expect(nodes[node].state).not.toBe("Waiting");
  });
});

describe.concurrent.each(EXECUTORS)("under the %s executor", (executor) => {
  const fleetOf = cluster.fleetsUnder(executor);

  describe("a quota of two pods", () => {
    it.for([
      { nodes: 15, taskSeconds: 4, startTimeoutSeconds: 20 },
      { nodes: 3, taskSeconds: 20, startTimeoutSeconds: 15 },
    ])(
      "lets $nodes tasks of $taskSeconds s take turns, with a start timeout of $startTimeoutSeconds s",
      async ({ nodes, taskSeconds, startTimeoutSeconds }, { expect }) => {
        const { client } = cluster.sandbox;
        const fleet = await fleetOf(nodes);
        const metadata = { name: "two-pods", namespace: fleet.namespace };
        await client.create(ResourceQuota, { metadata, spec: { hard: { pods: "2" } } });
        await expect.poll(async () => (await client.get(ResourceQuota, metadata)).status.used).toEqual({ pods: "0" });
        fleet.script(() => sleep(taskSeconds * 1000));
        const run = await fleet.submit({ startTimeoutSeconds });

        expect((await run.ended()).nodeCounts).toMatchObject({ succeeded: nodes, failed: 0 });
        expect(fleet.started()).toHaveLength(nodes);
        // Not "at most 2": Kubernetes recounts a quota from a cache, and now and then admits a pod too many.
        expect(fleet.peak()).toBeLessThan(nodes);
      },
    );
  });

  it("kubectl drain removes a task that has tries left, and the next try runs", async ({ expect }) => {
    const { fleet, finish, run } = await drainedInMidTask(executor, expect);
    await fleet.patchNode("a", { spec: { unschedulable: null } });
    finish("a");

    expect((await run.ended()).phase).toBe("Completed");
    expect(exitCodes(fleet)).toEqual([143, 0]);
  });

  describe("a run that a backup tool recreates", () => {
    /** Removes the run and its children, as the loss of a cluster would, and creates it again without its status. */
    async function restore(run, expect, name = run.ref.name) {
      const { metadata, spec, status } = await run.find();
      await run.delete();
      await expect.poll(run.find).toBeUndefined();
      await expect.poll(run.children).toEqual([]);
      const { client } = cluster.sandbox;
      const { namespace, labels, annotations } = metadata;
      await client.create(ClusterJob, { metadata: { name, namespace, labels, annotations }, spec });
      const patch = [{ op: "add", path: "/status", value: status }];
      return () => client.patch(ClusterJob, run.ref, patch, { type: "json", subresource: "status" });
    }

    async function finishedRun() {
      const fleet = await fleetOf(2);
      const run = await fleet.submit();
      await run.ended();
      return { fleet, run };
    }

    const firstReason = async (run) => (await run.until(({ reason }) => reason)).reason;

    it("waits for its status, and then runs nothing again", async ({ expect }) => {
      const { fleet, run } = await finishedRun();
      const writeStatus = await restore(run, expect);
      expect(await firstReason(run)).toBe("Restored");
      await writeStatus();
      // The controller has seen the status once it has seen this later edit.
      await run.edit({ startTimeoutSeconds: 100 });

      expect(await run.ended()).toMatchObject({ phase: "Completed", states: { a: "Succeeded", b: "Succeeded" } });
      expect(await run.children()).toEqual([]);
      expect(fleet.started()).toEqual(["a", "b"]);
    });

    it("goes on from its status if it was half done", async ({ expect }) => {
      const fleet = await fleetOf(2);
      const run = await fleet.submit({ strategy: { ...oneAtATime, soakSeconds: 3600 } });
      await run.waitsFor("Soaking");
      const writeStatus = await restore(run, expect);
      expect(await firstReason(run)).toBe("Restored");
      await writeStatus();
      await run.edit({ strategy: { soakSeconds: 0 } });

      expect((await run.ended()).phase).toBe("Completed");
      expect(fleet.order()).toEqual(["a", "b"]);
    });

    it("runs afresh once its mark is removed", async ({ expect }) => {
      const { fleet, run } = await finishedRun();
      await restore(run, expect);
      expect(await firstReason(run)).toBe("Restored");
      expect(await run.children()).toEqual([]);
      await cluster.sandbox.client.patch(ClusterJob, run.ref, { metadata: { annotations: { [STARTED]: null } } });

      expect((await run.ended()).phase).toBe("Completed");
      expect(fleet.started()).toEqual(["a", "a", "b", "b"]);
      expect((await run.find()).metadata.annotations).toHaveProperty([STARTED]);
    });

    it("under another name is a new run", async ({ expect }) => {
      const { fleet, run } = await finishedRun();
      expect((await run.find()).metadata.annotations ?? {}).toHaveProperty([STARTED]);
      await restore(run, expect, "copy");
      const copy = handleOf(cluster.sandbox.client, { ...run.ref, name: "copy" });

      expect((await copy.ended()).phase).toBe("Completed");
      expect(fleet.started()).toEqual(["a", "a", "b", "b"]);
    });
  });
});

it.concurrent("a groupLabel gets a warning Event only if no selected node has it", async ({ expect }) => {
  const fleet = await cluster.fleet({ a: { labels: { zone: "x" } }, b: {}, unselected: { labels: { zoen: "x" } } });
  const nodeNames = [fleet.full("a"), fleet.full("b")];
  async function warningsOf(groupLabel) {
    const strategy = { type: "perNodeGroup", perNodeGroup: { groupLabel } };
    await (await fleet.submit({ nodeNames, strategy }, { name: groupLabel })).ended();
    const fieldSelector = `involvedObject.kind=ClusterJob,involvedObject.name=${groupLabel}`;
    const events = () => cluster.sandbox.client.list(Event, { namespace: fleet.namespace, fieldSelector });
    await expect.poll(async () => (await events()).map(({ reason }) => reason)).toContain("Completed");
    return async () => (await events()).filter(({ type }) => type === "Warning");
  }
  const [ofKnown, ofMisspelt] = [await warningsOf("zone"), await warningsOf("zoen")];

  await expect
    .poll(ofMisspelt)
    .toMatchObject([{ reason: "UnknownGroupLabel", message: expect.stringContaining("zoen") }]);
  expect(await ofKnown()).toEqual([]);
});

it("a try that kubectl drain removed still counts after the controller restarts", async ({ expect }) => {
  const drained = await Promise.all(EXECUTORS.map((executor) => drainedInMidTask(executor, expect)));
  await cluster.killController();
  await cluster.startController();
  for (const { fleet, finish } of drained) {
    await fleet.patchNode("a", { spec: { unschedulable: null } });
    finish("a", { exitCode: 4 });
  }

  for (const { fleet, run } of drained) {
    expect((await run.ended()).nodes.a).toMatchObject({ reason: "TaskFailed", exitCode: 4 });
    expect(exitCodes(fleet)).toEqual([143, 4]);
  }
});
