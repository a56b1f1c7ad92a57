import { mkdtemp, readFile } from "node:fs/promises";
import { join } from "node:path";
import { describe, expect, it, vi } from "vitest";
import { ClusterCronJob } from "../../src/api/cluster-cron-job.js";
import { ClusterJob } from "../../src/api/cluster-job.js";
import { Pod } from "../../src/kit/core/builtins.js";
import { startClusterjob } from "../support/cli.js";
import { handleOf, runManifest, useCluster } from "../support/cluster.js";

const cluster = useCluster({ logs: true });
const fleetOf = cluster.fleetsUnder("Pod");

const LONG = Array.from({ length: 300 }, (_, index) => `line ${index} é\n`).join("");

const until = (isReached) => vi.waitUntil(isReached, { timeout: 60_000, interval: 50 });
const start = ({ namespace }, ...args) =>
  startClusterjob(["-n", namespace, ...args], { kubeconfig: cluster.sandbox.kubeconfig });
const cli = (...args) => start(...args).ended;
const runFlags = ({ namespace }) => ["run", "--yes", "--image", "busybox:1.36", "--selector", `fleet=${namespace}`];
const jsonLines = (text) => text.trim().split("\n").map(JSON.parse);

async function ended(nodes, script, spec = {}) {
  const fleet = await fleetOf(nodes);
  fleet.script(script);
  const run = await fleet.submit(spec);
  await run.ended();
  return { fleet, run, logs: (...flags) => cli(fleet, "logs", run.ref.name, ...flags) };
}

async function deletePods(run) {
  for (const { metadata } of await run.pods()) await cluster.sandbox.client.delete(Pod, metadata);
  await until(async () => (await run.pods()).length === 0);
}

async function folderFor(fleet) {
  const path = await mkdtemp(join(cluster.sandbox.directory, "logs-"));
  return { path, read: (node) => readFile(join(path, `${fleet.full(node)}.log`), "utf8").catch(() => undefined) };
}

describe.concurrent("logs", () => {
  it("gives up on a stalled node, and saves the others meanwhile", { timeout: 120_000 }, async ({ expect }) => {
    const { fleet, logs } = await ended(2, () => ({ exitCode: 0, log: LONG }));
    fleet.scriptLogs((node, { serve, response }) => (node === "a" ? response.flushHeaders() : serve()));
    const folder = await folderFor(fleet);
    let hasEnded = false;
    const saving = logs("--output-dir", folder.path).finally(() => {
      hasEnded = true;
    });
    expect(await until(() => folder.read("b"))).toBe(LONG);
    expect(hasEnded).toBe(false);
    const { code, stderr } = await saving;
    expect(stderr).toContain(`${fleet.full("a")}: the node sent nothing for 30 s`);
    expect(code).toBe(2);
  });

  it("reads the pod, and then the record, which says when it has only the end", async ({ expect }) => {
    const script = (node) => ({ exitCode: 3, log: node === "a" ? LONG : "short\n" });
    const { fleet, run, logs } = await ended(2, script, { output: { tailBytes: 1024 } });
    const short = { node: fleet.full("b"), attempt: 1, output: "short\n", complete: true };
    const whole = { node: fleet.full("a"), attempt: 1, output: LONG, complete: true };
    expect(jsonLines((await logs("-o", "json")).stdout)).toEqual([whole, short]);

    await deletePods(run);
    const [cut, kept] = jsonLines((await logs("-o", "json")).stdout);
    expect([cut.complete, kept]).toEqual([false, short]);
    expect(cut.output).toMatch(/line 299 é\n$/);
    const { code, stderr } = await logs("--output-dir", (await folderFor(fleet)).path);
    expect(stderr).toContain(`Incomplete log saved from ${fleet.full("a")}: the record has only the end`);
    expect(code).toBe(2);
  });

  it("prints diffs, and names the node whose log is gone", async ({ expect }) => {
    const script = (node) => ({ exitCode: 0, log: node === "a" ? "odd\n" : "same\n" });
    const { fleet, logs } = await ended(4, script, { output: { keep: "None" } });
    fleet.scriptLogs((node, { serve, response }) => (node === "d" ? response.writeHead(404).end() : serve()));
    const [a, b, c, d] = ["a", "b", "c", "d"].map(fleet.full);
    expect(await logs("--diff")).toMatchObject({
      stdout: `${b}, ${c} (2 of 4):\n | same\n\n${a} (1 of 4), different:\n-  same\n+  odd\n`,
      stderr: expect.stringContaining(`No log from ${d}`),
    });
  });

  it("picks an attempt", async ({ expect }) => {
    const { fleet, run, logs } = await ended(1, () => ({ exitCode: 3, log: "first\n" }));
    fleet.script(() => ({ exitCode: 0, log: "second\n" }));
    await run.edit({ attempt: 2 });
    await run.ended();
    expect((await logs()).stdout).toBe(`${fleet.full("a")} | second\n`);
    expect((await logs("--attempt", "1")).stdout).toBe(`${fleet.full("a")} | first\n`);
    for (const attempt of ["0", "3"]) {
      expect((await logs("--attempt", attempt)).stderr).toContain(`The run has no attempt ${attempt}`);
    }
  });

  it("takes a ClusterCronJob for its latest run", async ({ expect }) => {
    const { client } = cluster.sandbox;
    const fleet = await fleetOf(1);
    const { namespace } = fleet;
    const { spec } = runManifest({ nodeNames: [fleet.full("a")] });
    await client.create(ClusterCronJob, {
      metadata: { name: "nightly", namespace },
      spec: { schedule: "@every 24h", clusterJobTemplate: { spec } },
    });
    expect((await cli(fleet, "logs", "nightly")).stderr).toContain("has no runs");
    for (const [index, log] of ["older\n", "newer\n"].entries()) {
      fleet.script(() => ({ exitCode: 0, log }));
      await cli(fleet, "trigger", "nightly");
      const runs = () => client.list(ClusterJob, { namespace });
      await until(async () => (await runs()).length > index);
      for (const { metadata } of await runs()) await handleOf(client, metadata).ended();
    }
    expect((await cli(fleet, "logs", "nightly")).stdout).toBe(`${fleet.full("a")} | newer\n`);
  });

  it.for(["is reset", "ends early"])("loses and doubles nothing if a stream %s", async (fault, { expect }) => {
    const { fleet, logs } = await ended(1, () => ({ exitCode: 0, log: LONG }));
    // In a timestamp, in a line's text, and far into the log.
    const cuts = [10, 35, 5000];
    fleet.scriptLogs(async (_, { query, body, serve, response }) => {
      if (query.has("tailLines") || cuts.length === 0) return serve();
      const part = (await body()).subarray(0, cuts.shift());
      response.write(part, () => (fault === "is reset" ? response.destroy() : response.end()));
    });
    const folder = await folderFor(fleet);
    const { code, stderr } = await logs("--output-dir", folder.path);
    expect([code, cuts], stderr).toEqual([0, []]);
    expect(await folder.read("a")).toBe(LONG);
  });

  it.for(["keeps ending early", "ends early and is then gone"])("names a log that %s", async (fault, { expect }) => {
    const { fleet, logs } = await ended(1, () => ({ exitCode: 0, log: LONG }));
    let requests = 0;
    fleet.scriptLogs(async (_, { body, response }) => {
      if (requests++ > 0 && fault.endsWith("gone")) return response.writeHead(404).end();
      response.end((await body()).subarray(0, 500));
    });
    const { code, stderr } = await logs("--output-dir", (await folderFor(fleet)).path);
    expect(stderr).toContain(`Incomplete log saved from ${fleet.full("a")}`);
    expect(code).toBe(2);
  });
});

