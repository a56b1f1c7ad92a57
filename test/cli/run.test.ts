import { describe, it } from "vitest";
import { ClusterCronJob } from "../../src/api/cluster-cron-job.js";
import { ClusterJob } from "../../src/api/cluster-job.js";
import { STARTED_ANNOTATION, TASK_FLAGS_ANNOTATION } from "../../src/api/names.js";
import { NodeSetup } from "../../src/api/node-setup.js";
import { notesOf } from "../../src/api/notes.js";
import { patchWithNote } from "../../src/cli/edit/notes.js";
import { Deployment } from "../../src/kit/core/builtins.js";
import { clusterjob, kubectl, startClusterjob } from "../support/cli.js";
import { handleOf, latch, oneAtATime, runManifest, useCluster } from "../support/cluster.js";
import { startFaultProxy } from "../support/fault-proxy.js";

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

function podFile(container = {}, pod = {}) {
  const spec = { containers: [{ name: "task", image: "file:1", ...container }], ...pod };
  return JSON.stringify({ apiVersion: "v1", kind: "Pod", spec });
}

function runFile({ namespace }, spec) {
  const manifest = runManifest(
    { executor: "Pod", ...spec },
    { name: "task", namespace, pod: { nodeSelector: { fleet: namespace } } },
  );
  return JSON.stringify({ apiVersion: "cluster-batch.beer1.com/v1alpha", kind: "ClusterJob", ...manifest });
}

