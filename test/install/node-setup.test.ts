// Who may use a NodeSetup, and what installing and uninstalling do about it.
import { afterAll, beforeAll, describe, expect, test, vi } from "vitest";
import { ClusterCronJob } from "../../src/api/cluster-cron-job.js";
import { ClusterJob } from "../../src/api/cluster-job.js";
import {
  CRON_LABEL,
  GROUP,
  PINNED_NODES_ANNOTATION,
  RETRY_ANNOTATION,
  SETUP_FINALIZER,
  SETUP_LABEL,
  TRIGGER_ANNOTATION,
} from "../../src/api/names.js";
import { NodeSetup } from "../../src/api/node-setup.js";
import { collectionPath } from "../../src/kit/client/client.js";
import { connect } from "../../src/kit/client/kubeconfig.js";
import {
  ClusterRole,
  ClusterRoleBinding,
  CustomResourceDefinition,
  Deployment,
  Namespace,
  Node,
  ServiceAccount,
} from "../../src/kit/core/builtins.js";
import { ownerReferenceTo } from "../../src/kit/core/owner.js";
import { install } from "../../src/kit/install/install.js";
import { serviceAccountOf } from "../../src/kit/install/objects.js";
import { crdNameOf } from "../../src/kit/schema/crd.js";
import { operator } from "../../src/operator.js";
import { clusterjob } from "../support/cli.js";
import { oneAtATime, runManifest, startController, useCluster } from "../support/cluster.js";
import { setupFleet, TAINT, tainted } from "../support/setup.js";

const cluster = useCluster({ controller: false });
const cli = (...args) => clusterjob(args, { kubeconfig: cluster.sandbox.kubeconfig });

const WRITE = { apiGroups: [GROUP], resources: ["*"], verbs: ["*"] };
const PATCH_NODES = { apiGroups: [""], resources: ["nodes"], verbs: ["patch"] };
const DRAINING = { strategy: oneAtATime, failureStrategy: "exit", maintenance: { drain: { force: true } } };

const users = {};
async function addUser(name, { role = name, rules, namespace = "default" }) {
  const { client, kubeconfigFor } = cluster.sandbox;
  const account = { name, namespace };
  await client.apply(ServiceAccount, { metadata: account }, { fieldManager: "test" });
  if (rules) await client.create(ClusterRole, { metadata: { name }, rules });
  if (role) {
    const roleRef = { apiGroup: ClusterRole.group, kind: ClusterRole.kind, name: role };
    const subjects = [{ kind: "ServiceAccount", ...account }];
    await client.create(ClusterRoleBinding, { metadata: { name }, roleRef, subjects });
  }
  users[name] = connect({ kubeconfig: await kubeconfigFor(account) });
}
beforeAll(async () => {
  await addUser("viewer", { role: "clusterjob-viewer" });
  await addUser("editor", { role: "clusterjob-editor" });
  await addUser("tenant", { rules: [WRITE] });
  await addUser("cordoner", { rules: [WRITE, PATCH_NODES] });
  await addUser("generic-garbage-collector", { role: null, namespace: "kube-system" });
  const flags = ["--no-leader-elect", "--metrics-bind-address=127.0.0.1:0"];
  cluster.controller = await startController(cluster.controllerKubeconfig, flags);
});
afterAll(() => Object.values(users).forEach((client) => void client.close()));

/** A NodeSetup whose task, on the tainted node a, never ends. */
async function inMidTask(spec = {}) {
  const fleet = await setupFleet(cluster, { a: tainted() });
  fleet.onTask(() => new Promise(() => {}));
  const setup = await fleet.setUp("v1", { startupTaint: TAINT, ...spec });
  await vi.waitUntil(() => fleet.ranOn("a").length > 0, 90_000);
  return { fleet, setup, run: (await setup.runs())[0] };
}