describe.concurrent("run", () => {
  it("collects a node's output as that node ends", async ({ expect }) => {
    const fleet = await fleetOf(2);
    const finish = fleet.hold();
    const folder = await folderFor(fleet);
    const running = cli(fleet, ...runFlags(fleet), "--output-dir", folder.path, "--", "true");
    finish("a", { exitCode: 0, log: LONG });
    expect(await until(() => folder.read("a"))).toBe(LONG);
    finish("b");
    const { code, stderr } = await running;
    expect([code, await folder.read("b")], stderr).toEqual([0, ""]);
  });

  it("prints equal outputs once with --dedupe", async ({ expect }) => {
    const fleet = await fleetOf(2);
    fleet.script(() => ({ exitCode: 0, log: "same\n" }));
    const { stdout } = await cli(fleet, ...runFlags(fleet), "--dedupe", "--", "true");
    expect(stdout).toContain(`${fleet.full("a")}, ${fleet.full("b")} (2)\n | same\n`);
  });

  it("prints failed nodes' output to standard error with -o json --rm", async ({ expect }) => {
    const fleet = await fleetOf(2);
    fleet.script((node) => ({ exitCode: node === "b" ? 3 : 0, log: `said ${node}\n` }));
    const { code, stdout, stderr } = await cli(fleet, ...runFlags(fleet), "-o", "json", "--rm", "--", "true");
    expect(stderr).toContain(`${fleet.full("b")} | said b\n`);
    expect(stderr).not.toContain("said a");
    expect([code, JSON.parse(stdout).phase]).toEqual([1, "Failed"]);
  });
});

it("logs --follow lives through a restart of the API server", { timeout: 120_000 }, async () => {
  const fleet = await fleetOf(2);
  const finish = fleet.hold();
  const run = await fleet.submit({});
  const following = start(fleet, "logs", run.ref.name, "--follow");
  finish("a", { exitCode: 0, log: "before\n" });
  await until(() => following.output.stdout.includes("before"));
  await cluster.sandbox.restartApiServer();
  finish("b", { exitCode: 0, log: "after\n" });
  const { code, stdout, stderr } = await following.ended;
  expect([code, stdout], stderr).toEqual([0, `${fleet.full("a")} | before\n${fleet.full("b")} | after\n`]);
});
