import { describe, it } from "vitest";
import {
  ConfigMap,
  Job,
  Pod,
  ServiceAccount,
  ValidatingAdmissionPolicy,
  ValidatingAdmissionPolicyBinding,
} from "../../src/kit/core/builtins.js";
import { EXECUTORS, latch, oneAtATime, useCluster } from "../support/cluster.js";

const cluster = useCluster();

const ResourceQuota = { ...ConfigMap, kind: "ResourceQuota", plural: "resourcequotas" };

const exitCodes = (fleet) => fleet.executions().map(({ exitCode }) => exitCode);
const causeOf = ({ reason = "", message = "" } = {}) => `${reason} ${message}`;

// Most timeouts here are shortened by an edit once their cause shows, so that a slow machine cannot trip them early.
describe.concurrent.each(EXECUTORS)("under the %s executor", (executor) => {
  const fleetOf = cluster.fleetsUnder(executor);

  describe("a TTL", () => {
    it("in the template removes the children after at least 30 seconds, and the result stays", async ({ expect }) => {
      const fleet = await fleetOf(1);
      const run = await fleet.submit({}, { job: { ttlSecondsAfterFinished: 0 } });
      await run.ended();
      await expect.poll(run.children, { interval: 500 }).toEqual([]);

      // Kubernetes stores times in whole seconds.
      expect(Date.now()).toBeGreaterThanOrEqual(fleet.executions()[0].endedAt + 29_000);
      expect((await run.ended()).states).toEqual({ a: "Succeeded" });
      expect(fleet.started()).toEqual(["a"]);
    });

    it("on the run removes it and its children once it has ended", async ({ expect }) => {
      const fleet = await fleetOf(2);
      const run = await fleet.submit({ strategy: oneAtATime, ttlSecondsAfterFinished: 2 });
      await expect.poll(run.find).toBeUndefined();
      await expect.poll(run.children).toEqual([]);
      expect(exitCodes(fleet)).toEqual([0, 0]);
    });
  });

  describe("backoffLimit", () => {
    it("gives a failing task so many more tries, and keeps the last one's result", async ({ expect }) => {
      const fleet = await fleetOf(2);
      const tries = { a: 0, b: 0 };
      fleet.script((node) => ({ exitCode: ++tries[node] === 2 && node === "a" ? 0 : 10 + tries[node] }));
      const { nodes } = await (await fleet.submit({}, { job: { backoffLimit: 1 } })).ended();

      expect(nodes).toMatchObject({ a: { state: "Succeeded" }, b: { reason: "TaskFailed", exitCode: 12 } });
      expect(fleet.started()).toEqual(["a", "a", "b", "b"]);
    });

    it("counts a deleted pod as one try", async ({ expect }) => {
      const fleet = await fleetOf(1);
      const finish = fleet.hold();
      const run = await fleet.submit({}, { job: { backoffLimit: 1 } });
      await expect.poll(fleet.started).toEqual(["a"]);
      await cluster.sandbox.client.delete(Pod, (await run.pods())[0].metadata);
      await expect.poll(fleet.started).toEqual(["a", "a"]);
      finish("a", { exitCode: 4 });

      expect((await run.ended()).nodes.a).toMatchObject({ reason: "TaskFailed", exitCode: 4 });
      expect(exitCodes(fleet)).toEqual([143, 4]);
    });

    it("counts restarts in place under OnFailure", async ({ expect }) => {
      const fleet = await fleetOf(2);
      const tries = { a: 0, b: 0 };
      fleet.script((node) => ({ exitCode: ++tries[node] === 2 && node === "a" ? 0 : 5 }));
      const run = await fleet.submit({}, { job: { backoffLimit: 2 }, pod: { restartPolicy: "OnFailure" } });

      expect((await run.ended()).nodes).toMatchObject({
        a: { state: "Succeeded" },
        b: { reason: "TaskFailed", exitCode: 5 },
      });
      expect(new Set(fleet.executions().map(({ pod }) => pod)).size).toBe(2);
      await expect.poll(async () => (await run.pods()).map(({ status }) => status.phase)).not.toContain("Running");
    });
  });

  describe("a task that cannot start", () => {
    async function forbidPods({ namespace }) {
      const { client } = cluster.sandbox;
      const metadata = { name: "no-pods", namespace };
      const hard = { pods: "0" };
      await client.create(ResourceQuota, { metadata, spec: { hard } });
      await client.patch(ResourceQuota, metadata, { status: { hard, used: hard } }, { subresource: "status" });
    }
    const besideNothing = { labelSelector: { matchLabels: { app: "absent" } }, topologyKey: "kubernetes.io/hostname" };

    it.for([
      {
        cause: "ImagePullBackOff",
        prepare: (fleet) => fleet.scriptStart(() => ({ reason: "ImagePullBackOff", message: "no such image" })),
      },
      { cause: "violates PodSecurity", labels: { "pod-security.kubernetes.io/enforce": "restricted" } },
      { cause: "exceeded quota", prepare: forbidPods },
      { cause: "service account", pod: { serviceAccountName: "absent" } },
      {
        cause: "Unschedulable",
        pod: { affinity: { podAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [besideNothing] } } },
      },
    ])(
      "shows $cause while it waits, then times out and leaves no child",
      async ({ cause, prepare, labels, pod }, { expect }) => {
        const fleet = await fleetOf(1, labels);
        await prepare?.(fleet);
        const run = await fleet.submit({}, { pod });
        await run.until(({ nodes }) => causeOf(nodes.a).includes(cause));
        await run.edit({ startTimeoutSeconds: 2 });
        const { a } = (await run.ended()).nodes;

        expect(a).toMatchObject({ state: "Failed", reason: "StartTimeout" });
        expect(a.message).toContain("startTimeoutSeconds");
        expect(a.message).toContain(cause);
        await expect.poll(run.children).toEqual([]);
        expect(fleet.started()).toEqual([]);
      },
    );

    it("runs once the cause is mended", async ({ expect }) => {
      const fleet = await fleetOf(1);
      const run = await fleet.submit({}, { pod: { serviceAccountName: "late" } });
      await run.until(({ nodes }) => causeOf(nodes.a).includes("service account"));
      await cluster.sandbox.client.create(ServiceAccount, { metadata: { name: "late", namespace: fleet.namespace } });

      expect((await run.ended()).phase).toBe("Completed");
      expect(fleet.started()).toEqual(["a"]);
    });

    it("has a start timeout of its own, which time behind other nodes does not use up", async ({ expect }) => {
      const fleet = await fleetOf({ a: { ready: false }, b: { ready: false } });
      const submittedAt = Date.now();
      const run = await fleet.submit({ strategy: { type: "all", maxParallel: 1 }, startTimeoutSeconds: 4 });

      expect((await run.ended()).nodes).toMatchObject({ a: { reason: "NodeNotReady" }, b: { reason: "NodeNotReady" } });
      expect(Date.now()).toBeGreaterThanOrEqual(submittedAt + 2 * 3000);
      expect(await run.children()).toEqual([]);
    });
  });

  describe("a node that is not Ready", () => {
    it("at its turn keeps its place, and runs once it is Ready", async ({ expect }) => {
      const fleet = await fleetOf({ a: { ready: false }, b: {} });
      const run = await fleet.submit({ strategy: { type: "all", maxParallel: 1 } });
      expect((await run.until(({ nodes }) => nodes.a?.reason)).states).toEqual({ a: "Waiting", b: "Waiting" });
      expect(await run.children()).toEqual([]);
      await fleet.setReady("a", true);

      expect((await run.ended()).phase).toBe("Completed");
      expect(fleet.order()).toEqual(["a", "b"]);
    });

    it("is skipped under unreadyNodePolicy Skip, and a run with only skips fails", async ({ expect }) => {
      const fleet = await fleetOf({ a: { ready: false } });
      const run = await fleet.submit({ unreadyNodePolicy: "Skip" });
      expect(await run.ended()).toMatchObject({ phase: "Failed", reason: "NoMatchingNodes", states: { a: "Skipped" } });
      expect(await run.children()).toEqual([]);
    });

    async function loseContact(expect) {
      const fleet = await fleetOf(2);
      const finish = fleet.hold();
      const run = await fleet.submit({ strategy: { type: "all", maxParallel: 1 } });
      await expect.poll(fleet.started).toEqual(["a"]);
      await fleet.setReady("a", false);
      await run.until(({ nodes }) => nodes.a.state === "Running" && nodes.a.reason === "NodeNotReady");
      return { fleet, finish, run };
    }

    it("for a while in mid-task still succeeds", async ({ expect }) => {
      const { fleet, finish, run } = await loseContact(expect);
      for (const node of "ab") finish(node);
      await fleet.setReady("a", true);

      expect((await run.ended()).reason).toBe("AllNodesSucceeded");
      expect(fleet.order()).toEqual(["a", "b"]);
    });

    it("through the unreachable timeout fails, and its task is stopped when it returns", async ({ expect }) => {
      const { fleet, finish, run } = await loseContact(expect);
      await run.edit({ unreachableTimeoutSeconds: 2 });
      await run.until(({ states }) => states.a === "Failed");
      await fleet.setReady("a", true);
      finish("b");

      expect((await run.ended()).nodes).toMatchObject({ a: { reason: "NodeNotReady" }, b: { state: "Succeeded" } });
      await expect.poll(() => exitCodes(fleet)).toEqual([143, 0]);
    });
  });

  it.for([
    { fate: "deleted", deletedNodePolicy: "Fail", state: "Failed", phase: "Failed" },
    { fate: "deleted", deletedNodePolicy: "Skip", state: "Skipped", phase: "Completed" },
    { fate: "recreated", deletedNodePolicy: "Fail", state: "Failed", phase: "Failed" },
  ])(
    "marks a node $fate in mid-task as $state, and goes on",
    async ({ fate, deletedNodePolicy, state, phase }, { expect }) => {
      const fleet = await fleetOf(2);
      fleet.hold()("b");
      const run = await fleet.submit({ strategy: oneAtATime, deletedNodePolicy }, { job: { backoffLimit: 3 } });
      await expect.poll(fleet.started).toEqual(["a"]);
      await fleet.remove("a");
      await fleet.controllerSeesNodes();
      if (fate === "recreated") await fleet.add({ a: {} });

      expect(await run.ended()).toMatchObject({ phase, nodes: { a: { state, reason: "NodeDeleted" } } });
      expect(fleet.order()).toEqual(["a", "b"]);
    },
  );

  describe("a deadline or a cancel", () => {
    it.for([
      { edit: { cancel: true }, reason: "Cancelled" },
      { edit: { activeDeadlineSeconds: 2 }, reason: "DeadlineExceeded" },
    ])("ends the running task with $reason, and starts no other", async ({ edit, reason }, { expect }) => {
      const fleet = await fleetOf(3);
      fleet.hold()("a");
      const run = await fleet.submit({ strategy: oneAtATime }, { job: { backoffLimit: 3 } });
      await expect.poll(fleet.started).toEqual(["a", "b"]);
      await run.edit(edit);

      const nodes = { a: { state: "Succeeded" }, b: { state: "Failed", reason }, c: { state: "Waiting" } };
      expect(await run.ended()).toMatchObject({ phase: "Failed", reason, nodes });
      await expect.poll(() => exitCodes(fleet)).toEqual([0, 143]);
    });

    it("counts the time at a gate against the run's deadline", async ({ expect }) => {
      const fleet = await fleetOf(2);
      const run = await fleet.submit({ strategy: { ...oneAtATime, soakSeconds: 3600 } });
      await run.waitsFor("Soaking");
      await run.edit({ activeDeadlineSeconds: 3 });

      expect(await run.ended()).toMatchObject({ reason: "DeadlineExceeded", states: { a: "Succeeded", b: "Waiting" } });
      expect(fleet.started()).toEqual(["a"]);
    });

    it("of the template fails the nodes for that reason, not for the exit code of their killed tasks", async ({
      expect,
    }) => {
      const fleet = await fleetOf(8);
      fleet.hold();
      const run = await fleet.submit({}, { job: { activeDeadlineSeconds: 5 } });

      expect(await run.ended()).toMatchObject({
        reason: "NodesFailed",
        results: [{ state: "Failed", reason: "DeadlineExceeded" }],
      });
      await expect.poll(fleet.running).toEqual([]);
    });
  });

  describe("a retry", () => {
    it("runs the node that failed and those that never started, and no other", async ({ expect }) => {
      const fleet = await fleetOf(10);
      fleet.script((node) => ({ exitCode: node === "h" ? 1 : 0 }));
      const run = await fleet.submit({ strategy: oneAtATime, failureStrategy: "exit" });
      expect((await run.ended()).nodeCounts).toMatchObject({ succeeded: 7, failed: 1, waiting: 2 });
      expect(fleet.order()).toEqual([..."abcdefgh"]);
      fleet.script(() => undefined);
      await run.edit({ attempt: 2 });

      expect(await run.ended()).toMatchObject({ phase: "Completed", attempt: 2, completedGroups: 10, failedGroups: 0 });
      expect(fleet.order()).toEqual([..."abcdefgh", ..."hij"]);
    });

    it("uses a template that is corrected after the API server refused it", async ({ expect }) => {
      const fleet = await fleetOf(2);
      const named = (name) => ({ containers: [{ name, image: "busybox:1.36" }] });
      const run = await fleet.submit({}, { pod: named("Bad Name") });
      const rejected = { reason: "Rejected", message: expect.stringContaining("Bad Name") };
      expect((await run.ended()).nodes).toMatchObject({ a: rejected, b: rejected });
      await run.edit({ attempt: 2, jobTemplate: { spec: { template: { spec: named("good") } } } });

      expect((await run.ended()).phase).toBe("Completed");
      expect(fleet.started()).toEqual(["a", "b"]);
    });

    it("does not soak a group that has nothing to run", async ({ expect }) => {
      const fleet = await fleetOf(2);
      fleet.script((node) => ({ exitCode: node === "b" ? 1 : 0 }));
      const run = await fleet.submit({ strategy: oneAtATime });
      await run.ended();
      await run.edit({ attempt: 2, strategy: { soakSeconds: 3600 } });

      expect(await run.ended()).toMatchObject({ attempt: 2, reason: "NodesFailed" });
      expect(fleet.order()).toEqual(["a", "b", "b"]);
    });

    it("waits for a pod of the attempt before that is still terminating", async ({ expect }) => {
      const fleet = await fleetOf(1);
      const finish = fleet.hold();
      const [asked, stop] = [latch(), latch()];
      fleet.scriptStop(() => {
        asked.open();
        return stop.opened;
      });
      const run = await fleet.submit();
      await expect.poll(fleet.started).toEqual(["a"]);
      await run.edit({ cancel: true });
      await run.ended();
      await asked.opened;
      await run.edit({ cancel: false, attempt: 2 });
      expect((await run.until(({ nodes }) => nodes.a.reason)).states).toEqual({ a: "Waiting" });
      expect(await run.pods()).toHaveLength(1);
      stop.open({ exitCode: 143 });
      finish("a");

      expect((await run.ended()).phase).toBe("Completed");
      expect(exitCodes(fleet)).toEqual([143, 0]);
      expect(fleet.peak()).toBe(1);
    });
  });
});