/** Gives what each request was answered, by its name. They are dry runs, so none affects another. */
async function answersTo(user, requests) {
  const needed = ({ code, message }) => `${code} ${/needs the right to (\S+ [\w/]+)/.exec(message)?.[1] ?? message}`;
  const answers = {};
  for (const [name, [kind, body, ref, subresource]] of Object.entries(requests)) {
    const patch = () =>
      user.request({
        method: "PATCH",
        path: [collectionPath(kind, ref.namespace), ref.name, subresource ?? []].flat().join("/"),
        query: { dryRun: "All" },
        contentType: "application/merge-patch+json",
        body,
      });
    const request = ref ? patch() : user.create(kind, body, { dryRun: true });
    answers[name] = await request.then(() => "allowed", needed);
  }
  return answers;
}
const allGet = (requests, answer) => Object.fromEntries(Object.keys(requests).map((name) => [name, answer]));
const annotated = (key, value) => ({ metadata: { annotations: { [key]: value } } });

describe.concurrent("with the maintenance role", () => {
  test("every way in needs the right to patch nodes", async ({ expect }) => {
    const { client } = cluster.sandbox;
    const { fleet, setup, run } = await inMidTask();
    const { namespace } = fleet;
    const stored = await setup.find();
    const plain = runManifest({ suspend: true }, { name: "plain", namespace });
    await users.tenant.create(ClusterJob, plain);
    const marks = {
      owner: { ownerReferences: [ownerReferenceTo(NodeSetup, stored)] },
      label: { labels: { [SETUP_LABEL]: setup.ref.name } },
      finalizer: { finalizers: [SETUP_FINALIZER] },
    };
    const ways = {
      create: [NodeSetup, { metadata: { name: "other", namespace }, spec: stored.spec }],
      edit: [NodeSetup, { spec: { rerun: "again" } }, setup.ref],
      retry: [NodeSetup, annotated(RETRY_ANNOTATION, "now"), setup.ref],
      finalizers: [NodeSetup, { metadata: { finalizers: null } }, setup.ref],
      status: [NodeSetup, { status: { stableRevision: "forged" } }, setup.ref, "status"],
      "run's spec": [ClusterJob, { spec: { cancel: true } }, run.metadata],
      "run's status": [ClusterJob, { status: { message: "forged" } }, run.metadata, "status"],
      "run's owner": [ClusterJob, { metadata: { ownerReferences: null } }, run.metadata],
      "run's finalizers": [ClusterJob, { metadata: { finalizers: null } }, run.metadata],
      "run's annotations": [ClusterJob, annotated(PINNED_NODES_ANNOTATION, "other"), run.metadata],
      "all of a run's marks": [
        ClusterJob,
        { metadata: { ownerReferences: null, finalizers: null, labels: null } },
        run.metadata,
      ],
    };
    for (const [name, metadata] of Object.entries(marks)) {
      ways[`create with ${name}`] = [ClusterJob, { ...plain, metadata: { name: "forged", namespace, ...metadata } }];
      ways[`add ${name}`] = [ClusterJob, { metadata }, plain.metadata];
    }
    expect(await answersTo(users.tenant, ways)).toEqual(allGet(ways, "403 patch nodes"));
    expect(await answersTo(users.cordoner, ways)).toEqual(allGet(ways, "allowed"));

    // The controller creates a ClusterCronJob's runs, so it must not copy the label for the tenant.
    await users.tenant.create(ClusterCronJob, {
      metadata: { name: "cron", namespace, annotations: { [TRIGGER_ANNOTATION]: "now" } },
      spec: { schedule: "@yearly", clusterJobTemplate: { metadata: marks.label, spec: plain.spec } },
    });
    const ofCron = async () => (await client.list(ClusterJob, { namespace, labelSelector: CRON_LABEL }))[0];
    expect(Object.keys((await vi.waitUntil(ofCron, 90_000)).metadata.labels)).not.toContain(SETUP_LABEL);
    expect([await fleet.taintsOn("a"), await setup.labelOn("a")]).toEqual([[TAINT], undefined]);

    const { edit } = ways;
    expect(await answersTo(users.editor, { edit })).toEqual({ edit: "403 patch nodes" });
    expect((await answersTo(users.viewer, { edit })).edit).toMatch(/^403 .*cannot patch/);
    expect(await users.viewer.list(NodeSetup, { namespace })).toHaveLength(1);
    const orphan = ways["run's owner"];
    expect(await answersTo(users["generic-garbage-collector"], { orphan })).toEqual({ orphan: "allowed" });
  });

  test("a drain needs the right to evict, also when only the stable revision has it", async ({ expect }) => {
    const fleet = await setupFleet(cluster, 0);
    const draining = await fleet.setUp("v1", { name: "draining", template: DRAINING });
    const plain = await fleet.setUp("v1", { name: "plain" });
    await draining.until(({ stableRevision }) => stableRevision);
    const stableTemplate = { maintenance: DRAINING.maintenance };
    const ways = {
      create: [
        NodeSetup,
        { metadata: { name: "other", namespace: fleet.namespace }, spec: (await draining.find()).spec },
      ],
      edit: [NodeSetup, { spec: { rerun: "again" } }, draining.ref],
      retry: [NodeSetup, annotated(RETRY_ANNOTATION, "now"), draining.ref],
      add: [NodeSetup, { spec: { clusterJobTemplate: { spec: DRAINING } } }, plain.ref],
      "add to status": [NodeSetup, { status: { stableTemplate } }, plain.ref, "status"],
    };
    expect(await answersTo(users.cordoner, ways)).toEqual(allGet(ways, "403 create pods/eviction"));

    await draining.edit({ suspend: true });
    await fleet.add({ a: {} });
    await draining.until(({ nodeCounts }) => nodeCounts.total === 1);
    await draining.edit({ rerun: "without a drain", clusterJobTemplate: { spec: { maintenance: null } } });
    await draining.until(({ revision, stableRevision }) => revision !== stableRevision);
    expect(await answersTo(users.cordoner, { edit: ways.edit })).toEqual({ edit: "403 create pods/eviction" });
  });

  test.for(["Background", "Foreground", "Orphan"])("deletion with %s ends", async (propagationPolicy, { expect }) => {
    const { fleet, setup } = await inMidTask();
    await users.editor.delete(NodeSetup, setup.ref, { propagationPolicy });
    await expect.poll(setup.find).toBeUndefined();
    await expect.poll(setup.runs).toEqual([]);
    expect(await fleet.taintsOn("a")).toEqual([TAINT]);
  });

  test("a namespace can be deleted in mid-task", async ({ expect }) => {
    const { client } = cluster.sandbox;
    const { fleet } = await inMidTask();
    await client.delete(Namespace, { name: fleet.namespace });
    await expect.poll(() => client.find(Namespace, { name: fleet.namespace })).toBeUndefined();
  });

  test("metrics name the stranded nodes, and no other failed one", async ({ expect }) => {
    const fleet = await setupFleet(cluster, { a: tainted(), b: {} });
    const setup = await fleet.setUp("bad", { startupTaint: TAINT });
    const lines = cluster.controller.output.stderr.split("\n");
    const { address } = JSON.parse(lines.find((line) => line.includes('"/metrics"')));
    const labels = `namespace="${fleet.namespace}",name="setup"`;
    async function scrape() {
      const text = await (await fetch(`http://127.0.0.1:${address.port}/metrics`)).text();
      return text
        .split("\n")
        .filter((line) => /^clusterjob_(setup_st|run_failed)/.test(line) && line.includes(`"${fleet.namespace}"`));
    }
    await setup.rests("NodesFailed", { failed: 2 });
    await expect
      .poll(scrape)
      .toEqual([
        `clusterjob_setup_stranded_nodes{${labels}} 1`,
        `clusterjob_setup_stranded_node_info{${labels},node="${fleet.full("a")}"} 1`,
        `clusterjob_setup_stalled{${labels}} 1`,
      ]);
  });

  test("status warns until the controller tolerates the taint, and a reinstall keeps that", async ({ expect }) => {
    const { client, simulated } = cluster.sandbox;
    const deployment = serviceAccountOf(operator);
    const keys = async () =>
      (await client.get(Deployment, deployment)).spec.template.spec.tolerations?.map(({ key }) => key);
    const says = (text) => ({ code: 0, stderr: expect.stringContaining(text) });
    simulated.script(deployment.namespace, () => new Promise(() => {}));
    const fleet = await setupFleet(cluster, 1);
    const setup = await fleet.setUp("v1", { startupTaint: TAINT });
    const warns = ({ message }) => message.includes(`do not tolerate ${TAINT}`);
    const other = { key: "other", operator: "Exists" };
    await install(client, operator, { tolerations: [other] });
    await setup.until(warns);
    await install(client, operator, { tolerations: [{ key: TAINT, value: "true" }] });
    await setup.until((status) => !warns(status));
    await install(client, operator, { tolerations: [other] });
    await setup.until(warns);

    expect(await cli("install", "--tolerate", TAINT)).toMatchObject(says("no longer tolerates other."));
    await setup.until(({ message }) => !message.includes("tolerate"));
    expect(await cli("install")).toMatchObject(says(`still tolerates ${TAINT}.`));
    expect(await keys()).toEqual([TAINT]);
    expect(await cli("install", "--no-tolerate")).toMatchObject(says(`no longer tolerates ${TAINT}.`));
    expect(await keys()).toBeUndefined();
  });
});

