import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { hostname } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { parse } from "yaml";
import { ClusterRoleBinding, Lease, Namespace, ServiceAccount } from "../../src/kit/core/builtins.js";
import { clusterjob, startClusterjob } from "../support/cli.js";
import { EXECUTORS, latch, oneAtATime, useCluster } from "../support/cluster.js";
import { startFaultProxy } from "../support/fault-proxy.js";

const LEASE = { name: "clusterjob", namespace: "clusterjob-system" };
const LISTEN = ["--metrics-bind-address", "127.0.0.1:0", "--health-probe-bind-address", "127.0.0.1:0"];
// No test lasts as long as one retry of such a lease.
const LONG = 3600;
const SHORT = 3;

const cluster = useCluster({ controller: false });
const isLease = ({ path }) => path.includes("/leases");
const holder = async () => (await cluster.sandbox.client.get(Lease, LEASE)).spec.holderIdentity;

function start(seconds, kubeconfig = cluster.controllerKubeconfig, flags = []) {
  const args = ["controller", `--leader-elect-lease-duration=${seconds}`, ...LISTEN, ...flags];
  const controller = startClusterjob(args, { kubeconfig });
  onTestFinished(async () => {
    controller.child.kill("SIGKILL");
    await controller.ended;
    await cluster.sandbox.client.delete(Lease, LEASE);
  });
  const logs = (message) => expect.poll(() => controller.output.stderr).toContain(message);
  async function get(path, server = path) {
    const line = controller.output.stderr.split("\n").find((each) => each.includes(`"${server}"`));
    const response = await fetch(`http://127.0.0.1:${JSON.parse(line).address.port}${path}`);
    return { code: response.status, body: await response.text() };
  }
  return { ...controller, logs, get, metrics: async () => (await get("/metrics")).body };
}

async function startProxy() {
  const proxy = await startFaultProxy(cluster.controllerKubeconfig);
  onTestFinished(() => proxy.stop());
  return proxy;
}

async function accountWithRole(name, role) {
  const { client } = cluster.sandbox;
  const account = { name, namespace: "default" };
  await client.create(ServiceAccount, { metadata: account });
  await client.create(ClusterRoleBinding, {
    metadata: { name },
    roleRef: { apiGroup: ClusterRoleBinding.group, kind: "ClusterRole", name: role },
    subjects: [{ kind: "ServiceAccount", ...account }],
  });
  return cluster.sandbox.kubeconfigFor(account);
}

test("a standby is ready, does nothing, and takes over as soon as the leader gets SIGTERM", async () => {
  const [fleet, proxy] = await Promise.all([cluster.fleet(2), startProxy()]);
  const finish = fleet.hold();
  const leader = start(LONG);
  await leader.logs("controller started");
  const first = await holder();
  expect(first.startsWith(`${hostname()}_`)).toBe(true);
  const standby = start(LONG, proxy.kubeconfig);
  await standby.logs("waiting for the lease");
  const run = await fleet.submit({ strategy: oneAtATime });
  await expect.poll(fleet.running).toEqual(["a"]);

  for (const each of [leader, standby]) {
    for (const path of ["/healthz", "/readyz"]) expect((await each.get(path)).code).toBe(200);
  }
  expect((await standby.get("/metrics", "/healthz")).code).toBe(404);
  expect(await leader.metrics()).toContain("\nclusterjob_leader 1\n");
  expect(await standby.metrics()).toContain("\nclusterjob_leader 0\n");
  expect(await standby.metrics()).not.toContain("clusterjob_runs");
  const isStartUpCheck = ({ path, query }) => query.get("limit") === "1" || path.endsWith("/deployments");
  const others = proxy.requests.filter((request) => !isLease(request) && !isStartUpCheck(request));
  expect(others).toEqual([]);
  expect(proxy.requests.filter(({ method }) => method !== "GET")).toEqual([]);

  leader.child.kill("SIGTERM");
  expect((await leader.ended).code).toBe(0);
  await standby.logs("controller started");
  expect(await holder()).not.toBe(first);
  finish("a");
  finish("b");
  expect((await run.ended()).phase).toBe("Completed");
  expect(fleet.order()).toEqual(["a", "b"]);
});

