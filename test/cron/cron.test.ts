import { afterAll, beforeAll, describe, expect, it, vi } from "vitest";
import { ClusterCronJob } from "../../src/api/cluster-cron-job.js";
import { ClusterJob } from "../../src/api/cluster-job.js";
import { CRON_FINALIZER, CRON_LABEL, RUN_LABEL, STARTED_ANNOTATION, TRIGGER_ANNOTATION } from "../../src/api/names.js";
import { Event } from "../../src/kit/core/builtins.js";
import { startWebhook } from "../support/admission-webhook.js";
import { clusterjob, kubectl } from "../support/cli.js";
import { latch, runManifest, startController, useCluster } from "../support/cluster.js";
import { startFaultProxy } from "../support/fault-proxy.js";

const MINUTE = 60_000;
const HOUR = 60 * MINUTE;
const LISTEN = ["--metrics-bind-address", "127.0.0.1:0", "--health-probe-bind-address", "0"];

const cluster = useCluster({ controller: false });
let controller;
beforeAll(async () => {
  controller = await startController(cluster.controllerKubeconfig, ["--no-leader-elect", ...LISTEN]);
});
afterAll(async () => {
  await controller?.kill();
  expect(controller?.output.stderr).not.toMatch(/is forbidden: User|TypeError|TimeoutOverflowWarning/);
});

const iso = (time) => new Date(time).toISOString().replace(/\.\d+Z/, "Z");

function templateFor({ namespace }, spec = {}, image = "busybox:1.36") {
  const pod = { nodeSelector: { fleet: namespace }, containers: [{ name: "task", image }] };
  return { spec: runManifest({ executor: "Pod", ...spec }, { pod }).spec };
}

async function schedule(fleet, spec = {}, name = "cron") {
  const { client, kubeconfig } = cluster.sandbox;
  const { namespace } = fleet;
  const ref = { name, namespace };
  const defaults = { schedule: "@every 2s", clusterJobTemplate: templateFor(fleet) };
  await client.create(ClusterCronJob, { metadata: ref, spec: { ...defaults, ...spec } });
  const status = async () => (await client.get(ClusterCronJob, ref)).status ?? {};
  const runs = () => client.list(ClusterJob, { namespace, labelSelector: `${CRON_LABEL}=${name}` });
  return {
    ref,
    status,
    runs,
    runNames: async () => (await runs()).map(({ metadata }) => metadata.name),
    cli: (...args) => clusterjob([...args, "-n", namespace], { kubeconfig }),
    events: async () =>
      (await client.list(Event, { namespace, fieldSelector: `involvedObject.name=${name}` })).map(
        ({ reason }) => reason,
      ),
    /** Resolves once the controller has seen the edit. */
    async edit(spec) {
      const { metadata } = await client.patch(ClusterCronJob, ref, { spec });
      await until(async () => (await status()).observedGeneration === metadata.generation);
    },
    async trigger(value) {
      await client.patch(ClusterCronJob, ref, { metadata: { annotations: { [TRIGGER_ANNOTATION]: value } } });
      await until(async () => (await status()).lastHandledTrigger === value);
    },
    async backdate(time) {
      await until(async () => (await status()).observedGeneration);
      await client.patch(ClusterCronJob, ref, { status: { lastScheduleTime: iso(time) } }, { subresource: "status" });
    },
  };
}

const until = (reached) => vi.waitUntil(reached, { timeout: 60_000, interval: 100 });

/** The run of each task that the nodes have started. */
const ran = (fleet) => fleet.executions().map(({ labels }) => labels[RUN_LABEL]);

/** Lets two ticks of "@every 2s" go by, as the controller counts them. */
async function twoTicks(cron) {
  const next = async () => Date.parse((await cron.status()).nextScheduleTime);
  const first = await until(next);
  await until(async () => (await next()) >= first + 4000);
}

