// A drain ends when nothing runs on the node, and gives up only at its timeout. Maintenance never holds up the cluster.

import { describe, expect, it } from "vitest";
import { ClusterJob } from "../../../src/api/cluster-job.js";
import { RUN_LABEL } from "../../../src/api/names.js";
import {
  Deployment,
  Event,
  Namespace,
  Node,
  PersistentVolumeClaim,
  Pod,
  PodDisruptionBudget,
} from "../../../src/kit/core/builtins.js";
import { labelsOf, serviceAccountOf } from "../../../src/kit/install/objects.js";
import { deploymentSpec, disruptionBudgetSpec } from "../../../src/kit/install/workload.js";
import { operator } from "../../../src/operator.js";
import { startWebhook } from "../../support/admission-webhook.js";
import { clusterjob } from "../../support/cli.js";
import { EXECUTORS, latch, oneAtATime, useCluster } from "../../support/cluster.js";
import { CLAIMED, check, FREE, maintainedFleet, workloadSpec } from "../../support/maintained-fleet.js";

const cluster = useCluster();
const fleetOf = (nodes, executor = "Pod") => maintainedFleet(cluster, nodes, executor);

const DaemonSet = { ...Deployment, kind: "DaemonSet", plural: "daemonsets" };
const PersistentVolume = { ...Node, kind: "PersistentVolume", plural: "persistentvolumes" };

const DRAINED = { node: "a", ...CLAIMED, apps: [] };
const TIMED_OUT = { state: "Failed", reason: "DrainFailed", message: expect.stringContaining("timeoutSeconds") };

/** Waits until the drain of node a names `cause`, and not `gone`. Fails if the run ends instead. */
async function expectDrainWaitsFor(run, cause, { expect, gone = undefined }) {
  const names = (message = "") => message.includes(cause) && !(gone && message.includes(gone));
  const { nodes } = await run.until(({ nodes, completionTime }) => completionTime || names(nodes.a?.message));
  expect(nodes.a).toMatchObject({ state: "Running", reason: "Draining" });
}

const onEviction = ({ namespace }, handler) =>
  startWebhook(cluster.sandbox.client, { resources: ["pods/eviction"], namespace }, (_, { name }) => handler(name));

describe.concurrent("a refused eviction", () => {
  const deny = "the database is failing over";

  it.for([undefined, 403])("is retried, with the denial in status, if its code is %s", async (code, { expect }) => {
    const fleet = await fleetOf(1);
    await fleet.workload("a", "db");
    let denial = { deny, code };
    await onEviction(fleet, () => denial);
    const run = await fleet.maintain({ drain: {} });
    await expectDrainWaitsFor(run, deny, { expect });
    denial = undefined;

    expect((await run.ended()).phase).toBe("Completed");
    expect(fleet.tasks).toEqual([DRAINED]);
  });

  it("fails the node at the timeout, with the denial in its result", async ({ expect }) => {
    const fleet = await fleetOf(1);
    await fleet.workload("a", "db");
    await onEviction(fleet, () => ({ deny }));
    // Long enough for a first answer on a busy machine.
    const { nodes } = await (await fleet.maintain({ drain: { timeoutSeconds: 20 } })).ended();

    expect(nodes.a).toMatchObject(TIMED_OUT);
    expect(nodes.a.message).toContain(deny);
    expect(fleet.started()).toEqual([]);
    expect(await fleet.marks("a")).toEqual(FREE);
  });

  it("is retried if the pod is under two disruption budgets", async ({ expect }) => {
    const { client } = cluster.sandbox;
    const fleet = await fleetOf(1);
    const { namespace } = fleet;
    await fleet.workload("a", "db");
    const spec = { minAvailable: 0, selector: { matchLabels: { app: "db" } } };
    for (const name of ["one", "two"])
      await client.create(PodDisruptionBudget, { metadata: { name, namespace }, spec });
    const hasty = await fleet.maintain({ drain: { timeoutSeconds: 3 } }, {}, { name: "hasty" });
    expect((await hasty.ended()).nodes.a).toMatchObject(TIMED_OUT);

    const run = await fleet.maintain({ drain: {} });
    await expectDrainWaitsFor(run, "more than one PodDisruptionBudget", { expect });
    await client.delete(PodDisruptionBudget, { name: "two", namespace });
    expect((await run.ended()).phase).toBe("Completed");
    expect(fleet.tasks).toEqual([DRAINED]);
  });
});

