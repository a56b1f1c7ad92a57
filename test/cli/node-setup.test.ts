import { mkdtempSync } from "node:fs";
import { join } from "node:path";
import { describe, it, vi } from "vitest";
import { parse } from "yaml";
import { ClusterCronJob } from "../../src/api/cluster-cron-job.js";
import { NodeSetup } from "../../src/api/node-setup.js";
import { ClusterRole, ClusterRoleBinding, Node, Pod } from "../../src/kit/core/builtins.js";
import { kubectl, startClusterjob } from "../support/cli.js";
import { latch, oneAtATime, runManifest, useCluster } from "../support/cluster.js";
import { startFaultProxy } from "../support/fault-proxy.js";
import { setupFleet, TAINT, tainted, taskOfVersion } from "../support/setup.js";

const cluster = useCluster();
const patience = { timeout: 60_000 };

function start({ namespace }, line, options = {}) {
  return startClusterjob([...line.split(" "), "-n", namespace], { kubeconfig: cluster.sandbox.kubeconfig, ...options });
}
const cli = (fleet, line, options = {}) => start(fleet, line, options).ended;

/** A node begins with the not-ready taint. While the controller sees that, it leaves the node to a second rollout. */
async function readyFleet(nodes) {
  const fleet = await setupFleet(cluster, nodes);
  await vi.waitUntil(async () => {
    const all = await cluster.sandbox.client.list(Node, { labelSelector: `fleet=${fleet.namespace}` });
    return !all.some(({ spec }) => spec.taints?.some(({ key }) => key === "node.kubernetes.io/not-ready"));
  }, patience);
  await fleet.controllerSeesNodes();
  return fleet;
}

function fileOf({ namespace }, version, template = {}, spec = {}) {
  const settings = {
    executor: "Pod",
    strategy: oneAtATime,
    nodeLabelSelector: { matchLabels: { fleet: namespace } },
    jobTemplate: taskOfVersion(version),
    ...template,
  };
  return JSON.stringify({
    apiVersion: "cluster-batch.beer1.com/v1alpha",
    kind: "NodeSetup",
    metadata: { name: "setup" },
    spec: { clusterJobTemplate: { spec: settings }, ...spec },
  });
}

/** A kubeconfig of a user who may only read these resources. */
async function readerOf({ namespace }, resources) {
  const { client } = cluster.sandbox;
  const metadata = { name: namespace };
  const rules = [{ apiGroups: ["*"], resources, verbs: ["get", "list"] }];
  const subjects = [{ kind: "ServiceAccount", name: "default", namespace }];
  await client.create(ClusterRole, { metadata, rules });
  await client.create(ClusterRoleBinding, { metadata, subjects, roleRef: { kind: "ClusterRole", name: namespace } });
  return cluster.sandbox.kubeconfigFor({ name: "default", namespace });
}

/** Simulated nodes serve no logs, so this adds `asked`: the node and the version of each pod whose log was requested. */
async function logs(fleet, line, { kubeconfig = cluster.sandbox.kubeconfig, meanwhile = async (_) => {} } = {}) {
  const proxy = await startFaultProxy(kubeconfig);
  const pods = () => proxy.requests.flatMap(({ path }) => /\/pods\/([^/]+)\/log$/.exec(path)?.[1] ?? []);
  try {
    const { ended } = start(fleet, `logs ${line}`, { kubeconfig: proxy.kubeconfig });
    await meanwhile(pods);
    const result = await ended;
    const asked = [];
    for (const name of pods()) {
      const { spec } = await cluster.sandbox.client.get(Pod, { name, namespace: fleet.namespace });
      asked.push(`${spec.nodeName.replace(fleet.full(""), "")} ${spec.containers[0].command}`);
    }
    return { ...result, asked: asked.sort() };
  } finally {
    await proxy.stop();
  }
}