test("a standby takes over from a killed leader", async () => {
  const fleet = await cluster.fleet(2);
  const finish = fleet.hold();
  const leader = start(SHORT);
  await leader.logs("controller started");
  const standby = start(LONG);
  const run = await fleet.submit({ strategy: oneAtATime, executor: "Pod" });
  await standby.logs("waiting for the lease");
  await expect.poll(fleet.running).toEqual(["a"]);
  leader.child.kill("SIGKILL");
  finish("a");
  finish("b");
  expect((await run.ended()).phase).toBe("Completed");
  expect(fleet.order()).toEqual(["a", "b"]);
  expect(standby.output.stderr).toContain("won the lease");
});

test("a leader whose renewals are refused writes nothing once its lease has run out, and exits", async () => {
  const [fleet, proxy] = await Promise.all([cluster.fleet(1), startProxy()]);
  const leader = start(SHORT, proxy.kubeconfig);
  await leader.logs("controller started");
  const isCreate = ({ method, path }) => method === "POST" && path.endsWith("/jobs");
  // The answer that asks for a retry is held until the lease has run out. The retry would get through.
  const lapsed = latch();
  let creates = 0;
  proxy.intercept((request) => (isCreate(request) && ++creates === 1 ? lapsed.opened.then(() => 429) : undefined));
  const run = await fleet.submit();
  await expect.poll(() => proxy.requests.some(isCreate)).toBe(true);
  proxy.inject(500, isLease);
  await leader.logs("cannot renew the lease");
  // Frozen, it finds that answer waiting when it wakes, after a standby has taken over.
  leader.child.kill("SIGSTOP");
  await start(LONG).logs("controller started");
  await expect.poll(fleet.started).toEqual(["a"]);
  const writes = () => proxy.requests.filter((request) => request.method !== "GET" && !isLease(request));
  const before = writes().length;
  lapsed.open();
  leader.child.kill("SIGCONT");
  expect(await leader.ended).toMatchObject({ code: 2, stderr: expect.stringContaining("Lost the lease") });
  expect(writes()).toHaveLength(before);
  expect((await run.ended()).phase).toBe("Completed");
});

test("a leader that finds another holder exits, and leaves the Lease alone", async () => {
  const leader = start(SHORT);
  await leader.logs("controller started");
  await cluster.sandbox.client.patch(Lease, LEASE, { spec: { holderIdentity: "other" } });
  expect(await leader.ended).toMatchObject({ code: 2, stderr: expect.stringContaining("holder has changed") });
  expect(await holder()).toBe("other");
});

test("a controller is alive but not ready while it cannot fill its caches", async () => {
  const proxy = await startProxy();
  const heal = proxy.inject(503, ({ path }) => path.endsWith("/nodes"));
  const leader = start(LONG, proxy.kubeconfig);
  await leader.logs("list failed");
  expect([(await leader.get("/healthz")).code, (await leader.get("/readyz")).code]).toEqual([200, 503]);
  heal();
  await leader.logs("controller started");
  expect((await leader.get("/readyz")).code).toBe(200);
});

