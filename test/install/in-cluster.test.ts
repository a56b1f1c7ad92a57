import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { ClusterJob } from "../../src/api/cluster-job.js";
import { Deployment, Node, Pod, PodDisruptionBudget } from "../../src/kit/core/builtins.js";
import { clusterjob, kubectl } from "../support/cli.js";
import { handleOf, oneAtATime, runManifest } from "../support/cluster.js";
import { describeInCluster, useOperatorInCluster } from "../support/in-cluster.js";

const NODES = ["node-1", "node-2"];

describeInCluster("the operator, installed from the chart", () => {
  const cluster = useOperatorInCluster();
  const { namespace } = cluster;

  const fileOn = (node, name) => join(cluster.sandbox.real.rootOf(node), "tmp", name);
  const records = (name) =>
    NODES.map((node) => fileOn(node, name)).map((file) => (existsSync(file) ? readFileSync(file, "utf8") : ""));
  const podNames = async () => (await cluster.readyPods()).map(({ metadata }) => metadata.name);
  const logOf = async (pod) => (await kubectl(cluster.sandbox, ["logs", "--namespace", namespace, pod])).stdout;

  async function submit(name, script, spec = {}) {
    const volumeMounts = [{ name: "root", mountPath: "/host" }];
    const pod = {
      volumes: [{ name: "root", hostPath: { path: "/" } }],
      containers: [{ name: "task", image: "busybox:1.36", command: ["sh", "-c", script], volumeMounts }],
    };
    const { metadata } = await cluster.sandbox.client.create(ClusterJob, runManifest(spec, { name, pod }));
    return handleOf(cluster.sandbox.client, metadata);
  }

  it("runs a leader and a standby on different nodes, under its own service account", async () => {
    await expect.poll(podNames).toHaveLength(2);
    const pods = await cluster.readyPods();
    expect(pods.map(({ spec }) => spec.nodeName).sort()).toEqual(NODES);
    expect(pods.map(({ spec }) => spec.serviceAccountName)).toEqual(["clusterjob", "clusterjob"]);

    await expect.poll(cluster.leader).toBeOneOf(await podNames());
    const leader = await cluster.leader();
    const standby = (await podNames()).find((name) => name !== leader);
    await expect.poll(() => logOf(leader)).toContain("controller started");
    await expect.poll(() => logOf(standby)).toContain("waiting for the lease");
    expect(await logOf(standby)).not.toContain("controller started");
  });

  it("runs each node exactly once when the leader's pod is deleted in mid-run", async () => {
    const record = (word) => `echo ${word} >> /host/tmp/handover`;
    const script = `${record("start")}; until [ -e /host/tmp/go ]; do sleep 0.1; done; ${record("end")}`;
    const run = await submit("handover", script, { strategy: oneAtATime });
    await expect.poll(() => records("handover")).toEqual(["start\n", ""]);

    const deleted = { name: await cluster.leader(), namespace };
    await cluster.sandbox.client.delete(Pod, deleted);
    await expect.poll(() => cluster.sandbox.client.find(Pod, deleted)).toBeUndefined();
    await expect.poll(cluster.leader).not.toBeOneOf([deleted.name, undefined]);
    const successor = await cluster.leader();
    await expect.poll(() => logOf(successor)).toContain("controller started");
    expect(records("handover")).toEqual(["start\n", ""]);

    for (const node of NODES) writeFileSync(fileOn(node, "go"), "");
    expect(await run.ended()).toMatchObject({
      phase: "Completed",
      states: { "node-1": "Succeeded", "node-2": "Succeeded" },
    });
    expect(records("handover")).toEqual(["start\nend\n", "start\nend\n"]);
    expect(await cluster.leader()).toBe(successor);
    expect(await logOf(successor)).not.toMatch(/is forbidden: User|TypeError/);
  });

  it("replaces its pods in a helm upgrade, keeps the runs that exist, and goes on working", async () => {
    const append = "echo ran >> /host/tmp/upgrade";
    const earlier = await submit("before-upgrade", append);
    await earlier.ended();
    await expect.poll(podNames).toHaveLength(2);
    const old = await podNames();

    await cluster.upgrade({ extraArgs: ["--log-level=debug"] });
    await expect.poll(async () => (await podNames()).map((name) => old.includes(name))).toEqual([false, false]);
    await expect.poll(cluster.leader).toBeOneOf(await podNames());

    expect((await (await submit("after-upgrade", append)).ended()).phase).toBe("Completed");
    expect((await earlier.find()).status.phase).toBe("Completed");
    expect(records("upgrade")).toEqual(["ran\nran\n", "ran\nran\n"]);
  });

  const cordoned = async () =>
    (await cluster.sandbox.client.list(Node))
      .filter(({ spec }) => spec.unschedulable)
      .map(({ metadata }) => metadata.name);

  it("drains each node in turn, which moves a Deployment's pod and the controller itself", async () => {
    const { client } = cluster.sandbox;
    const labels = { app: "web" };
    const containers = [{ name: "web", image: "busybox:1.36", command: ["sleep", "3600"] }];
    const template = { metadata: { labels }, spec: { containers, terminationGracePeriodSeconds: 1 } };
    const web = await client.create(Deployment, {
      metadata: { name: "web", namespace: "default" },
      spec: { selector: { matchLabels: labels }, template },
    });
    const webNodes = async () =>
      (await client.list(Pod, { labelSelector: "app=web", fieldSelector: "status.phase=Running" })).map(
        ({ spec }) => spec.nodeName,
      );
    await expect.poll(webNodes).toHaveLength(1);
    expect(await client.list(PodDisruptionBudget, { namespace })).toHaveLength(1);
    const firstLeader = await cluster.leader();

    const script = "echo ran >> /host/tmp/drain; until [ -e /host/tmp/drained ]; do sleep 0.1; done";
    const run = await submit("drain", script, {
      strategy: oneAtATime,
      failureStrategy: "exit",
      maintenance: { drain: {} },
    });
    for (const [node, other] of [NODES, NODES.toReversed()]) {
      await expect.poll(() => existsSync(fileOn(node, "drain"))).toBe(true);
      expect(await cordoned()).toEqual([node]);
      const left = async (...fields) =>
        (await client.list(Pod, { fieldSelector: [`spec.nodeName=${node}`, ...fields].join() })).map(
          ({ metadata }) => metadata.name,
        );
      const onlyTheTask = [expect.stringMatching(/^drain-/)];
      // The drain waits for an evicted pod to end. The kubelet deletes it a moment later.
      expect(await left("status.phase!=Succeeded", "status.phase!=Failed")).toEqual(onlyTheTask);
      await expect.poll(left).toEqual(onlyTheTask);
      await expect.poll(webNodes).toEqual([other]);
      writeFileSync(fileOn(node, "drained"), "");
    }
    expect((await run.ended()).phase).toBe("Completed");
    expect(records("drain")).toEqual(["ran\n", "ran\n"]);
    await expect.poll(cordoned).toEqual([]);
    expect(await cluster.leader()).not.toBe(firstLeader);
    await client.delete(Deployment, web.metadata);
  });

  // The drain has left both of the controller's pods on node-1.
  it.for([
    { how: "exits first", executor: "Pod", ending: "true", step: "Rebooting" },
    { how: "is killed by the restart", executor: "Job", ending: "sleep 3600", step: "RunningTask" },
  ])("awaits a reboot when the task $how, and does not run it again", async ({ executor, ending, step }) => {
    const name = `reboot-${executor.toLowerCase()}`;
    const run = await submit(name, `echo patched; echo ran >> /host/tmp/${name}; ${ending}`, {
      executor,
      nodeNames: ["node-2"],
      strategy: oneAtATime,
      failureStrategy: "exit",
      maintenance: { check: { command: ["echo", "needed"] }, cordon: true, awaitReboot: {} },
    });
    await expect.poll(() => records(name)).toEqual(["", "ran\n"]);
    await run.until(({ nodes }) => nodes["node-2"]?.reason === step);
    expect(await cordoned()).toEqual(["node-2"]);
    const logs = () => clusterjob(["logs", name], { kubeconfig: cluster.sandbox.kubeconfig });
    await expect.poll(logs).toMatchObject({ stdout: "node-2 | patched\n" });

    await cluster.sandbox.real.restart("node-2");
    expect(await run.ended()).toMatchObject({ phase: "Completed", states: { "node-2": "Succeeded" } });
    await expect.poll(cordoned).toEqual([]);
    const unfinished = async () =>
      (await run.pods()).filter(({ status }) => !["Succeeded", "Failed"].includes(status.phase));
    await expect.poll(unfinished).toEqual([]);
    expect(records(name)).toEqual(["", "ran\n"]);
  });
});