// The API server gives up on a webhook after a while, and the next evictions are sent. So a run that ends before the
// last pod's request has reached the webhook has not waited for its evictions.
describe.concurrent("cancel does not wait for evictions", () => {
  const PODS = Array.from({ length: 40 }, (_, index) => `web-${index + 10}`);

  async function crowdedFleet() {
    const fleet = await fleetOf(1);
    await Promise.all(PODS.map((name) => fleet.bindWorkload("a", name)));
    const unanswered = new Set();
    const neverAnswer = (pod) => unanswered.add(pod) && latch().opened;
    return { fleet, unanswered, neverAnswer };
  }

  async function expectCancelOvertakes(unanswered, fleet, run, expect) {
    await expect.poll(() => unanswered.size).toBeGreaterThan(0);
    await run.edit({ cancel: true });

    expect((await run.ended()).reason).toBe("Cancelled");
    expect(unanswered.size).toBeLessThan(PODS.length);
    expect(await fleet.marks("a")).toEqual(FREE);
    expect(await fleet.apps("a")).toEqual(PODS);
  }

  it("that a webhook is slow to answer", async ({ expect }) => {
    const { fleet, unanswered, neverAnswer } = await crowdedFleet();
    await onEviction(fleet, neverAnswer);
    await expectCancelOvertakes(unanswered, fleet, await fleet.maintain({ drain: {} }), expect);
  });

  it("that a webhook has answered with a plain 429", async ({ expect }) => {
    const { fleet, unanswered, neverAnswer } = await crowdedFleet();
    const denied = new Set();
    // A client that repeats a 429 by itself gets stuck on the repeat, and never reports the denial.
    await onEviction(fleet, (pod) => {
      if (denied.has(pod)) return neverAnswer(pod);
      denied.add(pod);
      return { deny: "come back later", code: 429 };
    });
    const run = await fleet.maintain({ drain: {} });
    await expectDrainWaitsFor(run, "come back later", { expect });
    await expectCancelOvertakes(unanswered, fleet, run, expect);
  });
});

describe.concurrent("a drain", () => {
  it.for(["before", "by"])("goes on past a pinned pod that was ended %s it", async (when, { expect }) => {
    const { client } = cluster.sandbox;
    const fleet = await fleetOf(1);
    const ref = { name: "pinned", namespace: fleet.namespace };
    await fleet.workload("a", ref.name, { metadata: { finalizers: ["example.com/audit"] } });
    if (when === "before") await client.patch(Pod, ref, { status: { phase: "Succeeded" } }, { subresource: "status" });
    const { nodes } = await (await fleet.maintain({ drain: { timeoutSeconds: 30 } })).ended();

    expect(nodes.a).toMatchObject({ state: "Succeeded" });
    expect(fleet.tasks).toEqual([{ ...DRAINED, apps: ["pinned"] }]);
    expect((await client.get(Pod, ref)).status.phase).toBe(when === "before" ? "Succeeded" : "Failed");
  });

  it("evicts a pod that lands meanwhile and does not tolerate the cordon", async ({ expect }) => {
    const fleet = await fleetOf(1);
    const allowEviction = await fleet.protectedWorkload("a", "db");
    const run = await fleet.maintain({ drain: {} });
    await expectDrainWaitsFor(run, "/db", { expect });
    await fleet.bindWorkload("a", "late");
    await allowEviction();

    expect((await run.ended()).phase).toBe("Completed");
    expect(fleet.tasks).toEqual([DRAINED]);
  });

  it("never lets the task run among the pods of a node that was recreated", async ({ expect }) => {
    const { client } = cluster.sandbox;
    const fleet = await fleetOf(1);
    const { namespace } = fleet;
    await fleet.protectedWorkload("a", "old");
    // Status must not show the node as started until it is recreated, so that the new one gets a turn.
    const [started, recreated] = [latch(), latch()];
    let isRecreated = false;
    const statusWrites = { resources: ["clusterjobs/status"], operations: ["UPDATE"], namespace };
    await startWebhook(client, statusWrites, async ({ status }) => {
      if (isRecreated || status.nodeCounts.running === 0) return undefined;
      started.open();
      await recreated.opened;
      return { deny: "too late" };
    });
    const run = await fleet.maintain({ drain: {} });
    await started.opened;
    await fleet.remove("a");
    await client.delete(Pod, { name: "old", namespace }, { gracePeriodSeconds: 0 });
    await fleet.bindWorkload("a", "new");
    await fleet.add({ a: {} });
    await fleet.controllerSeesNodes();
    isRecreated = true;
    recreated.open();

    const { a } = (await run.ended()).nodes;
    expect(fleet.tasks).toEqual(a.reason === "NodeDeleted" ? [] : [DRAINED]);
    expect(await fleet.marks("a")).toEqual(FREE);
  });
});