/** A suspended cron job that has missed 180 hourly ticks, the latest of them half an hour ago. */
async function afterOutage(fleet, spec = {}) {
  const tick = Math.floor(Date.now() / MINUTE) * MINUTE - 30 * MINUTE;
  const cron = await schedule(fleet, { schedule: `${new Date(tick).getUTCMinutes()} * * * *`, suspend: true, ...spec });
  await cron.backdate(tick - 180 * HOUR);
  return { cron, tick, runName: `cron-${tick / 1000}` };
}

describe.concurrent("a ClusterCronJob", () => {
  it("lets runs overlap under Allow", async ({ expect }) => {
    const fleet = await cluster.fleet(1);
    const finish = fleet.hold();
    const cron = await schedule(fleet, { concurrencyPolicy: "Allow" });
    await expect.poll(() => fleet.running().length).toBeGreaterThan(1);
    await cron.edit({ suspend: true });
    expect(new Set(ran(fleet)).size).toBe(ran(fleet).length);
    expect((await cron.status()).active.map(({ name }) => name)).toEqual(expect.arrayContaining(ran(fleet)));
    finish("a");
    await expect.poll(async () => (await cron.status()).active ?? []).toEqual([]);
  });

  it("holds ticks back under Forbid, drops a trigger, and goes on with a late tick", async ({ expect }) => {
    const fleet = await cluster.fleet(1);
    const finish = fleet.hold();
    const cron = await schedule(fleet, { concurrencyPolicy: "Forbid" });
    await expect.poll(fleet.started).toEqual(["a"]);
    const [dropped] = await Promise.all([cron.cli("trigger", "cron"), twoTicks(cron)]);
    expect(dropped).toMatchObject({ code: 2, stdout: "", stderr: expect.stringMatching(/dropped.*Forbid/) });
    await expect.poll(cron.events).toContain("TriggerDropped");
    expect(fleet.started()).toEqual(["a"]);

    finish("a");
    await expect.poll(() => ran(fleet).length).toBeGreaterThan(1);
    await cron.edit({ suspend: true });
    const [first, second] = ran(fleet).map((name) => Number(name.replace("cron-", "")));
    expect(second - first).toBeGreaterThanOrEqual(4);
    expect(fleet.peak()).toBe(1);
  });

  it("starts the new run under Replace only after the old pods have ended", async ({ expect }) => {
    const fleet = await cluster.fleet(1);
    const stop = latch();
    fleet.hold();
    fleet.scriptStop(() => stop.opened);
    const cron = await schedule(fleet, { concurrencyPolicy: "Replace", suspend: true });
    await cron.cli("trigger", "cron");
    await expect.poll(fleet.running).toEqual(["a"]);
    await cron.edit({ suspend: false });
    await expect.poll(cron.events).toContain("RunReplaced");
    const pending = await cron.cli("trigger", "cron");
    expect(pending).toMatchObject({ code: 0, stdout: "", stderr: expect.stringMatching(/pending.*replaces/) });
    expect(fleet.started()).toEqual(["a"]);

    stop.open({ exitCode: 143 });
    await expect.poll(() => ran(fleet).length).toBeGreaterThan(1);
    await cron.edit({ suspend: true });
    expect(fleet.executions()[0].exitCode).toBe(143);
    expect(fleet.peak()).toBe(1);
  });

  it("runs only by hand while suspended, and reports that run", async ({ expect }) => {
    const fleet = await cluster.fleet(2);
    const { cron } = await afterOutage(fleet);
    const { code, stdout, stderr } = await cron.cli("trigger", "cron");
    const name = stdout.trim();
    expect([code, name], stderr).toEqual([0, expect.stringMatching(/^cron-m\w+$/)]);
    const { lastSuccessfulTime } = await until(async () => {
      const status = await cron.status();
      return status.lastSuccessfulTime && status;
    });
    expect(ran(fleet)).toEqual([name, name]);
    expect(await cron.runNames()).toEqual([name]);

    const [listing, detail, json, columns] = await Promise.all([
      cron.cli("status"),
      cron.cli("status", "cron"),
      cron.cli("status", "-o", "json"),
      kubectl(cluster.sandbox, ["get", "clcj", "-n", fleet.namespace]),
    ]);
    expect(listing.stdout).toMatch(/^cron-m\w+ +Completed.*\n\nCRON JOB.*\ncron +\d+ \* \* \* \* .* ago +Suspended$/m);
    expect(detail.stdout).toMatch(
      /Schedule: +\d+ \* \* \* \* \(UTC\)\nNext: +Suspended.*\ncron-m\w+ +Completed +2\/2/s,
    );
    expect(JSON.parse(json.stdout)).toMatchObject([{ name, phase: "Completed" }]);
    expect(columns.stdout).toMatch(/^NAME +SCHEDULE .*SUSPEND.*\ncron +\d+ \* \* \* \* .*true/);

    const { address } = JSON.parse(controller.output.stderr.split("\n").find((line) => line.includes('"/metrics"')));
    const series = `clusterjob_cron_last_success_timestamp_seconds{namespace="${fleet.namespace}",name="cron"}`;
    await expect
      .poll(async () => (await fetch(`http://127.0.0.1:${address.port}/metrics`)).text())
      .toContain(`${series} ${Date.parse(lastSuccessfulTime) / 1000}\n`);
  });

  it("plans each run afresh, from the template as it is then", async ({ expect }) => {
    const fleet = await cluster.fleet(1);
    const first = latch();
    const tasks = [];
    fleet.script((node, pod) => {
      tasks.push(`${node} ${pod.spec.containers[0].image}`);
      return first.opened;
    });
    const cron = await schedule(fleet, { concurrencyPolicy: "Forbid" });
    await expect.poll(() => tasks).toEqual(["a busybox:1.36"]);
    await fleet.add({ b: {} });
    await cron.edit({ clusterJobTemplate: templateFor(fleet, {}, "busybox:1.37") });
    first.open();
    await expect.poll(() => tasks.slice(1, 3).sort()).toEqual(["a busybox:1.37", "b busybox:1.37"]);
    await cron.edit({ suspend: true });
    expect(ran(fleet)[1]).toBe(ran(fleet)[2]);
  });

  it("keeps the newest runs of each outcome", async ({ expect }) => {
    const fleet = await cluster.fleet(1);
    fleet.script(() => ({ exitCode: ran(fleet).length <= 2 ? 1 : 0 }));
    const limits = { successfulJobsHistoryLimit: 2, failedJobsHistoryLimit: 1 };
    const cron = await schedule(fleet, { schedule: "@every 1s", concurrencyPolicy: "Forbid", ...limits });
    await expect.poll(() => ran(fleet).length).toBeGreaterThanOrEqual(5);
    await cron.edit({ suspend: true });
    await expect.poll(async () => (await cron.status()).active ?? []).toEqual([]);
    await expect.poll(cron.runNames).toEqual([ran(fleet)[1], ...ran(fleet).slice(-2)]);
  });

  it("keeps a run past the history limit while its hook is pending, and does not count it as active", async ({
    expect,
  }) => {
    const fleet = await cluster.fleet(1);
    const hook = latch();
    fleet.script((_node, pod) => (pod.spec.containers[0].name === "hook" ? hook.opened : undefined));
    const hooks = [{ name: "chat", events: ["Completed"], pod: { image: "busybox:1.36" } }];
    const limits = { concurrencyPolicy: "Forbid", successfulJobsHistoryLimit: 0 };
    const cron = await schedule(fleet, { suspend: true, ...limits, clusterJobTemplate: templateFor(fleet, { hooks }) });
    for (const [index, trigger] of ["first", "second"].entries()) {
      await cron.trigger(trigger);
      // A task and a hook for each run.
      await expect.poll(() => ran(fleet)).toHaveLength(2 * (index + 1));
      await expect.poll(async () => (await cron.status()).active).toBeUndefined();
    }
    expect((await cron.runs()).map(({ metadata }) => metadata.deletionTimestamp)).toEqual([undefined, undefined]);

    hook.open();
    await expect.poll(cron.runNames).toEqual([]);
    expect(fleet.executions().map(({ exitCode }) => exitCode)).toEqual([0, 0, 0, 0]);
  });

  it("runs only the latest of 180 missed ticks", async ({ expect }) => {
    const fleet = await cluster.fleet(1);
    const { cron, tick, runName } = await afterOutage(fleet, { startingDeadlineSeconds: 3600 });
    await cron.edit({ suspend: false });
    await expect.poll(cron.status).toHaveProperty("lastSuccessfulTime");
    expect(ran(fleet)).toEqual([runName]);
    const [{ metadata }, ...others] = await cron.runs();
    expect(others).toEqual([]);
    expect(Date.parse(metadata.annotations["cluster-batch.beer1.com/scheduled-at"])).toBe(tick);
    expect(await cron.status()).toMatchObject({ lastScheduleTime: iso(tick), nextScheduleTime: iso(tick + HOUR) });
    await expect.poll(cron.events).toContain("RunCreated");
  });

  it("gives up a tick that is past the starting deadline, and says so once", async ({ expect }) => {
    const fleet = await cluster.fleet(1);
    const { cron, tick } = await afterOutage(fleet, { startingDeadlineSeconds: 60 });
    await cron.edit({ suspend: false });
    await expect.poll(cron.events).toContain("TickMissed");
    await cron.edit({ failedJobsHistoryLimit: 5 });
    expect([await cron.runs(), ran(fleet)]).toEqual([[], []]);

    // Events are written in order, so a repeat would be counted before this one appears.
    await cron.edit({ schedule: "never" });
    await expect.poll(cron.events).toContain("InvalidSchedule");
    const selection = { namespace: fleet.namespace, fieldSelector: "reason=TickMissed" };
    expect(await cluster.sandbox.client.list(Event, selection)).toMatchObject([{ count: 1 }]);
    expect((await cron.status()).lastMissedTime).toBe(iso(tick));
  });

  it.for([
    ["removed", null],
    ["changed", "other"],
  ])("knows its run by the owner, when the label is %s", async ([, label], { expect }) => {
    const { client } = cluster.sandbox;
    const fleet = await cluster.fleet(1);
    const finish = fleet.hold();
    const cron = await schedule(fleet, { suspend: true, concurrencyPolicy: "Forbid" });
    const other = await schedule(fleet, { suspend: true }, "other");
    await cron.trigger("first");
    await expect.poll(fleet.running).toEqual(["a"]);
    const run = { name: ran(fleet)[0], namespace: fleet.namespace };
    await client.patch(ClusterJob, run, { metadata: { labels: { [CRON_LABEL]: label } } });

    await cron.trigger("second");
    await other.edit({ failedJobsHistoryLimit: 5 });
    expect(await client.list(ClusterJob, { namespace: fleet.namespace })).toMatchObject([
      { metadata: { name: run.name, finalizers: expect.arrayContaining([CRON_FINALIZER]) } },
    ]);
    expect((await cron.cli("status", "cron")).stdout).toContain(run.name);

    finish("a");
    await expect.poll(cron.status).toHaveProperty("lastSuccessfulTime");
    await client.delete(ClusterJob, run);
    await expect.poll(() => client.find(ClusterJob, run)).toBeUndefined();
    expect(ran(fleet)).toEqual([run.name]);
  });

  it("leaves no finalizer on a run that has neither owner nor label", async ({ expect }) => {
    const { client } = cluster.sandbox;
    const fleet = await cluster.fleet(0);
    const metadata = { name: "orphan", namespace: fleet.namespace, finalizers: [CRON_FINALIZER] };
    await client.create(ClusterJob, { metadata, ...templateFor(fleet) });
    await client.delete(ClusterJob, metadata);
    await expect.poll(() => client.find(ClusterJob, metadata)).toBeUndefined();
  });

  it("makes trigger exit with 2 for a dropped trigger, even if the active run ends at once", async (test) => {
    const fleet = await cluster.fleet(1);
    const finish = fleet.hold();
    const cron = await schedule(fleet, { suspend: true, concurrencyPolicy: "Forbid" });
    await cron.trigger("first");
    const proxy = await startFaultProxy(cluster.sandbox.kubeconfig);
    test.onTestFinished(proxy.stop);
    proxy.intercept(async ({ method }) => {
      if (method !== "GET" || !proxy.requests.some((request) => request.method === "PATCH")) return;
      await until(async () => (await cron.status()).handledTriggers === 2);
      finish("a");
      await until(async () => !(await cron.status()).active);
    });
    const result = await clusterjob(["trigger", "cron", "-n", fleet.namespace], proxy);
    test.expect(result).toMatchObject({ code: 2, stdout: "", stderr: expect.stringMatching(/dropped.*Forbid/) });
    test.expect(fleet.started()).toEqual(["a"]);
  });

  it("makes trigger exit with 2 if a later trigger takes its place", async ({ expect, onTestFinished }) => {
    const { client } = cluster.sandbox;
    const fleet = await cluster.fleet(1);
    const stop = latch();
    fleet.hold();
    fleet.scriptStop(() => stop.opened);
    const cron = await schedule(fleet, { suspend: true, concurrencyPolicy: "Replace" });
    await cron.trigger("first");
    await expect.poll(fleet.running).toEqual(["a"]);
    const proxy = await startFaultProxy(cluster.sandbox.kubeconfig);
    onTestFinished(proxy.stop);
    proxy.intercept(async ({ method }) => {
      if (method !== "GET" || !proxy.requests.some((request) => request.method === "PATCH")) return;
      await client.patch(ClusterCronJob, cron.ref, { metadata: { annotations: { [TRIGGER_ANNOTATION]: "later" } } });
      stop.open({ exitCode: 143 });
    });
    const result = await clusterjob(["trigger", "cron", "-n", fleet.namespace], proxy);
    expect(result).toMatchObject({ code: 2, stdout: "", stderr: expect.stringContaining("replaced") });
  });

  it("fires the trigger of a new object, but not again once that is restored without status", async ({ expect }) => {
    const { client } = cluster.sandbox;
    const fleet = await cluster.fleet(1);
    const ref = { name: "cron", namespace: fleet.namespace };
    const spec = { schedule: "@daily", suspend: true, clusterJobTemplate: templateFor(fleet) };
    const read = () => client.get(ClusterCronJob, ref);
    const runs = () => client.list(ClusterJob, { namespace: fleet.namespace });
    await client.create(ClusterCronJob, { metadata: { ...ref, annotations: { [TRIGGER_ANNOTATION]: "old" } }, spec });
    await expect.poll(async () => (await read()).status).toHaveProperty("lastSuccessfulTime");
    const { annotations } = (await read()).metadata;
    await client.delete(ClusterCronJob, ref);
    for (const run of await runs()) await client.delete(ClusterJob, run.metadata);
    await expect.poll(runs).toEqual([]);

    await client.create(ClusterCronJob, { metadata: { ...ref, annotations }, spec });
    await expect.poll(async () => (await read()).status?.lastHandledTrigger).toBe("old");
    expect([await runs(), fleet.started()]).toEqual([[], ["a"]]);
    await client.patch(ClusterCronJob, ref, { metadata: { annotations: { [TRIGGER_ANNOTATION]: "new" } } });
    await expect.poll(fleet.started).toEqual(["a", "a"]);
  });

  it("drops the marks of a run that its template was copied from", async ({ expect }) => {
    const fleet = await cluster.fleet(1);
    const { cron, runName } = await afterOutage(fleet);
    const annotations = { [STARTED_ANNOTATION]: `${runName}/copied`, [TRIGGER_ANNOTATION]: "copied", team: "db" };
    await cron.edit({ suspend: false, clusterJobTemplate: { metadata: { annotations } } });
    await expect.poll(fleet.started).toEqual(["a"]);
    const [{ metadata }] = await cron.runs();
    expect(metadata.annotations.team).toBe("db");
    expect(JSON.stringify(metadata.annotations)).not.toContain("copied");
  });

  it.for(["a TTL", "a history limit"])("does not repeat a tick whose run %s removed", async (cause, { expect }) => {
    const fleet = await cluster.fleet(1);
    const { cron, runName } = await afterOutage(
      fleet,
      cause === "a TTL"
        ? { clusterJobTemplate: templateFor(fleet, { ttlSecondsAfterFinished: 0 }) }
        : { successfulJobsHistoryLimit: 0 },
    );
    await cron.edit({ suspend: false });
    await expect.poll(fleet.started).toEqual(["a"]);
    await expect.poll(cron.runs).toEqual([]);
    await cron.edit({ failedJobsHistoryLimit: 5 });
    expect([await cron.runs(), ran(fleet)]).toEqual([[], [runName]]);
  });

  it("waits for a tick that is beyond the range of a timer", async ({ expect }) => {
    const fleet = await cluster.fleet(1);
    const now = new Date();
    const next = new Date(Date.UTC(now.getUTCFullYear(), now.getUTCMonth() + 3, 1));
    const cron = await schedule(fleet, { schedule: `0 0 1 ${next.getUTCMonth() + 1} *` });
    await expect.poll(cron.status).toMatchObject({ nextScheduleTime: iso(next) });
    expect((await cron.cli("status", "cron")).stdout).toContain(`at ${iso(next)}`);
    expect([await cron.runs(), ran(fleet)]).toEqual([[], []]);
  });

  it("explains a bad schedule or zone, and serves the others", async ({ expect }) => {
    const fleet = await cluster.fleet(1);
    const minute = await schedule(fleet, { schedule: "61 * * * *" }, "minute");
    const zone = await schedule(fleet, { schedule: "0 0 * * *", timeZone: "Mars/Olympus" }, "zone");
    const stallOf = async (cron) =>
      (await cron.status()).conditions?.find(({ type, status }) => type === "Stalled" && status === "True")?.message;
    await expect.poll(() => stallOf(minute)).toContain("61");
    await expect.poll(() => stallOf(zone)).toContain("Mars/Olympus");
    for (const cron of [minute, zone]) await expect.poll(cron.events).toContain("InvalidSchedule");
    expect((await zone.cli("status", "zone")).stdout).toMatch(/^Stalled: .*Mars\/Olympus/m);

    await minute.edit({ schedule: "@every 2s" });
    await expect.poll(fleet.started).toContain("a");
    await minute.edit({ suspend: true });
    expect(await stallOf(minute)).toBeUndefined();
    expect(ran(fleet).filter((name) => !name.startsWith("minute-"))).toEqual([]);
  });

  it.for([{ attempt: 2 }, { cancel: true }])("refuses %o in the template", async (field, { expect }) => {
    const spec = { schedule: "@daily", clusterJobTemplate: templateFor({ namespace: "default" }, field) };
    const head = { apiVersion: "cluster-batch.beer1.com/v1alpha", kind: "ClusterCronJob", metadata: { name: "bad" } };
    const input = JSON.stringify({ ...head, spec });
    const { code, stderr } = await kubectl(cluster.sandbox, ["create", "--dry-run=server", "-f", "-"], { input });
    expect([code, stderr]).toEqual([1, expect.stringContaining(Object.keys(field)[0])]);
  });

  it("cannot be triggered if it does not exist", async ({ expect }) => {
    const { code, stderr } = await clusterjob(["trigger", "absent"], { kubeconfig: cluster.sandbox.kubeconfig });
    expect([code, stderr]).toEqual([2, expect.stringContaining('no ClusterCronJob "absent"')]);
  });

  it.for([403, 404])("does not break status when reading it gives %i", async (code, { expect, onTestFinished }) => {
    const fleet = await cluster.fleet(1);
    await fleet.submit({ executor: "Pod" });
    const proxy = await startFaultProxy(cluster.sandbox.kubeconfig);
    onTestFinished(proxy.stop);
    proxy.inject(code, ({ path }) => path.includes("/clustercronjobs"));
    const status = (...args) => clusterjob(["status", ...args, "-n", fleet.namespace], proxy);
    expect(await status()).toMatchObject({ code: 0, stdout: expect.stringMatching(/^run /m), stderr: "" });
    expect(await status("absent")).toMatchObject({ code: 2, stderr: expect.stringMatching('no ClusterJob "absent"') });
  });
});

