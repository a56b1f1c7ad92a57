import { describe, it } from "vitest";
import { ClusterCronJob } from "../../src/api/cluster-cron-job.js";
import { ClusterJob } from "../../src/api/cluster-job.js";
import { AWAITS_PAYLOAD_ANNOTATION, NOTES_ANNOTATION, STARTED_ANNOTATION } from "../../src/api/names.js";
import { NodeSetup } from "../../src/api/node-setup.js";
import { Role, RoleBinding, Secret } from "../../src/kit/core/builtins.js";
import { startClusterjob } from "../support/cli.js";
import { handleOf, runManifest, useCluster } from "../support/cluster.js";
import { startFaultProxy } from "../support/fault-proxy.js";

const cluster = useCluster();

const SCRIPT = "echo enrolled\n";
const PAYLOAD = ["--script", "-", "--secret-env", "TOKEN"];
const podOf = ({ spec }) => spec.jobTemplate.spec.template.spec;
const refusal = (cause, expect) => ({ code: 2, stdout: "", stderr: expect.stringContaining(cause) });

async function fleetWithCli(nodes) {
  const fleet = await cluster.fleet(nodes);
  const { client, kubeconfig } = cluster.sandbox;
  const { namespace } = fleet;
  const start = (args, options = {}) =>
    startClusterjob(["-n", namespace, ...args], { kubeconfig, input: SCRIPT, env: { TOKEN: "hunter2" }, ...options });
  const runArgs = (...flags) => ["run", "task", "-l", `fleet=${namespace}`, "-o", "json", ...flags];
  return {
    fleet,
    start,
    runArgs,
    cli: (args, options) => start(args, options).ended,
    task: handleOf(client, { namespace, name: "task" }),
    runs: () => client.list(ClusterJob, { namespace }),
    secrets: () => client.list(Secret, { namespace }),
  };
}

async function proxyFor({ onTestFinished }) {
  const proxy = await startFaultProxy(cluster.sandbox.kubeconfig);
  onTestFinished(() => proxy.stop());
  return proxy;
}

const createsSecret = ({ method, path }) => method === "POST" && path.endsWith("/secrets");

