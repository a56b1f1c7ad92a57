import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { copyFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { afterAll, beforeAll, expect, it, vi } from "vitest";
import { parse, stringify } from "yaml";
import { ClusterJob } from "../../src/api/cluster-job.js";
import { Deployment, Node, Pod, Secret } from "../../src/kit/core/builtins.js";
import { realNodesUnavailable } from "../../src/sandbox/sandbox.js";
import { handleOf, oneAtATime, runManifest, useCluster } from "../support/cluster.js";
import { startFaultProxy } from "../support/fault-proxy.js";
import { describeOnRealNodes } from "../support/real-nodes.js";
import { findTool } from "../support/tools.js";

const NODES = ["node-1", "node-2", "node-3"];
const PROMETHEUS = realNodesUnavailable() ? undefined : await findTool("prometheus");

const recipeOf = (name) => parse(readFileSync(join(import.meta.dirname, `../../examples/${name}.yaml`), "utf8")).spec;
const refTo = (name) => ({ name, namespace: "default" });

describeOnRealNodes("health checks, verify and hooks on real nodes", () => {
  const cluster = useCluster({ nodes: NODES.length, simulate: false, controller: false });
  let proxy;
  let client;
  /** The address of node-1, in the sandbox's own network. Every server here listens on it. */
  let host;

  const onNode = (node, path) => join(cluster.sandbox.real.rootOf(node), "var/test", path);
  const nodesWith = (path) => NODES.filter((node) => existsSync(onNode(node, path)));

  /** By a rename, so that no server reads half a file. */
  function write(node, path, text = "") {
    const file = onNode(node, path);
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(`${file}.draft`, text, { mode: 0o755 });
    renameSync(`${file}.draft`, file);
  }

  /** A pod's spec, with the node's /var/test at /test. */
  const podSpec = (container) => ({
    terminationGracePeriodSeconds: 0,
    volumes: [
      { name: "test", hostPath: { path: "/var/test", type: "DirectoryOrCreate" } },
      { name: "root", hostPath: { path: "/" } },
    ],
    containers: [
      { name: "main", image: "busybox:1.36", volumeMounts: [{ name: "test", mountPath: "/test" }], ...container },
    ],
  });

  async function startServer(name, container) {
    const spec = { ...podSpec(container), nodeName: "node-1", hostNetwork: true };
    await client.create(Pod, { metadata: refTo(name), spec });
    const isRunning = async () => (await client.get(Pod, refTo(name))).status.phase === "Running";
    await vi.waitUntil(isRunning, { timeout: 120_000, interval: 200 });
  }

  async function submit(name, script, spec) {
    const pod = podSpec({ command: ["sh", "-c", script] });
    const manifest = runManifest({ ...spec, strategy: { ...oneAtATime, ...spec.strategy } }, { name, pod });
    return handleOf(client, (await client.create(ClusterJob, manifest)).metadata);
  }

  const waitFor = (file) => `until [ -e /test/${file} ]; do sleep 0.2; done`;

  /** The recipe's health check, with another address and no long waits. */
  function alertGate(address, more = {}) {
    const [check] = recipeOf("alert-gate").healthChecks;
    check.probe.env.find(({ name }) => name === "PROMETHEUS").value = address;
    return [{ ...check, holdSeconds: 0, ...more }];
  }

  beforeAll(async () => {
    ({ client } = cluster.sandbox);
    proxy = await startFaultProxy(cluster.controllerKubeconfig);
    const { addresses } = (await client.get(Node, { name: "node-1" })).status;
    host = addresses.find(({ type }) => type === "InternalIP").address;
    write("node-1", "www/index.html");
    await Promise.all([
      cluster.startController(proxy.kubeconfig),
      startServer("web", { command: ["httpd", "-f", "-p", `${host}:8080`, "-h", "/test/www"] }),
    ]);
  });
  afterAll(() => proxy?.stop());

  it.concurrent.skipIf(!PROMETHEUS)(
    "alert-gate holds a rollout while an alert fires, and while Prometheus is down",
    async ({ expect }) => {
      await copyFile(PROMETHEUS, onNode("node-1", "prometheus"));
      const rules = [
        { alert: "ShopDown", expr: "shop_errors > 0", labels: { severity: "critical" } },
        { alert: "AlwaysFires", expr: "vector(1)", labels: { severity: "none" } },
      ];
      const config = {
        global: { scrape_interval: "1s", evaluation_interval: "1s" },
        rule_files: ["rules.yaml"],
        scrape_configs: [
          { job_name: "shop", metrics_path: "/metrics.txt", static_configs: [{ targets: [`${host}:8080`] }] },
        ],
      };
      write("node-1", "rules.yaml", stringify({ groups: [{ name: "shop", rules }] }));
      write("node-1", "prometheus.yaml", stringify(config));
      const setErrors = (count) => write("node-1", "www/metrics.txt", `shop_errors ${count}\n`);
      const flags = ["--config.file=/var/test/prometheus.yaml", `--web.listen-address=${host}:9090`];
      // The node's root has the libraries that it needs, which saves loading a large image.
      const startPrometheus = (name) =>
        startServer(name, {
          command: ["chroot", "/node", "/var/test/prometheus", ...flags, `--storage.tsdb.path=/var/test/${name}-data`],
          volumeMounts: [{ name: "root", mountPath: "/node" }],
        });
      /** Ends once a shell condition on Prometheus's list of alerts holds. */
      async function untilAlerts(name, condition) {
        const script = `alerts() { wget -qO- 'http://${host}:9090/api/v1/query?query=ALERTS'; }
          until ${condition}; do sleep 0.2; done`;
        expect((await (await submit(name, script, { nodeNames: ["node-2"] })).ended()).phase).toBe("Completed");
      }

      setErrors(1);
      await startPrometheus("prometheus");
      await untilAlerts("alert-fires", "alerts | grep ShopDown");
      const run = await submit("gated", `touch /test/gated; ${waitFor("may-end")}`, {
        nodeNames: ["node-1", "node-2"],
        healthChecks: alertGate(`http://${host}:9090`),
      });
      const heldTwiceBy = (text) =>
        run.until(({ message, progress }) => message?.includes(text) && progress.health.checks[0].probes >= 2);
      const held = await heldTwiceBy("firing");
      expect(held).toMatchObject({ reason: "WaitingForHealth", message: expect.stringMatching(/firing: ShopDown$/) });
      expect(nodesWith("gated")).toEqual([]);

      setErrors(0);
      await expect.poll(() => nodesWith("gated")).toEqual(["node-1"]);

      await client.delete(Pod, refTo("prometheus"));
      await untilAlerts("prometheus-is-down", "! alerts");
      for (const node of NODES) write(node, "may-end");
      expect((await heldTwiceBy("cannot ask Prometheus")).states).toEqual({
        "node-1": "Succeeded",
        "node-2": "Waiting",
      });
      expect(nodesWith("gated")).toEqual(["node-1"]);

      await startPrometheus("prometheus-again");
      expect((await run.ended()).phase).toBe("Completed");
      expect(nodesWith("gated")).toEqual(["node-1", "node-2"]);
    },
  );

  it.concurrent("alert-gate stays closed when something other than Prometheus answers", async ({ expect }) => {
    write("node-1", "www/login/api/v1/query", "<h1>Please sign in</h1>");
    const healthChecks = alertGate(`http://${host}:8080/login`);
    const run = await submit("misled", "touch /test/misled", { healthChecks });
    await run.until(({ message }) => message?.includes("unexpected answer: <h1>Please sign in</h1>"));
    await run.edit({ healthChecks: [{ ...healthChecks[0], timeoutSeconds: 1 }] });
    expect(await run.ended()).toMatchObject({ phase: "Failed", reason: "HealthCheckFailed" });
    expect(nodesWith("misled")).toEqual([]);
  });

  it.concurrent("a task that exits 0 and breaks the application stops at the canary", async ({ expect }) => {
    for (const node of NODES) write(node, "shop/ready");
    const labels = { app: "shop" };
    const readinessProbe = {
      httpGet: { path: "/ready", port: 8080 },
      periodSeconds: 1,
      timeoutSeconds: 60,
      failureThreshold: 1,
    };
    const oneOnEachNode = { topologyKey: "kubernetes.io/hostname", labelSelector: { matchLabels: labels } };
    const spec = {
      ...podSpec({ command: ["httpd", "-f", "-p", "8080", "-h", "/test/shop"], readinessProbe }),
      affinity: { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [oneOnEachNode] } },
    };
    await client.create(Deployment, {
      metadata: { ...refTo("shop"), labels },
      spec: { replicas: 3, selector: { matchLabels: labels }, template: { metadata: { labels }, spec } },
    });
    const available = async () => (await client.get(Deployment, refTo("shop"))).status?.availableReplicas;
    await expect.poll(available).toBe(3);

    // The task lasts until Kubernetes has noticed the damage, which on a slow machine could outlast holdSeconds.
    const run = await submit("breaks-shop", `rm /test/shop/ready; ${waitFor("noticed")}`, {
      strategy: { canaryNodes: 1 },
      failureStrategy: "keepgoing",
      healthChecks: [
        { name: "shop", workloads: { labelSelector: { matchLabels: labels } }, holdSeconds: 1, timeoutSeconds: 3 },
      ],
    });
    await expect.poll(available).toBe(2);
    for (const node of NODES) write(node, "noticed");

    const status = await run.ended();
    expect(status).toMatchObject({ phase: "Failed", reason: "HealthCheckFailed" });
    expect(status.message).toContain("Ended since the last pass: node-1.");
    expect(status.message).toContain("Deployment default/shop has 2 of 3 available");
    expect(status.states).toEqual({ "node-1": "Succeeded", "node-2": "Waiting", "node-3": "Waiting" });
    expect(nodesWith("shop/ready")).toEqual(["node-2", "node-3"]);
    expect(await available()).toBe(2);
  });

  it.concurrent("chat-message posts a node's words once, though the controller is killed around it", async ({
    expect,
  }) => {
    const receiver = `#!/bin/sh
      { echo "$REQUEST_METHOD $CONTENT_TYPE"; head -c "$CONTENT_LENGTH"; } > /test/post.$$
      mv /test/post.$$ "$(mktemp /test/posts/XXXXXX)"
      printf 'Content-Type: text/plain\\r\\n\\r\\nok'`;
    write("node-1", "www/cgi-bin/chat", receiver);
    const folder = onNode("node-1", "posts");
    mkdirSync(folder);
    const posts = () =>
      readdirSync(folder)
        .map((name) => readFileSync(join(folder, name), "utf8"))
        .filter(Boolean);
    const stringData = { url: `http://${host}:8080/cgi-bin/chat` };
    await client.create(Secret, { metadata: refTo("chat-webhook"), stringData });
    const words = `it's "full": $(HOME) $(CLUSTERJOB_NAME) $(URL) $HOME $$ \`id\` \\n 100% é\nsecond line`;
    write("node-2", "words", words);

    /** Kills the controller at its first such request. It gets no answer until then. */
    const killAt = (matches) =>
      new Promise((resolve) => {
        const stop = proxy.intercept(async (request) => {
          if (!matches(request)) return;
          stop();
          await cluster.killController();
          resolve(request);
          return "drop-request";
        });
      });
    const createsHook = ({ method, body }) => method === "POST" && body.includes("CLUSTERJOB_JSON");
    const storesSuccess = ({ path, body }) => path.endsWith("/chat/status") && body.includes('"state":"Succeeded"');
    const restart = () => cluster.startController(proxy.kubeconfig);

    // Before the hook's pod exists.
    let killed = killAt(createsHook);
    const run = await submit("chat", "cat /test/words > /dev/termination-log; exit 1", {
      nodeNames: ["node-2"],
      hooks: recipeOf("chat-message").hooks,
    });
    await killed;
    expect(posts()).toEqual([]);

    // As the pod is created: the request arrives, and the controller never learns that.
    killed = killAt(createsHook);
    await restart();
    const lastRequest = await killed;
    await client.create(Pod, JSON.parse(lastRequest.body));
    await expect.poll(posts).toHaveLength(1);

    // After the post, before its success is stored.
    killed = killAt(storesSuccess);
    await restart();
    await killed;
    await restart();

    const status = await run.until(({ hooks }) => hooks[0].state !== "Pending");
    expect(status).toMatchObject({ phase: "Failed", hooks: [{ name: "chat", event: "Failed", state: "Succeeded" }] });
    const hookPods = async () => (await run.pods()).filter(({ spec }) => spec.containers[0].name === "hook");
    await expect.poll(async () => (await hookPods()).map(({ metadata }) => metadata.finalizers)).toEqual([undefined]);
    expect(posts()).toHaveLength(1);
    const [request, body] = posts()[0].split("\n");
    expect(request).toBe("POST application/json");
    const { text, message, ...fields } = JSON.parse(body);
    expect(fields).toEqual({ name: "chat", namespace: "default", event: "Failed", reason: status.reason });
    expect(message).toBe(`${status.message} node-2 (TaskFailed): ${words}`);
    expect(text).toBe(`ClusterJob default/chat failed. ${message}`);
  });

  // Not concurrent: the cordon would keep a replica of the application off its node.
  it("a failing verify leaves its node cordoned, and starts no other", async () => {
    const command = ["sh", "-c", "echo 'the agent is down' > /dev/termination-log; exit 7"];
    const run = await submit("unverified", "touch /test/unverified", {
      failureStrategy: "exit",
      maintenance: { cordon: true },
      verify: { command, timeoutSeconds: 600 },
    });
    await run.until(({ nodes }) => nodes["node-1"]?.message?.includes("the agent is down"));
    await run.edit({ verify: { timeoutSeconds: 1 } });

    const status = await run.ended();
    expect(status.phase).toBe("Failed");
    expect(status.states).toEqual({ "node-1": "Failed", "node-2": "Waiting", "node-3": "Waiting" });
    expect(status.nodes["node-1"]).toMatchObject({ reason: "VerifyFailed", exitCode: 7 });
    expect(status.nodes["node-1"].message).toContain("the agent is down");
    expect(nodesWith("unverified")).toEqual(["node-1"]);
    const cordoned = (await client.list(Node)).filter(({ spec }) => spec.unschedulable);
    expect(cordoned.map(({ metadata }) => metadata.name)).toEqual(["node-1"]);
  });
});