describe.concurrent("a NodeSetup on the command line", () => {
  it("shows a stopped rollout, and retries it", async ({ expect }) => {
    const fleet = await readyFleet(3);
    const [n, a] = [`-n ${fleet.namespace}`, fleet.full("a")];
    fleet.onTask(() => ({ exitCode: 1 }));
    const setup = await fleet.setUp("v1", { template: { strategy: oneAtATime, failureStrategy: "exit" } });
    const watched = await cli(fleet, "status nsu/setup --watch");
    const { revision, stopped } = await setup.rests("RolloutStopped");
    expect(watched.code).toBe(1);
    expect(watched.stdout).toContain("nsu/setup: Stalled (RolloutStopped), 0/3 nodes up to date, 2 behind, 1 failed");
    expect(watched.stdout).toMatch(
      new RegExp(`Revision: +${revision}\n.*none yet\nFailed nodes: +${a}\n.*clusterjob retry nsu/setup ${n}\n$`, "s"),
    );

    const lines = ["status setup -o json", "status", "status -o json", `status ${stopped.run}`, `retry ${stopped.run}`];
    const [json, list, runs, ofRun, ofOwned, approve, plan] = await Promise.all([
      ...[...lines, "approve nsu/setup"].map((line) => cli(fleet, line)),
      cli(fleet, "plan -f -", { input: fileOf(fleet, "v1") }),
    ]);
    expect(JSON.parse(json.stdout)).toMatchObject({
      state: "Stalled",
      revision,
      nodeCounts: { total: 3, upToDate: 0, behind: 2, running: 0, failed: 1 },
      failedNodes: [a],
      stoppedRollout: stopped.run,
    });
    expect(list.stdout).toMatch(new RegExp(`nsu/setup +${revision} +0/3 +1 +RolloutStopped`));
    expect(JSON.parse(runs.stdout).map(({ name }) => name)).toEqual([stopped.run]);
    expect(ofRun.stdout).toContain(`clusterjob retry nsu/setup ${n}`);
    expect(ofOwned).toMatchObject({ code: 2, stderr: expect.stringContaining(`clusterjob retry nsu/setup ${n}`) });
    expect(approve).toMatchObject({ code: 2, stderr: expect.stringContaining("no active rollout") });
    expect(plan.stdout).toContain(`Failed, until a retry, TaskFailed: 1 node: ${a}`);
    expect(plan.stdout).toContain("has stopped, and needs a retry");
    expect(fleet.started()).toEqual(["a"]);

    expect(await cli(fleet, "retry nsu/setup --watch")).toMatchObject({ code: 1 });
    expect(fleet.started()).toEqual(["a", "a"]);

    fleet.onTask(undefined);
    expect(await cli(fleet, "retry nodesetup/setup")).toMatchObject({ code: 0 });
    expect(await cli(fleet, "status nsu/setup -w")).toMatchObject({ code: 0, stdout: expect.stringMatching("3/3") });
    expect(fleet.started()).toEqual(["a", "a", "a", "b", "c"]);
    expect(await cli(fleet, "retry setup")).toMatchObject({ code: 2, stderr: expect.stringMatching("nothing to") });
  });

  it("approves, pauses and resumes its rollout", async ({ expect }) => {
    const fleet = await readyFleet(3);
    const strategy = { ...oneAtATime, canaryNodes: 1, approval: "AfterCanary" };
    const setup = await fleet.setUp("v1", { template: { strategy } });
    const watch = start(fleet, "status nsu/setup --watch");
    await expect.poll(() => watch.output.stderr, patience).toContain("clusterjob approve nsu/setup");
    const rollout = await setup.activeRun();
    const [detail, cancel, plan] = await Promise.all([
      cli(fleet, "status nsu/setup"),
      cli(fleet, "cancel nsu/setup"),
      cli(fleet, "plan -f -", { input: fileOf(fleet, "v1") }),
    ]);
    expect(detail.stdout).toMatch(new RegExp(`Rollout: +${rollout.ref.name}, .*AwaitingApproval.*1/3 nodes done`));
    expect(cancel).toMatchObject({ code: 2, stderr: expect.stringContaining(`cancel ${rollout.ref.name}`) });
    expect(plan.stdout).toContain(`The rollout ${rollout.ref.name} would go on`);

    expect(await cli(fleet, "pause nsu/setup")).toMatchObject({ code: 0 });
    await rollout.waitsFor("Suspended");
    expect(await cli(fleet, "approve nsu/setup")).toMatchObject({ code: 0 });
    await rollout.waitsFor("Suspended");
    await expect.poll(() => watch.output.stderr, patience).toContain("clusterjob resume nsu/setup");
    expect((await cli(fleet, `status ${rollout.ref.name}`)).stdout).toContain("clusterjob resume nsu/setup");
    expect(fleet.started()).toEqual(["a"]);
    expect(await cli(fleet, "resume setup")).toMatchObject({ code: 0 });
    expect(await watch.ended).toMatchObject({ code: 0, stdout: expect.stringContaining("Ready (UpToDate), 3/3") });
    expect(fleet.started()).toEqual(["a", "b", "c"]);
  });

  it("shows the log of each node's latest run, and names the runs that are gone", async ({ expect }) => {
    const fleet = await readyFleet(3);
    const kubeconfig = await readerOf(fleet, ["nodesetups", "clusterjobs", "pods", "pods/log"]);
    const setup = await fleet.setUp("v1", { template: { strategy: oneAtATime, failureStrategy: "exit" } });
    await setup.rests("UpToDate", { upToDate: 3 });
    const task = latch();
    fleet.onTask((node) => (node === "b" ? task.opened : undefined));
    await setup.setVersion("v2");
    await (await setup.activeRun()).until(({ states }) => states.b === "Running");
    await expect.poll(async () => (await logs(fleet, "nsu/setup")).asked, patience).toEqual(["a v2", "b v2", "c v1"]);
    const followed = await logs(fleet, "setup --follow", {
      async meanwhile(pods) {
        await expect.poll(pods, patience).toHaveLength(3);
        task.open({ exitCode: 1 });
      },
    });
    expect(followed).toMatchObject({ code: 0, asked: ["a v2", "b v2", "c v1"] });
    await setup.rests("RolloutStopped");

    const first = (await setup.runs()).find(({ spec }) => spec.nodeNames.includes(fleet.full("c")));
    await setup.edit({ historyLimit: 0 });
    await expect.poll(setup.runs, patience).toHaveLength(1);
    const folder = mkdtempSync(join(cluster.sandbox.directory, "logs-"));
    const [all, failed, one, unknown, limited] = await Promise.all([
      logs(fleet, `nsu/setup --output-dir ${folder}`),
      logs(fleet, "nsu/setup --failed"),
      logs(fleet, `nsu/setup --node ${fleet.full("c")}`),
      cli(fleet, "logs nsu/setup --node absent"),
      logs(fleet, "nsu/setup", { kubeconfig }),
    ]);
    const note = `No log from ${fleet.full("c")} (${first.metadata.name}): that run has been pruned`;
    expect(all).toMatchObject({ code: 2, asked: ["a v2", "b v2"], stderr: expect.stringContaining(note) });
    expect(failed).toMatchObject({ asked: ["b v2"], stderr: expect.not.stringContaining("pruned") });
    expect(one).toMatchObject({ code: 0, asked: [], stderr: `${note} or deleted. historyLimit is 0.\n` });
    expect(unknown).toMatchObject({ code: 2, stderr: expect.stringContaining("no node absent") });
    expect(limited).toMatchObject({ asked: ["a v2", "b v2"], stderr: expect.stringContaining("may not list nodes") });

    fleet.onTask(undefined);
    await setup.edit({ historyLimit: 10, suspend: true });
    await setup.setVersion("v3");
    const rerun = await logs(fleet, "nsu/setup --follow", {
      async meanwhile(pods) {
        await expect.poll(pods, patience).toHaveLength(2);
        await setup.edit({ suspend: false });
      },
    });
    expect(rerun.asked).toContain("c v3");
    expect(rerun.stderr).not.toContain("pruned");
  });

  it("plans what applying a file then does", async ({ expect }) => {
    const { client } = cluster.sandbox;
    const foreign = tainted("example.com/dedicated");
    const fleet = await readyFleet({ a: {}, b: {}, c: {}, d: foreign });
    const { namespace, full } = fleet;
    const setup = await fleet.setUp("v1", { startupTaint: TAINT });
    const { revision } = await setup.rests("UpToDateWithSkips", { upToDate: 3 });
    await setup.edit({ suspend: true });
    await setup.until(() => true);
    await fleet.add({ new: tainted(), used: tainted() });
    const containers = [{ name: "app", image: "busybox:1.36" }];
    await client.create(Pod, { metadata: { name: "app", namespace }, spec: { nodeName: full("used"), containers } });

    const strategy = { type: "batch", batch: { size: 2, order: "alphabetical" }, canaryNodes: 1 };
    const input = fileOf(fleet, "v2", { strategy }, { startupTaint: TAINT });
    const [text, yaml, same] = await Promise.all([
      cli(fleet, "plan -f -", { input }),
      cli(fleet, "plan -f - -o yaml", { input }),
      cli(fleet, "plan -f -", { input: fileOf(fleet, "v1", {}, { startupTaint: TAINT }) }),
    ]);
    const plan = parse(yaml.stdout);
    expect(text.stdout.split("\n")).toEqual([
      `nsu/setup would go from revision ${revision} to ${plan.revision}.`,
      `Skipped, UntoleratedTaint (example.com/dedicated:NoSchedule): 1 node: ${full("d")}`,
      `New, would run revision ${revision} at once: 1 node: ${full("new")}`,
      "A rollout would run on 4 nodes in 3 groups:",
      `  setup-canary  1 node: ${full("a")}`,
      `  setup-0       2 nodes: ${full("b")}, ${full("c")}`,
      `  setup-1       1 node: ${full("used")}`,
      "No node starts while suspend is true.",
      "",
    ]);
    expect(same.stdout).toContain(`would keep revision ${revision}.\nUp to date: 3 nodes`);
    expect(await setup.runs()).toHaveLength(1);

    expect(await kubectl(cluster.sandbox, ["apply", "-n", namespace, "-f", "-"], { input })).toMatchObject({ code: 0 });
    // Hold the rollout until the new node has begun. Once the rollout ends, v2 is stable and that node would skip v1.
    fleet.onTask(async (node) => {
      if (node === "used") await vi.waitUntil(() => fleet.ranOn("new").length > 0, patience);
    });
    await setup.edit({ suspend: false });
    expect((await setup.rests("UpToDateWithSkips", { upToDate: 5 })).revision).toBe(plan.revision);
    const { metadata, status } = (await setup.runs()).find(({ spec }) => spec.nodeNames.length === 4);
    expect(plan.nodes.filter(({ group }) => group).map(({ name, group }) => [name, group])).toEqual(
      status.nodeGroups.flatMap(({ name, nodes }) => nodes.map((node) => [node, name.replace(metadata.name, "setup")])),
    );
    expect([fleet.ranOn("new"), fleet.ranOn("used"), fleet.ranOn("d")]).toEqual([["v1", "v2"], ["v2"], []]);
  });

  it("leaves a bare name to the ClusterJob or ClusterCronJob that has it", async ({ expect }) => {
    const fleet = await readyFleet(0);
    const { namespace } = fleet;
    const [ofRun, ofCron] = [await fleet.setUp("v1", { name: "run" }), await fleet.setUp("v1", { name: "cron" })];
    const run = await fleet.submit();
    const { client } = cluster.sandbox;
    const cron = await client.create(ClusterCronJob, {
      metadata: { name: "cron", namespace },
      spec: { schedule: "0 0 1 1 *", clusterJobTemplate: { spec: runManifest().spec } },
    });
    const [paused, pausedCron, shown] = await Promise.all(
      ["pause run", "pause cron", "status cron"].map((line) => cli(fleet, line)),
    );
    expect([paused.code, pausedCron.code, shown.stdout]).toEqual([0, 0, expect.stringContaining("ClusterCronJob:")]);
    const suspended = () => Promise.all([run, ofRun, ofCron].map(async (each) => (await each.find()).spec.suspend));
    expect(await suspended()).toEqual([true, false, false]);
    const isCronSuspended = async () => (await client.get(ClusterCronJob, cron.metadata)).spec.suspend;
    expect(await isCronSuspended()).toBe(true);
    await cli(fleet, "pause nsu/cron");
    await cli(fleet, "resume cron");
    expect([await suspended(), await isCronSuspended()]).toEqual([[true, false, true], false]);
  });

  it("names the fault in a file or a name", async ({ expect }) => {
    const fleet = { namespace: "default" };
    const cases = [
      ["run -f - --dry-run", fileOf(fleet, "v1"), "kubectl apply"],
      ["plan -f - --canary 1", fileOf(fleet, "v1"), "--canary cannot change it"],
      ["plan -f -", fileOf(fleet, "v1", {}, { startUpTaint: "x" }), "unknown field spec.startUpTaint"],
      ["plan -f -", fileOf(fleet, "v1", { nodeLabelSelector: null }), "nodeLabelSelector is blank"],
      ["plan -f -", fileOf(fleet, "v1", { strategy: { type: "batch" } }), "clusterJobTemplate: spec.strategy.batch"],
      ["status nsu/absent", "", 'no NodeSetup "absent"'],
    ];
    for (const [line, input, cause] of cases) {
      expect(await cli(fleet, line, { input })).toMatchObject({ code: 2, stderr: expect.stringContaining(cause) });
    }
  });
});

