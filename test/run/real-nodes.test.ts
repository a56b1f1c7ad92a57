import { randomUUID } from "node:crypto";
import { existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { appendFile } from "node:fs/promises";
import { join } from "node:path";
import { expect, it } from "vitest";
import { ClusterJob } from "../../src/api/cluster-job.js";
import { RUN_LABEL } from "../../src/api/names.js";
import { Namespace, Node, Pod, ServiceAccount } from "../../src/kit/core/builtins.js";
import { kubectl, startClusterjob } from "../support/cli.js";
import { EXECUTORS, handleOf, oneAtATime, runManifest, useCluster } from "../support/cluster.js";
import { describeOnRealNodes } from "../support/real-nodes.js";

describeOnRealNodes("a run on real nodes", () => {
  // This API server cannot reach a webhook on the machine's loopback, so a policy injects containers instead.
  const apiServerFlags = [
    "--feature-gates=MutatingAdmissionPolicy=true",
    "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
  ];
  const cluster = useCluster({ nodes: 2, simulate: false, apiServerFlags });

  async function runScript(name, script, more = {}, spec = {}) {
    const pod = {
      ...more,
      volumes: [{ name: "root", hostPath: { path: "/" } }],
      containers: [
        {
          name: "task",
          image: "busybox:1.36",
          command: ["sh", "-c", script],
          volumeMounts: [{ name: "root", mountPath: "/host" }],
        },
      ],
    };
    const { metadata } = await cluster.sandbox.client.create(ClusterJob, runManifest(spec, { name, pod }));
    return handleOf(cluster.sandbox.client, metadata).ended();
  }

  it.concurrent("writes through hostPath into each node's own root, not the machine's", async () => {
    const file = `/etc/${randomUUID()}`;
    expect((await runScript("write", `echo $NODE_NAME >> /host${file}`)).phase).toBe("Completed");
    for (const node of ["node-1", "node-2"]) {
      expect(readFileSync(join(cluster.sandbox.real.rootOf(node), file), "utf8")).toBe(`${node}\n`);
    }
    expect(existsSync(file)).toBe(false);
  });

  it.concurrent("sends a pod that a full node rejects through the scheduler, at the cost of no try", async ({
    expect,
  }) => {
    const { client, real } = cluster.sandbox;
    const { allocatable } = (await client.get(Node, { name: "node-1" })).status;
    const resources = { requests: { cpu: allocatable.cpu } };
    const container = (script) => ({ name: "task", image: "busybox:1.36", command: ["sh", "-c", script], resources });
    const spec = { nodeName: "node-1", terminationGracePeriodSeconds: 1, containers: [container("sleep 1000")] };
    const hog = await client.create(Pod, { metadata: { name: "hog" }, spec });
    await expect.poll(async () => (await client.get(Pod, hog.metadata)).status.phase).toBe("Running");

    const pod = {
      volumes: [{ name: "root", hostPath: { path: "/" } }],
      containers: [
        { ...container("echo ran >> /host/etc/full"), volumeMounts: [{ name: "root", mountPath: "/host" }] },
      ],
    };
    const manifest = runManifest({ executor: "Pod", nodeNames: ["node-1"] }, { name: "full", pod });
    const run = handleOf(client, (await client.create(ClusterJob, manifest)).metadata);
    await run.until(({ nodes }) => nodes["node-1"]?.reason === "Unschedulable");
    await client.delete(Pod, hog.metadata);

    expect((await run.ended()).phase).toBe("Completed");
    expect((await run.pods()).map(({ status }) => status.reason ?? status.phase).sort()).toEqual([
      "OutOfcpu",
      "Succeeded",
    ]);
    expect(readFileSync(join(real.rootOf("node-1"), "etc/full"), "utf8")).toBe("ran\n");
  });

  it.concurrent("brings a failing task's exit code and message into status", async () => {
    const status = await runScript(
      "fail",
      '[ $NODE_NAME = node-1 ] || { echo "no disk" > /dev/termination-log; exit 42; }',
    );
    expect(status.nodes).toEqual({
      "node-1": { state: "Succeeded", exitCode: 0 },
      "node-2": { state: "Failed", reason: "TaskFailed", exitCode: 42, message: "no disk" },
    });
  });

  const start = (args, options = {}) => startClusterjob(args, { kubeconfig: cluster.sandbox.kubeconfig, ...options });
  const cli = (args, options = {}) => start(args, options).ended;
  const run = (name, flags, script, options = {}) =>
    cli(["run", name, "--image", "busybox:1.36", ...flags, "--", "sh", "-c", script], options);
  const scratch = () => join(cluster.sandbox.directory, randomUUID());

  /** Has admission add a container that never ends to the pods of this run. */
  async function injectProxy(name, expect) {
    const { client } = cluster.sandbox;
    const create = (kind, plural, spec) => {
      const type = { group: "admissionregistration.k8s.io", version: "v1beta1", kind, plural, namespaced: false };
      return client.create(type, { metadata: { name }, spec });
    };
    const labels = { [RUN_LABEL]: name };
    const rule = { apiGroups: [""], apiVersions: ["v1"], operations: ["CREATE"], resources: ["pods"] };
    const proxy = 'Object.spec.containers{name: "mesh-proxy", image: "busybox:1.36", command: ["sleep", "1000"]}';
    const expression = `[JSONPatch{op: "add", path: "/spec/containers/0", value: ${proxy}}]`;
    await create("MutatingAdmissionPolicy", "mutatingadmissionpolicies", {
      matchConstraints: { resourceRules: [rule], objectSelector: { matchLabels: labels } },
      mutations: [{ patchType: "JSONPatch", jsonPatch: { expression } }],
      reinvocationPolicy: "Never",
    });
    await create("MutatingAdmissionPolicyBinding", "mutatingadmissionpolicybindings", { policyName: name });
    const probe = { metadata: { name, labels }, spec: { containers: [{ name: "task", image: "busybox:1.36" }] } };
    const admitted = () => client.create(Pod, probe, { dryRun: true }).then(({ spec }) => spec.containers, String);
    await expect.poll(admitted).toMatchObject([{ name: "mesh-proxy" }, { name: "task" }]);
  }

  it.concurrent.for(EXECUTORS)(
    "gives a task beside an injected container that never ends its own result, under the %s executor",
    async (executor, { expect, skip }) => {
      const { minor } = await cluster.sandbox.client.request({ method: "GET", path: "/version" });
      skip(Number.parseInt(minor, 10) < 34, "mutating admission policies need Kubernetes 1.34");
      const name = `meshed-${executor.toLowerCase()}`;
      await injectProxy(name, expect);
      const script = `echo $NODE_NAME >> /host/etc/${name}; echo from $NODE_NAME; [ $NODE_NAME = node-1 ] || exit 3`;
      const pod = { terminationGracePeriodSeconds: 1 };
      const status = await runScript(name, script, pod, { executor });
      expect(status.nodes).toMatchObject({
        "node-1": { state: "Succeeded", exitCode: 0 },
        "node-2": { state: "Failed", reason: "TaskFailed", exitCode: 3 },
      });

      const { pods } = handleOf(cluster.sandbox.client, { name, namespace: "default" });
      await expect.poll(async () => (await pods()).map(({ status }) => status.phase)).not.toContain("Running");
      for (const node of ["node-1", "node-2"]) {
        expect(readFileSync(join(cluster.sandbox.real.rootOf(node), "etc", name), "utf8")).toBe(`${node}\n`);
      }
      // Under the Job executor the proxy is ended by deleting the Job, and the logs go with it.
      if (executor === "Job") return;
      const { stdout, stderr } = await cli(["logs", name]);
      for (const node of ["node-1", "node-2"]) expect(stdout, stderr).toContain(` | from ${node}\n`);
    },
  );

  it.concurrent("run prints each node's output, passes $$ and $(…) on as typed, and with --rm leaves nothing", async ({
    expect,
  }) => {
    const { code, stdout, stderr } = await run("typed", ["--rm"], `echo '$$ $(NODE_NAME)' $(echo $NODE_NAME)`);
    expect(code, stderr).toBe(0);
    expect(stdout).toContain("node-1 | $$ $(NODE_NAME) node-1\nnode-2 | $$ $(NODE_NAME) node-2\n");
    await expect.poll(() => cluster.sandbox.client.find(ClusterJob, { name: "typed" })).toBeUndefined();
  });

  it.concurrent("run --host acts in the node's own root, saves logs, and exits with 1 if a node fails", async ({
    expect,
  }) => {
    const [file, directory] = [`/tmp/${randomUUID()}`, scratch()];
    const script = `echo $NODE_NAME > ${file}; echo from $NODE_NAME; [ $NODE_NAME = node-1 ]`;
    const { code, stderr } = await run("host", ["--host", "--output-dir", directory], script);
    expect(code, stderr).toBe(1);
    for (const node of ["node-1", "node-2"]) {
      expect(readFileSync(join(directory, `${node}.log`), "utf8")).toBe(`from ${node}\n`);
      expect(readFileSync(join(cluster.sandbox.real.rootOf(node), file), "utf8")).toBe(`${node}\n`);
    }
    expect(existsSync(file)).toBe(false);
  });

  it.concurrent("logs prints every container, filters, merges equal logs, and lists those that are gone", async ({
    expect,
  }) => {
    const initContainers = [{ name: "setup", image: "busybox:1.36", command: ["echo", "ready"] }];
    await runScript("flags", "printf 'I am\\n%s' $NODE_NAME; [ $NODE_NAME = node-1 ]", { initContainers });
    const logs = (...flags) => cli(["logs", "flags", ...flags]);
    const of = (node) => `${node}/setup | ready\n${node} | I am\n${node} | ${node}\n`;
    expect(await logs()).toEqual({ code: 0, stdout: of("node-1") + of("node-2"), stderr: "" });
    expect((await logs("--node", "node-1")).stdout).toBe(of("node-1"));
    expect((await logs("--failed")).stdout).toBe(of("node-2"));
    expect((await logs("--dedupe")).stdout).toBe(
      "node-1/setup, node-2/setup (2)\n | ready\nnode-1 (1)\n | I am\n | node-1\nnode-2 (1)\n | I am\n | node-2\n",
    );
    expect(await logs("--node", "node-9")).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("no node node-9"),
    });
    await kubectl(cluster.sandbox, [
      "delete",
      "pods",
      "-l",
      `${RUN_LABEL}=flags`,
      "--field-selector=spec.nodeName=node-1",
    ]);
    expect(await logs()).toEqual({
      code: 0,
      stdout: of("node-2"),
      stderr: expect.stringMatching(/node-1: the pod is gone/),
    });
  });

  it.concurrent("logs --follow prints lines as they come, takes up later nodes, and ends with the run", async ({
    expect,
  }) => {
    const gate = `/etc/${randomUUID()}`;
    const script = `echo began; until [ -e /host${gate} ]; do sleep 0.2; done; echo ended`;
    const ended = runScript("follow", script, {}, { strategy: oneAtATime });
    await expect.poll(() => cluster.sandbox.client.find(ClusterJob, { name: "follow" })).toBeDefined();
    const logs = start(["logs", "follow", "--follow"]);
    for (const node of ["node-1", "node-2"]) {
      await expect.poll(() => logs.output.stdout).toContain(`${node} | began\n`);
      writeFileSync(join(cluster.sandbox.real.rootOf(node), gate), "");
    }
    await ended;
    const { code, stdout, stderr } = await logs.ended;
    expect({ code, stderr }).toEqual({ code: 0, stderr: "" });
    expect(stdout.trimEnd().split("\n").sort()).toEqual([
      "node-1 | began",
      "node-1 | ended",
      "node-2 | began",
      "node-2 | ended",
    ]);
  });

  it.concurrent("control sequences reach files, never the terminal, and no file is written through a link", async ({
    expect,
  }) => {
    const shown = await run(
      "escape",
      [],
      "printf 'a\\033[2Jb\\033]0;title\\007c\\377\\n' | tee /dev/termination-log; exit 1",
    );
    expect(shown.stdout, shown.stderr).toContain("node-1 | abc\ufffd\n");
    const status = await cli(["status", "escape"]);
    expect(status.stdout).toContain("abc");
    expect(shown.stdout + shown.stderr + status.stdout).not.toMatch(/[^\P{Cc}\n\t]/u);

    const [directory, outside] = [scratch(), scratch()];
    mkdirSync(directory);
    symlinkSync(outside, join(directory, "node-1.log"));
    expect((await cli(["logs", "escape", "--output-dir", directory])).code).toBe(0);
    expect(readdirSync(directory).sort()).toEqual(["node-1.log", "node-2.log"]);
    expect(readFileSync(join(directory, "node-1.log"), "latin1")).toBe("a\x1b[2Jb\x1b]0;title\x07c\xff\n");
    expect(existsSync(outside)).toBe(false);
  });

  it.concurrent("logs streams a line that is larger than its heap, and ends quietly when the pipe closes", async ({
    expect,
  }) => {
    const size = 64_000_000;
    await runScript("large", "true");
    // The kubelet would rotate a log of this size while its task ran, so it is added afterwards.
    const pods = join(cluster.sandbox.real.rootOf("node-1"), "var/log/pods");
    const pod = readdirSync(pods).find((name) => name.startsWith("default_large-"));
    const piece = `${new Date().toISOString()} stdout P ${"x".repeat(16_000)}\n`;
    await appendFile(join(pods, pod, "task/0.log"), piece.repeat(size / 16_000));
    const env = { NODE_OPTIONS: "--max-old-space-size=48", TMPDIR: scratch() };
    mkdirSync(env.TMPDIR);
    for (const [flags, prefix] of [
      [[], "node-1 | "],
      [["--dedupe"], "node-1 (1)\n | "],
    ]) {
      const { code, stdout, stderr } = await cli(["logs", "large", "--node", "node-1", ...flags], { env });
      expect({ code, stderr, length: stdout.length }).toEqual({
        code: 0,
        stderr: "",
        length: prefix.length + size + 1,
      });
      const { child, ended } = start(["logs", "large", "--node", "node-1", ...flags], { env });
      child.stdout.once("data", () => child.stdout.destroy());
      const cut = await ended;
      expect([cut.code, cut.stderr]).toEqual([0, ""]);
    }
    expect(readdirSync(env.TMPDIR)).toEqual([]);
  });

  it.concurrent("a user with rights in one namespace can run, and read status and logs, there only", async ({
    expect,
  }) => {
    const { sandbox } = cluster;
    await sandbox.client.create(Namespace, { metadata: { name: "team" } });
    await sandbox.client.apply(
      ServiceAccount,
      { metadata: { name: "default", namespace: "team" } },
      { fieldManager: "test" },
    );
    for (const line of [
      "serviceaccount dev",
      "role runs --verb=create,get,list,watch --resource=clusterjobs",
      "role logs --verb=get,list --resource=pods,pods/log",
      "rolebinding runs --role=runs --serviceaccount=team:dev",
      "rolebinding logs --role=logs --serviceaccount=team:dev",
    ]) {
      expect(await kubectl(sandbox, ["-n", "team", "create", ...line.split(" ")])).toMatchObject({ code: 0 });
    }
    const user = { kubeconfig: await sandbox.kubeconfigFor({ name: "dev", namespace: "team" }) };
    const printed = { code: 0, stdout: expect.stringContaining("node-1 | hi\nnode-2 | hi\n") };
    const ran = await run("mine", ["-n", "team"], "echo hi", user);
    expect(ran, ran.stderr).toMatchObject(printed);
    expect(await cli(["logs", "mine", "-n", "team"], user)).toMatchObject(printed);
    expect(JSON.parse((await cli(["status", "mine", "-n", "team", "-o", "json"], user)).stdout).phase).toBe(
      "Completed",
    );
    expect((await cli(["logs", "mine"], user)).code).toBe(2);
  });
});
