import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, it } from "vitest";
import { ClusterCronJob } from "../../src/api/cluster-cron-job.js";
import { ClusterJob } from "../../src/api/cluster-job.js";
import { ClusterJobRecord } from "../../src/api/cluster-job-record.js";
import { CHILD_ANNOTATIONS, GROUP, TRIGGER_ANNOTATION } from "../../src/api/names.js";
import { connect } from "../../src/kit/client/kubeconfig.js";
import { ClusterRoleBinding, Event, Pod, ServiceAccount } from "../../src/kit/core/builtins.js";
import { serviceAccountOf } from "../../src/kit/install/objects.js";
import { operator } from "../../src/operator.js";
import { decodePage, readRecord } from "../../src/run/controller/records/pages.js";
import { OUTPUT_BUDGET, templateHash } from "../../src/run/records/entry.js";
import { childName, readIdentity } from "../../src/run/task/child-identity.js";
import { startWebhook } from "../support/admission-webhook.js";
import { kubectl } from "../support/cli.js";
import { EXECUTORS, handleOf, latch, oneAtATime, runManifest, useCluster } from "../support/cluster.js";
import { setupFleet } from "../support/setup.js";

const cluster = useCluster({ logs: true });
const fleetOf = cluster.fleetsUnder("Pod");

const ResourceQuota = { group: "", version: "v1", kind: "ResourceQuota", plural: "resourcequotas", namespaced: true };
const KEEP_ALL = { output: { keep: "All" } };
const SOAKS = { strategy: { type: "all", canaryNodes: 1, soakSeconds: 3600 } };

const image = "busybox:1.36";
const failsOn = (failing) => (node) => ({ exitCode: failing.includes(node) ? 3 : 0, log: `from ${node}\n` });
const sizeOfOutput = ([{ texts, missing }]) => missing ?? texts[0]?.length;
const pagesOf = ({ namespace }) => cluster.sandbox.client.list(ClusterJobRecord, { namespace });

/** Each node's entries, with `texts` in the order of `logs`. */
async function entriesOf({ ref }) {
  const { client } = cluster.sandbox;
  const { entries, outputs } = await readRecord(client, await client.get(ClusterJob, ref));
  const withTexts = (entry) => ({ ...entry, texts: entry.logs?.map(({ hash }) => outputs.get(hash)) ?? [] });
  return Object.fromEntries(
    [...entries].map(([node, all]) => [node.replace(`${ref.namespace}-`, ""), all.map(withTexts)]),
  );
}

async function runToEnd(fleet, ...args) {
  const run = await fleet.submit(...args);
  await run.ended();
  return entriesOf(run);
}

/** The names of the pods whose logs the nodes are asked for. */
function watchLogReads(fleet) {
  const pods = [];
  fleet.scriptLogs((_node, { pod, serve }) => {
    pods.push(pod);
    return serve();
  });
  return pods;
}

async function failCanaryInSoak(fleet, run) {
  await fleet.setReady("a", false);
  await fleet.controllerSeesNodes();
  await run.edit({ strategy: { soakSeconds: 2 } });
  await run.ended();
}