describe.concurrent("skips and health", () => {
  it("skips nodes of a run, and loses none when two people do so at once", async ({ expect }) => {
    const { fleet, cli, task } = await fleetWithCli(5);
    const [a, b, c, , e] = ["a", "b", "c", "d", "e"].map(fleet.full);
    const end = fleet.hold();
    const start = (excluded) =>
      cli(["run", "-f", "-", "--detach", "--exclude", excluded], runFile(fleet, { strategy: oneAtATime }));
    expect(await start("typo")).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("names typo, but there is no"),
    });
    await start(e);
    await task.until(({ states }) => states[a] === "Running");

    const [first, second, typo] = await Promise.all(
      [[a, b], [c], [fleet.full("d"), "typo"]].map((nodes) => cli(["skip", "task", ...nodes])),
    );
    expect(first.stderr).toMatch(new RegExp(`${a} +is running, and finishes.*\n +${b} +is skipped`));
    expect([first.code, second.code, typo.code]).toEqual([0, 0, 2]);
    expect(typo.stderr).toContain("has no node typo, so nothing was done");
    end("a");
    end("d");
    expect((await task.ended()).phase).toBe("Completed");
    expect(fleet.started()).toEqual(["a", "d"]);
    const notes = notesOf(await task.find()).map(({ action, detail = "" }) => `${action} ${detail}`);
    expect(notes.sort()).toEqual(["create ", `skip ${a}, ${b}`, `skip ${c}`]);
  });

  it.for([
    [ClusterCronJob, "every", { schedule: "0 0 1 1 *" }],
    [NodeSetup, "nsu/every", {}],
  ])("skips nodes in a template: $1", async ([kind, name, more], { expect }) => {
    const { fleet, cli } = await fleetWithCli(1);
    const { client } = cluster.sandbox;
    const metadata = { name: "every", namespace: fleet.namespace };
    const { spec } = JSON.parse(runFile(fleet, { skipNodes: ["old"] }));
    await client.create(kind, { metadata, spec: { ...more, suspend: true, clusterJobTemplate: { spec } } });
    const { code, stderr } = await cli(["skip", name, fleet.full("a"), "later"]);
    expect([code, stderr]).toEqual([0, expect.stringContaining("There is no node later just now")]);
    expect((await client.get(kind, metadata)).spec.clusterJobTemplate.spec.skipNodes).toEqual([
      "old",
      fleet.full("a"),
      "later",
    ]);
    expect(notesOf(await client.get(kind, metadata))).toMatchObject([{ action: "skip" }]);
  });

  it("fails when the last node breaks the application, and names the retry", async ({ expect }) => {
    const { fleet, cli, start, task } = await fleetWithCli(1);
    const { client } = cluster.sandbox;
    const metadata = { name: "shop", namespace: fleet.namespace };
    const labels = { app: "shop" };
    const template = {
      metadata: { labels },
      spec: JSON.parse(podFile({}, { nodeSelector: { nowhere: "true" } })).spec,
    };
    await client.create(Deployment, { metadata, spec: { replicas: 0, selector: { matchLabels: labels }, template } });
    fleet.script(async () => void (await client.patch(Deployment, metadata, { spec: { replicas: 1 } })));
    const check = { name: "shop", workloads: {}, holdSeconds: 0 };
    const command = start(["run", "-f", "-"], runFile(fleet, { healthChecks: [check] }));
    await expect.poll(() => command.output.stderr, { timeout: 60_000 }).toContain("has 0 of 1 available");
    await task.edit({ healthChecks: [{ ...check, timeoutSeconds: 1 }] });

    const { code, stdout } = await command.ended;
    const message = `Deployment ${fleet.namespace}/shop has 0 of 1 available.`;
    expect(code).toBe(1);
    expect(stdout).toContain("task: Failed (HealthCheckFailed)");
    expect(stdout).toContain(`✗ Health check shop: unhealthy: ${message}`);
    expect(stdout).toMatch(/check again: +clusterjob retry task -n \w+\n$/);
    const { checks } = JSON.parse((await cli(["status", "task", "-o", "json"])).stdout);
    expect(checks).toEqual([{ name: "shop", state: "Unhealthy", message }]);
  });

  it("keeps a run with --rm until its hook has ended", async ({ expect }) => {
    const { fleet, start, task } = await fleetWithCli(1);
    const hook = latch();
    fleet.script((_, pod) => (pod.spec.containers[0].name === "hook" ? hook.opened : undefined));
    const hooks = [{ name: "chat", events: ["Completed"], pod: { image: "busybox:1.36", command: ["true"] } }];
    const command = start(["run", "-f", "-", "--rm", "-o", "json"], runFile(fleet, { hooks }));
    await expect
      .poll(() => command.output.stderr, { timeout: 60_000 })
      .toContain("for hooks before the run is deleted: chat.");
    expect((await task.find()).metadata.deletionTimestamp).toBeUndefined();
    hook.open({ exitCode: 0 });

    const { code, stdout } = await command.ended;
    const calls = [{ event: "Completed", attempt: 1, state: "Succeeded" }];
    expect([code, JSON.parse(stdout).hooks]).toEqual([0, [{ name: "chat", events: ["Completed"], calls }]]);
    await expect.poll(task.find).toBeUndefined();
  });
});

