import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { describe, it } from "vitest";
import { parse } from "yaml";
import { NodeSetup } from "../../src/api/node-setup.js";
import { clusterjob, kubectl, startClusterjob } from "../support/cli.js";
import { oneAtATime, runManifest, useCluster } from "../support/cluster.js";

const cluster = useCluster();
const patience = { timeout: 60_000 };

const status = (fleet, ...args) =>
  startClusterjob(["status", ...args, "-n", fleet.namespace], { kubeconfig: cluster.sandbox.kubeconfig });

async function watched(expect, nodes) {
  const fleet = await cluster.fleet(nodes);
  const end = fleet.hold();
  const run = await fleet.submit({ executor: "Pod", strategy: oneAtATime });
  const watch = status(fleet, "run", "--watch");
  await expect.poll(() => watch.output.stderr, patience).toContain(`Running on ${fleet.full("a")}`);
  return { fleet, end, run, watch };
}

describe.concurrent("status", () => {
  it("follows a run to its failure, and then shows it in every form", async ({ expect }) => {
    const { fleet, end, watch } = await watched(expect, 2);
    const [a, b] = ["a", "b"].map(fleet.full);
    end("a");
    end("b", { exitCode: 3, message: "disk \x1b[2Jfull" });
    const { code, stdout, stderr } = await watch.ended;
    expect(code).toBe(1);
    expect(stderr).toContain(`Failed on ${b} (TaskFailed, exit 3: disk full)`);
    expect(stdout).toMatch(
      new RegExp(`Succeeded on 1 node: ${a}\n.*clusterjob retry run -n ${fleet.namespace}\n$`, "s"),
    );
    expect(stdout + stderr).not.toContain("\x1b");

    const forms = [["run"], ["run", "-o", "json"], ["run", "-o", "yaml"], ["-A"]];
    const [detail, json, yaml, all] = await Promise.all(forms.map((args) => status(fleet, ...args).ended));
    expect(detail).toMatchObject({ code: 0, stdout: expect.stringMatching(`run-1 +${b} +Failed +\\d.*s +TaskFailed`) });
    expect(JSON.parse(json.stdout).nodes).toMatchObject([
      { name: a, group: "run-0", state: "Succeeded", exitCode: 0 },
      { name: b, group: "run-1", state: "Failed", reason: "TaskFailed", exitCode: 3, message: "disk \x1b[2Jfull" },
    ]);
    expect(parse(yaml.stdout)).toEqual(JSON.parse(json.stdout));
    expect(all.stdout).toMatch(new RegExp(`${fleet.namespace} +run +Failed +2/2 +1 `));
  });

  it("exits with 2 when interrupted, and leaves the run to complete", async ({ expect }) => {
    const { fleet, end, watch } = await watched(expect, 1);
    watch.child.kill("SIGINT");
    expect((await watch.ended).code).toBe(2);
    end("a");
    expect(await status(fleet, "run", "-w").ended).toMatchObject({
      code: 0,
      stdout: expect.stringMatching("Completed"),
    });
  });

  it("shows each attempt's times and template, and to a viewer only the results", async ({ expect }) => {
    const fleet = await cluster.fleet(4);
    const { namespace } = fleet;
    fleet.script((node, { spec }) => ({ exitCode: node === "b" && spec.containers[0].image !== "fixed:1" ? 1 : 0 }));
    const run = await fleet.submit({ executor: "Pod" });
    await run.ended();
    const spec = { nodeSelector: { fleet: namespace }, containers: [{ name: "task", image: "fixed:1" }] };
    const input = JSON.stringify({ apiVersion: "v1", kind: "Pod", spec });
    await clusterjob(["retry", "run", "-f", "-", "-n", namespace], { kubeconfig: cluster.sandbox.kubeconfig, input });
    const { startTime, completionTime } = await run.ended();

    const forms = [["run"], ["run", "-o", "json"], ["-o", "json"]];
    const [detail, json, list] = await Promise.all(forms.map((args) => status(fleet, ...args).ended));
    const report = JSON.parse(json.stdout);
    expect(report).toMatchObject({ attempt: 2, startTime, completionTime });
    expect(JSON.parse(list.stdout)).toEqual([report]);
    const [a, b] = report.nodes;
    expect([a.attempt, a.earlier, b.attempt]).toEqual([1, undefined, 2]);
    expect(b.earlier).toMatchObject([{ attempt: 1, state: "Failed", exitCode: 1, template: a.template }]);
    expect(Date.parse(b.earlier[0].startTime)).toBeLessThanOrEqual(Date.parse(b.endTime));
    expect(detail.stdout).toMatch(new RegExp(`TOOK +ATTEMPT.*${b.template} ran on 1 node: ${b.name}`, "s"));

    for (const line of [
      "role runs --verb=get,list --resource=clusterjobs",
      `rolebinding runs --role=runs --serviceaccount=${namespace}:default`,
    ]) {
      await kubectl(cluster.sandbox, ["-n", namespace, "create", ...line.split(" ")]);
    }
    const kubeconfig = await cluster.sandbox.kubeconfigFor({ name: "default", namespace });
    const viewed = await clusterjob(["status", "run", "-n", namespace], { kubeconfig });
    expect(viewed).toEqual({ code: 0, stderr: "", stdout: expect.stringMatching(/STATE +DETAIL/) });
  });

  it("names what is missing", async ({ expect }) => {
    const fleet = await cluster.fleet(0);
    expect(await status(fleet).ended).toMatchObject({ code: 0, stdout: "", stderr: expect.stringMatching("no runs") });
    expect(await status(fleet, "nope").ended).toMatchObject({ code: 2, stderr: expect.stringMatching('"nope"') });
    expect(await clusterjob(["status", "-w"])).toMatchObject({ code: 2, stderr: expect.stringMatching("its name") });
  });
});