describe.concurrent("a run's record", () => {
  it.for(EXECUTORS)("has times and templates of each attempt, under the %s executor", async (executor, { expect }) => {
    const fleet = await fleetOf(2);
    fleet.script(failsOn("b"));
    const run = await fleet.submit({ executor });
    await run.ended();
    const { spec } = await run.find();
    const [first, retriedAt] = [templateHash(spec), Date.now()];
    fleet.script(failsOn(""));
    spec.jobTemplate.spec.template.spec.containers[0].command = ["mended"];
    const second = templateHash((await run.edit({ attempt: 2, jobTemplate: spec.jobTemplate })).spec);
    await run.ended();

    const entries = await entriesOf(run);
    expect(second).not.toBe(first);
    expect(entries).toMatchObject({
      a: [{ attempt: 1, state: "Succeeded", template: first, texts: [] }],
      b: [
        { attempt: 1, state: "Failed", reason: "TaskFailed", exitCode: 3, template: first, texts: ["from b\n"] },
        { attempt: 2, state: "Succeeded", template: second, texts: [] },
      ],
    });
    // Kubernetes keeps times in whole seconds.
    for (const [node, own] of Object.entries(entries)) {
      const executions = fleet.executions().filter((execution) => execution.node === node);
      for (const [index, { start, end }] of own.entries()) {
        expect(start).toBeLessThanOrEqual(executions[index].startedAt);
        expect(end).toBeGreaterThanOrEqual(Math.max(start, executions[index].endedAt - 1000));
      }
    }
    expect(entries.b[0].end).toBeLessThanOrEqual(retriedAt);
    expect(entries.b[1].start).toBeGreaterThanOrEqual(retriedAt - 1000);
  });

  it("has times alone under keep None, and no log is read", async ({ expect }) => {
    const fleet = await fleetOf(1);
    const reads = watchLogReads(fleet);
    fleet.script(failsOn("a"));
    const { a } = await runToEnd(fleet, { output: { keep: "None" } });
    expect(a).toMatchObject([{ state: "Failed", start: expect.any(Number), texts: [] }]);
    expect([a[0].missing, reads]).toEqual([undefined, []]);
  });

  it("shares tailBytes among a node's containers, and cuts between characters", async ({ expect }) => {
    const fleet = await fleetOf(1);
    fleet.scriptContainer("short", () => ({ exitCode: 0, log: "ready\n" }));
    fleet.scriptContainer("long", () => ({ exitCode: 0, log: "x\n".repeat(500) }));
    fleet.script(() => ({ exitCode: 1, log: "€".repeat(500) }));
    const pod = { initContainers: ["short", "long"].map((name) => ({ name, image })) };
    const { a } = await runToEnd(fleet, { output: { tailBytes: 206 } }, { pod });

    const logs = a[0].logs.map(({ container, main, cut }, index) => [container, main, cut, a[0].texts[index]]);
    expect(logs.sort()).toEqual([
      ["long", undefined, "TailBytes", "x\n".repeat(50)],
      ["short", undefined, undefined, "ready\n"],
      ["task", true, "TailBytes", "€".repeat(33)],
    ]);
  });

  it("has all of a log of many short lines, though the kubelet counts some lines twice", async ({ expect }) => {
    const fleet = await fleetOf(1);
    const lines = Array.from({ length: 2000 }, (_, index) => `${index}\n`);
    fleet.script(() => ({ exitCode: 1 }));
    // A runtime stores a long line in pieces, and each piece counts towards tailLines.
    fleet.scriptLogs((_node, { query, response }) => response.end(lines.slice(3 - query.get("tailLines")).join("")));
    expect((await runToEnd(fleet)).a[0].texts).toEqual([lines.join("")]);
  });

  it("stores equal outputs once, and goes with its run", async ({ expect }) => {
    const fleet = await fleetOf(3);
    fleet.script((node) => ({ exitCode: 0, log: node === "b" ? "odd\n" : "same\n" }));
    const run = await fleet.submit({ ...KEEP_ALL, strategy: oneAtATime });
    await run.ended();
    expect(await entriesOf(run)).toMatchObject({ a: [{ texts: ["same\n"] }], c: [{ texts: ["same\n"] }] });
    const stored = (await pagesOf(fleet)).flatMap((page) => Object.values(decodePage(page).outputs));
    expect(stored.sort()).toEqual(["odd\n", "same\n"]);

    await run.delete();
    await expect.poll(() => pagesOf(fleet)).toEqual([]);
  });

  it("notes a node that does not answer, and the run goes on", async ({ expect }) => {
    const fleet = await fleetOf(2);
    fleet.script(failsOn(""));
    fleet.scriptLogs((node, { serve }) => node === "b" && serve());
    expect(await runToEnd(fleet, { ...KEEP_ALL, strategy: oneAtATime })).toMatchObject({
      a: [{ state: "Succeeded", missing: "NoAnswer", texts: [] }],
      b: [{ state: "Succeeded", texts: ["from b\n"] }],
    });
  });

  it("keeps the success of a task that ends while a cancel waits for another node's log", async ({ expect }) => {
    const fleet = await fleetOf(2);
    const finish = fleet.hold();
    const run = await fleet.submit();
    await expect.poll(async () => (await run.pods()).map(({ status }) => status.phase)).toEqual(["Running", "Running"]);
    // Both nodes stay silent, so the cancel waits for seconds.
    fleet.scriptLogs(() => finish("b"));
    await fleet.submit({ nodeNames: ["absent"] }, { name: "later" }).then((later) => later.ended());
    await run.edit({ cancel: true });
    expect((await run.ended()).states).toEqual({ a: "Failed", b: "Succeeded" });
  });

  it("asks again for a log that it could not read when the task ended", async ({ expect }) => {
    const fleet = await fleetOf(1);
    let reads = 0;
    fleet.script(async (_node, { metadata }) => {
      if (readIdentity(metadata.annotations).role === "task") return { exitCode: 0, log: "task\n" };
      await expect.poll(() => reads).toBe(1);
      // A reading from the last second counts as the latest word.
      await sleep(1500);
    });
    fleet.scriptLogs((_node, { response, serve }) => (++reads === 1 ? response.writeHead(500).end() : serve()));
    const entries = await runToEnd(fleet, { ...KEEP_ALL, verify: { command: ["true"] } });
    expect(entries).toMatchObject({ a: [{ state: "Succeeded", texts: ["task\n"] }] });
  });

  it("keeps the other containers' logs when one is gone", async ({ expect }) => {
    const fleet = await fleetOf(1);
    fleet.script(failsOn("a"));
    fleet.scriptLogs((_node, { container, response, serve }) =>
      container === "init" ? response.end("unable to retrieve container logs for containerd://1\n") : serve(),
    );
    const entries = await runToEnd(fleet, {}, { pod: { initContainers: [{ name: "init", image }] } });
    expect(entries).toMatchObject({ a: [{ texts: ["from a\n"] }] });
  });

  it("has the log of the crash when a container has been restarted", async ({ expect }) => {
    const fleet = await fleetOf(1);
    let starts = 0;
    fleet.script(() => (++starts === 1 ? { exitCode: 1, log: "crash\n" } : new Promise(() => {})));
    const entries = await runToEnd(fleet, {}, { job: { backoffLimit: 1 }, pod: { restartPolicy: "OnFailure" } });
    expect(entries).toMatchObject({ a: [{ reason: "TaskFailed", texts: ["crash\n"] }] });
  });

  it("follows a result that a soak changes, and then has the node's output", async ({ expect }) => {
    const fleet = await fleetOf(2);
    fleet.script(failsOn(""));
    const run = await fleet.submit(SOAKS);
    await run.waitsFor("Soaking");
    const { a } = await entriesOf(run);
    expect(a).toMatchObject([{ state: "Succeeded", texts: [] }]);
    await failCanaryInSoak(fleet, run);
    expect(await entriesOf(run)).toEqual({
      a: [expect.objectContaining({ reason: "UnhealthyAfterRun", start: a[0].start, texts: ["from a\n"] })],
    });
  });

  it("does not stop a run while a quota refuses it, and then gets the latest results", async ({ expect }) => {
    const { client } = cluster.sandbox;
    const fleet = await fleetOf(2);
    const { namespace } = fleet;
    const hard = { [`count/${ClusterJobRecord.plural}.${GROUP}`]: "0" };
    const quota = await client.create(ResourceQuota, { metadata: { name: "none", namespace }, spec: { hard } });
    await client.patch(ResourceQuota, quota.metadata, { status: { hard, used: hard } }, { subresource: "status" });
    const probe = { metadata: { name: "probe", namespace }, spec: { page: 0, data: "" } };
    await expect.poll(() => client.create(ClusterJobRecord, probe, { dryRun: true }).catch(String)).toMatch(/quota/);
    fleet.script(failsOn(""));
    const run = await fleet.submit(SOAKS);
    await run.waitsFor("Soaking");
    await failCanaryInSoak(fleet, run);

    expect(await pagesOf(fleet)).toEqual([]);
    const warnings = () => client.list(Event, { namespace, fieldSelector: "reason=RecordFailed" });
    await expect.poll(async () => (await warnings())[0]?.message).toMatch(/quota/);
    await client.delete(ResourceQuota, quota.metadata);
    await expect.poll(() => pagesOf(fleet)).toHaveLength(1);
    expect((await entriesOf(run)).a).toMatchObject([{ reason: "UnhealthyAfterRun", texts: ["from a\n"] }]);
  });

  it("has nothing from a pod that only claims to be the run's, whose log is never read", async ({ expect }) => {
    const { client } = cluster.sandbox;
    const fleet = await fleetOf(1);
    const reads = watchLogReads(fleet);
    const finish = fleet.hold();
    const run = await fleet.submit(KEEP_ALL);
    await expect.poll(fleet.started).toEqual(["a"]);
    const [{ metadata, spec }] = await run.pods();
    const { namespace, labels, annotations, ownerReferences } = metadata;
    const nextTry = { ...annotations, [CHILD_ANNOTATIONS.try]: "1" };
    fleet.script(() => ({ exitCode: 1, log: "not ours\n" }));
    for (const claim of [
      { name: `${metadata.name}-copy`, annotations, ownerReferences },
      { name: childName(readIdentity(nextTry)), annotations: nextTry },
    ]) {
      const copy = await client.create(Pod, { metadata: { namespace, labels, ...claim }, spec });
      await expect.poll(async () => (await client.get(Pod, copy.metadata)).status.phase).toBe("Failed");
    }
    finish("a", { exitCode: 0, log: "ours\n" });
    await run.ended();

    expect(await entriesOf(run)).toMatchObject({ a: [{ texts: ["ours\n"] }] });
    expect(new Set(reads)).toEqual(new Set([metadata.name]));
  });

  it("can be read by editors, not by viewers, and written by neither", async ({ expect }) => {
    const { sandbox } = cluster;
    const fleet = await fleetOf(1);
    const { namespace } = fleet;
    fleet.script(failsOn("a"));
    const run = await fleet.submit();
    await run.ended();
    const [[page], [pod]] = await Promise.all([pagesOf(fleet), run.pods()]);

    async function answersTo(name) {
      await sandbox.client.create(ServiceAccount, { metadata: { name, namespace } });
      await sandbox.client.create(ClusterRoleBinding, {
        metadata: { name },
        roleRef: { kind: "ClusterRole", name: `clusterjob-${name}` },
        subjects: [{ kind: "ServiceAccount", name, namespace }],
      });
      const user = connect({ kubeconfig: await sandbox.kubeconfigFor({ name, namespace }) });
      await expect.poll(() => user.get(ClusterJob, run.ref)).toBeDefined();
      const requests = {
        get: user.get(ClusterJobRecord, page.metadata),
        list: user.list(ClusterJobRecord, { namespace }),
        log: user.stream({ path: `/api/v1/namespaces/${namespace}/pods/${pod.metadata.name}/log` }),
        create: user.create(ClusterJobRecord, { metadata: { name: "more", namespace }, spec: page.spec }),
        replace: user.replace(ClusterJobRecord, page),
        patch: user.patch(ClusterJobRecord, page.metadata, { spec: { page: 1 } }),
        delete: user.delete(ClusterJobRecord, page.metadata),
      };
      const answers = await Promise.allSettled(Object.values(requests));
      await answers[2].value?.toArray();
      user.close();
      return Object.keys(requests).flatMap((verb, index) => {
        const { reason } = answers[index];
        return reason?.code === 403 ? [] : (reason ?? verb);
      });
    }
    expect(await answersTo("viewer")).toEqual([]);
    expect(await answersTo("editor")).toEqual(["get", "list", "log"]);
  });

  it("is kept for the runs of a NodeSetup", async ({ expect }) => {
    const fleet = await setupFleet(cluster, 1);
    const finish = fleet.hold();
    const run = await (await fleet.setUp("v1", { template: KEEP_ALL })).activeRun();
    finish("a", { exitCode: 0, log: "set up\n" });
    await run.ended();
    expect(await entriesOf(run)).toMatchObject({ a: [{ state: "Succeeded", texts: ["set up\n"] }] });
  });

  it("is kept for the runs of a ClusterCronJob", async ({ expect }) => {
    const { client } = cluster.sandbox;
    const fleet = await fleetOf(1);
    const { namespace } = fleet;
    fleet.script(failsOn(""));
    const { spec } = runManifest(KEEP_ALL, { pod: { nodeSelector: { fleet: namespace } } });
    const { metadata } = await client.create(ClusterCronJob, {
      metadata: { name: "audit", namespace },
      spec: { schedule: "@every 24h", clusterJobTemplate: { spec } },
    });
    await expect.poll(async () => (await client.get(ClusterCronJob, metadata)).status).toBeDefined();
    await client.patch(ClusterCronJob, metadata, { metadata: { annotations: { [TRIGGER_ANNOTATION]: "now" } } });
    const runs = () => client.list(ClusterJob, { namespace });
    await expect.poll(runs).not.toEqual([]);
    const run = handleOf(client, (await runs())[0].metadata);
    await run.ended();
    expect(await entriesOf(run)).toMatchObject({ a: [{ texts: ["from a\n"] }] });
  });
});