it.concurrent("fails a node whose Job is deleted in mid-task, ends its pod, and does not start it again", async ({
  expect,
}) => {
  const fleet = await cluster.fleet(1);
  fleet.hold();
  const run = await fleet.submit({ executor: "Job" }, { job: { backoffLimit: 3 } });
  await expect.poll(fleet.started).toEqual(["a"]);
  await cluster.sandbox.client.delete(Job, (await run.jobs())[0].metadata);

  expect((await run.ended()).nodes.a).toMatchObject({ state: "Failed", reason: "Deleted" });
  expect(exitCodes(fleet)).toEqual([143]);
});

describe.concurrent("a pod that is bound outright", () => {
  const fleetOf = cluster.fleetsUnder("Pod");
  const reject = (pod) => {
    const status = { phase: "Failed", reason: "OutOfcpu", message: "Pod was rejected: no room" };
    const latest = { ...pod, metadata: { ...pod.metadata, resourceVersion: undefined }, status };
    return cluster.sandbox.client.replace(Pod, latest, { subresource: "status" });
  };

  it("gets no free try if a kubelet rejects it after it has run", async ({ expect }) => {
    const fleet = await fleetOf(1);
    fleet.hold();
    const run = await fleet.submit();
    await expect.poll(fleet.started).toEqual(["a"]);
    await reject((await run.pods())[0]);

    expect((await run.ended()).nodes.a).toMatchObject({ state: "Failed", message: "Pod was rejected: no room" });
    expect(await run.pods()).toHaveLength(1);
  });

  it("gets no free try if its node has rebooted, though nobody saw it run", async ({ expect }) => {
    const fleet = await fleetOf(1);
    fleet.scriptStart(() => ({ reason: "ErrImagePull" }));
    const run = await fleet.submit();
    await run.until(({ nodes }) => nodes.a?.reason === "ErrImagePull");
    const back = latch();
    const rebooted = fleet.reboot("a", back.opened);
    await run.until(({ nodes }) => nodes.a.reason === "NodeNotReady");
    await reject((await run.pods())[0]);

    expect((await run.ended()).states).toEqual({ a: "Failed" });
    back.open();
    await rebooted;
    expect(await run.pods()).toHaveLength(1);
  });

  it("goes through the scheduler where admission forbids nodeName", async ({ expect }) => {
    const { client } = cluster.sandbox;
    const fleet = await fleetOf(1, { scheduled: "only" });
    const rule = { apiGroups: [""], apiVersions: ["v1"], operations: ["CREATE"], resources: ["pods"] };
    const matchConstraints = { resourceRules: [rule], namespaceSelector: { matchLabels: { scheduled: "only" } } };
    const metadata = { name: "scheduled-only" };
    const validations = [{ expression: "!has(object.spec.nodeName)" }];
    await client.create(ValidatingAdmissionPolicy, { metadata, spec: { matchConstraints, validations } });
    const binding = { policyName: metadata.name, validationActions: ["Deny"] };
    await client.create(ValidatingAdmissionPolicyBinding, { metadata, spec: binding });
    const spec = { nodeName: "any", containers: [{ name: "task", image: "busybox:1.36" }] };
    const probe = { metadata: { name: "probe", namespace: fleet.namespace }, spec };
    await expect.poll(() => client.create(Pod, probe, { dryRun: true }).catch(String)).toContain("denied");

    expect((await (await fleet.submit()).ended()).phase).toBe("Completed");
    expect(fleet.started()).toEqual(["a"]);
  });
});