it("says when no controller picks a run or a NodeSetup up, and when the run is deleted", async ({ expect }) => {
  await cluster.killController();
  const fleet = await cluster.fleet(1);
  const run = await fleet.submit();
  const { namespace } = fleet;
  const { spec } = runManifest({}, { name: "setup", namespace, pod: { nodeSelector: { fleet: namespace } } });
  const { client } = cluster.sandbox;
  const setup = await client.create(NodeSetup, {
    metadata: { name: "setup", namespace },
    spec: { clusterJobTemplate: { spec } },
  });
  const [watch, setupWatch] = ["run", "nsu/setup"].map((name) => status(fleet, name, "--watch"));
  const install = /If there is no operator, install it: +clusterjob install/;
  expect((await status(fleet, "nsu/setup").ended).stdout).toMatch(install);
  await expect.poll(() => setupWatch.output.stderr, patience).toMatch(install);
  await client.delete(NodeSetup, setup.metadata);
  await setupWatch.ended;
  await expect.poll(() => watch.output.stderr, patience).toContain("clusterjob status run --watch --standalone");
  expect(watch.output.stderr).toContain("No controller has picked this run up");
  await run.delete();
  expect(await watch.ended).toMatchObject({ code: 2, stderr: expect.stringMatching("was deleted") });
});

it("drives the new attempt itself with retry --watch --standalone", async ({ expect }) => {
  await cluster.killController();
  const fleet = await cluster.fleet(1);
  const cli = (line) => clusterjob([...line.split(" "), "-n", fleet.namespace], cluster.sandbox);
  fleet.script(() => ({ exitCode: fleet.started().length < 2 ? 1 : 0 }));
  await fleet.submit({ executor: "Pod", suspend: true });
  expect(await cli("resume run --standalone")).toMatchObject({ code: 2, stderr: expect.stringContaining("--watch") });
  expect(await cli("resume run --watch --standalone")).toMatchObject({
    code: 1,
    stdout: expect.stringContaining("clusterjob retry run --watch --standalone"),
  });
  expect(await cli("retry run --watch --standalone")).toMatchObject({ code: 0 });
  expect(fleet.started()).toEqual(["a", "a"]);
});

it("offers --standalone after --detach and after a failure, and warns that it would fetch no files", async ({
  expect,
}) => {
  await cluster.killController();
  const fleet = await cluster.fleet(1);
  const end = fleet.hold();
  const folder = await mkdtemp(join(tmpdir(), "fetched-"));
  const run = (...args) =>
    startClusterjob(["run", ...args, "-n", fleet.namespace, "--nodes", fleet.full("a"), "--", "true"], cluster.sandbox);
  try {
    const fetching = run("fetching", "--standalone", "--fetch", "/etc/hostname", "--output-dir", folder);
    await expect.poll(fleet.running, patience).toEqual(["a"]);
    fetching.child.kill("SIGINT");
    expect((await fetching.ended).stderr).toMatch(/the nodes that are left will fail.*To carry on/s);
  } finally {
    await rm(folder, { recursive: true });
  }
  end("a");
  fleet.script(() => ({ exitCode: 1 }));
  const [detached, failed] = await Promise.all([run("idle", "--detach").ended, run("bad", "--standalone").ended]);
  expect(detached.stderr).toMatch(/status idle --watch.*\n.*add --standalone/);
  expect(failed.stdout).toContain("clusterjob retry bad --watch --standalone");
});
