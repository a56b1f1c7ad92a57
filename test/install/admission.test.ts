import { afterAll, beforeAll, describe, test, vi } from "vitest";
import { ClusterCronJob } from "../../src/api/cluster-cron-job.js";
import { ClusterJob } from "../../src/api/cluster-job.js";
import {
  CRON_LABEL,
  GROUP,
  STARTED_ANNOTATION,
  TRIGGER_ANNOTATION,
  TRIGGER_NUMBER_ANNOTATION,
} from "../../src/api/names.js";
import { NodeSetup } from "../../src/api/node-setup.js";
import { connect } from "../../src/kit/client/kubeconfig.js";
import { ClusterRole, ClusterRoleBinding, Node, Pod, ServiceAccount } from "../../src/kit/core/builtins.js";
import { ownerReferenceTo } from "../../src/kit/core/owner.js";
import { install } from "../../src/kit/install/install.js";
import { operator } from "../../src/operator.js";
import { handleOf, oneAtATime, runManifest, useCluster } from "../support/cluster.js";

const cluster = useCluster();

const WRITE = { apiGroups: [GROUP], resources: ["*"], verbs: ["*"] };
const PATCH_NODES = { apiGroups: [""], resources: ["nodes"], verbs: ["patch"] };
const EVICT = { apiGroups: [""], resources: ["pods/eviction"], verbs: ["create"] };
const WORKLOADS = ["deployments", "statefulsets", "daemonsets"];
const listing = (resources) => ({ apiGroups: ["apps"], resources, verbs: ["list"] });
const CORDON = { cordon: true };
const DRAIN = { drain: { force: true } };

const users = {};
async function addUser(user, name, rules) {
  const { client, kubeconfigFor } = cluster.sandbox;
  const account = { name, namespace: "default" };
  const metadata = { name: `test-${user}` };
  await client.create(ServiceAccount, { metadata: account });
  await client.create(ClusterRole, { metadata, rules });
  const roleRef = { apiGroup: ClusterRole.group, kind: ClusterRole.kind, ...metadata };
  await client.create(ClusterRoleBinding, { metadata, roleRef, subjects: [{ kind: "ServiceAccount", ...account }] });
  users[user] = connect({ kubeconfig: await kubeconfigFor(account) });
}
beforeAll(async () => {
  // The tenant's service account has the name of the controller's.
  await addUser("tenant", operator.name, [WRITE]);
  await addUser("cordoner", "cordoner", [WRITE, PATCH_NODES]);
  await addUser("admin", "admin", [WRITE, PATCH_NODES, EVICT]);
  await addUser("lister", "lister", [WRITE, PATCH_NODES, listing(WORKLOADS)]);
  for (const kind of WORKLOADS) {
    await addUser(`no-${kind}`, `no-${kind}`, [WRITE, listing(WORKLOADS.filter((other) => other !== kind))]);
  }
});
afterAll(() => Object.values(users).forEach((client) => void client.close()));

let names = 0;
function runOf({ namespace }, maintenance, spec = {}) {
  return runManifest(
    { strategy: oneAtATime, failureStrategy: "exit", maintenance, ...spec },
    { name: `r${++names}`, namespace, pod: { nodeSelector: { fleet: namespace } } },
  );
}
function cronOf(...args) {
  const { metadata, spec } = runOf(...args);
  return { metadata, spec: { schedule: "@yearly", suspend: true, clusterJobTemplate: { spec } } };
}
const annotated = (key, value) => ({ metadata: { annotations: { [key]: value } } });
const inTemplate = (spec) => ({ spec: { clusterJobTemplate: { spec } } });

async function triggered(cron) {
  await users.admin.patch(ClusterCronJob, cron.metadata, annotated(TRIGGER_ANNOTATION, "once"));
  const selection = { namespace: cron.metadata.namespace, labelSelector: `${CRON_LABEL}=${cron.metadata.name}` };
  return vi.waitUntil(async () => (await users.admin.list(ClusterJob, selection))[0], 30_000);
}

async function fleetWithWorkload() {
  const { client } = cluster.sandbox;
  const fleet = await cluster.fleet(1);
  const finish = fleet.hold();
  const metadata = { name: "workload", namespace: fleet.namespace };
  const spec = { nodeName: fleet.full("a"), containers: [{ name: "app", image: "busybox:1.36" }] };
  await client.create(Pod, { metadata, spec });
  async function state() {
    const [node, pod] = [await client.get(Node, { name: fleet.full("a") }), await client.find(Pod, metadata)];
    return { cordoned: node.spec.unschedulable === true, evicted: !pod || "deletionTimestamp" in pod.metadata };
  }
  return { ...fleet, finish, state };
}