describe.concurrent("run", () => {
  it("prints only the report with -o json, and exits with 1 when a node failed", async ({ expect }) => {
    const { fleet, cli, runArgs } = await fleetWithCli(2);
    fleet.script((node) => (node === "a" ? { exitCode: 0, message: "renewed" } : { exitCode: 3 }));
    const { code, stdout } = await cli(runArgs("-o", "json"));

    const time = expect.stringMatching(/^\d{4}-.*Z$/);
    const recorded = { attempt: 1, startTime: time, endTime: time, template: expect.any(String) };
    const whoami = await kubectl(cluster.sandbox, ["auth", "whoami", "-o", "jsonpath={.status.userInfo.username}"]);
    expect(JSON.parse(stdout)).toEqual({
      name: "task",
      namespace: fleet.namespace,
      phase: "Failed",
      reason: "NodesFailed",
      attempt: 1,
      startTime: time,
      completionTime: time,
      createdBy: whoami.stdout,
      nodes: [
        { name: fleet.full("a"), group: "task-all", state: "Succeeded", exitCode: 0, message: "renewed", ...recorded },
        { name: fleet.full("b"), group: "task-all", state: "Failed", reason: "TaskFailed", exitCode: 3, ...recorded },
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

  it("refuses --by with a label that no selected node has, if the user may list nodes", async ({ expect }) => {
    const { fleet, cli, runArgs, task } = await fleetWithCli({ a: { labels: { zone: "west" } }, b: {} });
    await cluster.fleet({ elsewhere: { labels: { zoen: "west" } } });
    const [, ...args] = runArgs("--by", "zoen", "--detach");
    const fault = "No selected node has the label zoen";
    for (const verb of ["run", "plan"]) {
      expect(await cli([verb, ...args])).toEqual({ code: 2, stdout: "", stderr: expect.stringContaining(fault) });
    }
    expect([await task.find(), fleet.started()]).toEqual([undefined, []]);
    expect(await cli(["plan", ...runArgs("--by", "zone").slice(1)])).toMatchObject({ code: 0, stderr: "" });
    const { stdout: file } = await cli(runArgs("--by", "zoen", "--dry-run"));
    expect(await cli(["plan", "-f", "-"], file)).toMatchObject({
      code: 0,
      stderr: expect.stringContaining(`warning: ${fault}`),
    });

    const { namespace } = fleet;
    for (const line of [
      "role runs --verb=create --resource=clusterjobs",
      `rolebinding runs --role=runs --serviceaccount=${namespace}:default`,
    ]) {
      await kubectl(cluster.sandbox, ["-n", namespace, "create", ...line.split(" ")]);
    }
    const kubeconfig = await cluster.sandbox.kubeconfigFor({ name: "default", namespace });
    expect(await clusterjob(["run", "-n", namespace, ...args], { kubeconfig })).toMatchObject({ code: 0 });
  });

  it.for([
    ["--host", ["--host"], {}, ["a"]],
    ["os.name: linux", [], { os: { name: "linux" } }, ["a"]],
    ["os.name: windows", [], { os: { name: "windows" } }, ["b"]],
    ["neither", [], {}, ["a", "b"]],
  ])("plans only nodes of the right system, with %s", async ([, flags, pod, nodes], { expect }) => {
    const { fleet, cli, runArgs } = await fleetWithCli({ a: {}, b: { labels: { "kubernetes.io/os": "windows" } } });
    const { stdout } = await cli(runArgs("-f", "-", "-o", "json", ...flags), podFile({}, pod));
    expect(JSON.parse(stdout).nodes.map(({ name }) => name)).toEqual(nodes.map(fleet.full));
    expect(fleet.started()).toEqual(nodes);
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
    expect(await clusterjob(["run", "--dry-run", "--host", "--fetch=-rf"])).toMatchObject({ code: 0, stderr: "" });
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
    expect(notesOf(await run.find())).toMatchObject([
      { action: "approve", detail: "group run-0" },
      { action: "pause" },
      { action: "approve", detail: "every group" },
      { action: "resume" },
    ]);
  });

  it("names the command for each wait, and follows with --watch", async ({ expect }) => {
    const { fleet, start, cli } = await fleetWithCli(1);
    fleet.script(() => ({ exitCode: fleet.started().length < 3 ? 1 : 0 }));
    await fleet.submit({ executor: "Pod", suspend: true, strategy: { type: "all", approval: "EveryGroup" } });
    const watching = start(["status", "run", "--watch"]);
    await expect.poll(() => watching.output.stderr).toContain(`clusterjob resume run -n ${fleet.namespace}\n`);
    const resuming = start(["resume", "run", "--watch"]);
    await expect.poll(() => resuming.output.stderr).toContain(`clusterjob approve run -n ${fleet.namespace}\n`);
    const ends = await Promise.all([cli(["approve", "run", "--watch"]), resuming.ended, watching.ended]);
    expect(ends.map(({ code }) => code)).toEqual([1, 1, 1]);

    expect(await cli(["retry", "run", "-w"])).toMatchObject({ code: 1, stdout: expect.stringContaining("attempt 2") });
    expect(await cli(["retry", "run", "-w"])).toMatchObject({ code: 0, stdout: expect.stringContaining("attempt 3") });
    expect(fleet.started()).toEqual(["a", "a", "a"]);
  });

  it("refuses to retry a task whose files nobody would collect", async ({ expect }) => {
    const { fleet, cli, runArgs, task } = await fleetWithCli(1);
    fleet.script(() => ({ exitCode: 1 }));
    const { stdout: file } = await cli(runArgs("--fetch", "/a", "--output-dir", "out", "--dry-run"));
    await kubectl(cluster.sandbox, ["create", "-f", "-"], { input: file });
    await task.ended();
    const rerun = expect.stringContaining("clusterjob rerun task --failed --waiting --output-dir DIR");
    expect(await Promise.all([cli(["retry", "task"]), cli(["status", "task"])])).toMatchObject([
      { code: 2, stderr: rerun },
      { stdout: rerun },
    ]);
    expect((await task.find()).spec.attempt).toBe(1);
  });

  it("pauses, resumes and triggers a ClusterCronJob, and sends retry to its run", async ({ expect }) => {
    const { fleet, cli } = await fleetWithCli(1);
    const { client } = cluster.sandbox;
    fleet.script(() => ({ exitCode: 1 }));
    const metadata = { name: "yearly", namespace: fleet.namespace };
    const { spec } = JSON.parse(runFile(fleet));
    await client.create(ClusterCronJob, { metadata, spec: { schedule: "@every 8760h", clusterJobTemplate: { spec } } });
    for (const verb of ["pause", "resume"]) {
      await cli([verb, "yearly"]);
      expect((await client.get(ClusterCronJob, metadata)).spec.suspend).toBe(verb === "pause");
    }
    const { code, stdout } = await cli(["trigger", "yearly", "--watch"]);
    const [name, headline] = stdout.split("\n");
    expect([code, headline, fleet.started()]).toEqual([1, expect.stringContaining(`${name}: Failed`), ["a"]]);
    expect(await cli(["retry", "yearly"])).toMatchObject({
      code: 2,
      stderr: expect.stringContaining(`clusterjob retry ${name} `),
    });
  });

  it("loses no note when several people act at once, and copies none to a new run", async ({ expect }) => {
    const { fleet, cli } = await fleetWithCli(1);
    const { client } = cluster.sandbox;
    const run = await fleet.submit({ executor: "Pod", suspend: true, output: { tailBytes: 99 } });
    const stale = await run.find();
    const details = ["1", "2", "3", "4"];
    await Promise.all(details.map((detail) => patchWithNote(client, ClusterJob, stale, { action: "pause", detail })));
    const noted = await run.find();
    expect(
      notesOf(noted)
        .map(({ detail }) => detail)
        .sort(),
    ).toEqual(details);

    const { stdout } = await cli(
      ["run", "-f", "-", "--dry-run", "-o", "json", "--keep-output", "All"],
      JSON.stringify(noted),
    );
    const copy = JSON.parse(stdout);
    expect([notesOf(copy), copy.spec.output]).toEqual([[], { keep: "All", tailBytes: 99 }]);
  });

  it("says that a trigger needs the CRD of ClusterCronJobs", async ({ expect, onTestFinished }) => {
    const proxy = await startFaultProxy(cluster.sandbox.kubeconfig);
    onTestFinished(proxy.stop);
    proxy.intercept(({ path }) => (path.includes("/clustercronjobs/") ? 404 : undefined));
    const { code, stderr } = await clusterjob(["trigger", "nightly"], proxy);
    expect([code, stderr]).toEqual([2, expect.stringMatching(/ClusterCronJob is not installed.*\n.*install` first\./)]);
  });

  it("goes on if the API server does not say who the user is", async ({ expect, onTestFinished }) => {
    const { fleet, runArgs, task } = await fleetWithCli(1);
    const proxy = await startFaultProxy(cluster.sandbox.kubeconfig);
    onTestFinished(proxy.stop);
    proxy.intercept(({ path }) => (path.endsWith("/selfsubjectreviews") ? 403 : undefined));
    fleet.hold();
    for (const args of [runArgs("--detach"), ["cancel", "task"]]) {
      expect((await clusterjob(["-n", fleet.namespace, ...args], proxy)).code).toBe(0);
    }
    expect((await task.ended()).reason).toBe("Cancelled");
    expect(notesOf(await task.find())).toMatchObject(
      ["create", "cancel"].map((action) => ({ action, user: "(unknown)" })),
    );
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

  it("names resume for a restored run, which then runs", async ({ expect }) => {
    const { fleet, cli, task } = await fleetWithCli(1);
    const { spec } = runManifest({ executor: "Pod", nodeNames: [fleet.full("a")] });
    const metadata = { ...task.ref, annotations: { [STARTED_ANNOTATION]: "task/uid-of-the-original" } };
    await cluster.sandbox.client.create(ClusterJob, { metadata, spec });
    await task.waitsFor("Restored");
    const [, next] = (await cli(["status", "task"])).stdout.match(/^Run every node again: +clusterjob (resume .*)/m);
    expect(await cli(["retry", "task"])).toMatchObject({ code: 2, stderr: expect.stringContaining("resume") });
    expect(fleet.started()).toEqual([]);

    expect((await cli(next.split(" "))).stderr).toContain("every selected node runs again");
    expect((await task.ended()).phase).toBe("Completed");
    expect(fleet.started()).toEqual(["a"]);
    expect((await cli(["resume", "task"])).stderr).toContain("task is resumed.");
    expect((await task.find()).metadata.annotations).toHaveProperty([STARTED_ANNOTATION]);
  });

  it("leaves the mark on a restored run that was cancelled, so that a retry still waits", async ({ expect }) => {
    const { fleet, cli, task } = await fleetWithCli(1);
    const { spec } = runManifest({ executor: "Pod", nodeNames: [fleet.full("a")], cancel: true });
    const metadata = { ...task.ref, annotations: { [STARTED_ANNOTATION]: "task/uid-of-the-original" } };
    await cluster.sandbox.client.create(ClusterJob, { metadata, spec });
    await task.ended();
    expect((await cli(["resume", "task"])).stderr).toContain("task is resumed.");
    await cli(["retry", "task"]);
    await task.waitsFor("Restored");
    expect(fleet.started()).toEqual([]);
  });

  it("names a run that does not exist", async ({ expect }) => {
    const { cli } = await fleetWithCli(0);
    expect(await cli(["pause", "nope"])).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('no ClusterJob "nope"'),
    });
  });
});

describe.concurrent("retry -f", () => {
  /** A run whose one node fails every time. `pods` has the spec of each pod that the node ran. */
  async function failedRun(flags, file = "", node = {}) {
    const { fleet, cli, task } = await fleetWithCli({ a: node });
    const pods = [];
    fleet.script((_, { spec }) => {
      pods.push(spec);
      return { exitCode: 1 };
    });
    await cli(["run", "task", "--detach", "--nodes", fleet.full("a"), ...(file ? ["-f", "-"] : []), ...flags], file);
    await task.ended();
    async function retry(input, ...more) {
      const result = await cli(["retry", "task", "-f", "-", ...more], input);
      await task.ended();
      return result;
    }
    return { cli, task, pods, retry, container: () => pods.at(-1).containers[0] };
  }
  const envOf = ({ env }) => Object.fromEntries(env.slice(1).map(({ name, value }) => [name, value]));
  const env = (variables) => Object.entries(variables).map(([name, value]) => ({ name, value }));

  it("keeps each flag until that part of the file is edited, or it is told not to", async ({ expect }) => {
    const flags = "--env V=42 --env NEW=$$ --tolerate-all --task-timeout 5m --image flag:1 -- flag".split(" ");
    const original = { args: ["file"], env: env({ V: "1" }) };
    const tainted = { taints: [{ key: "db", effect: "NoSchedule" }] };
    const { task, pods, retry, container } = await failedRun(flags, podFile(original), tainted);

    const { stderr } = await retry(podFile({ ...original, workingDir: "/fixed" }));
    expect(stderr).toMatch(
      /^task begins attempt 2, and keeps --env V, --env NEW, --tolerate-all, --task-timeout, --image/,
    );
    expect(pods).toHaveLength(2);
    expect(container()).toMatchObject({ workingDir: "/fixed", image: "flag:1", command: ["flag"] });
    expect([container().args, envOf(container())]).toEqual([undefined, envOf(pods[0].containers[0])]);
    expect((await task.find()).spec.jobTemplate.spec.activeDeadlineSeconds).toBe(300);

    const edited = await retry(podFile({ ...original, image: "file:2", env: env({ V: "2" }) }));
    expect(edited.stderr).toContain("override --env V, --image.");
    expect([container().image, container().command, envOf(container()).V]).toEqual(["file:2", ["flag"], "2"]);
    await retry(podFile(original));
    expect([container().image, envOf(container()).V]).toEqual(["file:1", "1"]);

    await retry(podFile(original, { tolerations: [{ key: "db", operator: "Exists" }] }), "--drop-flags");
    expect([container().command, container().args, envOf(container())]).toEqual([undefined, ["file"], { V: "1" }]);
    expect((await task.find()).metadata.annotations ?? {}).not.toHaveProperty([TASK_FLAGS_ANNOTATION]);
  });

  it("replaces the image and command of a run that had no file, and keeps its variables", async ({ expect }) => {
    const { retry, container } = await failedRun(["--image", "flag:1", "--env", "V=42", "--", "flag"]);
    await retry(podFile());
    expect([container().image, container().command, envOf(container())]).toEqual(["file:1", undefined, { V: "42" }]);
  });

  it("warns of what it loses from a run with no record of flags, and of fields that it ignores", async ({ expect }) => {
    const { cli, retry } = await failedRun(
      [],
      podFile({ env: env({ V: "42" }) }, { tolerations: [{ operator: "Exists" }] }),
    );
    const { stdout: file } = await cli(["run", "--dry-run", "--image", "file:2", "--nodes", "elsewhere"]);
    const { code, stderr } = await retry(file);
    expect(code).toBe(0);
    expect(stderr).toContain("the file lacks: the variable V, the toleration of every taint.");
    expect(stderr).toContain("The run keeps its own nodeNames.");
  });

  it("keeps a command in the container, although the file's own runs on the host", async ({ expect }) => {
    const file = podFile({ command: ["nsenter", "-t", "1", "-m", "-u", "-i", "-n", "--", "id"] });
    const { pods, retry } = await failedRun(["--", "flag"], file);
    const { stderr } = await retry(file);
    expect(pods.map(({ containers }) => containers[0].command)).toEqual([["flag"], ["flag"]]);
    expect(stderr).toContain("the one after -- stays in the container");
  });

  it("refuses a record of flags that it cannot read", async ({ expect }) => {
    const { task, pods, retry } = await failedRun([], podFile());
    const annotations = { [TASK_FLAGS_ANNOTATION]: '{"constructor": ""}' };
    await cluster.sandbox.client.patch(ClusterJob, task.ref, { metadata: { annotations } });
    expect(await retry(podFile())).toMatchObject({ code: 2, stderr: expect.stringContaining("Add --drop-flags") });
    expect(pods).toHaveLength(1);
  });

  it.for([
    ["today's", ["--host"], ["id"]],
    ["the released", [], ["nsenter", "-t", "1", "-m", "-u", "-i", "-n", "-p", "--", "id"]],
  ])("keeps a run of %s --host on the host", async ([, flags, command], { expect }) => {
    const { cli, pods, retry, container } = await failedRun(flags, podFile({ command }));
    expect(await retry(podFile({ command: ["id"] }))).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("runs on the host"),
    });
    expect(pods).toHaveLength(1);
    await retry((await cli(["run", "--dry-run", "--host", "--image", "file:2", "--", "uptime"])).stdout);
    expect(container().command.join(" ")).toMatch(/^nsenter .* -- uptime$/);
  });
});