it("works on runs if NodeSetups may not be read, or are not installed", async ({ expect }) => {
  const fleet = await readyFleet(1);
  await (await fleet.submit({ jobTemplate: taskOfVersion("v1"), nodeNames: [fleet.full("a")] })).ended();
  const reader = await readerOf(fleet, ["clusterjobs", "pods", "pods/log", "nodes"]);
  await expect.poll(async () => (await cli(fleet, "status run", { kubeconfig: reader })).code, patience).toBe(0);
  await cluster.killController();

  const proxy = await startFaultProxy(cluster.sandbox.kubeconfig);
  // This is how the API server answers for a resource that it does not know.
  proxy.inject(404, ({ path }) => path.includes(`/${NodeSetup.plural}`));
  try {
    for (const [kubeconfig, cause] of [
      [reader, "forbidden"],
      [proxy.kubeconfig, "NodeSetup is not installed"],
    ]) {
      const lines = ["status", "logs run", "approve run", "plan -f -", "status nsu/run"];
      const input = fileOf(fleet, "v1");
      const results = await Promise.all(lines.map((line) => cli(fleet, line, { kubeconfig, input })));
      expect(results).toMatchObject([
        { code: 0, stdout: expect.stringMatching(/run +Completed/) },
        { code: 0 },
        { code: 0, stderr: expect.stringContaining("has already ended") },
        { code: 0, stdout: expect.stringMatching(/would be created.*\nA rollout would run on 1 node/) },
        { code: 2, stderr: expect.stringContaining(cause) },
      ]);
    }
  } finally {
    await proxy.stop();
  }
});
