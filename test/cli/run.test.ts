import { describe, it } from "vitest";
import { clusterjob, startClusterjob } from "../support/cli.js";
import { handleOf, oneAtATime, runManifest, useCluster } from "../support/cluster.js";

const cluster = useCluster();

async function fleetWithCli(nodes) {
  const fleet = await cluster.fleet(nodes);
  const start = (args, input = "") =>
    startClusterjob(["-n", fleet.namespace, ...args], { kubeconfig: cluster.sandbox.kubeconfig, input });
  const runArgs = (...flags) => [
    "run",
    "task",
    "--image",
    "busybox:1.36",
    "-l",
    `fleet=${fleet.namespace}`,
    ...flags,
    "--",
    "true",
  ];
  const task = handleOf(cluster.sandbox.client, { namespace: fleet.namespace, name: "task" });
  return { fleet, start, runArgs, task, cli: (args, input) => start(args, input).ended };
}

describe.concurrent("run", () => {
  it("prints only the report with -o json, and exits with 1 when a node failed", async ({ expect }) => {
    const { fleet, cli, runArgs } = await fleetWithCli(2);
    fleet.script((node) => (node === "a" ? { exitCode: 0, message: "renewed" } : { exitCode: 3 }));
    const { code, stdout } = await cli(runArgs("-o", "json"));

    expect(JSON.parse(stdout)).toEqual({
      name: "task",
      namespace: fleet.namespace,
      phase: "Failed",
      reason: "NodesFailed",
      nodes: [
        { name: fleet.full("a"), group: "task-all", state: "Succeeded", exitCode: 0, message: "renewed" },
        { name: fleet.full("b"), group: "task-all", state: "Failed", reason: "TaskFailed", exitCode: 3 },
      ],
    });
    expect(code).toBe(1);
    expect(fleet.started()).toEqual(["a", "b"]);
  });

  it("exits with 1 for a skip only if asked to, and deletes the run with --rm", async ({ expect }) => {
    const { cli, runArgs, task } = await fleetWithCli({ a: {}, b: { taints: [{ key: "db", effect: "NoSchedule" }] } });
    expect(await cli(runArgs("--rm"))).toMatchObject({ code: 0, stdout: expect.stringContaining("db:NoSchedule") });
    await expect.poll(task.find).toBeUndefined();
    expect((await cli(runArgs("--fail-on-skip"))).code).toBe(1);
    expect(await cli(runArgs())).toMatchObject({ code: 2, stderr: expect.stringContaining("Choose another name") });
  });

  it("detaches on Ctrl-C, and says how to cancel", async ({ expect }) => {
    const { fleet, start, cli, runArgs, task } = await fleetWithCli(1);
    fleet.hold();
    const { child, ended } = start(runArgs());
    await expect.poll(fleet.started).toEqual(["a"]);
    child.kill("SIGINT");
    const { code, stderr } = await ended;
    expect(code).toBe(2);
    expect(fleet.running()).toEqual(["a"]);

    expect((await cli(stderr.match(/clusterjob (cancel .*)/)[1].split(" "))).code).toBe(0);
    expect((await task.ended()).reason).toBe("Cancelled");
    await expect.poll(fleet.running).toEqual([]);
  });

  it("refuses an unset variable that would swallow the flag which limits the run", async ({ expect }) => {
    const { code, stderr } = await clusterjob([
      "run",
      "--image",
      "b:1",
      "--dry-run",
      "--output-dir",
      "--nodes",
      "a",
      "--",
      "reboot",
    ]);
    expect([code, stderr]).toEqual([2, "error: The flag before --nodes has no value. Give it one.\n"]);
  });

  it("needs no cluster for --dry-run", async ({ expect }) => {
    const { code, stdout } = await clusterjob([
      "run",
      "--image",
      "busybox:1.36",
      "--dry-run",
      "-o",
      "json",
      "--",
      "df",
      "-h",
    ]);
    expect(JSON.parse(stdout)).toMatchObject({
      kind: "ClusterJob",
      spec: { executor: "Pod", strategy: { type: "all" } },
    });
    expect(code).toBe(0);
  });
});

describe.concurrent("steering", () => {
  it("approves one group, pauses, resumes and approves the rest", async ({ expect }) => {
    const { fleet, cli } = await fleetWithCli(3);
    const run = await fleet.submit({ executor: "Pod", strategy: { ...oneAtATime, approval: "EveryGroup" } });
    await run.waitsFor("AwaitingApproval");
    expect((await cli(["approve", "run"])).stderr).toContain("may start group run-0");
    await run.until(({ reason, completedGroups }) => reason === "AwaitingApproval" && completedGroups === 1);
    await cli(["pause", "run"]);
    await cli(["approve", "run", "--all"]);
    await run.waitsFor("Suspended");
    expect(fleet.started()).toEqual(["a"]);

    await cli(["resume", "run"]);
    expect((await run.ended()).phase).toBe("Completed");
    expect(await cli(["retry", "run"])).toMatchObject({ code: 2, stderr: expect.stringContaining("has completed") });
  });

  it("retries only what is left, with a corrected template", async ({ expect }) => {
    const { fleet, cli } = await fleetWithCli(3);
    fleet.script((node, { spec }) => ({ exitCode: node === "b" && spec.containers[0].image !== "fixed:1" ? 1 : 0 }));
    const run = await fleet.submit({ executor: "Pod", strategy: oneAtATime, failureStrategy: "exit" });
    await run.ended();
    const pod = { nodeSelector: { fleet: fleet.namespace }, containers: [{ name: "task", image: "fixed:1" }] };
    const typed = { apiVersion: "cluster-batch.beer1.com/v1alpha", kind: "ClusterJob" };
    const file = JSON.stringify({ ...typed, ...runManifest({}, { pod, namespace: fleet.namespace }) });

    expect((await cli(["retry", "run", "-f", "-"], file)).code).toBe(0);
    expect(await run.ended()).toMatchObject({ phase: "Completed", attempt: 2 });
    expect(fleet.started()).toEqual(["a", "b", "b", "c"]);
  });

  it("names a run that does not exist", async ({ expect }) => {
    const { cli } = await fleetWithCli(0);
    expect(await cli(["pause", "nope"])).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('no ClusterJob "nope"'),
    });
  });
});