/** Tries each way of setting maintenance in motion, on suspended runs, and gives the distinct answers. */
async function answersTo(user, maintenance) {
  const fleet = await cluster.fleet(0);
  const run = (block = maintenance) => runOf(fleet, block, { suspend: true });
  const cron = (block = maintenance) => cronOf(fleet, block, { suspend: true });
  const edit = async (kind, manifest, patch, subresource) =>
    user.patch(kind, (await users.admin.create(kind, manifest)).metadata, patch, { subresource });
  const answers = await Promise.allSettled([
    user.create(ClusterJob, run()),
    user.create(ClusterCronJob, cron()),
    edit(ClusterJob, run(), { spec: { approvedGroupCount: 5 } }),
    edit(ClusterJob, run(), { status: { message: "forged" } }, "status"),
    edit(ClusterCronJob, cron(), { spec: { schedule: "@monthly" } }),
    edit(ClusterCronJob, cronOf(fleet, undefined, { suspend: true }), inTemplate({ maintenance })),
    edit(ClusterCronJob, cron(), inTemplate({ maintenance: null })),
    edit(ClusterCronJob, cron(), annotated(TRIGGER_ANNOTATION, "now")),
    edit(ClusterCronJob, cron(), { status: { lastHandledTrigger: "forged" } }, "status"),
  ]);
  const needed = ({ code, message }) => `${code} ${/needs the right to (\S+ [\w/]+)/.exec(message)?.[1] ?? message}`;
  return [...new Set(answers.map(({ reason }) => (reason ? needed(reason) : "allowed")))];
}

