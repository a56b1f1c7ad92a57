import { randomUUID } from "node:crypto";
import { afterAll, beforeAll, expect } from "vitest";
import { ClusterJob } from "../../src/api/cluster-job.js";
import { RUN_LABEL } from "../../src/api/names.js";
import { Job, Namespace, Node, Pod, ServiceAccount } from "../../src/kit/core/builtins.js";
import { serviceAccountOf } from "../../src/kit/install/objects.js";
import { operator } from "../../src/operator.js";
import { startSandbox } from "../../src/sandbox/sandbox.js";
import { startClusterjob } from "./cli.js";
import { installedEtcdData } from "./installed-etcd.js";
import { checkStatus, resultsByNode } from "./status-invariants.js";

export const EXECUTORS = ["Job", "Pod"];

export const oneAtATime = { type: "batch", batch: { size: 1, order: "alphabetical" } };

/** Runs the built controller, and resolves once it is at work. Giving `flags` turns leader election on. */
export async function startController(kubeconfig, flags = ["--no-leader-elect"]) {
  const controller = startClusterjob(["controller", ...flags], { kubeconfig });
  const deadline = Date.now() + 60_000;
  while (!controller.output.stderr.includes("controller started")) {
    if (controller.child.exitCode !== null || Date.now() > deadline) throw new Error(controller.output.stderr);
    await new Promise((resolve) => setTimeout(resolve, 20));
  }
  return { ...controller, kill: () => controller.child.kill("SIGKILL") && controller.ended };
}

/** A sandbox for the whole file, with a controller that has only the rights that the manifests grant it. */
export function useCluster({ controller = true, ...options } = {}) {
  const cluster = {
    async startController(kubeconfig = cluster.controllerKubeconfig) {
      cluster.controller = await startController(kubeconfig);
    },
    killController: () => cluster.controller?.kill(),
    fleet: (nodes, namespaceLabels = {}) => createFleet(cluster.sandbox, nodes, namespaceLabels),
    /** Like `fleet`, for fleets whose runs all use one executor. */
    fleetsUnder:
      (executor) =>
      (nodes, namespaceLabels = {}) =>
        createFleet(cluster.sandbox, nodes, namespaceLabels, { executor }),
  };
  beforeAll(async () => {
    cluster.sandbox = await startSandbox({ nodes: 0, simulate: true, etcdData: await installedEtcdData(), ...options });
    cluster.controllerKubeconfig = await cluster.sandbox.kubeconfigFor(serviceAccountOf(operator));
    if (controller) await cluster.startController();
  });
  afterAll(async () => {
    await cluster.killController();
    await cluster.sandbox?.stop();
    expect(cluster.controller?.output.stderr ?? "").not.toMatch(/is forbidden: User|TypeError/);
  });
  return cluster;
}

let fleets = 0;

/**
 * A namespace and simulated nodes that no other test uses. `nodes` is a count, for nodes a, b, c…, or a map from
 * name to options. On the cluster their names have a prefix, which everything here adds and strips.
 */