describe.concurrent.each(EXECUTORS)(
  "a drain that meets the task of another run, under the %s executor,",
  (executor) => {
    const isOthers = (pod) => pod.metadata.labels[RUN_LABEL] === "other";
    const runsAndExitCodes = (fleet) => fleet.executions().map(({ labels, exitCode }) => [labels[RUN_LABEL], exitCode]);

    async function besideOtherRun(expect, { failedTries = 0 } = {}) {
      const fleet = await fleetOf(1, executor);
      const task = latch();
      fleet.onTask((_, pod) => {
        if (!isOthers(pod)) return undefined;
        return fleet.tasks.length <= failedTries ? { exitCode: 3 } : task.opened;
      });
      const allowEviction = await fleet.protectedWorkload("a", "ledger");
      const other = await fleet.submit({}, { name: "other", job: { backoffLimit: failedTries } });
      await expect.poll(fleet.order).toEqual(["a"]);
      return { fleet, other, allowEviction, finish: task.open };
    }

    it("waits for it in the same namespace", async ({ expect }) => {
      const { fleet, other, allowEviction, finish } = await besideOtherRun(expect);
      const run = await fleet.maintain({ drain: {} });
      await expectDrainWaitsFor(run, "/ledger", { expect });
      await allowEviction();
      await expectDrainWaitsFor(run, "other", { expect, gone: "/ledger" });
      finish();

      for (const each of [other, run]) expect((await each.ended()).phase).toBe("Completed");
      expect(runsAndExitCodes(fleet)).toEqual([
        ["other", 0],
        ["run", 0],
      ]);
      expect(fleet.peak()).toBe(1);
    });

    it("waits for a next try that starts meanwhile", async ({ expect }) => {
      const { fleet, other, allowEviction, finish } = await besideOtherRun(expect, { failedTries: 1 });
      const run = await fleet.maintain({ drain: {} });
      await expectDrainWaitsFor(run, "/ledger", { expect });
      await expect.poll(fleet.order).toEqual(["a", "a"]);
      await allowEviction();
      await expectDrainWaitsFor(run, fleet.executions()[1].pod, { expect, gone: "/ledger" });
      finish();

      for (const each of [other, run]) expect((await each.ended()).phase).toBe("Completed");
      expect(runsAndExitCodes(fleet)).toEqual([
        ["other", 3],
        ["other", 0],
        ["run", 0],
      ]);
      expect(fleet.peak()).toBe(1);
    });

    it("leaves it running at the timeout", async ({ expect }) => {
      const { fleet, other, allowEviction, finish } = await besideOtherRun(expect);
      await allowEviction();
      const { nodes } = await (await fleet.maintain({ drain: { timeoutSeconds: 4 } })).ended();
      finish();

      expect((await other.ended()).nodes.a).toMatchObject({ state: "Succeeded" });
      expect(nodes.a).toMatchObject(TIMED_OUT);
      expect(runsAndExitCodes(fleet)).toEqual([["other", 0]]);
    });

    it("evicts it in another namespace, where the result names the draining run", async ({ expect }) => {
      const [fleet, tenant] = await Promise.all([fleetOf(1, executor), cluster.fleetsUnder(executor)(0)]);
      tenant.hold();
      const other = await tenant.submit({}, { name: "other", pod: { nodeSelector: { fleet: fleet.namespace } } });
      await expect.poll(tenant.running).toEqual([fleet.full("a")]);

      expect((await (await fleet.maintain({ drain: {} })).ended()).phase).toBe("Completed");
      expect(tenant.executions()).toMatchObject([{ exitCode: 143 }]);
      expect((await other.ended()).nodes[fleet.full("a")]).toMatchObject({
        state: "Failed",
        message: expect.stringContaining(`${fleet.namespace}/run`),
      });
    });
  },
);