describe.concurrent("a payload", () => {
  it("is there before any node starts, belongs to its run, and goes with it", async ({ expect }) => {
    const { fleet, cli, runArgs, task, secrets } = await fleetWithCli(2);
    const seen = [];
    fleet.script(async () => void seen.push((await secrets()).length));
    expect(await cli(runArgs(...PAYLOAD))).toMatchObject({ code: 0 });
    const [run, [secret]] = [await task.find(), await secrets()];
    expect(seen).toEqual([1, 1]);
    expect(secret).toMatchObject({ immutable: true, metadata: { ownerReferences: [{ uid: run.metadata.uid }] } });
    expect(secret.data).toEqual({ script: btoa(SCRIPT), "env.TOKEN": btoa("hunter2") });
    expect(run.metadata.annotations).not.toHaveProperty([AWAITS_PAYLOAD_ANNOTATION]);
    await task.delete();
    await expect.poll(secrets).toEqual([]);
  });

  it("leaves a run suspended if its file says so", async ({ expect }) => {
    const { cli, runArgs, task, secrets } = await fleetWithCli(1);
    const file = JSON.parse((await cli(runArgs(...PAYLOAD, "--dry-run"))).stdout);
    file.items[0].spec.suspend = true;
    expect(await cli(["run", "-f", "-", "--detach"], { input: JSON.stringify(file) })).toMatchObject({ code: 0 });
    expect([(await task.find()).spec.suspend, (await secrets()).length]).toEqual([true, 1]);
  });

  it("needs a variable's value to run, but not to plan", async ({ expect }) => {
    const { cli, runArgs, runs } = await fleetWithCli(1);
    const args = runArgs(...PAYLOAD, "--copy", "package.json:/tmp/", "--env-from-secret", "db");
    expect(await cli(args, { env: { TOKEN: undefined } })).toEqual(refusal("TOKEN: that variable is not set", expect));
    expect(await cli(args, { env: { TOKEN: "" } })).toEqual(refusal("TOKEN: that variable is empty", expect));
    expect(await cli(args.with(0, "plan"), { env: { TOKEN: undefined } })).toMatchObject({ code: 0, stderr: "" });
    expect(await runs()).toEqual([]);
  });

  it("tells an editor which right is missing, and needs only that one", async ({ expect }) => {
    const { fleet, cli, runArgs, runs } = await fleetWithCli(1);
    const { client } = cluster.sandbox;
    const { namespace } = fleet;
    const bind = (kind, name) =>
      client.create(RoleBinding, {
        metadata: { name, namespace },
        roleRef: { apiGroup: "rbac.authorization.k8s.io", kind, name },
        subjects: [{ kind: "ServiceAccount", name: "default", namespace }],
      });
    await bind("ClusterRole", "clusterjob-editor");
    const kubeconfig = await cluster.sandbox.kubeconfigFor({ name: "default", namespace });
    expect(await cli(runArgs(...PAYLOAD), { kubeconfig })).toEqual(refusal("you may not create secrets in", expect));
    expect(await runs()).toEqual([]);

    const rules = [{ apiGroups: [""], resources: ["secrets"], verbs: ["create"] }];
    await client.create(Role, { metadata: { name: "payloads", namespace }, rules });
    await bind("Role", "payloads");
    await expect.poll(async () => (await cli(runArgs(...PAYLOAD), { kubeconfig })).code).toBe(0);
    expect(await cli(["rerun", "task"], { kubeconfig })).toEqual(refusal("you may not get secrets", expect));
  });

  it.for([
    ["refused", 403, createsSecret],
    ["created, but the answer lost", "drop-reply", createsSecret],
    ["created, but the run not released", 403, ({ method }) => method === "PATCH"],
  ])("takes its run away if its Secret is %s", async ([, fault, match], context) => {
    const { fleet, cli, runArgs, runs, secrets } = await fleetWithCli(1);
    const proxy = await proxyFor(context);
    proxy.inject(fault, match);
    const result = await cli(runArgs(...PAYLOAD), { kubeconfig: proxy.kubeconfig });
    context.expect(result).toEqual(refusal("No node has run the task. The run is deleted again.", context.expect));
    await context.expect.poll(async () => [...(await runs()), ...(await secrets())]).toEqual([]);
    context.expect(fleet.started()).toEqual([]);
  });

  it("is stored in spite of Ctrl-C, and holds its run back after SIGKILL", async (context) => {
    const { expect } = context;
    const { fleet, start, cli, runArgs, task, secrets } = await fleetWithCli(1);
    const proxy = await proxyFor(context);
    const signalledAtSecret = async (signal, fault) => {
      const command = start(runArgs(...PAYLOAD), { kubeconfig: proxy.kubeconfig });
      const stop = proxy.intercept((request) =>
        createsSecret(request) && command.child.kill(signal) ? fault : undefined,
      );
      await command.ended;
      stop();
    };
    await signalledAtSecret("SIGKILL", "silence");
    await task.waitsFor("Suspended");
    expect([fleet.started(), await secrets()]).toEqual([[], []]);
    for (const verb of ["rerun", "resume"]) {
      expect(await cli([verb, "task"])).toEqual(refusal("the command that created it did not finish", expect));
    }
    expect((await cli(["status", "task"])).stdout).toMatch(/lacks its payload.* delete task/);
    await task.delete();
    await expect.poll(task.find).toBeUndefined();

    await signalledAtSecret("SIGINT");
    expect([(await task.ended()).phase, (await secrets()).length]).toEqual(["Completed", 1]);
  });

  it("costs a run that has none no request", async (context) => {
    const { cli, runArgs } = await fleetWithCli(1);
    const proxy = await proxyFor(context);
    await cli(runArgs("--detach", "--env-from-secret", "db", "--shell", "id"), { kubeconfig: proxy.kubeconfig });
    const kinds = proxy.requests.map(({ method, path }) => `${method} ${path.split("/").at(-1)}`);
    context.expect(kinds).toEqual(["POST selfsubjectreviews", "POST clusterjobs"]);
  });
});