// These tests take the installation apart, so their order matters.
describe("without the maintenance role", () => {
  const installWithout = (...without) =>
    install(cluster.sandbox.client, operator, { withoutDeployment: true, without });

  test("status says why the taint stays, edits reach runs, and the role mends it with no second run", async () => {
    await installWithout("maintenance");
    const maintained = await setupFleet(cluster, 1);
    const draining = await maintained.setUp("v1", { template: DRAINING });
    const rollout = await draining.activeRun();
    await draining.edit({ suspend: true });
    await expect.poll(async () => (await rollout.find()).spec.suspend).toBe(true);

    const fleet = await setupFleet(cluster, { a: tainted() });
    const setup = await fleet.setUp("v1", { startupTaint: TAINT });
    expect((await setup.until(({ reason }) => reason === "CannotPatchNode")).message).toContain("maintenance");
    expect(await fleet.taintsOn("a")).toEqual([TAINT]);
    await installWithout();
    await setup.rests("UpToDate", { upToDate: 1 });
    expect([await fleet.taintsOn("a"), fleet.ranOn("a")]).toEqual([[], ["v1"]]);
    // The last controller's log must show no refused request, and this one's has some.
    await cluster.killController();
    await cluster.startController();
  });
});

describe("with no controller", () => {
  async function recordKeys() {
    const nodes = await cluster.sandbox.client.list(Node);
    const keys = nodes.flatMap(({ metadata }) => Object.keys({ ...metadata.labels, ...metadata.annotations }));
    return keys.filter((key) => key.includes(`setup.${GROUP}/`));
  }

  test("uninstall removes NodeSetups, their runs and all records, and leaves taints", async () => {
    const { client } = cluster.sandbox;
    const done = await (await setupFleet(cluster, 1)).setUp("v1");
    const { fleet } = await inMidTask();
    await done.rests("UpToDate", { upToDate: 1 });
    await cluster.killController();
    const labels = { [`deleted.earlier.setup.${GROUP}/revision`]: "abc", "example.com/revision": "kept" };
    await fleet.patchNode("a", { metadata: { labels } });
    expect((await recordKeys()).map((key) => key.split("/")[1])).toEqual(
      expect.arrayContaining(["revision", "record"]),
    );

    const stderr = expect.stringContaining(
      `${fleet.namespace}/setup is deleted, and will no longer lift the taint ${TAINT}`,
    );
    expect(await cli("uninstall", "--force")).toMatchObject({ code: 0, stderr });
    expect(await client.list(CustomResourceDefinition)).toEqual([]);
    expect(await recordKeys()).toEqual([]);
    expect(await fleet.taintsOn("a")).toEqual([TAINT]);
    expect((await fleet.node("a")).metadata.labels).toMatchObject({ "example.com/revision": "kept" });
  });

  test("where only the NodeSetup CRD is missing, the controller names it and uninstall still frees runs", async () => {
    const { client } = cluster.sandbox;
    await install(client, { ...operator, resources: [ClusterJob, ClusterCronJob] }, { crdsOnly: true });
    const stderr = expect.stringContaining(`${crdNameOf(NodeSetup)} is not installed`);
    expect(await cli("controller")).toMatchObject({ code: 2, stderr });

    const { metadata, spec } = runManifest();
    await client.create(ClusterJob, { metadata: { ...metadata, finalizers: [SETUP_FINALIZER] }, spec });
    expect(await cli("uninstall", "--force")).toMatchObject({ code: 0 });
    expect(await client.list(CustomResourceDefinition)).toEqual([]);
  });
});
