import { describe, expect, it } from "vitest";
import { ClusterJob } from "../../src/api/cluster-job.js";
import { planLines } from "../../src/cli/plan/print-plan.js";
import { reportOf } from "../../src/cli/view/report.js";
import {
  ClusterRole,
  ClusterRoleBinding,
  ConfigMap,
  Deployment,
  Pod,
  PodDisruptionBudget,
} from "../../src/kit/core/builtins.js";
import { clusterjob, kubectl } from "../support/cli.js";
import { handleOf, runManifest, useCluster } from "../support/cluster.js";

describe.concurrent("plan", () => {
  const cluster = useCluster();
  const cli = (args, input = "") => clusterjob(args, { kubeconfig: cluster.sandbox.kubeconfig, input });
  const NODES = {
    a: { labels: { zone: "west" } },
    b: { labels: { zone: "east" } },
    c: { labels: { zone: "east" } },
    d: {},
    e: { taints: [{ key: "dedicated", value: "db", effect: "NoSchedule" }] },
  };
  const within = ({ namespace }) => ["-n", namespace, "-l", `fleet=${namespace}`];
  const placesOf = ({ nodes }) => nodes.map(({ name, group, reason }) => ({ name, group, reason }));

  it.for([
    [{ type: "all" }, ["--by", "zone", "--canary", "1"]],
    [{ type: "batch", batch: { order: "alphabetical" } }, ["--batch", "40%"]],
    [{ type: "all" }, ["--tolerate-all"]],
  ])("writes nothing, and agrees with the controller: %j %j", async ([strategy, flags], { expect }) => {
    const { client } = cluster.sandbox;
    const fleet = await cluster.fleet(NODES);
    const { namespace } = fleet;
    const type = { apiVersion: "cluster-batch.beer1.com/v1alpha", kind: "ClusterJob" };
    const file = JSON.stringify({ ...type, ...runManifest({ strategy, suspend: true }, { namespace }) });
    const args = ["-f", "-", ...within(fleet), ...flags, "--detach", "--yes"];
    const plan = JSON.parse((await cli(["plan", ...args, "-o", "json"], file)).stdout);
    expect(await client.list(ClusterJob, { namespace })).toEqual([]);

    expect(await cli(["run", ...args], file)).toMatchObject({ code: 0 });
    const run = handleOf(client, { name: "run", namespace });
    await run.edit({ suspend: false });
    await run.ended();
    expect(placesOf(plan)).toEqual(placesOf(reportOf(await run.find())));
    const started = plan.nodes.filter(({ state }) => state === "Waiting").map(({ name }) => name);
    expect(fleet.started().map(fleet.full)).toEqual(started.sort());
  });

  it("previews the run of a ClusterCronJob's template, which `run` does not take", async ({ expect }) => {
    const fleet = await cluster.fleet(NODES);
    const { spec } = runManifest({ strategy: { type: "batch", batch: { size: 3 } } });
    const file = (fields) =>
      JSON.stringify({
        apiVersion: "cluster-batch.beer1.com/v1alpha",
        kind: "ClusterCronJob",
        metadata: { name: "nightly" },
        spec: { schedule: "0 2 * * *", clusterJobTemplate: { spec: { ...spec, ...fields } } },
      });
    const args = ["-f", "-", ...within(fleet)];
    const ends = [
      cli(["plan", ...args], file()),
      cli(["plan", ...args], file({ x: 1 })),
      cli(["run", ...args], file()),
    ];
    expect(await Promise.all(ends)).toMatchObject([
      { code: 0, stdout: expect.stringContaining("nightly would run on 4 nodes in 2 groups, and skip 1.") },
      { code: 2, stderr: expect.stringContaining("unknown field spec.clusterJobTemplate.spec.x") },
      { code: 2, stderr: expect.stringContaining("makes its own runs. Use `kubectl apply -f`") },
    ]);
  });

  it("shows why a node is skipped, and says that a random order will differ", async ({ expect }) => {
    const fleet = await cluster.fleet(NODES);
    const { code, stdout, stderr } = await cli(["plan", "x", "--image", "busybox", "--batch", "3", ...within(fleet)]);
    expect(code).toBe(0);
    expect(stdout).toContain("x would run on 4 nodes in 2 groups, and skip 1.");
    expect(stdout).toContain(`Skipped, UntoleratedTaint (dedicated=db:NoSchedule): ${fleet.full("e")}`);
    expect(stderr).toContain("The order is random");
  });

  it("lists what would block a drain, as far as the user may look", async ({ expect }) => {
    const { client } = cluster.sandbox;
    // The taint keeps the pods of other tests off these nodes.
    const fleet = await cluster.fleet({ a: NODES.e, b: NODES.e });
    const { namespace } = fleet;
    const named = (name, more = {}) => ({ metadata: { name, namespace, ...more } });
    fleet.hold();
    const owner = await client.create(ConfigMap, named("owner"));
    const ownerReferences = [
      { apiVersion: "v1", kind: "ConfigMap", name: "owner", uid: owner.metadata.uid, controller: true },
    ];
    for (const app of ["bare", "guarded", "twice", "free"]) {
      const spec = { nodeName: fleet.full("a"), containers: [{ name: "app", image: "busybox" }] };
      await client.create(Pod, {
        ...named(app, { labels: { app }, ...(app !== "bare" && { ownerReferences }) }),
        spec,
      });
    }
    const budgets = {
      one: { matchExpressions: [{ key: "app", operator: "NotIn", values: ["free", "bare"] }] },
      two: { matchLabels: { app: "twice" } },
    };
    for (const [name, selector] of Object.entries(budgets)) {
      await client.create(PodDisruptionBudget, { ...named(name), spec: { minAvailable: 9, selector } });
    }
    const phases = async () => (await client.list(Pod, { namespace })).map(({ status }) => status.phase);
    await expect.poll(phases).toEqual(Array(4).fill("Running"));

    const args = ["plan", "--image", "busybox", "--drain", "--max-parallel", "1", "--tolerate-all", ...within(fleet)];
    const bare = `${fleet.full("a")}: ${namespace}/bare (has no controller: set force)`;
    const guarded = `${namespace}/guarded (disruption budget one allows no eviction)`;
    const twice = `${namespace}/twice (disruption budgets one, two overlap: keep one)`;
    const forecast = `A drain would be blocked on 1 node just now:\n  ${bare}, ${guarded}, ${twice}\n`;
    expect(await cli(args)).toMatchObject({ code: 0, stdout: expect.stringContaining(forecast) });
    const json = await cli([...args, "-o", "json"]);
    expect(Object.keys(JSON.parse(json.stdout))).toEqual(["name", "namespace", "phase", "nodes"]);
    expect(json.stderr).toBe(forecast);

    const kubeconfig = await cluster.sandbox.kubeconfigFor({ name: "default", namespace });
    const metadata = { name: namespace };
    const subjects = [{ kind: "ServiceAccount", name: "default", namespace }];
    await client.create(ClusterRoleBinding, { metadata, subjects, roleRef: { kind: "ClusterRole", name: namespace } });
    for (const [resources, note] of [
      [["nodes"], "you may not list pods"],
      [["nodes", "pods"], `${bare}\nDisruption budgets were not checked`],
    ]) {
      const rules = [{ apiGroups: [""], resources, verbs: ["list"] }];
      await client.apply(ClusterRole, { metadata, rules }, { fieldManager: "test" });
      await expect
        .poll(() => clusterjob(args, { kubeconfig }))
        .toMatchObject({ code: 0, stdout: expect.stringContaining(note) });
    }
  });

  it("says whether checks and holds would let the run start, as far as the user may look", async ({ expect }) => {
    const { client } = cluster.sandbox;
    const fleet = await cluster.fleet({ a: NODES.e, b: NODES.e, c: NODES.e });
    const { namespace, full } = fleet;
    fleet.hold();
    const containers = [{ name: "app", image: "busybox" }];
    for (const [name, node] of Object.entries({ batch: "a", other: "b" })) {
      const metadata = { name, namespace, labels: { app: `${namespace}-${name}` } };
      await client.create(Pod, { metadata, spec: { nodeName: full(node), containers } });
    }
    for (const [name, replicas] of Object.entries({ idle: 0, shop: 1 })) {
      const labels = { app: name };
      const template = { metadata: { labels }, spec: { containers, nodeSelector: { nowhere: "true" } } };
      const spec = { replicas, selector: { matchLabels: labels }, template };
      await client.create(Deployment, { metadata: { name, namespace, labels }, spec });
    }
    const batch = { matchLabels: { app: `${namespace}-batch` } };
    const spec = {
      failureStrategy: "exit",
      strategy: { type: "batch", batch: { order: "alphabetical" } },
      maintenance: { maxUnavailable: 1, waitForPods: batch, drain: { podSelector: batch } },
      healthChecks: [
        ...["idle", "shop"].map((name) => ({ name, workloads: { labelSelector: { matchLabels: { app: name } } } })),
        { name: "alerts", probe: { image: "busybox", command: ["true"] } },
      ],
    };
    const type = { apiVersion: "cluster-batch.beer1.com/v1alpha", kind: "ClusterJob" };
    const input = JSON.stringify({ ...type, ...runManifest(spec, { namespace }) });
    const args = ["plan", "-f", "-", "--tolerate-all", ...within(fleet)];
    const shop = `Deployment ${namespace}/shop has 0 of 1 available.`;
    await expect
      .poll(async () => (await cli(args, input)).stdout.split("\n").slice(4, -1))
      .toEqual([
        "The health check idle is healthy just now.",
        `The health check shop would keep the run from starting just now: ${shop}`,
        "The health check alerts was not tried: a plan starts no probe.",
        "maxUnavailable (1) would let the run start just now. No selected node is out.",
        "waitForPods would pass over 1 node just now:",
        `  ${full("a")}: ${namespace}/batch`,
        "No pod was found that would block a drain just now.",
      ]);

    await fleet.patchNode("c", { spec: { unschedulable: true } });
    const { stdout, stderr } = await cli([...args, "-o", "json"], input);
    expect(JSON.parse(stdout).checks.map(({ state }) => state)).toEqual(["Healthy", "Unhealthy", "Unknown"]);
    expect(stderr).toContain(`would keep the run from taking out a node just now: it is used up by ${full("c")}.`);

    const metadata = { name: namespace };
    const subjects = [{ kind: "ServiceAccount", name: "default", namespace }];
    await client.create(ClusterRole, { metadata, rules: [{ apiGroups: [""], resources: ["nodes"], verbs: ["list"] }] });
    await client.create(ClusterRoleBinding, { metadata, subjects, roleRef: { kind: "ClusterRole", name: namespace } });
    const kubeconfig = await cluster.sandbox.kubeconfigFor({ name: "default", namespace });
    const notes = /shop was not tried: you may not list Deployments.*waitForPods was not checked: you may not list/s;
    await expect
      .poll(() => clusterjob(args, { kubeconfig, input }))
      .toMatchObject({ code: 0, stdout: expect.stringMatching(notes) });
  });

  it("fails if no node would run", async ({ expect }) => {
    const result = await cli(["plan", "--image", "busybox", "--nodes", "absent"]);
    expect(result).toMatchObject({ code: 2, stderr: expect.stringContaining("NoMatchingNodes") });
  });

  it.for([
    ["job", ["create", "job", "old", "--image=busybox"]],
    ["pod", ["run", "old", "--image=busybox"]],
  ])("runs a %s as kubectl exports it on every node", async ([kind, create], { expect }) => {
    const fleet = await cluster.fleet(2);
    const { namespace } = fleet;
    expect(await kubectl(cluster.sandbox, [...create, "-n", namespace])).toMatchObject({ code: 0 });
    const scheduled = () => cluster.sandbox.client.list(Pod, { namespace, fieldSelector: "spec.nodeName!=" });
    await expect.poll(scheduled, { timeout: 30_000 }).toHaveLength(1);
    const get = ["get", kind, "old", "-n", namespace, "-o", "yaml", "--show-managed-fields"];
    const { stdout } = await kubectl(cluster.sandbox, get);
    expect(await cli(["run", "copy", "-f", "-", "--detach", ...within(fleet)], stdout)).toMatchObject({ code: 0 });
    const run = handleOf(cluster.sandbox.client, { name: "copy", namespace });
    expect((await run.ended()).nodeCounts.succeeded).toBe(2);
    expect((await run.find()).spec.executor).toBe("Pod");
    expect(fleet.started()).toEqual(expect.arrayContaining(["a", "b"]));
  });
});

it("fits a plan of 5,000 groups on a screen", () => {
  const nodeGroups = Array.from({ length: 5000 }, (_, index) => ({ name: `x-${index}`, nodes: [`node-${index}`] }));
  const lines = planLines({ metadata: { name: "x" }, status: { nodeGroups } });
  expect(lines).toHaveLength(23);
  expect(lines.slice(-3, -1)).toEqual(["  … 4980 more groups", "  x-4999  1 node: node-4999"]);
});
