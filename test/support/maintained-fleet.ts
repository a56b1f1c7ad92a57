import { expect, vi } from "vitest";
import { GROUP, GUARDS_ANNOTATION } from "../../src/api/names.js";
import { ConfigMap, Node, Pod, PodDisruptionBudget } from "../../src/kit/core/builtins.js";
import { readIdentity } from "../../src/run/task/child-identity.js";
import { kubectl } from "./cli.js";
import { latch, oneAtATime } from "./cluster.js";

export const STEPS = ["Checking", "Draining", "RunningTask", "Rebooting"];
export const check = { command: ["test", "-e", "/run/reboot-required"] };
export const EVERY_STEP = { check, drain: {}, awaitReboot: {} };

export const FREE = { cordoned: false, claimed: false, leftCordoned: false };
export const CLAIMED = { cordoned: true, claimed: true, leftCordoned: false };
export const LEFT_CORDONED = { cordoned: true, claimed: false, leftCordoned: true };

export const KARPENTER = "karpenter.sh/do-not-disrupt";
export const AUTOSCALER = "cluster-autoscaler.kubernetes.io/scale-down-disabled";
export const BALANCERS = "node.kubernetes.io/exclude-from-external-load-balancers";
export const GUARDED = { [KARPENTER]: "true", [AUTOSCALER]: "true", [GUARDS_ANNOTATION]: expect.any(String) };
export const EXCLUDED = { ...GUARDED, [BALANCERS]: "clusterjob" };

/** How a node is left by a run that is cut short at this step. */
export const abandonedAt = (step) => (["RunningTask", "Rebooting"].includes(step) ? LEFT_CORDONED : FREE);

export const workloadSpec = { containers: [{ name: "app", image: "busybox:1.36" }] };

/** A fleet that tells checks from tasks, and records how each of them found its node. */
export async function maintainedFleet(cluster, nodes, executor = "Pod") {
  const { client } = cluster.sandbox;
  const fleet = await cluster.fleetsUnder(executor)(nodes);
  const { namespace } = fleet;
  const scripts = {};
  const checks = [];
  const tasks = [];
  const verifications = [];

  async function marks(node) {
    const { metadata, spec } = await fleet.node(node);
    const has = (key) => metadata.annotations?.[`${GROUP}/${key}`] !== undefined;
    return { cordoned: spec.unschedulable === true, claimed: has("maintenance"), leftCordoned: has("left-cordoned") };
  }
  const podsOn = (node) => client.list(Pod, { namespace, fieldSelector: `spec.nodeName=${fleet.full(node)}` });
  /** The `app` label of each workload on the node, sorted. */
  const apps = async (node) => (await podsOn(node)).flatMap(({ metadata }) => metadata.labels?.app ?? []).sort();

  fleet.script(async (node, pod) => {
    const { role } = readIdentity(pod.metadata.annotations);
    const found = { node, ...(await marks(node)), apps: await apps(node) };
    ({ check: checks, task: tasks, verify: verifications })[role]?.push(found);
    return scripts[role]?.(node, pod);
  });

  /** Binds a pod that some controller owns, unless `metadata` says otherwise. */
  async function bindWorkload(node, name, { metadata, spec } = {}) {
    const { uid } = (await client.create(ConfigMap, { metadata: { name, namespace } })).metadata;
    const ownerReferences = [{ apiVersion: "v1", kind: "ConfigMap", name, uid, controller: true }];
    await client.create(Pod, {
      metadata: { name, namespace, labels: { app: name }, ownerReferences, ...metadata },
      spec: { ...workloadSpec, nodeName: fleet.full(node), ...spec },
    });
  }

  /** Like `bindWorkload`, and waits until the pod runs. */
  async function workload(node, name, options = {}) {
    await bindWorkload(node, name, options);
    await eventually(async () => (await client.get(Pod, { name, namespace })).status.phase === "Running");
  }

  /** With kubectl itself, so that the node records the write as it would an administrator's. */
  async function administer(verb, node) {
    const { code, stderr } = await kubectl(cluster.sandbox, [verb, fleet.full(node)]);
    if (code !== 0) throw new Error(stderr);
  }

  return {
    ...fleet,
    checks,
    tasks,
    verifications,
    marks,
    /** The keys on the node that autoscalers and load balancers read, and our record of them. */
    async guards(node) {
      const { labels, annotations } = (await fleet.node(node)).metadata;
      return Object.fromEntries(Object.entries({ ...labels, ...annotations }).filter(([key]) => key in EXCLUDED));
    },
    patchStatus: (node, status) =>
      client.patch(Node, { name: fleet.full(node) }, { status }, { type: "strategic", subresource: "status" }),
    apps,
    bindWorkload,
    workload,
    cordon: (node) => administer("cordon", node),
    uncordon: (node) => administer("uncordon", node),
    onCheck: (script) => Object.assign(scripts, { check: script }),
    onTask: (script) => Object.assign(scripts, { task: script }),
    onVerify: (script) => Object.assign(scripts, { verify: script }),
    /** For a task that exits before the reboot that it schedules. */
    rebootSoon: (node, downtime) => void setImmediate(() => fleet.reboot(node, downtime)),
    /** Starts a pod that a disruption budget protects until the returned function is called. */
    async protectedWorkload(node, name) {
      await workload(node, name);
      const ref = { name, namespace };
      const spec = { minAvailable: 1, selector: { matchLabels: { app: name } } };
      await client.create(PodDisruptionBudget, { metadata: ref, spec });
      await eventually(async () => (await client.get(PodDisruptionBudget, ref)).status.currentHealthy === 1);
      return () => client.patch(PodDisruptionBudget, ref, { spec: { minAvailable: 0 } });
    },
    maintain: (maintenance, spec = {}, options = {}) =>
      fleet.submit({ strategy: oneAtATime, failureStrategy: "exit", maintenance, ...spec }, options),
  };
}

/** A run with every step, whose node a stays at `step` until `proceed` is called. */
export async function parkedAt(cluster, step, nodes = 2) {
  const fleet = await maintainedFleet(cluster, nodes);
  const gate = latch();
  const passing = (here) => (here === step ? gate.opened : undefined);
  const allowEviction = await (step === "Draining" ? fleet.protectedWorkload("a", "web") : fleet.workload("a", "web"));
  fleet.onCheck(() => passing("Checking"));
  fleet.onTask(async (node) => {
    await passing("RunningTask");
    fleet.rebootSoon(node, passing("Rebooting"));
  });
  const run = await fleet.maintain(EVERY_STEP);
  await run.until(({ nodes }) => nodes.a?.state === "Running" && nodes.a.reason === step);
  await eventually(() => (abandonedAt(step) === FREE ? fleet.checks : fleet.tasks).length > 0);
  return { fleet, run, step, proceed: () => (allowEviction ? allowEviction() : gate.open()) };
}

async function eventually(holds) {
  await vi.waitUntil(holds, { timeout: 90_000, interval: 100 });
}
