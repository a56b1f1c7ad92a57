import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { NUDGE_ANNOTATION, ONCE_GATE } from "../../src/api/names.js";
import { Pod } from "../../src/kit/core/builtins.js";
import { install } from "../../src/kit/install/install.js";
import { serviceAccountOf } from "../../src/kit/install/objects.js";
import { operator } from "../../src/operator.js";
import { startSandbox } from "../../src/sandbox/sandbox.js";
import { createFleet, latch, startController } from "../support/cluster.js";
import { startFaultProxy } from "../support/fault-proxy.js";
import { FREE, maintainedFleet } from "../support/maintained-fleet.js";
import { isJobWatch, useOwnJobController, WITHOUT_JOB_CONTROLLER } from "../support/own-job-controller.js";

const cluster = {
  fleetsUnder: (executor) => (nodes) => createFleet(cluster.sandbox, nodes, {}, { executor }),
};
const jobFleet = cluster.fleetsUnder("Job");
let [proxy, controller] = [];

// Its estimate of a validation rule's cost is stricter, so it may refuse a CRD that newer versions accept.
beforeAll(async () => {
  vi.stubEnv("CLUSTERJOB_KUBERNETES_VERSION", "1.30");
  cluster.sandbox = await startSandbox({ nodes: 0, simulate: true, ...WITHOUT_JOB_CONTROLLER });
  await install(cluster.sandbox.client, operator, { withoutDeployment: true });
  proxy = await startFaultProxy(await cluster.sandbox.kubeconfigFor(serviceAccountOf(operator)));
  controller = await startController(proxy.kubeconfig);
}, 600_000);
afterAll(async () => {
  await controller?.kill();
  await proxy?.stop();
  await cluster.sandbox?.stop();
});
const jobController = useOwnJobController(cluster);

const gatesOf = async (run) => (await run.pods()).map(({ spec }) => spec.schedulingGates ?? []);

describe.concurrent("the oldest supported Kubernetes", () => {
  test.for(["Job", "Pod"])("takes the CRDs and runs a task under the %s executor", async (executor) => {
    const fleet = await cluster.fleetsUnder(executor)(4);
    const batch = { firstSizes: [1, "50%"], order: "alphabetical" };
    const status = await (await fleet.submit({ strategy: { type: "batch", batch } })).ended();
    expect(status).toMatchObject({ phase: "Completed", groups: [["a"], ["b", "c"], ["d"]] });
    expect(fleet.started()).toEqual(["a", "b", "c", "d"]);
  });

  const ignoring = { rules: [{ action: "Ignore", onExitCodes: { operator: "In", values: [7] } }] };
  test.for([
    { needs: "a retry", job: { backoffLimit: 1 }, exitCodes: [1, 0] },
    { needs: "a try that its policy does not count", job: { podFailurePolicy: ignoring }, exitCodes: [7, 0] },
    { needs: "several completions", job: { completions: 4, parallelism: 2 }, exitCodes: [0, 0, 0, 0] },
  ])("runs every pod of a Job that needs $needs", async ({ job, exitCodes }) => {
    const fleet = await jobFleet(1);
    const left = [...exitCodes];
    fleet.script(() => ({ exitCode: left.shift() }));
    expect(await (await fleet.submit({}, { job })).ended()).toMatchObject({ phase: "Completed" });
    expect(fleet.started()).toHaveLength(exitCodes.length);
  });

  test("leaves a template's own scheduling gate on the pod", async () => {
    const fleet = await jobFleet(1);
    const schedulingGates = [{ name: "example.com/queue" }];
    const run = await fleet.submit({}, { pod: { schedulingGates } });
    await run.until(({ nodes }) => nodes.a?.reason === "SchedulingGated");
    expect(await gatesOf(run)).toEqual([schedulingGates]);
    const [{ metadata }] = await run.pods();
    await cluster.sandbox.client.patch(Pod, metadata, { spec: { schedulingGates: null } });
    expect(await run.ended()).toMatchObject({ phase: "Completed" });
    expect(fleet.started()).toEqual(["a"]);
  });
});

describe("its Job controller, when it hears of pods sooner than of Jobs", () => {
  /** Ends the task of a run's only node, and waits for the second pod. Our controller hears nothing of Jobs either. */
  async function provokeSecondPod(run, endTask) {
    await expect.poll(async () => (await run.jobs())[0]?.status.ready).toBe(1);
    const catchUps = [jobController.fallBehind(), proxy.holdWatches(isJobWatch)];
    const catchUp = () => catchUps.map((each) => each());
    onTestFinished(catchUp);
    endTask();
    await expect.poll(run.pods).toHaveLength(2);
    return catchUp;
  }

  /** By the end of a later pod, an earlier one that was free to run has started. */
  async function runLaterPod() {
    const { namespace } = await jobFleet(1);
    const spec = { containers: [{ name: "task", image: "task" }], nodeSelector: { fleet: namespace } };
    const { client } = cluster.sandbox;
    const { metadata } = await client.create(Pod, {
      metadata: { name: "later", namespace },
      spec: { ...spec, restartPolicy: "Never" },
    });
    await expect.poll(async () => (await client.get(Pod, metadata)).status.phase).toBe("Succeeded");
  }

  test.for([
    { task: "has succeeded", exitCode: 0 },
    { task: "has used up its tries", exitCode: 3 },
  ])("makes a second pod for a task that $task, which never runs", async ({ exitCode }) => {
    const fleet = await jobFleet(1);
    const end = fleet.hold();
    const run = await fleet.submit();
    const catchUp = await provokeSecondPod(run, () => end("a", { exitCode }));
    await runLaterPod();
    expect(fleet.started()).toEqual(["a"]);
    if (exitCode !== 0)
      await expect.poll(async () => (await run.jobs())[0].metadata.annotations).toHaveProperty([NUDGE_ANNOTATION]);
    expect(await gatesOf(run)).toContainEqual([{ name: ONCE_GATE }]);

    catchUp();
    expect((await run.ended()).nodes.a).toMatchObject({ state: exitCode === 0 ? "Succeeded" : "Failed", exitCode });
    await expect.poll(run.pods).toHaveLength(1);
    expect(fleet.started()).toEqual(["a"]);
  });

  test("does not hide the reboot that the first pod asked for", async () => {
    const fleet = await maintainedFleet(cluster, 1, "Job");
    const task = latch();
    fleet.onTask(() => task.opened);
    const run = await fleet.maintain({ awaitReboot: { timeoutSeconds: 90 } });
    const catchUp = await provokeSecondPod(run, task.open);
    await fleet.reboot("a");
    await run.until(({ nodes }) => nodes.a.state !== "Running");
    catchUp();
    expect((await run.ended()).nodes.a).toMatchObject({ state: "Succeeded", exitCode: 0 });
    expect(fleet.started()).toEqual(["a"]);
    expect(await fleet.marks("a")).toEqual(FREE);
  });
});