describe.concurrent("with the maintenance role", () => {
  test.for([
    ["tenant", undefined, "allowed"],
    ["tenant", { check: { command: ["true"] } }, "403 patch nodes"],
    ["tenant", CORDON, "403 patch nodes"],
    ["tenant", DRAIN, "403 patch nodes"],
    ["cordoner", CORDON, "allowed"],
    ["cordoner", DRAIN, "403 create pods/eviction"],
    ["admin", DRAIN, "allowed"],
  ])("on every route, %s with %j gets: %s", async ([user, maintenance, answer], { expect }) => {
    expect(await answersTo(users[user], maintenance)).toEqual([answer]);
  });

  test("a tenant's attempts touch no node, and an administrator's run cordons and evicts", async ({ expect }) => {
    const fleet = await fleetWithWorkload();
    const { metadata } = await users.admin.create(ClusterJob, runOf(fleet, DRAIN, { suspend: true }));
    const cron = await users.admin.create(ClusterCronJob, cronOf(fleet, DRAIN));
    const resume = (user) => user.patch(ClusterJob, metadata, { spec: { suspend: false } });
    const refused = (request) => expect(request).rejects.toThrow(/patch nodes/);
    await refused(users.tenant.create(ClusterJob, runOf(fleet, DRAIN)));
    await refused(users.tenant.patch(ClusterCronJob, cron.metadata, annotated(TRIGGER_ANNOTATION, "now")));
    await refused(resume(users.tenant));
    const run = handleOf(users.admin, metadata);
    await run.waitsFor("Suspended");
    expect(await users.admin.list(ClusterJob, { namespace: fleet.namespace })).toHaveLength(1);
    expect(await fleet.state()).toEqual({ cordoned: false, evicted: false });

    await resume(users.admin);
    await expect.poll(fleet.state).toEqual({ cordoned: true, evicted: true });
    fleet.finish("a");
    expect(await run.ended()).toMatchObject({ phase: "Completed" });
  });

  test("a tenant cannot remove the mark that a maintenance run has started", async ({ expect }) => {
    const fleet = await fleetWithWorkload();
    const { metadata } = await users.admin.create(ClusterJob, runOf(fleet, CORDON));
    const mark = async () => (await users.admin.get(ClusterJob, metadata)).metadata.annotations?.[STARTED_ANNOTATION];
    await expect.poll(mark).toBeDefined();
    const remove = (user) => user.patch(ClusterJob, metadata, annotated(STARTED_ANNOTATION, null));
    await expect(remove(users.tenant)).rejects.toThrow(/patch nodes/);
    await remove(users.admin);
    fleet.finish("a");
  });

  test("a tenant cannot pass a plain run off as a ClusterCronJob's", async ({ expect }) => {
    const fleet = await cluster.fleet(1);
    const cron = await users.admin.create(ClusterCronJob, cronOf(fleet, undefined, { suspend: true }));
    const genuine = await triggered(cron);
    await users.admin.patch(ClusterCronJob, cron.metadata, inTemplate({ maintenance: DRAIN }));
    const ownerReferences = [ownerReferenceTo(ClusterCronJob, cron)];
    const { metadata, spec } = runOf(fleet, undefined, { suspend: true });
    const refused = (request) => expect(request).rejects.toThrow(/count as a ClusterCronJob's.*patch nodes/);
    await refused(users.tenant.create(ClusterJob, { metadata: { ...metadata, ownerReferences }, spec }));
    await users.tenant.create(ClusterJob, { metadata, spec });
    for (const user of [users.tenant, users.cordoner]) {
      await refused(user.patch(ClusterJob, metadata, { metadata: { ownerReferences } }));
      await refused(user.patch(ClusterJob, genuine.metadata, annotated(TRIGGER_ANNOTATION, "other")));
      await refused(user.patch(ClusterJob, genuine.metadata, annotated(TRIGGER_NUMBER_ANNOTATION, "9")));
    }
    await users.tenant.patch(ClusterJob, genuine.metadata, { spec: { suspend: false } });
    expect(await handleOf(users.tenant, genuine.metadata).ended()).toMatchObject({ phase: "Completed" });
  });

  test.for(["Foreground", "Orphan"])("anyone may label, and delete with %s", async (propagationPolicy, { expect }) => {
    const fleet = await cluster.fleet(1);
    const cron = await users.admin.create(ClusterCronJob, cronOf(fleet, DRAIN, { suspend: true }));
    const run = await triggered(cron);
    await users.tenant.patch(ClusterJob, run.metadata, { metadata: { labels: { team: "a" } } });
    await users.tenant.delete(ClusterCronJob, cron.metadata, { propagationPolicy });
    await expect.poll(() => users.admin.find(ClusterCronJob, cron.metadata)).toBeUndefined();
    await users.tenant.delete(ClusterJob, run.metadata, { propagationPolicy });
    await expect.poll(() => users.admin.find(ClusterJob, run.metadata)).toBeUndefined();
  });
});

describe.concurrent("a workloads check", () => {
  const checking = (workloads) => ({ suspend: true, healthChecks: [{ name: "app", workloads }] });
  const ELSEWHERE = checking({ namespace: "default" });
  const NEEDS_RIGHT = /right to list deployments, statefulsets and daemonsets in all namespaces/;
  function setupOf(...args) {
    const { metadata, spec } = runOf(...args);
    return { metadata, spec: { clusterJobTemplate: { spec } } };
  }

  test.for([
    ["ClusterJob", ClusterJob, runOf, (spec) => ({ spec })],
    ["ClusterCronJob", ClusterCronJob, cronOf, inTemplate],
    ["NodeSetup", NodeSetup, setupOf, inTemplate],
  ])(
    "in a %s needs rights only to add or change another namespace",
    async ([, kind, manifestOf, patchOf], { expect }) => {
      const fleet = await cluster.fleet(0);
      const create = (user, spec) => user.create(kind, manifestOf(fleet, undefined, spec));
      const edit = ({ metadata }, spec, user = users.cordoner) => user.patch(kind, metadata, patchOf(spec));
      const refused = (request) => expect(request).rejects.toThrow(NEEDS_RIGHT);
      await refused(create(users.cordoner, ELSEWHERE));
      const own = await create(users.cordoner, checking({}));
      await edit(own, checking({ namespace: fleet.namespace }));
      await refused(edit(own, ELSEWHERE));
      await edit(own, ELSEWHERE, users.lister);

      const theirs = await create(users.lister, ELSEWHERE);
      await refused(edit(theirs, checking({ namespace: "kube-system" })));
      await refused(edit(theirs, checking({ namespace: "default", labelSelector: { matchLabels: { app: "a" } } })));
      await edit(theirs, { approvedGroupCount: 3 });
      await edit(theirs, {
        healthChecks: [{ name: "probe", probe: { image: "busybox:1.36" } }, ...ELSEWHERE.healthChecks],
      });
      await edit(theirs, { healthChecks: null });
      await refused(edit(theirs, ELSEWHERE));
    },
  );

  test.for(WORKLOADS)("on another namespace is refused to a user who may not list %s", async (kind, { expect }) => {
    const run = runOf({ namespace: "kube-public" }, undefined, ELSEWHERE);
    await expect(users[`no-${kind}`].create(ClusterJob, run)).rejects.toThrow(NEEDS_RIGHT);
  });

  test("on another namespace gets into the controller's runs, which a tenant may cancel", async ({ expect }) => {
    const fleet = await cluster.fleet(1);
    const { metadata, spec } = await triggered(
      await users.lister.create(ClusterCronJob, cronOf(fleet, undefined, ELSEWHERE)),
    );
    expect(spec.healthChecks).toMatchObject(ELSEWHERE.healthChecks);
    const run = handleOf(users.tenant, metadata);
    await run.edit({ cancel: true });
    expect(await run.ended()).toMatchObject({ reason: "Cancelled" });
  });
});

test("without the role, the controller still creates a ClusterCronJob's run and writes status", async ({ expect }) => {
  const { client } = cluster.sandbox;
  await install(client, operator, { withoutDeployment: true, without: ["maintenance"] });
  for (const kind of [ClusterRole, ClusterRoleBinding]) {
    expect(await client.find(kind, { name: "clusterjob-maintenance" })).toBeUndefined();
  }
  const fleet = await cluster.fleet(1);
  const cron = await users.admin.create(ClusterCronJob, cronOf(fleet, DRAIN, { suspend: true }));
  await handleOf(client, (await triggered(cron)).metadata).waitsFor("Suspended");
  await expect.poll(async () => (await client.get(ClusterCronJob, cron.metadata)).status.handledTriggers).toBe(1);
});
