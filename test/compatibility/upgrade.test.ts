// The released program leaves runs in every state. Then today's build is installed over it, and must carry on.
import { afterAll, beforeAll, expect, it } from "vitest";
import { ClusterCronJob } from "../../src/api/cluster-cron-job.js";
import { ClusterJob } from "../../src/api/cluster-job.js";
import { RUN_LABEL } from "../../src/api/names.js";
import { Namespace } from "../../src/kit/index.js";
import { readRecord } from "../../src/run/controller/records/pages.js";
import { startSandbox } from "../../src/sandbox/sandbox.js";
import { createFleet, EXECUTORS, handleOf, latch, oneAtATime, runManifest } from "../support/cluster.js";
import { describeUnless } from "../support/describe-unless.js";
import { startFaultProxy } from "../support/fault-proxy.js";
import { CLAIMED, FREE, LEFT_CORDONED, maintainedFleet, parkedAt, STEPS } from "../support/maintained-fleet.js";
import { releaseUnavailable } from "../support/released.js";
import { until, useBuilds } from "./builds.js";

const ACCOUNT = { name: "clusterjob", namespace: "clusterjob-system" };
const ResourceQuota = { group: "", version: "v1", kind: "ResourceQuota", plural: "resourcequotas", namespaced: true };

describeUnless(releaseUnavailable(), "an upgrade from the release", () => {
  const { released, today } = useBuilds();
  const cluster = { fleetsUnder: (executor) => (nodes) => createFleet(cluster.sandbox, nodes, {}, { executor }) };
  const fleetOf = (nodes, executor = "Pod") => cluster.fleetsUnder(executor)(nodes);
  const releasedCli = ({ namespace }, args, options = {}) =>
    released.cli(["-n", namespace, ...args], { kubeconfig: cluster.sandbox.kubeconfig, ...options });
  const stories = [];
  const whileNoControllerRuns = [];
  let controller;

  /** `before` runs under the released controller. It returns the test, which runs under today's. */
  function story(name, before) {
    const entry = { before };
    stories.push(entry);
    it.concurrent(name, async () => (await entry.test)());
  }

  beforeAll(async () => {
    cluster.sandbox = await startSandbox({ nodes: 0, simulate: true });
    const { client, kubeconfig, kubeconfigFor } = cluster.sandbox;
    // The controllers run as processes. The Deployment's pods would only get in the way of the drains.
    await client.create(Namespace, { metadata: { name: ACCOUNT.namespace } });
    await client.create(ResourceQuota, { metadata: ACCOUNT, spec: { hard: { pods: "0" } } });

    await released.cli(["install"], { kubeconfig });
    const asController = await kubeconfigFor(ACCOUNT);
    controller = await released.startController(asController);
    for (const entry of stories) entry.test = entry.before();
    // A story that fails this early fails only its own test.
    await Promise.allSettled(stories.map(({ test }) => test));
    await controller.stop();

    await Promise.all(whileNoControllerRuns.map((step) => step()));
    await today.cli(["install"], { kubeconfig });
    controller = await today.startController(asController);
    // A new run queues behind the old ones, so by its end today's controller has looked at them.
    await (await fleetOf(0)).controllerSeesNodes();
  }, 300_000);

  afterAll(async () => {
    await controller?.stop();
    await cluster.sandbox?.stop();
    expect(controller?.output.stderr ?? "").not.toMatch(/is forbidden: User|TypeError/);
  });

  async function expectEachRanOnce(fleet, run, nodes) {
    const { phase, states } = await run.ended();
    expect(phase).toBe("Completed");
    expect(states).toEqual(Object.fromEntries(nodes.map((node) => [node, "Succeeded"])));
    expect(fleet.started()).toEqual(nodes);
  }

  /** A line for each entry of the run's record. */
  async function entriesOf(run) {
    const { entries } = await readRecord(cluster.sandbox.client, await run.find());
    return [...entries.values()]
      .flat()
      .map(({ node, attempt, state }) => `${node.at(-1)} ${attempt} ${state}`)
      .sort();
  }

  /** Returns a check that this ended run has lost nothing since, shows the same, and has been given no record. */
  async function rememberStatus(run) {
    await run.ended();
    const { status } = await run.find();
    const show = async ({ cli }) => {
      const args = ["-n", run.ref.namespace, "status", run.ref.name, "--output=json"];
      return JSON.parse(await cli(args, { kubeconfig: cluster.sandbox.kubeconfig }));
    };
    const shown = await show(released);
    return async () => {
      expect((await run.find()).status).toMatchObject(status);
      expect(await show(today)).toMatchObject(shown);
      expect(await entriesOf(run)).toEqual([]);
    };
  }

  /** These nodes serve no logs, so this checks that `logs` asks for those of each node's latest pod. */
  async function expectLogsOfLatestPods(fleet, name) {
    const proxy = await startFaultProxy(cluster.sandbox.kubeconfig);
    const isLog = ({ path }) => path.endsWith("/log");
    proxy.inject(404, isLog);
    await releasedCli(fleet, ["logs", name], { kubeconfig: proxy.kubeconfig }).finally(proxy.stop);
    const asked = proxy.requests.filter(isLog).map(({ path }) => path.split("/").at(-2));
    const latest = new Map(fleet.executions().map(({ node, pod }) => [node, pod]));
    expect(asked.sort()).toEqual([...latest.values()].sort());
  }

  for (const executor of EXECUTORS) {
    story(`finishes a run in flight under the ${executor} executor`, async () => {
      const fleet = await fleetOf(5, executor);
      const finish = fleet.hold();
      const run = await fleet.submit({ strategy: { type: "batch", batch: { size: 2, order: "alphabetical" } } });
      finish("a", { exitCode: 0, message: "before" });
      finish("b");
      await until(() => fleet.started().length === 4);
      const { nodeGroups, startTime } = await run.until(({ nodeCounts }) => nodeCounts.running === 2);
      whileNoControllerRuns.push(() => {
        finish("c", { exitCode: 0, message: "during" });
        return until(() => !fleet.running().includes("c"));
      });

      return async () => {
        await run.until(({ states }) => states.c === "Succeeded");
        expect(fleet.running()).toEqual(["d"]);
        finish("d", { exitCode: 0, message: "after" });
        finish("e");
        await expectEachRanOnce(fleet, run, [..."abcde"]);
        const nodes = { a: { message: "before" }, c: { message: "during" }, d: { message: "after" } };
        expect(await run.ended()).toMatchObject({ nodeGroups, startTime, nodes });
        expect(await entriesOf(run)).toEqual(["c 1 Succeeded", "d 1 Succeeded", "e 1 Succeeded"]);
        await expectLogsOfLatestPods(fleet, "run");
      };
    });

    story(`keeps a completed run of the ${executor} executor whole`, async () => {
      const fleet = await fleetOf({ a: {}, b: { taints: [{ key: "dedicated", effect: "NoSchedule" }] } }, executor);
      fleet.script(() => ({ exitCode: 0, message: "done" }));
      const run = await fleet.submit();
      const expectSameStatus = await rememberStatus(run);

      return async () => {
        await expectSameStatus();
        expect(await run.ended()).toMatchObject({ phase: "Completed", states: { a: "Succeeded", b: "Skipped" } });
        expect(fleet.started()).toEqual(["a"]);
        await run.delete();
        await until(async () => !(await run.find()));
      };
    });

    story(`keeps a failed run of the ${executor} executor whole, until the released CLI retries it`, async () => {
      const fleet = await fleetOf(3, executor);
      fleet.script((node) => (node === "b" ? { exitCode: 3, message: "disk full" } : undefined));
      const run = await fleet.submit({ strategy: oneAtATime, failureStrategy: "exit" });
      const expectSameStatus = await rememberStatus(run);

      return async () => {
        await expectSameStatus();
        expect(fleet.order()).toEqual(["a", "b"]);
        fleet.script(() => undefined);
        await releasedCli(fleet, ["retry", "run"]);
        await run.until(({ phase }) => phase === "Completed");
        expect(fleet.order()).toEqual(["a", "b", "b", "c"]);
        expect(await entriesOf(run)).toEqual(["b 2 Succeeded", "c 2 Succeeded"]);
        await expectLogsOfLatestPods(fleet, "run");
      };
    });

    story(`ends a task of the ${executor} executor when the released CLI cancels its run`, async () => {
      const fleet = await fleetOf(2, executor);
      fleet.hold();
      const run = await fleet.submit({ strategy: oneAtATime });
      await until(() => fleet.running().length === 1);

      return async () => {
        expect(fleet.running()).toEqual(["a"]);
        await releasedCli(fleet, ["cancel", "run"]);
        expect(await run.ended()).toMatchObject({ phase: "Failed", reason: "Cancelled" });
        await until(() => fleet.running().length === 0);
        expect(fleet.executions()).toMatchObject([{ node: "a", exitCode: 143 }]);
      };
    });

    story(`serves the released CLI's run, pause, resume and status under the ${executor} executor`, async () => {
      const fleet = await fleetOf(2);

      return async () => {
        const finish = fleet.hold();
        const flags = ["--image=busybox:1.36", `--executor=${executor}`, `--selector=fleet=${fleet.namespace}`];
        const followed = releasedCli(fleet, ["run", "new", ...flags, "--batch=1", "--output=json", "--", "true"]);
        await Promise.race([followed, until(() => fleet.running().length === 1)]);
        await releasedCli(fleet, ["pause", "new"]);
        const run = handleOf(cluster.sandbox.client, { name: "new", namespace: fleet.namespace });
        await run.waitsFor("Suspended");
        for (const node of "ab") finish(node);
        await run.until(({ nodeCounts }) => nodeCounts.succeeded === 1);
        expect(await releasedCli(fleet, ["status", "new"])).toContain("Suspended");
        expect(fleet.started()).toHaveLength(1);

        await releasedCli(fleet, ["resume", "new"]);
        const succeeded = { state: "Succeeded", exitCode: 0 };
        expect(JSON.parse(await followed)).toMatchObject({ phase: "Completed", nodes: [succeeded, succeeded] });
        expect(fleet.started()).toEqual(["a", "b"]);
      };
    });
  }

  const inHours = (hours) => new Date(Date.now() + hours * 3_600_000).toISOString().slice(11, 16);
  const GATES = {
    AwaitingApproval: {
      spec: { strategy: { ...oneAtATime, canaryNodes: 1, approval: "AfterCanary" } },
      ran: ["a"],
      open: (fleet) => releasedCli(fleet, ["approve", "run"]),
    },
    Soaking: {
      spec: { strategy: { ...oneAtATime, soakSeconds: 3600 } },
      ran: ["a"],
      open: (_, run) => run.edit({ strategy: { soakSeconds: 0 } }),
    },
    Suspended: { spec: { suspend: true }, ran: [], open: (fleet) => releasedCli(fleet, ["resume", "run"]) },
    OutsideWindow: {
      spec: { windows: [{ start: inHours(6), end: inHours(7) }] },
      ran: [],
      open: (_, run) => run.edit({ windows: null }),
    },
  };
  for (const [reason, { spec, ran, open }] of Object.entries(GATES)) {
    story(`keeps a run waiting with ${reason} until that gate opens`, async () => {
      const fleet = await fleetOf(2);
      const run = await fleet.submit(spec);
      await run.waitsFor(reason);

      return async () => {
        expect((await run.find()).status.reason).toBe(reason);
        expect(fleet.started()).toEqual(ran);
        await open(fleet, run);
        await expectEachRanOnce(fleet, run, ["a", "b"]);
      };
    });
  }

  story("leaves a lock with its holder, and then passes it on", async () => {
    const fleet = await fleetOf(1);
    const finish = fleet.hold();
    await fleet.submit({ lockName: "kernel" }, { name: "holder" });
    await until(() => fleet.running().length === 1);
    const next = await fleet.submit({ lockName: "kernel" }, { name: "next" });
    await next.waitsFor("WaitingForLock");

    return async () => {
      expect((await next.find()).status.reason).toBe("WaitingForLock");
      finish("a");
      expect((await next.ended()).phase).toBe("Completed");
      expect(runsOfTasks(fleet)).toEqual(["holder", "next"]);
      expect(fleet.peak()).toBe(1);
    };
  });

  for (const step of STEPS) {
    for (const ends of ["during", "after"]) {
      story(`carries maintenance on from ${step}, which ends ${ends} the upgrade`, async () => {
        const { fleet, run, proceed } = await parkedAt(cluster, step);
        if (ends === "during") whileNoControllerRuns.push(proceed);

        return async () => {
          if (ends === "after") {
            expect((await run.until(() => true)).nodes.a).toMatchObject({ state: "Running", reason: step });
            await proceed();
          }
          expect((await run.ended()).phase).toBe("Completed");
          expect(fleet.checks.map(({ node }) => node)).toEqual(["a", "b"]);
          expect(fleet.tasks).toEqual(["a", "b"].map((node) => ({ node, ...CLAIMED, apps: [] })));
          for (const node of "ab") expect(await fleet.marks(node)).toEqual(FREE);
          await expectLogsOfLatestPods(fleet, "run");
        };
      });
    }
  }

  story("keeps the cordon that a failed run left, and lifts it when a retry succeeds", async () => {
    const fleet = await maintainedFleet(cluster, 2);
    fleet.onTask(() => ({ exitCode: 3 }));
    const run = await fleet.maintain({ drain: {} });
    const expectSameStatus = await rememberStatus(run);
    await until(async () => (await fleet.marks("a")).leftCordoned);

    return async () => {
      await expectSameStatus();
      expect(await fleet.marks("a")).toEqual(LEFT_CORDONED);
      fleet.onTask(() => undefined);
      await releasedCli(fleet, ["retry", "run"]);
      await run.until(({ phase }) => phase === "Completed");
      expect(fleet.order()).toEqual(["a", "a", "b"]);
      for (const node of "ab") expect(await fleet.marks(node)).toEqual(FREE);
    };
  });

  /** A ClusterCronJob that runs only when triggered. */
  async function suspendedCron(fleet, concurrencyPolicy) {
    const { client } = cluster.sandbox;
    const { namespace } = fleet;
    const { spec } = runManifest({ executor: "Pod" }, { pod: { nodeSelector: { fleet: namespace } } });
    const { metadata } = await client.create(ClusterCronJob, {
      metadata: { name: "cron", namespace },
      spec: { schedule: "@daily", suspend: true, concurrencyPolicy, clusterJobTemplate: { spec } },
    });
    const status = async () => (await client.get(ClusterCronJob, metadata)).status ?? {};
    return {
      trigger: () => releasedCli(fleet, ["trigger", "cron"]),
      runNames: async () => (await client.list(ClusterJob, { namespace })).map(({ metadata }) => metadata.name),
      idleAfter: (triggers) =>
        until(async () => {
          const { handledTriggers, active } = await status();
          return handledTriggers === triggers && !active;
        }),
    };
  }

  story("starts one run for each trigger of the released CLI, before, during and after the upgrade", async () => {
    const fleet = await fleetOf(1);
    const cron = await suspendedCron(fleet, "Allow");
    await cron.trigger();
    await cron.idleAfter(1);
    whileNoControllerRuns.push(cron.trigger);

    return async () => {
      await cron.idleAfter(2);
      await cron.trigger();
      await cron.idleAfter(3);
      expect(runsOfTasks(fleet)).toHaveLength(3);
      expect(runsOfTasks(fleet).sort()).toEqual(await cron.runNames());
    };
  });

  story("serves a trigger that waits for the run it replaces to stop", async () => {
    const fleet = await fleetOf(1);
    const stop = latch();
    fleet.hold();
    fleet.scriptStop(() => stop.opened);
    const cron = await suspendedCron(fleet, "Replace");
    await cron.trigger();
    await until(() => fleet.running().length === 1);
    await cron.trigger();
    const old = handleOf(cluster.sandbox.client, { name: runsOfTasks(fleet)[0], namespace: fleet.namespace });
    await until(async () => (await old.pods())[0].metadata.deletionTimestamp);

    return async () => {
      expect(fleet.started()).toEqual(["a"]);
      fleet.script(() => undefined);
      stop.open({ exitCode: 143 });
      await cron.idleAfter(2);
      expect(fleet.executions()).toMatchObject([{ exitCode: 143 }, { exitCode: 0 }]);
      expect(fleet.peak()).toBe(1);
    };
  });
});

/** The run of each task that the nodes have started. */
function runsOfTasks(fleet) {
  return fleet.executions().map(({ labels }) => labels[RUN_LABEL]);
}