describe.concurrent("a volume that is still in use", () => {
  const driver = "disks.example.com";

  /** On node a, the pod "db" and a DaemonSet's pod "agent" have a volume each. */
  async function fleetWithVolumes(expect) {
    const { client } = cluster.sandbox;
    const fleet = await fleetOf(1);
    const { namespace } = fleet;
    const handleFor = (app) => fleet.full(`${app}-volume`);
    async function volumesFor(app) {
      const [size, common] = [{ storage: "1Gi" }, { accessModes: ["ReadWriteOnce"], storageClassName: "" }];
      const claimRef = { name: `${app}-claim`, namespace };
      const { metadata } = await client.create(PersistentVolume, {
        metadata: { name: fleet.full(app) },
        spec: { ...common, capacity: size, claimRef, csi: { driver, volumeHandle: handleFor(app) } },
      });
      await client.create(PersistentVolumeClaim, {
        metadata: claimRef,
        spec: { ...common, resources: { requests: size }, volumeName: metadata.name },
      });
      return [{ name: "data", persistentVolumeClaim: { claimName: claimRef.name } }];
    }
    const labels = { app: "agent" };
    const spec = { ...workloadSpec, volumes: await volumesFor("agent"), nodeSelector: { fleet: namespace } };
    await client.create(DaemonSet, {
      metadata: { name: "agent", namespace },
      spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, spec } },
    });
    await fleet.workload("a", "db", { spec: { volumes: await volumesFor("db") } });
    await expect.poll(() => fleet.apps("a")).toEqual(["agent", "db"]);

    function reportInUse(...apps) {
      const volumesInUse = apps.map((app) => `kubernetes.io/csi/${driver}^${handleFor(app)}`);
      return client.patch(Node, { name: fleet.full("a") }, { status: { volumesInUse } }, { subresource: "status" });
    }
    await reportInUse("agent", "db");
    return { fleet, reportInUse };
  }

  it("holds the task back, unless its pod stays on the node", async ({ expect }) => {
    const { fleet, reportInUse } = await fleetWithVolumes(expect);
    const run = await fleet.maintain({ drain: {} });
    await expectDrainWaitsFor(run, "db-volume", { expect, gone: "agent-volume" });
    await expect.poll(() => fleet.apps("a")).toEqual(["agent"]);
    expect(fleet.started()).toEqual([]);
    await reportInUse("agent");

    expect((await run.ended()).phase).toBe("Completed");
    expect(fleet.tasks).toEqual([{ ...DRAINED, apps: ["agent"] }]);
  });

  it("fails the node at the timeout", async ({ expect }) => {
    const { fleet } = await fleetWithVolumes(expect);
    const { nodes } = await (await fleet.maintain({ drain: { timeoutSeconds: 6 } })).ended();

    expect(nodes.a).toMatchObject(TIMED_OUT);
    expect(fleet.started()).toEqual([]);
    expect(await fleet.marks("a")).toEqual(FREE);
  });
});