describe.concurrent("retry -f", () => {
  const podFile = (image) =>
    JSON.stringify({ apiVersion: "v1", kind: "Pod", spec: { containers: [{ name: "task", image, command: ["id"] }] } });
  const failsUnlessFixed = (_, pod) => ({ exitCode: pod.spec.containers[0].image === "fixed" ? 0 : 1 });

  it("keeps the payload flags of a run that came from a file", async ({ expect }) => {
    const { fleet, cli, runArgs, task } = await fleetWithCli(1);
    fleet.script(failsUnlessFixed);
    const flags = ["-f", "-", "--script", ".ci/run", "--secret-env", "TOKEN", "--env-from-secret", "db"];
    expect(await cli(runArgs(...flags), { input: podFile("broken") })).toMatchObject({ code: 1 });
    const before = podOf(await task.find());
    expect(await cli(["retry", "task", "-f", "-"], { input: podFile("fixed"), env: {} })).toMatchObject({ code: 0 });
    expect(podOf(await task.find())).toEqual({ ...before, containers: [{ ...before.containers[0], image: "fixed" }] });
  });

  it("neither drops nor changes a payload, and takes the corrected run itself", async ({ expect }) => {
    const { fleet, cli, runArgs, task, secrets } = await fleetWithCli(1);
    fleet.script(failsUnlessFixed);
    await cli(runArgs(...PAYLOAD));
    const retry = (input) => cli(["retry", "task", "-f", "-"], { input });
    expect(await retry(podFile("fixed"))).toEqual(refusal("started with --script, which the file lacks", expect));
    const { stdout: printed } = await cli(runArgs(...PAYLOAD, "--image", "fixed", "--dry-run"));
    expect(await retry(printed)).toEqual(refusal("a retry cannot change those of task", expect));
    expect(await retry(JSON.stringify(JSON.parse(printed).items[0]))).toMatchObject({ code: 0 });
    expect((await task.ended()).phase).toBe("Completed");
    expect(podOf(await task.find()).volumes[0].secret.secretName).toBe((await secrets())[0].metadata.name);
  });
});

