import { it } from "vitest";
import { ClusterCronJob } from "../../src/api/cluster-cron-job.js";
import { NodeSetup } from "../../src/api/node-setup.js";
import { ClusterRoleBinding } from "../../src/kit/core/builtins.js";
import { clusterjob, programPath, start } from "../support/cli.js";
import { runManifest, useCluster } from "../support/cluster.js";

const cluster = useCluster({ logs: true });
const patience = { timeout: 120_000 };

const cli = ({ namespace }, args, kubeconfig = cluster.sandbox.kubeconfig) =>
  clusterjob([...args, "-n", namespace], { kubeconfig });
const templateFor = ({ namespace }) => ({
  spec: runManifest({}, { pod: { nodeSelector: { fleet: namespace } } }).spec,
});

it.concurrent("reports a run with its output, and without it for a viewer", async ({ expect }) => {
  const fleet = await cluster.fleet(2);
  fleet.script((node) => (node === "b" ? { exitCode: 3, log: "disk full\n" } : undefined));
  await (await fleet.submit({ executor: "Pod" })).ended();
  const { code, stdout, stderr } = await cli(fleet, ["report", "run"]);
  expect({ code, stderr }).toEqual({ code: 0, stderr: "" });
  expect(stdout).toMatch(/^<!doctype html>.*1 of 2 nodes succeeded.*<pre>\ndisk full\n<\/pre>.*<\/html>\n$/s);

  const viewer = { name: "default", namespace: fleet.namespace };
  await cluster.sandbox.client.create(ClusterRoleBinding, {
    metadata: { name: "viewer" },
    roleRef: { apiGroup: "rbac.authorization.k8s.io", kind: "ClusterRole", name: "clusterjob-viewer" },
    subjects: [{ kind: "ServiceAccount", ...viewer }],
  });
  const kubeconfig = await cluster.sandbox.kubeconfigFor(viewer);
  await expect
    .poll(() => cli(fleet, ["report", "run"], kubeconfig), patience)
    .toEqual({
      code: 0,
      stdout: expect.stringMatching(/1 of 2 nodes succeeded.*may not read ClusterJobRecords/s),
      stderr: expect.stringContaining("may not read"),
    });
});

it.concurrent("takes the latest run of a ClusterCronJob", async ({ expect }) => {
  const fleet = await cluster.fleet(1);
  await cluster.sandbox.client.create(ClusterCronJob, {
    metadata: { name: "nightly", namespace: fleet.namespace },
    spec: { schedule: "0 2 * * *", suspend: true, clusterJobTemplate: templateFor(fleet) },
  });
  const report = () => cli(fleet, ["report", "nightly"]);
  expect(await report()).toEqual({ code: 2, stdout: "", stderr: expect.stringContaining("has no run") });
  await cli(fleet, ["trigger", "nightly"]);
  await expect.poll(async () => (await report()).stdout, patience).toContain("<dt>ClusterCronJob</dt><dd>nightly");
});

it.concurrent("takes the latest rollout of a NodeSetup", async ({ expect }) => {
  const fleet = await cluster.fleet(1);
  await cluster.sandbox.client.create(NodeSetup, {
    metadata: { name: "trust", namespace: fleet.namespace },
    spec: { clusterJobTemplate: templateFor(fleet) },
  });
  const report = async () => (await cli(fleet, ["report", "nsu/trust"])).stdout;
  await expect.poll(report, patience).toMatch(/1 of 1 node succeeded.*<dt>NodeSetup<\/dt><dd>trust/s);
});

it.concurrent("says how to redirect when standard output is a terminal", async ({ expect }) => {
  const asTerminal = ["--import", "data:text/javascript,process.stdout.isTTY=true"];
  const env = { KUBECONFIG: cluster.sandbox.kubeconfig };
  const ended = await start(process.execPath, [...asTerminal, programPath(), "report", "run"], "", env).ended;
  expect(ended).toEqual({ code: 2, stdout: "", stderr: expect.stringContaining("report run > report.html") });
});