describe.concurrent("a maintenance run", () => {
  it.for(EXECUTORS)("stops draining when its namespace is deleted, under %s", async (executor, { expect }) => {
    const { client } = cluster.sandbox;
    const [fleet, tenant] = await Promise.all([fleetOf(2), cluster.fleetsUnder(executor)(0)]);
    const allowEviction = await fleet.protectedWorkload("a", "db");
    // The check leaves a pod, and Kubernetes deletes nothing else in a namespace until its pods are gone.
    const run = await tenant.submit(
      { strategy: oneAtATime, failureStrategy: "exit", maintenance: { check, drain: {} } },
      { pod: { nodeSelector: { fleet: fleet.namespace } } },
    );
    await run.until(({ nodes }) => nodes[fleet.full("a")]?.message?.includes("/db"));
    // A finalizer of the test's keeps the run's last status readable.
    const patchFinalizers = (patch) => client.patch(ClusterJob, run.ref, [patch], { type: "json" });
    await patchFinalizers({ op: "add", path: "/metadata/finalizers/0", value: "example.com/witness" });
    await client.delete(Namespace, { name: tenant.namespace });

    await expect.poll(() => fleet.marks("a")).toEqual(FREE);
    await allowEviction();
    await expect.poll(async () => (await run.find()).status.reason).toBe("NamespaceDeleted");
    await patchFinalizers({ op: "remove", path: "/metadata/finalizers/0" });
    await expect.poll(() => client.find(Namespace, { name: tenant.namespace })).toBeUndefined();
    expect(await fleet.apps("a")).toEqual(["db"]);
    expect(tenant.started()).toEqual([fleet.full("a")]);
    expect(await fleet.marks("b")).toEqual(FREE);
  });

  it("says why it cannot be deleted while a webhook refuses writes to its node", async ({ expect }) => {
    const { client } = cluster.sandbox;
    const fleet = await fleetOf(1);
    const { namespace } = fleet;
    await fleet.protectedWorkload("a", "db");
    const run = await fleet.maintain({ drain: {} });
    await expectDrainWaitsFor(run, "/db", { expect });
    const deny = "nodes are frozen";
    const nodeWrites = { resources: ["nodes"], operations: ["UPDATE"], labels: { fleet: namespace } };
    const webhook = await startWebhook(client, nodeWrites, () => ({ deny }));
    await run.delete();

    await expect.poll(async () => (await run.find()).status.message).toContain(deny);
    await expect
      .poll(() => client.list(Event, { namespace, fieldSelector: `involvedObject.name=${run.ref.name}` }))
      .toContainEqual(expect.objectContaining({ message: expect.stringContaining(deny) }));
    expect(await fleet.marks("a")).toEqual(CLAIMED);
    await webhook.remove();
    await expect.poll(run.find).toBeUndefined();
    expect(await fleet.marks("a")).toEqual(FREE);
  });

  it("has no more than 20 Jobs that wait for the scheduler", async ({ expect }) => {
    const nodes = Array.from({ length: 60 }, (_, index) => [`n${index}`, {}]);
    const fleet = await fleetOf(Object.fromEntries(nodes), "Job");
    const strategy = { type: "all", maxParallel: 60 };
    const run = await fleet.maintain({ cordon: true }, { strategy }, { pod: { schedulerName: "absent" } });
    await expect.poll(async () => (await run.pods()).length).toBeGreaterThanOrEqual(20);
    // Each edit is answered by a decision, which would have been free to create more.
    for (const startTimeoutSeconds of [601, 602, 603]) {
      await run.edit({ startTimeoutSeconds });
      await run.until(() => true);
    }

    expect((await run.jobs()).length).toBe(20);
  });
});