describe.concurrent("rerun", () => {
  it("runs the chosen nodes again, with a payload of its own", async ({ expect }) => {
    const { fleet, cli, runArgs, task, runs, secrets } = await fleetWithCli(4);
    fleet.script((node) => ({ exitCode: node === "b" ? 1 : 0 }));
    await cli(runArgs(...PAYLOAD, "--exclude", fleet.full("c")));
    fleet.script(() => undefined);
    async function rerun(...flags) {
      const before = fleet.order().length;
      const { code, stderr } = await cli(["rerun", "task", "-o", "json", ...flags], { env: {} });
      expect(code, stderr).toBe(0);
      return fleet.order().slice(before).sort();
    }
    expect(await rerun("--failed")).toEqual(["b"]);
    expect(await rerun("--skipped", "--nodes", fleet.full("d"))).toEqual(["c", "d"]);
    expect(await rerun()).toEqual(["a", "b", "d"]);

    const [{ data }] = await secrets();
    await task.delete();
    await expect.poll(async () => (await secrets()).length).toBe(3);
    for (const run of (await runs()).filter(({ metadata }) => metadata.name !== "task")) {
      const secret = (await secrets()).find(({ metadata }) => metadata.ownerReferences[0].uid === run.metadata.uid);
      expect([secret.metadata.name, secret.data]).toEqual([podOf(run).volumes[0].secret.secretName, data]);
      expect(podOf(run).containers[0].env[0].valueFrom.secretKeyRef.name).toBe(secret.metadata.name);
    }
  });

  it("takes the nodes that a failed canary held back, but not one that was skipped since", async ({ expect }) => {
    const { fleet, cli, runArgs, task } = await fleetWithCli(3);
    fleet.script(() => ({ exitCode: 1 }));
    await cli(runArgs("--canary", "1", "--shell", "id"));
    const [spared, left] = ["a", "b", "c"].filter((node) => !fleet.order().includes(node)).map(fleet.full);
    await task.edit({ skipNodes: [spared] });
    const { stdout } = await cli(["rerun", "task", "--failed", "--waiting", "--dry-run", "-o", "json"]);
    expect(JSON.parse(stdout).spec.nodeNames).toEqual([...fleet.order().map(fleet.full), left].sort());
  });

  it("never widens an empty choice, nor leaves a named node out in silence", async ({ expect }) => {
    const { fleet, cli, runArgs, runs } = await fleetWithCli({ a: { labels: { pool: "x" } }, b: {} });
    await cli(runArgs(...PAYLOAD, "-l", "pool=x"));
    const rerun = (...flags) => cli(["rerun", "task", ...flags]);
    expect(await rerun("--failed", "--skipped")).toEqual(refusal("has no failed or skipped node", expect));
    expect(await rerun("--nodes", "")).toEqual(refusal('--nodes cannot be ""', expect));
    expect(await rerun("--nodes", fleet.full("b"))).toEqual(refusal(`do not match ${fleet.full("b")}`, expect));
    const [, secret] = JSON.parse((await rerun("--dry-run", "-o", "json")).stdout).items;
    expect([Object.keys(secret.data), (await runs()).length]).toEqual([["script"], 1]);
  });

  it("waits for the run to end, and inherits nothing that was done to it", async ({ expect }) => {
    const { fleet, cli, runArgs, task } = await fleetWithCli(2);
    const end = fleet.hold();
    await cli(runArgs("--detach", "--batch", "1", "--approve", "every-group", "--shell", "id"));
    await task.edit({ approvedGroupCount: 1 });
    await expect.poll(fleet.running).toHaveLength(1);
    expect(await cli(["rerun", "task"])).toEqual(refusal("could run the task twice at once", expect));
    await task.edit({ cancel: true, suspend: true });
    await task.ended();
    for (const node of ["a", "b"]) end(node);

    const { stdout, stderr } = await cli(["rerun", "task", "--failed", "--detach"]);
    expect(stderr).toContain("never had their turn");
    const copy = handleOf(cluster.sandbox.client, { name: stdout.trim(), namespace: fleet.namespace });
    await copy.waitsFor("AwaitingApproval");
    const { metadata, spec } = await copy.find();
    expect(spec).toMatchObject({ cancel: false, suspend: false, attempt: 1, nodeNames: fleet.order().map(fleet.full) });
    expect(metadata.annotations[NOTES_ANNOTATION]).not.toContain("cancel");
    expect(metadata.annotations[STARTED_ANNOTATION] ?? metadata.uid).toContain(metadata.uid);
  });

  it("frees a scheduled run from its owner, and leaves a NodeSetup's alone", async ({ expect }) => {
    const { fleet, cli, runs } = await fleetWithCli(1);
    const { client } = cluster.sandbox;
    const { namespace } = fleet;
    const clusterJobTemplate = { spec: runManifest({ nodeLabelSelector: { matchLabels: { fleet: namespace } } }).spec };
    await client.create(NodeSetup, { metadata: { name: "setup", namespace }, spec: { clusterJobTemplate } });
    const spec = { schedule: "0 0 1 1 *", clusterJobTemplate };
    await client.create(ClusterCronJob, { metadata: { name: "cron", namespace }, spec });
    await cli(["trigger", "cron"]);
    const endedRun = async (owner) =>
      (await runs()).find(({ metadata, status }) => metadata.name.startsWith(owner) && status?.completionTime)?.metadata
        .name;
    await expect.poll(async () => (await endedRun("cron")) && endedRun("setup")).toBeDefined();

    expect(await cli(["rerun", await endedRun("setup")])).toEqual(refusal("retry nsu/setup", expect));
    const { stdout, stderr } = await cli(["rerun", await endedRun("cron"), "--dry-run", "-o", "json"]);
    expect(stderr).toContain("The ClusterCronJob cron will not know of the new run");
    expect(JSON.parse(stdout).metadata).toEqual({ name: expect.stringMatching(/^cron-.*-rerun-\w{5}$/), namespace });
  });
});

it("ends a run at its --timeout, also while it soaks", async ({ expect }) => {
  const { cli, runArgs, task, fleet } = await fleetWithCli(2);
  await cli(runArgs("--detach", "--batch", "1", "--soak", "1h", "--timeout", "2h", "--shell", "id"));
  await task.waitsFor("Soaking");
  expect((await task.find()).spec.activeDeadlineSeconds).toBe(7200);
  await task.edit({ activeDeadlineSeconds: 1 });
  expect([(await task.ended()).reason, fleet.started().length]).toEqual(["DeadlineExceeded", 1]);
});