// The last two change the controller, so they run alone.

// These run one at a time. They keep the API server so busy that other tests' logs could miss the time limit of a read.
describe("a run with many logs", () => {
  it("has the output of a node that is cancelled along with many that do not answer", async ({ expect }) => {
    const silent = Array.from({ length: 96 }, (_, index) => [`silent${index}`, {}]);
    const fleet = await fleetOf(Object.fromEntries([...silent, ["well", {}]]));
    fleet.hold();
    fleet.scriptLogs((node, { response }) => node === "well" && response.end("so far\n"));
    const run = await fleet.submit({ executor: "Pod" });
    await expect.poll(fleet.started).toHaveLength(97);
    await expect.poll(async () => (await run.pods()).every(({ status }) => status.phase === "Running")).toBe(true);
    // The controller's cache has seen the starts too, once it has seen a later pod end.
    fleet.script(failsOn(""));
    await runToEnd(fleet, { nodeNames: [fleet.full("well")] }, { name: "later" });
    await run.edit({ cancel: true });
    await run.ended();
    expect(await entriesOf(run)).toMatchObject({
      silent0: [{ missing: "NoAnswer" }],
      well: [{ reason: "Cancelled", logs: [{ cut: "Running" }], texts: ["so far\n"] }],
    });
  });

  it("spends none of the budget on earlier tries", async ({ expect }) => {
    const fleet = await fleetOf(Object.fromEntries(Array.from({ length: 31 }, (_, index) => [`n${index}`, {}])));
    const tailBytes = 262_144;
    fleet.script((_node, { metadata }) => ({ exitCode: 1, log: metadata.name.padEnd(tailBytes, ".") }));
    const entries = await runToEnd(fleet, { output: { tailBytes } }, { job: { backoffLimit: 1 } });
    expect(Object.values(entries).map(sizeOfOutput)).toEqual(Array(31).fill(tailBytes));
  });

  it("counts an output once, while it is in the record and its result is not yet in status", async ({ expect }) => {
    const nodes = Array.from({ length: 18 }, (_, index) => `n${index}`);
    const fleet = await fleetOf(Object.fromEntries(nodes.map((node) => [node, {}])));
    const [finish, storing, tailBytes] = [fleet.hold(), latch(), 262_144];
    const fail = (node) => finish(node, { exitCode: 1, log: node.padEnd(tailBytes, ".") });
    const run = await fleet.submit({ output: { tailBytes } });
    await run.until(({ nodeCounts }) => nodeCounts?.running === nodes.length);
    // An edit's status write is held until all but one node have ended, so that their results share the next write.
    const [editing, asked] = [latch(), new Set()];
    const scope = { resources: ["clusterjobs/status"], operations: ["UPDATE"], namespace: fleet.namespace };
    await startWebhook(cluster.sandbox.client, { ...scope, timeoutSeconds: 30 }, ({ status }) => {
      asked.add(status.nodeCounts.failed);
      return status.nodeCounts.failed === 0 ? editing.opened : storing.opened;
    });
    await run.edit({ startTimeoutSeconds: 601 });
    await expect.poll(() => asked).toContain(0);
    const reads = watchLogReads(fleet);
    nodes.slice(1).forEach(fail);
    await expect.poll(() => new Set(reads).size).toBe(17);
    editing.open();
    await expect.poll(() => asked).toContain(17);

    fail("n0");
    await expect.poll(() => new Set(reads).size).toBe(18);
    storing.open();
    await run.ended();
    expect(Object.values(await entriesOf(run)).map(sizeOfOutput)).toEqual(Array(18).fill(tailBytes));
  });
});

