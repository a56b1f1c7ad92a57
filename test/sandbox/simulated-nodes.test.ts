import { text } from "node:stream/consumers";
import { afterAll, beforeAll, describe, test } from "vitest";
import { Deployment, Job, Namespace, Node, Pod, ServiceAccount } from "../../src/kit/core/builtins.js";
import { hasCode } from "../../src/kit/core/errors.js";
import { startSandbox } from "../../src/sandbox/sandbox.js";

let sandbox;
let client;
let nodes;

beforeAll(async () => {
  sandbox = await startSandbox({ nodes: 3, simulate: true, logs: true });
  ({ client, simulated: nodes } = sandbox);
});
afterAll(() => sandbox?.stop());

const containers = [{ name: "task", image: "busybox:1.36" }];
const forever = () => new Promise(() => {});

/** A namespace, and ways to act on the pod named "task" in it. */
async function scene(namespace, expect) {
  await client.create(Namespace, { metadata: { name: namespace } });
  await expect.poll(() => client.find(ServiceAccount, { namespace, name: "default" })).toBeDefined();
  const ref = { namespace, name: "task" };
  const status = async () => (await client.find(Pod, ref))?.status;
  return {
    ref,
    status,
    create: (spec = {}, metadata = {}) =>
      client.create(Pod, { metadata: { ...ref, ...metadata }, spec: { restartPolicy: "Never", containers, ...spec } }),
    reaches: (phase) => expect.poll(async () => (await status())?.phase).toBe(phase),
    container: async () => (await status())?.containerStatuses?.[0],
    openLog: (query) => client.stream({ path: `/api/v1/namespaces/${namespace}/pods/task/log`, query }),
    executions: () => nodes.executions.filter((execution) => execution.namespace === namespace),
  };
}