test("metrics describe runs and nodes, with no label per node", async () => {
  const leader = start(LONG);
  await leader.logs("controller started");
  const fleet = await cluster.fleet(2);
  const labels = `{namespace="${fleet.namespace}",`;
  const progress = `clusterjob_run_last_progress_timestamp_seconds${labels}`;
  const finish = fleet.hold();
  const before = Date.now();
  await (await fleet.submit({ suspend: true }, { name: "paused" })).waitsFor("Suspended");
  const runs = await Promise.all(
    EXECUTORS.map((executor) => fleet.submit({ executor }, { name: executor.toLowerCase() })),
  );
  await expect.poll(leader.metrics).toContain(`clusterjob_nodes${labels}state="Running"} 4`);
  const active = (await leader.metrics()).split("\n").filter((line) => line.startsWith(progress));
  expect(active.map((line) => /,name="(\w+)"/.exec(line)[1]).sort()).toEqual(["job", "pod"]);
  for (const line of active) expect(Number(line.split(" ")[1]) * 1000).toBeGreaterThan(before);

  finish("a");
  finish("b", { exitCode: 1 });
  await Promise.all(runs.map((run) => run.ended()));
  await expect.poll(leader.metrics).toContain(`clusterjob_runs${labels}phase="Failed"} 2`);
  const metrics = await leader.metrics();
  for (const line of [
    `clusterjob_runs${labels}phase="Preparing"} 1`,
    `clusterjob_runs${labels}phase="Running"} 0`,
    `clusterjob_nodes${labels}state="Succeeded"} 2`,
    `clusterjob_nodes${labels}state="Failed"} 2`,
    `clusterjob_run_failed${labels}name="job"} 1`,
    'clusterjob_node_duration_seconds_count{state="Succeeded"} 2',
    'clusterjob_node_duration_seconds_count{state="Failed"} 2',
  ]) {
    expect(metrics.split("\n")).toContain(line);
  }
  expect(metrics).toMatch(/^clusterjob_reconcile_duration_seconds_count\{controller="clusterjob"\} [1-9]/m);
  expect(metrics).toMatch(/^clusterjob_reconcile_errors_total\{controller="clusterjob"\} \d/m);
  expect(metrics).toMatch(/^clusterjob_queue_depth\{controller="clusterjob"\} \d/m);
  expect(metrics).toMatch(/^clusterjob_api_requests_total\{method="POST",code="201"\} [1-9]/m);
  expect(metrics).toMatch(/^process_resident_memory_bytes [1-9]/m);
  expect(metrics).not.toContain(progress);
  expect(metrics).not.toContain(fleet.full("a"));

  await runs[0].delete();
  await expect.poll(leader.metrics).not.toContain(`${labels}name="job"}`);
});

test("a rotated token is picked up, and a missing namespace is created for the Lease", async () => {
  const { client, directory } = cluster.sandbox;
  const configOf = async (name) => parse(readFileSync(await accountWithRole(name, "cluster-admin"), "utf8"));
  const [config, next] = await Promise.all([configOf("old"), configOf("new")]);
  const [tokenFile, kubeconfig] = [join(directory, "token"), join(directory, "rotating.kubeconfig")];
  writeFileSync(tokenFile, config.users[0].user.token);
  config.users[0].user = { tokenFile };
  writeFileSync(kubeconfig, JSON.stringify(config));
  const leader = start(6, kubeconfig, ["--leader-elect-namespace", "elsewhere"]);
  await leader.logs("controller started");
  expect(await client.find(Namespace, { name: "elsewhere" })).toBeDefined();

  writeFileSync(tokenFile, `${next.users[0].user.token}\n`);
  await client.delete(ServiceAccount, { name: "old", namespace: "default" });
  const fleet = await cluster.fleet(1);
  // The API server goes on trusting a token for some seconds.
  await expect.poll(leader.metrics, { timeout: 60_000 }).toContain('code="401"');
  expect((await (await fleet.submit({ executor: "Pod" })).ended()).phase).toBe("Completed");
  expect(leader.child.exitCode).toBeNull();
});

test.concurrent.for([
  ["--metrics-bind-address=8080", /--metrics-bind-address.*HOST:PORT/],
  ["--health-probe-bind-address=127.0.0.1:70000", /--health-probe-bind-address.*65535/],
  ["--leader-elect-lease-duration=15s", /whole number of seconds/],
  ["--leader-elect-namespace=", /namespace's name/],
])("%s is refused", async ([flag, message], { expect }) => {
  expect(await clusterjob(["controller", flag])).toMatchObject({ code: 2, stderr: expect.stringMatching(message) });
});

test("a busy address is named", async () => {
  const server = createServer().listen(0, "127.0.0.1");
  onTestFinished(() => void server.close());
  await once(server, "listening");
  const address = `127.0.0.1:${server.address().port}`;
  const { code, stderr } = await start(LONG, undefined, ["--metrics-bind-address", address]).ended;
  expect(code).toBe(2);
  expect(stderr).toContain(`in use ${address}.\nChoose another bind address`);
});
