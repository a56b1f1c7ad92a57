// The cluster begins without the CRDs, and has one Lease. So these tests run in order.

import { afterAll, afterEach, beforeAll, describe, expect, it } from "vitest";
import { ClusterCronJob } from "../../src/api/cluster-cron-job.js";
import { ClusterJob } from "../../src/api/cluster-job.js";
import { ClusterJobRecord } from "../../src/api/cluster-job-record.js";
import { CHILD_ANNOTATIONS, CLAIM_ANNOTATION, RESULT_FINALIZER, RUN_LABEL } from "../../src/api/names.js";
import { NodeSetup } from "../../src/api/node-setup.js";
import {
  ClusterRole,
  ClusterRoleBinding,
  CustomResourceDefinition,
  Deployment,
  Job,
  Lease,
  Namespace,
  Pod,
  Role,
  RoleBinding,
  ServiceAccount,
  ValidatingAdmissionPolicy,
  ValidatingAdmissionPolicyBinding,
} from "../../src/kit/core/builtins.js";
import { installObjects } from "../../src/kit/install/objects.js";
import { crdNameOf } from "../../src/kit/schema/crd.js";
import { allowDowngradeAnnotation, schemaNumberOf } from "../../src/kit/schema/schema-number.js";
import { operator } from "../../src/operator.js";
import { startSandbox } from "../../src/sandbox/sandbox.js";
import { startClusterjob } from "../support/cli.js";
import { createFleet, handleOf, latch, oneAtATime, runManifest, startController } from "../support/cluster.js";
import { startFaultProxy } from "../support/fault-proxy.js";

let sandbox;
beforeAll(async () => {
  sandbox = await startSandbox({ nodes: 0, simulate: true });
});
afterAll(() => sandbox?.stop());

const admin = () => sandbox.client;
const LEASE = { name: "clusterjob", namespace: "clusterjob-system" };
const holder = async () => (await admin().find(Lease, LEASE))?.spec.holderIdentity;
const hook = (event) => [{ name: "chat", events: [event], pod: { image: "busybox:1.36", command: ["true"] } }];
const isHook = (pod) => pod.spec.containers[0].name === "hook";

const commands = [];
afterEach(() => {
  for (const { child } of commands.splice(0)) child.kill("SIGKILL");
});

async function fleetWithCli(nodes) {
  const fleet = await createFleet(sandbox, nodes);
  const { namespace } = fleet;
  function start(args, options = {}) {
    const command = startClusterjob(["-n", namespace, ...args], { kubeconfig: sandbox.kubeconfig, ...options });
    commands.push(command);
    return { ...command, says: (words) => expect.poll(() => command.output.stderr).toContain(words) };
  }
  const manifest = (spec, name) =>
    runManifest({ executor: "Pod", ...spec }, { name, namespace, pod: { nodeSelector: { fleet: namespace } } });
  function run(spec = {}, { name = "task", flags = ["--standalone"], ...options } = {}) {
    const file = { apiVersion: "cluster-batch.beer1.com/v1alpha", kind: "ClusterJob", ...manifest(spec, name) };
    return start(["run", "-f", "-", ...flags], { input: JSON.stringify(file), ...options });
  }
  const children = async () => [
    ...(await admin().list(Job, { namespace })),
    ...(await admin().list(Pod, { namespace })),
  ];
  return {
    ...fleet,
    start,
    run,
    children,
    task: handleOf(admin(), { namespace, name: "task" }),
    resume: () => start(["status", "task", "--watch", "--standalone"]),
    runs: () => admin().list(ClusterJob, { namespace }),
    finalizers: async () =>
      [...(await admin().list(ClusterJob, { namespace })), ...(await children())].flatMap(
        ({ metadata }) => metadata.finalizers ?? [],
      ),
    createOwner: (kind, name, { template = {}, ...spec }) =>
      admin().create(kind, {
        metadata: { name, namespace },
        spec: { ...spec, clusterJobTemplate: { spec: manifest(template).spec } },
      }),
  };
}

async function expectSuccess(command) {
  const { code, stdout, stderr } = await command.ended;
  expect(code, stderr).toBe(0);
  return { stdout, stderr };
}