it("keeps to the budget with failures first, also across a restart of the controller", async () => {
  const tailBytes = OUTPUT_BUDGET / 32;
  const namesOf = (prefix, length) => Array.from({ length }, (_, index) => `${prefix}${index}`);
  const [good, bad] = [namesOf("good", 30), namesOf("bad", 4)];
  const logOf = (node) => `${node}\n`.padStart(tailBytes, "x");
  const fleet = await fleetOf(Object.fromEntries([...good, ...bad].map((node) => [node, {}])));
  const finish = fleet.hold();
  const run = await fleet.submit({ output: { keep: "All", tailBytes } });
  for (const node of good) finish(node, { exitCode: 0, log: logOf(node) });
  await run.until(({ nodeCounts }) => nodeCounts.succeeded === good.length && nodeCounts.running === bad.length);
  await cluster.killController();
  await cluster.startController();
  for (const node of bad) finish(node, { exitCode: 1, log: logOf(node) });
  await run.ended();

  const entries = await entriesOf(run);
  const withOutput = (nodes) => nodes.filter((node) => entries[node][0].texts[0] === logOf(node));
  expect(withOutput(bad)).toEqual(bad);
  expect(withOutput(good)).toHaveLength(28);
  const pages = (await pagesOf(fleet)).map(decodePage);
  expect(pages.flatMap(({ outputs }) => Object.values(outputs)).join("").length).toBe(OUTPUT_BUDGET);
  expect(pages.flatMap((page) => page.entries).length).toBe(34);
});

it("keeps times, and says why there is no output, if the controller may not read logs", async () => {
  const { sandbox } = cluster;
  const { name, namespace } = serviceAccountOf(operator);
  await sandbox.client.delete(ClusterRoleBinding, { name: "clusterjob-logs" });
  const question = `auth can-i get pods --subresource=log --as=system:serviceaccount:${namespace}:${name}`.split(" ");
  await expect.poll(async () => (await kubectl(sandbox, question)).stdout).toBe("no\n");
  const fleet = await fleetOf(1);
  fleet.script(failsOn("a"));

  expect(await runToEnd(fleet)).toMatchObject({
    a: [{ state: "Failed", start: expect.any(Number), end: expect.any(Number), missing: "NotPermitted", texts: [] }],
  });
});