describe.concurrent("simulated nodes", () => {
  test("a scheduled pod runs until its script settles", async ({ expect }) => {
    const pod = await scene("outcome", expect);
    let finish;
    nodes.script("outcome", () => new Promise((resolve) => (finish = resolve)));
    await pod.create({
      nodeSelector: { "kubernetes.io/hostname": "node-2" },
      initContainers: [{ name: "init", image: "a" }],
    });
    await expect.poll(pod.executions).toHaveLength(1);
    expect((await pod.status()).phase).toBe("Running");

    finish({ exitCode: 3, message: "disk full" });
    await pod.reaches("Failed");
    const times = { startedAt: expect.any(String), finishedAt: expect.any(String) };
    expect((await pod.container()).state).toEqual({
      terminated: { exitCode: 3, reason: "Error", message: "disk full", ...times },
    });
    expect(pod.executions()).toMatchObject([{ node: "node-2", pod: "task", exitCode: 3 }]);
  });

  test("a pod's log is served until the node has removed the pod", async ({ expect }) => {
    const pod = await scene("logs", expect);
    const read = async (query) => text(await pod.openLog(query));
    let finish;
    nodes.script("logs", () => new Promise((resolve) => (finish = resolve)));
    await pod.create({}, { finalizers: ["example.com/hold"] });
    await expect.poll(pod.executions).toHaveLength(1);
    expect(await read()).toBe("");
    const followed = read({ follow: true });
    finish({ exitCode: 0, log: "one\n\nthree" });
    expect(await followed).toBe("one\n\nthree");
    expect(await read({ tailLines: 2, limitBytes: 3 })).toBe("\nth");
    expect(await read({ tailLines: 1, timestamps: true })).toMatch(/^\S+\.\d{9}Z three$/);
    expect(await read({ sinceTime: "2000-01-01T00:00:00Z" })).toBe("one\n\nthree");
    expect(await read({ sinceTime: "2200-01-01T00:00:00Z" })).toBe("");

    nodes.scriptLogs("logs", async ({ body, response }) => response.end((await body()).subarray(0, 2)));
    expect(await read()).toBe("on");
    await pod.reaches("Succeeded");
    await client.delete(Pod, pod.ref);
    await expect.poll(() => read().catch((error) => hasCode(error, 404))).toBe(true);
    expect(await pod.status()).toBeDefined();
  });

  test("under OnFailure a Job's pod restarts in place", async ({ expect }) => {
    const { ref, executions } = await scene("restart", expect);
    nodes.script("restart", () => ({ exitCode: executions().length < 3 ? executions().length : 0 }));
    await client.create(Job, {
      metadata: ref,
      spec: { template: { spec: { restartPolicy: "OnFailure", containers } } },
    });
    await expect.poll(async () => (await client.get(Job, ref)).status.completionTime).toBeDefined();
    expect(await client.list(Pod, { namespace: "restart" })).toMatchObject([
      { status: { containerStatuses: [{ restartCount: 2, lastState: { terminated: { exitCode: 2 } } }] } },
    ]);
    expect(executions().map(({ exitCode }) => exitCode)).toEqual([1, 2, 0]);
  });

  test("a Deployment is available until it is deleted", async ({ expect }) => {
    const { ref } = await scene("service", expect);
    const labels = { app: "service" };
    const spec = {
      replicas: 2,
      selector: { matchLabels: labels },
      template: { metadata: { labels }, spec: { containers } },
    };
    await client.create(Deployment, { metadata: ref, spec });
    await expect.poll(async () => (await client.get(Deployment, ref)).status.availableReplicas).toBe(2);
    await client.delete(Deployment, ref);
    await expect.poll(() => client.list(Pod, { namespace: "service" })).toEqual([]);
  });

  test.for([30, 0])("a pod deleted with %i s of grace ends as scripted", async (gracePeriodSeconds, { expect }) => {
    const pod = await scene(`grace-${gracePeriodSeconds}`, expect);
    let stopSignal;
    nodes.script(pod.ref.namespace, (_, signal) => {
      stopSignal = signal;
      return forever();
    });
    nodes.scriptStop(pod.ref.namespace, () => ({ exitCode: 7 }));
    await pod.create({}, { finalizers: ["example.com/hold"] });
    await expect.poll(pod.executions).toHaveLength(1);
    await client.delete(Pod, pod.ref, { gracePeriodSeconds });
    await pod.reaches("Failed");
    expect((await pod.container()).state.terminated.exitCode).toBe(7);
    expect(stopSignal.aborted).toBe(true);
    await expect.poll(async () => (await client.get(Pod, pod.ref)).metadata.deletionGracePeriodSeconds).toBe(0);
  });

  test("a pod that never started fails when it is deleted", async ({ expect }) => {
    const pod = await scene("obstacle", expect);
    nodes.scriptStart("obstacle", () => ({ reason: "ImagePullBackOff" }));
    await pod.create({}, { finalizers: ["example.com/hold"] });
    await expect.poll(pod.container).toMatchObject({ state: { waiting: { reason: "ImagePullBackOff" } } });
    await client.delete(Pod, pod.ref);
    await pod.reaches("Failed");
    expect(pod.executions()).toEqual([]);
  });

  test("a pod starts once its obstacle is lifted, and fails at its deadline", async ({ expect }) => {
    const pod = await scene("deadline", expect);
    nodes.scriptStart("deadline", () => ({ reason: "ErrImagePull" }));
    nodes.script("deadline", forever);
    await pod.create();
    await expect.poll(pod.container).toBeDefined();
    nodes.scriptStart("deadline", () => undefined);
    await pod.reaches("Running");
    await client.patch(Pod, pod.ref, { spec: { activeDeadlineSeconds: 1 } }, { type: "merge" });
    await expect.poll(pod.status).toMatchObject({ phase: "Failed", reason: "DeadlineExceeded" });
  });

  test("a container with a script of its own keeps the pod running until its deadline is lowered", async ({
    expect,
  }) => {
    const pod = await scene("proxy", expect);
    nodes.scriptContainer("proxy", "proxy", forever);
    await pod.create({ containers: [{ name: "proxy", image: "a" }, ...containers] });
    const exitCodes = async () =>
      (await pod.status()).containerStatuses?.map(({ state }) => state.terminated?.exitCode);
    await expect.poll(exitCodes).toEqual([undefined, 0]);
    expect((await pod.status()).phase).toBe("Running");

    await client.patch(Pod, pod.ref, { spec: { activeDeadlineSeconds: 1 } });
    await pod.reaches("Failed");
    expect(await exitCodes()).toEqual([143, 0]);
  });

  test("an init container that fails keeps everything after it from running", async ({ expect }) => {
    const pod = await scene("init", expect);
    nodes.scriptContainer("init", "second", () => ({ exitCode: 4 }));
    await pod.create({ initContainers: ["first", "second", "third"].map((name) => ({ name, image: "a" })) });
    await pod.reaches("Failed");

    const { initContainerStatuses, containerStatuses } = await pod.status();
    const outcomeOf = ({ state }) => state.terminated?.exitCode ?? state.waiting.reason;
    expect(initContainerStatuses.map(outcomeOf)).toEqual([0, 4, "PodInitializing"]);
    expect(containerStatuses.map(outcomeOf)).toEqual(["PodInitializing"]);
    expect(pod.executions()).toEqual([]);
  });

  test("a pod that its node rejects fails without running", async ({ expect }) => {
    const pod = await scene("rejected", expect);
    nodes.scriptStart("rejected", () => ({ reason: "OutOfcpu", message: "no room", rejects: true }));
    await pod.create();
    await pod.reaches("Failed");
    expect(await pod.status()).toMatchObject({ reason: "OutOfcpu", message: "Pod was rejected: no room" });
    expect(pod.executions()).toEqual([]);
  });

  test("a node dates its pods and its Ready condition by its own clock", async ({ expect }) => {
    const pod = await scene("clock", expect);
    const hoursAhead = (time) => Math.round((Date.parse(time) - Date.now()) / 3_600_000);
    const readySince = async () => (await client.get(Node, { name: "fast" })).status.conditions[0].lastTransitionTime;
    await nodes.add([{ name: "fast", clockOffsetMs: 3_600_000, taints: [{ key: "clock", effect: "NoSchedule" }] }]);
    await pod.create({ nodeName: "fast" });
    await pod.reaches("Succeeded");
    const { startedAt, finishedAt } = (await pod.container()).state.terminated;
    expect([startedAt, finishedAt, await readySince()].map(hoursAhead)).toEqual([1, 1, 1]);

    nodes.setClockOffset("fast", -3_600_000);
    await nodes.reboot("fast");
    expect(hoursAhead(await readySince())).toBe(-1);
  });

  test("a node that is not Ready touches no pod, and one that is removed loses its tasks", async ({ expect }) => {
    const pod = await scene("outage", expect);
    const taints = [{ key: "reserved", effect: "NoSchedule" }];
    await nodes.add([{ name: "flaky", taints }]);
    await nodes.setReady("flaky", false);
    expect((await client.get(Node, { name: "flaky" })).spec.taints).toHaveLength(3);
    nodes.script("outage", forever);
    await pod.create({ nodeName: "flaky" });
    // The watch is in order, so the first pod has been seen once this one runs.
    await pod.create({ nodeName: "node-1" }, { name: "later" });
    await expect.poll(pod.executions).toMatchObject([{ pod: "later" }]);
    expect((await pod.status()).phase).toBe("Pending");

    await nodes.setReady("flaky", true);
    expect((await client.get(Node, { name: "flaky" })).spec.taints).toEqual(taints);
    await expect.poll(pod.executions).toHaveLength(2);
    await nodes.remove("flaky");
    await nodes.add([{ name: "flaky", taints }]);
    await pod.reaches("Failed");
    expect(pod.executions()).toMatchObject([{ pod: "later" }, { pod: "task", exitCode: 137 }]);
  });
});

test("a task that ends while the API server is down runs once and is reported", async ({ expect }) => {
  const pod = await scene("downtime", expect);
  let finish;
  nodes.script("downtime", () => new Promise((resolve) => (finish = resolve)));
  await pod.create();
  await expect.poll(pod.executions).toHaveLength(1);
  const restarted = sandbox.restartApiServer();
  finish({ exitCode: 0 });
  await restarted;
  await pod.reaches("Succeeded");
  await client.delete(Pod, pod.ref);

  nodes.script("downtime", () => ({ exitCode: 5 }));
  await pod.create({ nodeName: "node-1" });
  await pod.reaches("Failed");
  expect(pod.executions().map(({ exitCode }) => exitCode)).toEqual([0, 5]);
});