export async function createFleet(sandbox, nodes, namespaceLabels, defaults = {}) {
  const { client, simulated } = sandbox;
  const namespace = `f${++fleets}`;
  const full = (name) => `${namespace}-${name}`;
  const short = (name) => name.replace(`${namespace}-`, "");
  const everAdded = new Set([full("absent")]);
  function add(named) {
    const options = Object.entries(named).map(([name, node]) => ({
      ...node,
      name: full(name),
      labels: { fleet: namespace, ...node.labels },
    }));
    for (const { name } of options) everAdded.add(name);
    return simulated.add(options);
  }
  await client.create(Namespace, { metadata: { name: namespace, labels: namespaceLabels } });
  await client.apply(ServiceAccount, { metadata: { name: "default", namespace } }, { fieldManager: "test" });
  const letters = (count) => Array.from({ length: count }, (_, index) => [String.fromCharCode(97 + index), {}]);
  await add(typeof nodes === "number" ? Object.fromEntries(letters(nodes)) : nodes);
  const executions = () => simulated.executions.filter((execution) => execution.namespace === namespace);

  return {
    namespace,
    full,
    add,
    remove: (name) => simulated.remove(full(name)),
    setReady: (name, ready) => simulated.setReady(full(name), ready),
    reboot: (name, downtime) => simulated.reboot(full(name), downtime),
    setClockOffset: (name, milliseconds) => simulated.setClockOffset(full(name), milliseconds),
    node: (name) => client.get(Node, { name: full(name) }),
    patchNode: (name, patch) => client.patch(Node, { name: full(name) }, patch),
    /** Nodes arrive on a watch of their own, which may lag. A plan waits for it to show the nodes that the run names. */
    async controllerSeesNodes() {
      const manifest = runManifest({ nodeNames: [...everAdded], skipNodes: [...everAdded] }, { name: randomUUID() });
      await handleOf(client, (await client.create(ClusterJob, manifest)).metadata).ended();
    },
    /** Makes each node's task last until the returned function is called with that node, and perhaps an outcome. */
    hold() {
      const latches = new Map();
      const latchOf = (node) => latches.get(node) ?? latches.set(node, latch()).get(node);
      simulated.script(namespace, (pod) => latchOf(short(pod.spec.nodeName)).opened);
      return (node, outcome = { exitCode: 0 }) => latchOf(node).open(outcome);
    },
    /** `task` gets the node's name and the pod, and gives an outcome. Nothing means success. */
    script: (task) =>
      simulated.script(namespace, async (pod) => (await task(short(pod.spec.nodeName), pod)) ?? { exitCode: 0 }),
    /** For a container other than the task's, or an init container. */
    scriptContainer: (container, script) =>
      simulated.scriptContainer(namespace, container, (pod) => script(short(pod.spec.nodeName), pod)),
    scriptStart: (obstacle) => simulated.scriptStart(namespace, (pod) => obstacle(short(pod.spec.nodeName), pod)),
    scriptStop: (stop) => simulated.scriptStop(namespace, (pod) => stop(short(pod.spec.nodeName))),
    /** `script` gets the node's name and a LogRequest, and must answer it. Needs `useCluster({ logs: true })`. */
    scriptLogs: (script) => simulated.scriptLogs(namespace, (request) => script(short(request.node), request)),
    /** The nodes' own record. */
    executions: () => executions().map((execution) => ({ ...execution, node: short(execution.node) })),
    /** A node's name for each task that it has started, sorted. */
    started: () =>
      executions()
        .map(({ node }) => short(node))
        .sort(),
    /** The nodes of the tasks so far, in the order of their starts. */
    order: () => executions().map(({ node }) => short(node)),
    /** The nodes of the tasks that have not ended. */
    running: () => executions().flatMap(({ node, endedAt }) => (endedAt ? [] : short(node))),
    /** The most tasks that have run at once. */
    peak() {
      const runningAt = (time) =>
        executions().filter(({ startedAt, endedAt = Infinity }) => startedAt <= time && time < endedAt);
      // A task may end in the millisecond of its start.
      return Math.max(
        0,
        ...executions().map((execution) => new Set([execution, ...runningAt(execution.startedAt)]).size),
      );
    },
    async submit(spec = {}, { name = "run", job = {}, pod = {} } = {}) {
      const manifest = runManifest(
        { ...defaults, ...spec },
        { name, namespace, job, pod: { nodeSelector: { fleet: namespace }, ...pod } },
      );
      await client.create(ClusterJob, manifest);
      return handleOf(client, { name, namespace }, short);
    },
  };
}

export function runManifest(spec = {}, { name = "run", namespace = "default", job = {}, pod = {} } = {}) {
  const template = { spec: { containers: [{ name: "task", image: "busybox:1.36" }], ...pod } };
  const jobTemplate = { spec: { backoffLimit: 0, template, ...job } };
  return { metadata: { name, namespace }, spec: { strategy: { type: "all" }, jobTemplate, ...spec } };
}

/** Every status that is read through it is checked against the invariants. */
export function handleOf(client, ref, short = (name) => name) {
  const selection = { namespace: ref.namespace, labelSelector: `${RUN_LABEL}=${ref.name}` };
  async function until(reached) {
    const deadline = Date.now() + 120_000;
    // Many tests wait at once, and their polling would keep the API server busier than the runs do.
    for (let pause = 50; ; pause = Math.min(pause * 1.5, 300)) {
      const run = await client.get(ClusterJob, ref);
      const { status } = run;
      if (status?.phase) {
        checkStatus(status);
        const nodes = Object.fromEntries([...resultsByNode(status)].map(([node, result]) => [short(node), result]));
        const groups = (status.nodeGroups ?? []).map((group) => group.nodes.map(short));
        const states = Object.fromEntries(Object.entries(nodes).map(([node, { state }]) => [node, state]));
        const view = { ...status, nodes, groups, states };
        if (status.observedGeneration === run.metadata.generation && reached(view)) return view;
      }
      if (Date.now() > deadline) throw new Error(`Never reached ${reached}:\n${JSON.stringify(status, null, 1)}`);
      await new Promise((resolve) => setTimeout(resolve, pause));
    }
  }
  return {
    ref,
    until,
    ended: () => until(({ completionTime }) => completionTime),
    waitsFor: (cause) => until(({ reason }) => reason === cause),
    edit: (spec) => client.patch(ClusterJob, ref, { spec }),
    find: () => client.find(ClusterJob, ref),
    delete: () => client.delete(ClusterJob, ref),
    jobs: () => client.list(Job, selection),
    pods: () => client.list(Pod, selection),
    children: async () => [...(await client.list(Job, selection)), ...(await client.list(Pod, selection))],
  };
}

/** A task that lasts until the test opens the latch. */
export function latch() {
  const gate = {};
  gate.opened = new Promise((resolve) => {
    gate.open = resolve;
  });
  return gate;
}