async function newUser({ namespace }) {
  const account = { name: "user", namespace };
  await admin().create(ServiceAccount, { metadata: account });
  return { subject: { kind: "ServiceAccount", ...account }, kubeconfig: await sandbox.kubeconfigFor(account) };
}

/** Grants exactly the rights that an error lists. */
async function grant(subject, stderr) {
  const rows = stderr.matchAll(/^ {2}(\w+)\.?([^/ ]*)(\S*) +(?:cluster-wide|in namespace (\S+)) +(.*)$/gm);
  for (const [index, [, plural, group, subresource, namespace, verbs]] of [...rows].entries()) {
    const metadata = { name: `${subject.namespace}-${index}`, namespace };
    const [role, binding] = namespace ? [Role, RoleBinding] : [ClusterRole, ClusterRoleBinding];
    const rules = [{ apiGroups: [group], resources: [plural + subresource], verbs: verbs.split(", ") }];
    await admin().create(role, { metadata, rules });
    const roleRef = { apiGroup: role.group, kind: role.kind, name: metadata.name };
    await admin().create(binding, { metadata, roleRef, subjects: [subject] });
  }
}

describe("a cluster that has never seen the operator", () => {
  it("offers --standalone, refuses maintenance and names missing rights, and creates nothing", async () => {
    const fleet = await fleetWithCli(1);
    const { kubeconfig } = await newUser(fleet);
    const [plain, maintenance, powerless] = await Promise.all([
      fleet.run({}, { flags: [] }).ended,
      fleet.run({ maintenance: { cordon: true } }).ended,
      fleet.run({}, { kubeconfig }).ended,
    ]);
    expect(plain).toMatchObject({ code: 2, stderr: expect.stringMatching(/not installed.*\n.*--standalone/) });
    expect(maintenance).toMatchObject({ code: 2, stderr: expect.stringContaining("a run with maintenance") });
    expect(powerless.code).toBe(2);
    for (const line of [
      "customresourcedefinitions.apiextensions.k8s.io cluster-wide create, get, patch",
      "leases.coordination.k8s.io in namespace clusterjob-system create, get, update, watch",
      "namespaces cluster-wide create, list, watch",
      "nodes cluster-wide list, watch",
      `pods in namespace ${fleet.namespace} create, delete, get, list, patch, watch`,
    ]) {
      expect(powerless.stderr.replace(/ +/g, " ")).toContain(` ${line}\n`);
    }
    expect(await admin().list(CustomResourceDefinition)).toEqual([]);
    expect(await admin().list(ValidatingAdmissionPolicy)).toEqual([]);
    expect(await admin().find(Namespace, { name: LEASE.namespace })).toBeUndefined();
  });

  it("completes two commands at once, applies only what is missing, and leaves nothing at work", async () => {
    const wanted = installObjects(operator, { crdsOnly: true });
    const { kind, object } = wanted.find(({ kind }) => kind === ValidatingAdmissionPolicyBinding);
    const edited = await admin().create(kind, { ...object, spec: { ...object.spec, validationActions: ["Audit"] } });
    const fleets = [await fleetWithCli(2), await fleetWithCli(2)];
    const ends = fleets.map((fleet) => fleet.hold());
    const both = [fleets[0].run({ executor: "Job" }), fleets[1].run()];
    const said = () => both.map(({ output }) => output.stderr).join("");
    await expect.poll(said).toContain("Waiting for the Lease, which another --standalone command holds for f");
    await expect.poll(() => fleets.map((fleet) => fleet.started().length).sort()).toEqual([0, 2]);
    for (const end of ends) for (const node of ["a", "b"]) end(node);

    for (const command of both) await expectSuccess(command);
    expect(said()).toMatch(/Applying ClusterJob's CRDs.*Created ClusterJob task/s);
    for (const fleet of fleets) {
      expect(fleet.started()).toEqual(["a", "b"]);
      expect(await fleet.finalizers()).toEqual([]);
      expect(await admin().list(ClusterJobRecord, { namespace: fleet.namespace })).toHaveLength(1);
    }
    for (const { kind, object } of wanted) expect(await admin().find(kind, object.metadata)).toBeDefined();
    expect(await admin().get(kind, object.metadata)).toEqual(edited);
    expect([await holder(), await admin().list(Deployment)]).toEqual(["", []]);
  });
});

describe("run --standalone", () => {
  it("needs only the rights that it names, touches no other run, and cleans up after hooks and --rm", async () => {
    const fleet = await fleetWithCli(2);
    const { namespace } = fleet;
    const { subject, kubeconfig } = await newUser(fleet);
    const spec = { hooks: hook("Completed") };
    await grant(subject, (await fleet.run(spec, { kubeconfig }).ended).stderr);
    const bystander = await (await fleet.submit({}, { name: "bystander" })).find();
    const stray = await admin().create(Pod, {
      metadata: {
        name: "stray",
        namespace,
        labels: { [RUN_LABEL]: "gone" },
        annotations: { [CHILD_ANNOTATIONS.run]: "gone" },
        finalizers: [RESULT_FINALIZER],
      },
      spec: { schedulerName: "none", containers: [{ name: "task", image: "busybox:1.36" }] },
    });
    const chat = latch();
    fleet.script((_, pod) => (isHook(pod) ? chat.opened : undefined));

    const command = fleet.run(spec, { kubeconfig, flags: ["--standalone", "--rm", "-o", "json"] });
    await command.says("for hooks");
    chat.open({ exitCode: 0 });
    const { stdout, stderr } = await expectSuccess(command);
    expect(JSON.parse(stdout).hooks[0].calls).toMatchObject([{ state: "Succeeded" }]);
    expect(stderr).not.toMatch(/Applying|forbidden|"level"/);
    expect(fleet.started()).toHaveLength(3);
    expect(await fleet.runs()).toEqual([bystander]);
    expect(await admin().get(Pod, stray.metadata)).toEqual(stray);
    expect(await fleet.finalizers()).toEqual([RESULT_FINALIZER]);
    await admin().delete(ClusterJob, bystander.metadata);
  });

  it("is resumed after Ctrl-C and SIGKILL, recovers from a sleep, and runs each node once", async () => {
    const fleet = await fleetWithCli(4);
    const end = fleet.hold();
    const first = fleet.run({ strategy: oneAtATime });
    await expect.poll(fleet.running).toEqual(["a"]);
    first.child.kill("SIGINT");
    const { code, stderr } = await first.ended;
    expect([code, await holder()]).toEqual([2, ""]);
    expect(stderr).toContain("No further node starts");
    expect(stderr).toContain(`clusterjob status task --watch --standalone -n ${fleet.namespace}`);

    end("a");
    const second = fleet.resume();
    await expect.poll(fleet.running).toEqual(["b"]);
    second.child.kill("SIGKILL");
    await second.ended;

    end("b");
    const third = fleet.resume();
    await third.says("Waiting for the Lease");
    await expect.poll(fleet.running).toEqual(["c"]);
    third.child.kill("SIGSTOP");
    const { spec } = await admin().get(Lease, LEASE);
    end("c");
    await expect.poll(Date.now).toBeGreaterThan(Date.parse(spec.renewTime) + spec.leaseDurationSeconds * 1000);
    third.child.kill("SIGCONT");
    await third.says("lost the Lease");
    end("d");

    await expectSuccess(third);
    expect(fleet.order()).toEqual(["a", "b", "c", "d"]);
    expect([await holder(), await fleet.finalizers()]).toEqual(["", []]);
  });

  it("obeys approve, cancel and retry from another terminal, and waits for hooks", async () => {
    const fleet = await fleetWithCli(2);
    const [task, chat] = [latch(), latch()];
    let tries = 0;
    fleet.script((node, pod) => {
      if (isHook(pod)) return chat.opened;
      return node === "b" && ++tries === 1 ? task.opened : undefined;
    });
    const command = fleet.run({
      strategy: { ...oneAtATime, canaryNodes: 1, approval: "AfterCanary" },
      hooks: hook("Failed"),
    });
    await command.says("Created");
    await fleet.task.waitsFor("AwaitingApproval");
    await expectSuccess(fleet.start(["approve", "task"]));
    await expect.poll(fleet.running).toEqual(["b"]);
    await expectSuccess(fleet.start(["cancel", "task"]));
    await command.says("Waiting for hooks: chat.");
    await expectSuccess(fleet.start(["retry", "task"]));
    chat.open({ exitCode: 0 });

    // The exit code is that of the attempt which it followed.
    expect((await command.ended).code).toBe(1);
    const { status } = await fleet.task.find();
    expect([status.phase, status.attempt, tries, fleet.running()]).toEqual(["Completed", 2, 2, []]);
    expect(await fleet.finalizers()).toEqual([]);
  });

  it("makes way for a run that is ahead for the lock", async () => {
    const fleet = await fleetWithCli(1);
    const order = [];
    fleet.script((_, pod) => void order.push(pod.metadata.labels[RUN_LABEL]));
    await fleet.submit({ lockName: "disk", executor: "Pod" }, { name: "older" });
    const younger = fleet.run({ lockName: "disk" }, { name: "younger" });
    await younger.says("older is ahead for the lock disk");
    await expectSuccess(fleet.start(["status", "older", "--watch", "--standalone"]));
    await expectSuccess(younger);
    expect(order).toEqual(["older", "younger"]);
    expect((await fleet.runs()).filter(({ status }) => status.progress.holdsLock)).toEqual([]);
  });

  it("tells of a reconcile that fails, and of a record that it cannot write", async ({ onTestFinished }) => {
    const fleet = await fleetWithCli(1);
    const proxy = await startFaultProxy(sandbox.kubeconfig);
    onTestFinished(() => proxy.stop());
    const mend = proxy.inject(403, ({ method, path }) => method === "PUT" && path.endsWith("/status"));
    proxy.inject(403, ({ method, path }) => method === "POST" && path.endsWith("/clusterjobrecords"));
    const command = fleet.run({}, { kubeconfig: proxy.kubeconfig });
    await command.says("warning: reconcile failed; retrying: Refused by the fault proxy.\n");
    mend();
    const { stderr } = await expectSuccess(command);
    expect(stderr.match(/reconcile failed/g)).toHaveLength(1);
    expect(stderr).toContain("warning: Cannot write the run's record");
  });

  it("moves to the Lease of an operator that is installed meanwhile, and follows once that is ready", async () => {
    const fleet = await fleetWithCli(1);
    const { namespace } = fleet;
    const end = fleet.hold();
    const command = fleet.run();
    await expect.poll(fleet.running).toEqual(["a"]);

    const { object } = installObjects(operator).find(({ kind }) => kind === Deployment);
    const template = { ...object.spec.template, spec: { containers: [{ name: "stand-in", image: "busybox:1.36" }] } };
    const { metadata } = await admin().create(Deployment, {
      metadata: { ...object.metadata, namespace },
      spec: { ...object.spec, replicas: 0, template },
    });
    const ownHolder = async () => (await admin().find(Lease, metadata))?.spec.holderIdentity;
    await expect.poll(ownHolder).toMatch(/^standalone:/);
    expect(await holder()).toBe("");

    await admin().patch(Deployment, metadata, { spec: { replicas: 1 } });
    await command.says("The operator is running");
    expect(await ownHolder()).toBe("");
    await admin().delete(Deployment, metadata);
    end("a");
    await expectSuccess(command);
    expect((await fleet.task.find()).status.phase).toBe("Completed");
  });
});

describe("delete, and a controller that comes and goes", () => {
  const schedule = { schedule: "0 0 1 1 *", timeZone: "Etc/UTC" };

  /** A run, a cron job and a NodeSetup, each in a fleet of its own and with a task on node a that does not end. */
  async function startAllKinds() {
    const [run, cron, setup] = [await fleetWithCli(2), await fleetWithCli(2), await fleetWithCli(2)];
    for (const fleet of [run, cron, setup]) fleet.hold();
    await run.submit(
      { strategy: oneAtATime, failureStrategy: "exit", maintenance: { cordon: true } },
      { name: "task" },
    );
    await cron.createOwner(ClusterCronJob, "task", { ...schedule, template: { strategy: oneAtATime } });
    await setup.createOwner(NodeSetup, "task", { template: { strategy: oneAtATime } });
    await expectSuccess(cron.start(["trigger", "task"]));
    for (const fleet of [run, cron, setup]) await expect.poll(fleet.running).toEqual(["a"]);
    return { run, cron, setup };
  }

  async function expectAllGone({ run, cron, setup }, outputs) {
    expect(outputs.map(({ stdout }) => stdout.split(" ")[1])).toEqual(["ClusterJob", "ClusterCronJob", "NodeSetup"]);
    for (const fleet of [run, cron, setup]) {
      const pods = await admin().list(Pod, { namespace: fleet.namespace });
      expect([await fleet.runs(), pods, fleet.running(), fleet.started()]).toEqual([[], [], [], ["a"]]);
    }
    expect(await admin().list(NodeSetup, { namespace: setup.namespace })).toEqual([]);
    const { metadata, spec } = await run.node("a");
    expect([metadata.annotations[CLAIM_ANNOTATION], spec.unschedulable]).toEqual([undefined, true]);
    expect(outputs[0].stderr).toContain(`node ${run.full("a")} stays cordoned`);
    expect(outputs[1].stderr + outputs[2].stderr).not.toContain("cordoned");
  }

  let unattended;

  it("only follows while a controller holds the Lease, and deletes each kind", async () => {
    const controller = await startController(sandbox.kubeconfig, []);
    commands.push(controller);
    const leader = await holder();
    const plain = await fleetWithCli(1);
    expect((await expectSuccess(plain.run())).stderr).toContain("only follows");
    expect([plain.started(), await holder()]).toEqual([["a"], leader]);

    const [fleets, others] = await Promise.all([startAllKinds(), startAllKinds()]);
    unattended = others;
    const stop = latch();
    fleets.run.scriptStop(() => stop.opened);
    const deletions = Object.values(fleets).map((fleet) => fleet.start(["delete", "task"]));
    await deletions[0].says(`Waiting for tasks to stop on ${fleets.run.full("a")}.`);
    stop.open({ exitCode: 143 });
    await expectAllGone(fleets, await Promise.all(deletions.map(expectSuccess)));

    const silent = await fleetWithCli(1);
    silent.hold();
    await silent.submit({ executor: "Pod" }, { name: "task" });
    await expect.poll(silent.running).toEqual(["a"]);
    silent.scriptStop(() => latch().opened);
    await silent.setReady("a", false);
    expect(await silent.start(["delete", "task"]).ended).toMatchObject({
      code: 1,
      stderr: expect.stringContaining(`its pods on ${silent.full("a")} are not gone`),
    });
    controller.child.kill("SIGTERM");
    await controller.ended;
  });

  it("offers --standalone when no controller answers, which deletes each kind and starts nothing", async () => {
    const { run, cron, setup } = unattended;
    const [ofCron] = await cron.runs();
    const refusals = [run.resume(), setup.resume(), cron.start(["delete", ofCron.metadata.name, "--standalone"])];
    expect(await Promise.all(refusals.map(({ ended }) => ended))).toMatchObject(
      ["a run with maintenance", "is a NodeSetup", "delete the owner"].map((words) => ({
        code: 2,
        stderr: expect.stringContaining(words),
      })),
    );

    const waiting = run.start(["delete", "task"]);
    await waiting.says(`If no operator is running: clusterjob delete task --standalone -n ${run.namespace}`);
    const deletions = [run, cron, setup].map((fleet) => fleet.start(["delete", "task", "--standalone"]));
    await expectAllGone(unattended, await Promise.all(deletions.map(expectSuccess)));
    await expectSuccess(waiting);
    expect(await holder()).toBe("");
  });
});

it("refuses to drive with an older CRD, and leaves it as it is", async () => {
  const fleet = await fleetWithCli(1);
  const patch = [{ op: "replace", path: "/spec/versions/0/schema/openAPIV3Schema/title", value: "schema 1" }];
  const crd = await admin().get(CustomResourceDefinition, { name: crdNameOf(ClusterJob) });
  const annotations = { [allowDowngradeAnnotation(ClusterJob)]: String(schemaNumberOf(crd)) };
  await admin().patch(CustomResourceDefinition, crd.metadata, { metadata: { annotations } });
  const older = await admin().patch(CustomResourceDefinition, crd.metadata, patch, { type: "json" });
  expect(await fleet.run().ended).toMatchObject({ code: 2, stderr: expect.stringContaining("install --crds-only") });
  expect((await admin().get(CustomResourceDefinition, older.metadata)).spec).toEqual(older.spec);
  expect(await fleet.runs()).toEqual([]);
});
