import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { ONCE_GATE, UNGATED_ANNOTATION } from "../../src/api/names.js";
import { Event, Pod } from "../../src/kit/core/builtins.js";
import { startWebhook } from "../support/admission-webhook.js";
import { clusterjob } from "../support/cli.js";
import { latch, useCluster } from "../support/cluster.js";
import { startFaultProxy } from "../support/fault-proxy.js";
import { FREE, maintainedFleet } from "../support/maintained-fleet.js";
import { isJobWatch, useOwnJobController, WITHOUT_JOB_CONTROLLER } from "../support/own-job-controller.js";

const cluster = useCluster({ controller: false, logs: true, ...WITHOUT_JOB_CONTROLLER });
const jobController = useOwnJobController(cluster);
const jobFleet = cluster.fleetsUnder("Job");

let proxy;
beforeAll(async () => {
  proxy = await startFaultProxy(cluster.controllerKubeconfig);
  await cluster.startController(proxy.kubeconfig);
});
afterAll(() => proxy?.stop());

const gatesOf = async (run) => (await run.pods()).map(({ spec }) => spec.schedulingGates ?? []);

describe.concurrent("the scheduling gate on a Job's pods", () => {
  const ignoring = { rules: [{ action: "Ignore", onExitCodes: { operator: "In", values: [7] } }] };
  test.for([
    { needs: "a retry", job: { backoffLimit: 1 }, exitCodes: [1, 0] },
    { needs: "a try that its policy does not count", job: { podFailurePolicy: ignoring }, exitCodes: [7, 0] },
    { needs: "several completions", job: { completions: 4, parallelism: 2 }, exitCodes: [0, 0, 0, 0] },
    {
      needs: "an Indexed Job",
      job: { completionMode: "Indexed", completions: 3, parallelism: 2 },
      exitCodes: [0, 0, 0],
    },
  ])("lets every pod through for $needs", async ({ job, exitCodes }) => {
    const fleet = await jobFleet(1);
    const left = [...exitCodes];
    fleet.script(() => ({ exitCode: left.shift() }));
    expect(await (await fleet.submit({}, { job })).ended()).toMatchObject({ phase: "Completed" });
    expect(fleet.started()).toHaveLength(exitCodes.length);
  });

  test("goes, and the template's own gate stays", async () => {
    const fleet = await jobFleet(1);
    const schedulingGates = [{ name: "example.com/queue" }];
    const run = await fleet.submit({}, { pod: { schedulingGates } });
    await run.until(({ nodes }) => nodes.a?.reason === "SchedulingGated");
    expect(await gatesOf(run)).toEqual([schedulingGates]);
    const [{ metadata }] = await run.pods();
    expect(metadata.annotations).toHaveProperty([UNGATED_ANNOTATION]);
    await cluster.sandbox.client.patch(Pod, metadata, { spec: { schedulingGates: null } });
    expect(await run.ended()).toMatchObject({ phase: "Completed" });
    expect(fleet.started()).toEqual(["a"]);
  });

  test("makes the API server refuse a pod on which a policy sets nodeName", async () => {
    const fleet = await jobFleet(1);
    const patch = [{ op: "add", path: "/spec/nodeName", value: fleet.full("a") }];
    const options = { resources: ["pods"], namespace: fleet.namespace, mutating: true };
    await startWebhook(cluster.sandbox.client, options, () => ({ patch }));
    const run = await fleet.submit();
    const { nodes } = await run.until(({ nodes }) => nodes.a?.reason === "FailedCreate");
    expect(nodes.a.message).toContain("schedulingGates");
    await run.edit({ cancel: true });
    await run.ended();
    expect(fleet.started()).toEqual([]);
  });

  test("shows as the cause if a policy refuses to let it go", async ({ expect }) => {
    const { client } = cluster.sandbox;
    const fleet = await jobFleet(1);
    const { namespace } = fleet;
    await startWebhook(client, { resources: ["pods"], operations: ["UPDATE"], namespace }, ({ spec }) =>
      spec.schedulingGates?.length ? undefined : { deny: "gates stay" },
    );
    const run = await fleet.submit();
    await run.until(({ nodes }) => nodes.a?.reason === "Queued" && nodes.a.message.includes("scheduling gate"));
    const refusal = { reason: "CleanupFailed", message: expect.stringContaining("gates stay") };
    await expect.poll(() => client.list(Event, { namespace })).toContainEqual(expect.objectContaining(refusal));
    await run.edit({ startTimeoutSeconds: 1 });
    expect((await run.ended()).nodes.a).toMatchObject({ state: "Failed", reason: "StartTimeout" });
    expect(fleet.started()).toEqual([]);
  });
});

describe("a Job controller that hears of pods sooner than of Jobs", () => {
  /** Ends the task of a run's only node, and waits for the second pod. Our controller hears nothing of Jobs either. */
  async function provokeSecondPod(run, endTask) {
    await expect.poll(async () => (await run.jobs())[0]?.status.ready).toBe(1);
    const catchUps = [jobController.fallBehind(run.ref.namespace), proxy.holdWatches(isJobWatch)];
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
    expect(await gatesOf(run)).toContainEqual([{ name: ONCE_GATE }]);

    catchUp();
    expect((await run.ended()).nodes.a).toMatchObject({ state: exitCode === 0 ? "Succeeded" : "Failed", exitCode });
    await expect.poll(run.pods).toHaveLength(1);
    expect(fleet.started()).toEqual(["a"]);
  });

  test("does not hide the first pod's log", async () => {
    const fleet = await jobFleet(1);
    const end = fleet.hold();
    const run = await fleet.submit();
    await provokeSecondPod(run, () => end("a", { exitCode: 0, log: "from the first pod\n" }));
    const { stdout } = await clusterjob(["logs", "run", "-n", fleet.namespace], cluster.sandbox);
    expect(stdout).toContain("from the first pod");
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