it("ClusterCronJobs whose runs hang in a webhook delay none in another namespace", async (test) => {
  const { client } = cluster.sandbox;
  const [stuck, other] = [await cluster.fleet(1), await cluster.fleet(1)];
  const [asked, answer] = [new Set(), latch()];
  test.onTestFinished(() => answer.open());

  await startWebhook(client, { resources: ["clusterjobs"], namespace: stuck.namespace, timeoutSeconds: 30 }, (run) => {
    asked.add(run.metadata.name);
    return answer.opened;
  });
  const spec = { schedule: "@yearly", clusterJobTemplate: templateFor(stuck, { suspend: true }) };
  for (let index = 0; index < 18; index++) {
    const metadata = { name: `c${index}`, namespace: stuck.namespace, annotations: { [TRIGGER_ANNOTATION]: "now" } };
    await client.create(ClusterCronJob, { metadata, spec });
  }
  await expect.poll(() => asked.size).toBe(18);

  const cron = await schedule(other, { schedule: "@yearly" });
  await cron.trigger("now");
  expect(await cron.runs()).toHaveLength(1);
  // No create has had to time out to make room.
  expect(await client.list(Event, { namespace: stuck.namespace, fieldSelector: "reason=FailedCreate" })).toEqual([]);
});

it("a controller killed between creating a run and recording it does not fire that tick twice", async (test) => {
  const { client } = cluster.sandbox;
  const fleet = await cluster.fleet(1);
  const { cron, tick, runName } = await afterOutage(fleet);
  const proxy = await startFaultProxy(cluster.controllerKubeconfig);
  test.onTestFinished(proxy.stop);
  const creates = ({ method, path }) => method === "POST" && path.endsWith(`/${fleet.namespace}/clusterjobs`);
  const records = ({ path }) => path.endsWith(`/${fleet.namespace}/clustercronjobs/cron/status`);
  proxy.inject("silence", (request) => records(request) && proxy.requests.some(creates));
  await controller.kill();
  await cluster.startController(proxy.kubeconfig);
  await client.patch(ClusterCronJob, cron.ref, { spec: { suspend: false } });
  await expect.poll(() => fleet.executions()[0]?.endedAt).toBeDefined();
  await cluster.killController();

  await client.delete(ClusterJob, { name: runName, namespace: fleet.namespace });
  await cluster.startController();
  await expect.poll(cron.status).toMatchObject({ lastScheduleTime: iso(tick) });
  await expect.poll(cron.runs).toEqual([]);
  await cron.edit({ failedJobsHistoryLimit: 5 });
  expect([await cron.runs(), ran(fleet)]).toEqual([[], [runName]]);
});

it("starts no second run under Forbid while the create of the first may yet arrive", async (test) => {
  const fleet = await cluster.fleet(1);
  fleet.hold();
  const proxy = await startFaultProxy(cluster.controllerKubeconfig);
  test.onTestFinished(proxy.stop);
  const creates = ({ method, path }) => method === "POST" && path.endsWith(`/${fleet.namespace}/clusterjobs`);
  const first = () => proxy.requests.find(creates);
  // Only a later tick's run has another name, so only that could be accepted beside the first.
  proxy.inject({ lateByMs: 2500 }, creates, 1);
  proxy.inject(403, (request) => creates(request) && request.body === first().body);
  await Promise.all([controller.kill(), cluster.killController()]);
  await cluster.startController(proxy.kubeconfig);
  const cron = await schedule(fleet, { schedule: "@every 1s", concurrencyPolicy: "Forbid" });
  await expect.poll(() => first()?.status).toBe(201);

  await expect.poll(fleet.started).toContain("a");
  expect(await cron.runNames()).toEqual([JSON.parse(first().body).metadata.name]);
});