// One after another, because a controller's pod on any node of the cluster counts.
describe("a drain of the controller's own node", () => {
  const { name, namespace } = serviceAccountOf(operator);
  const labels = labelsOf(operator);
  const controllers = () => cluster.sandbox.client.list(Pod, { namespace });
  const isReady = ({ metadata, status }) => status.phase === "Running" && !metadata.deletionTimestamp;
  const readyUids = async () => (await controllers()).filter(isReady).map(({ metadata }) => metadata.uid);

  /** Deploys the installation's pods and budget on simulated nodes. The controller at work is still the test's own. */
  async function fleetWithControllers(nodes, { replicas, budget = {} }, { expect, onTestFinished }) {
    const { client } = cluster.sandbox;
    const fleet = await fleetOf(nodes);
    const metadata = { name, namespace };
    const spec = { ...deploymentSpec(name, labels, "clusterjob:test"), replicas };
    spec.template.spec.nodeSelector = { fleet: fleet.namespace };
    await client.create(PodDisruptionBudget, { metadata, spec: { ...disruptionBudgetSpec(labels), ...budget } });
    await client.create(Deployment, { metadata, spec });
    onTestFinished(async () => {
      for (const kind of [Deployment, PodDisruptionBudget]) await client.delete(kind, metadata);
      await expect.poll(controllers).toEqual([]);
    });
    await expect
      .poll(async () => (await client.get(PodDisruptionBudget, metadata)).status.currentHealthy)
      .toBe(replicas);
    return fleet;
  }

  it.for([
    { replicas: 1, under: "its own budget" },
    { replicas: 2, under: "its own budget" },
    { replicas: 1, under: "a budget that allows no eviction", budget: { maxUnavailable: 0 } },
  ])("keeps $replicas of its pods on the only node, under $under, as plan says", async (setup, context) => {
    const { expect } = context;
    const fleet = await fleetWithControllers(1, setup, context);
    const before = await readyUids();
    const within = ["-n", fleet.namespace, "-l", `fleet=${fleet.namespace}`];
    const plan = await clusterjob(["plan", "--image", "busybox", "--drain", "--max-parallel", "1", ...within], {
      kubeconfig: cluster.sandbox.kubeconfig,
    });
    expect(plan).toMatchObject({ code: 0, stdout: expect.stringContaining("No pod was found that would block") });

    const { nodes } = await (await fleet.maintain({ drain: { timeoutSeconds: 15 } })).ended();
    expect(nodes.a).toMatchObject({ state: "Succeeded" });
    expect(await readyUids()).toEqual(before);
  });

  it("evicts its pod while another node has a Ready one, and keeps that last one", async (context) => {
    const { expect } = context;
    const fleet = await fleetWithControllers(2, { replicas: 2 }, context);
    expect(new Set((await controllers()).map(({ spec }) => spec.nodeName)).size).toBe(2);
    const tasks = latch();
    fleet.onTask(() => tasks.opened);
    const run = await fleet.maintain({ drain: {} }, { strategy: { type: "all", maxParallel: 2 } });
    await expect.poll(fleet.started).toEqual(["a", "b"]);

    expect(await readyUids()).toHaveLength(1);
    tasks.open();
    expect((await run.ended()).phase).toBe("Completed");
  });

  it("moves both of its pods off each node in turn, where they have come to share one", async (context) => {
    const { expect } = context;
    const fleet = await fleetWithControllers(2, { replicas: 2 }, context);
    const placesAtTask = [];
    fleet.onTask(async () => {
      placesAtTask.push((await controllers()).filter(isReady).map(({ spec }) => spec.nodeName.at(-1)));
    });
    const run = await fleet.maintain({ drain: {} });

    expect((await run.ended()).phase).toBe("Completed");
    expect(placesAtTask.map((places) => [...new Set(places)])).toEqual([["b"], ["a"]]);
  });

  it("evicts a pod that has only its label", async ({ expect }) => {
    const fleet = await fleetOf(1);
    await fleet.workload("a", "web", { metadata: { labels: { app: "web", ...labels } } });

    expect((await (await fleet.maintain({ drain: {} })).ended()).phase).toBe("Completed");
    expect(fleet.tasks).toEqual([DRAINED]);
  });
});
