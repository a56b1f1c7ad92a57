// What `convert` prints is applied with kubectl, and must then run on the nodes.

import { describe, it } from "vitest";
import { parseAllDocuments } from "yaml";
import { NodeSetup } from "../../src/api/node-setup.js";
import { clusterjob, kubectl } from "../support/cli.js";
import { handleOf, useCluster } from "../support/cluster.js";

const cluster = useCluster();

const daemonSet = (fleet) => `
apiVersion: v1
kind: ConfigMap
metadata: {name: limits}
data: {mode: "0755", enabled: "yes"}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: task}
spec:
  selector: {matchLabels: {app: limits}}
  revisionHistoryLimit: 3
  template:
    metadata: {labels: {app: limits}, creationTimestamp: null}
    spec:
      restartPolicy: Always
      nodeSelector: {fleet: ${fleet}}
      initContainers:
        - {name: raise, image: "busybox:1.36", command: [raise-limits], envFrom: [{configMapRef: {name: limits}}]}
      containers:
        - {name: idle, image: "registry.k8s.io/pause:3.10"}
`;

const plan = (fleet) => `
apiVersion: upgrade.cattle.io/v1
kind: Plan
metadata: {name: task, labels: {team: infra}}
spec:
  concurrency: 1
  version: v1.33.1+k3s1
  exclusive: true
  nodeSelector: {matchLabels: {fleet: ${fleet}}}
  secrets: [{name: keys.example.com, ignoreUpdates: true}]
  window: {days: [su, mo, tu, we, th, fr, sa], startTime: "0:00", endTime: 12am}
  drain: {force: true, timeout: 2m}
  prepare: {image: example.com/upgrade, args: [check]}
  upgrade:
    image: example.com/upgrade
    volumes: [{name: etc, source: /etc, destination: /node-etc}]
`;

const broadcastJob = (fleet) => `
apiVersion: apps.kruise.io/v1alpha1
kind: BroadcastJob
metadata: {name: task}
spec:
  parallelism: 1
  completionPolicy: {type: Always, activeDeadlineSeconds: 600}
  failurePolicy: {type: Continue, restartLimit: 2}
  template:
    spec:
      restartPolicy: OnFailure
      nodeSelector: {fleet: ${fleet}}
      containers: [{name: prune, image: "busybox:1.36", command: [prune]}]
`;

const convert = (input) => clusterjob(["convert", "-f", "-"], { input });

async function convertAndApply(manifest, nodes, expect) {
  const fleet = await cluster.fleet(nodes);
  const { namespace } = fleet;
  const pods = [];
  fleet.script(async (node, pod) => {
    pods.push({ ...pod.spec, cordoned: (await fleet.node(node)).spec.unschedulable });
  });
  const converted = await convert(manifest(namespace));
  expect(converted).toMatchObject({ code: 0 });
  const applied = await kubectl(cluster.sandbox, ["apply", "-n", namespace, "-f", "-"], { input: converted.stdout });
  expect(applied).toMatchObject({ code: 0, stderr: "" });
  const ref = { name: "task", namespace };
  const status = async () => (await cluster.sandbox.client.get(NodeSetup, ref)).status;
  const setUp = (upToDate) => expect.poll(status).toMatchObject({ reason: "UpToDate", nodeCounts: { upToDate } });
  return { ...converted, fleet, pods, ref, setUp };
}

describe.concurrent("convert", () => {
  it("turns a DaemonSet into a NodeSetup that also runs on a node that joins", async ({ expect }) => {
    const { fleet, pods, setUp, stdout, stderr } = await convertAndApply(daemonSet, 2, expect);
    await setUp(2);
    await fleet.add({ c: {} });
    await setUp(3);
    expect(fleet.started()).toEqual(["a", "b", "c"]);
    expect(pods[0].containers).toMatchObject([{ command: ["raise-limits"] }]);
    expect(parseAllDocuments(stdout, { version: "1.1" })[0].toJS().data).toEqual({ mode: "0755", enabled: "yes" });
    expect(stderr).toContain("warning: DaemonSet task: spec.revisionHistoryLimit has no equivalent");
    expect(stderr).toContain("Printed unchanged: ConfigMap limits\n");
  });

  it("turns a Plan into a NodeSetup that drains each node, and spares a disabled one", async ({ expect }) => {
    const nodes = { a: {}, b: {}, off: { labels: { "plan.upgrade.cattle.io/task": "disabled" } } };
    const { fleet, pods, setUp } = await convertAndApply(plan, nodes, expect);
    await setUp(2);
    expect([fleet.started(), fleet.peak()]).toEqual([["a", "b"], 1]);
    expect(pods[0]).toMatchObject({
      cordoned: true,
      hostPID: true,
      initContainers: [{ args: ["check"] }],
      containers: [{ image: "example.com/upgrade:v1.33.1-k3s1", securityContext: { privileged: true } }],
    });
    expect(pods[0].containers[0].volumeMounts.map(({ mountPath }) => mountPath)).toEqual(
      expect.arrayContaining(["/host", "/node-etc", "/run/system-upgrade/secrets/keys.example.com"]),
    );
  });

  it("turns a BroadcastJob into a ClusterJob that completes", async ({ expect }) => {
    const { fleet, ref, stderr } = await convertAndApply(broadcastJob, 2, expect);
    expect(await handleOf(cluster.sandbox.client, ref).ended()).toMatchObject({ phase: "Completed" });
    expect([fleet.started(), fleet.peak()]).toEqual([["a", "b"], 1]);
    expect(stderr).toMatch(/^warning: .*cordoned nodes.*\n$/);
  });

  it.for([
    ["an oversized file", `# ${"x".repeat(4 * 2 ** 20)}`, "it is over 4 MiB"],
    ["a duplicate key", "kind: Plan\nkind: Plan", 'line 2: "kind" is set twice'],
    ["a misspelt pod field", daemonSet("f").replace("nodeSelector", "nodeSelecter"), "DaemonSet task: unknown field"],
    ["a file with nothing to convert", "{apiVersion: v1, kind: Pod}", "it holds nothing to convert"],
  ])("refuses %s, and prints no manifest", async ([, input, cause], { expect }) => {
    const stderr = expect.stringContaining(`standard input: ${cause}`);
    expect(await convert(input)).toEqual({ code: 2, stdout: "", stderr });
  });

  it.for([daemonSet, plan])("is what run -f points to: %#", async (manifest, { expect }) => {
    const refused = await clusterjob(["run", "--dry-run", "-f", "-"], { input: manifest("f") });
    expect(refused).toMatchObject({ code: 2, stderr: expect.stringContaining("clusterjob convert -f -") });
  });
});
