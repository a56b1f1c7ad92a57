import { execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import {
  appendFileSync,
  chownSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  symlinkSync,
  truncateSync,
  writeFileSync,
} from "node:fs";
import { release } from "node:os";
import { join } from "node:path";
import { describe, it, vi } from "vitest";
import { parse, parseAllDocuments, stringify } from "yaml";
import { ClusterJob } from "../../src/api/cluster-job.js";
import { SETUP_LABEL } from "../../src/api/names.js";
import { NodeSetup } from "../../src/api/node-setup.js";
import { Job, Pod } from "../../src/kit/core/builtins.js";
import { jobExecutor } from "../../src/run/task/job-executor.js";
import { taskOf } from "../../src/run/task/task.js";
import { realNodesUnavailable } from "../../src/sandbox/sandbox.js";
import { clusterjob, kubectl } from "../support/cli.js";
import { handleOf, runManifest, useCluster } from "../support/cluster.js";
import { describeOnRealNodes } from "../support/real-nodes.js";

const EXAMPLES = join(import.meta.dirname, "../../examples");
const NODES = ["node-1", "node-2"];

const cluster = useCluster({ nodes: NODES.length, simulate: realNodesUnavailable() !== undefined });

const read = (path) => readFileSync(path, "utf8");
const onNode = (node, ...path) => join(cluster.sandbox.real.rootOf(node), ...path);
const messagesOf = (status) => NODES.map((node) => status.nodes[node].message?.trim());

async function run(manifest) {
  const { client } = cluster.sandbox;
  const handle = handleOf(client, (await client.create(ClusterJob, manifest)).metadata);
  return { ...(await handle.ended()), pods: await handle.pods() };
}

const recipeOf = (recipe) => parse(read(join(EXAMPLES, `${recipe}.yaml`)), { version: "1.1" });

/** Runs only the template, on node-1, and cancels it once `hasBegun` is true. */
async function cancelTask(jobTemplate, hasBegun) {
  const { client } = cluster.sandbox;
  const spec = { strategy: { type: "all" }, executor: "Pod", nodeNames: ["node-1"], jobTemplate };
  const { metadata } = await client.create(ClusterJob, {
    metadata: { generateName: "cancel-", namespace: "default" },
    spec,
  });
  const handle = handleOf(client, metadata);
  await vi.waitUntil(hasBegun, { timeout: 60_000 });
  await handle.edit({ cancel: true });
  await vi.waitUntil(async () => (await handle.pods()).length === 0, { timeout: 60_000, interval: 200 });
}

/** Runs a recipe under a fresh name, with the variables and fields that a user might change. */
function runRecipe(recipe, { env = {}, spec = {} } = {}) {
  const written = recipeOf(recipe).spec;
  const settings = written.clusterJobTemplate?.spec ?? written;
  for (const variable of settings.jobTemplate.spec.template.spec.containers[0].env ?? []) {
    variable.value = env[variable.name] ?? variable.value;
  }
  const metadata = { generateName: `${recipe}-`, namespace: "default" };
  return run({ metadata, spec: { ...settings, ...spec } });
}

/** Waits until both nodes have the NodeSetup's current revision. */
async function upToDate(name, expect) {
  const progress = async () => {
    const { metadata, status } = await cluster.sandbox.client.get(NodeSetup, { name, namespace: "default" });
    return status?.observedGeneration === metadata.generation && `${status.nodesUpToDate} ${status.reason}`;
  };
  await expect.poll(progress, { timeout: 120_000, interval: 200 }).toBe("2/2 UpToDate");
}

/** Applies a NodeSetup recipe as its header says, and waits for its rollout. */
async function setUp(name, expect, edit = (text) => text) {
  const input = edit(read(join(EXAMPLES, `${name}-setup.yaml`)));
  expect(await kubectl(cluster.sandbox, ["apply", "-f", "-"], { input })).toMatchObject({ code: 0, stderr: "" });
  await upToDate(name, expect);
}

/** What each node's own network namespace has in a file under /proc/sys/net. */
async function settingOnNodes(setting) {
  const command = ["sh", "-c", `cat ${setting} > /dev/termination-log`];
  const pod = { hostNetwork: true, containers: [{ name: "read", image: "busybox:1.36", command }] };
  return messagesOf(await run(runManifest({ executor: "Pod" }, { name: randomUUID(), pod })));
}

it("the kustomize configuration in the docs puts hashed names into a NodeSetup", async ({ expect }) => {
  const folder = join(cluster.sandbox.directory, "kustomize");
  mkdirSync(folder);
  const page = read(join(EXAMPLES, "../docs/node-setup.md"));
  for (const [, text, file] of page.matchAll(/^```yaml\n(# (\S+\.yaml)\n.*?)^```/gms)) {
    writeFileSync(join(folder, file), text);
  }
  const setup = parse(/^```yaml\n(.*?)^```/ms.exec(page)[1]);
  const podOf = ({ spec }) => spec.clusterJobTemplate.spec.jobTemplate.spec.template.spec;
  writeFileSync(join(folder, "node-setup.yaml"), stringify(setup));
  writeFileSync(join(folder, "ca.crt"), "a certificate");

  const { stdout, ...ending } = await kubectl(cluster.sandbox, ["kustomize", folder]);
  expect(ending).toEqual({ code: 0, stderr: "" });
  const [configMap, built] = parseAllDocuments(stdout).map((document) => document.toJS());
  expect(configMap.metadata.name).toMatch(/^company-ca-\w{10}$/);
  expect(podOf(built).volumes[0].configMap.name).toBe(configMap.metadata.name);
  const args = ["create", "--dry-run=server", "--validate=strict", "-f", "-"];
  expect(await kubectl(cluster.sandbox, args, { input: stdout })).toMatchObject({ code: 0, stderr: "" });
});

describe.concurrent("the API server", () => {
  const files = readdirSync(EXAMPLES).filter((file) => file.endsWith(".yaml"));

  it.for(files)("accepts %s, its Job and its pod", async (file, { expect }) => {
    const args = ["create", "--dry-run=server", "--validate=strict", "-o", "json", "-f", join(EXAMPLES, file)];
    const { stdout, ...ending } = await kubectl(cluster.sandbox, args);
    expect(ending).toEqual({ code: 0, stderr: "" });

    const object = JSON.parse(stdout);
    const run = { ...object, spec: (object.spec.clusterJobTemplate ?? object).spec };
    const job = jobExecutor.manifest({ task: taskOf(run), node: { name: "a", uid: "a", labels: {} }, try: 0 });
    const pod = { metadata: job.metadata, spec: job.spec.template.spec };
    await cluster.sandbox.client.create(Job, job, { dryRun: true });
    await cluster.sandbox.client.create(Pod, pod, { dryRun: true });
    expect(pod.spec.os).toEqual({ name: "linux" });
    expect(read(join(EXAMPLES, "README.md"))).toContain(`(${file})`);
  });
});

describeOnRealNodes("on real nodes", () => {
  it.concurrent("nightly-log-backup keeps a private archive of each node's own logs", async ({ expect }) => {
    for (const node of NODES) {
      writeFileSync(onNode(node, "var/log/app.log"), `log of ${node}`, { mode: 0o600 });
      chownSync(onNode(node, "var/log/app.log"), 1000, 1000);
    }
    const status = await runRecipe("nightly-log-backup");
    expect(status.phase, JSON.stringify(status.nodes)).toBe("Completed");
    for (const node of NODES) {
      const [name, ...others] = readdirSync(onNode(node, "var/backups/node-logs"));
      const archive = onNode(node, "var/backups/node-logs", name);
      expect(others).toEqual([]);
      expect(status.nodes[node].message).toContain(`saved ${name}, ${statSync(archive).size} bytes`);
      expect(statSync(archive).mode & 0o777).toBe(0o600);
      expect(execFileSync("tar", ["-xzOf", archive, "log/app.log"], { encoding: "utf8" })).toBe(`log of ${node}`);
      expect(execFileSync("tar", ["-tzf", archive], { encoding: "utf8" })).not.toContain("log/pods");
    }
  });

  it.concurrent("set-sysctl changes the nodes, now and for the next boot, and not the machine", async ({ expect }) => {
    const setting = "/proc/sys/net/ipv4/tcp_keepalive_time";
    const machine = read(setting);
    const status = await runRecipe("set-sysctl");
    expect(status.phase, JSON.stringify(status.nodes)).toBe("Completed");
    expect(read(setting)).toBe(machine);
    for (const node of NODES) {
      const file = onNode(node, "etc/sysctl.d/99-net.ipv4.tcp_keepalive_time.conf");
      expect(read(file)).toBe("net.ipv4.tcp_keepalive_time = 600\n");
    }
    expect(await settingOnNodes(setting)).toEqual(["600", "600"]);
  });

  it.concurrent("set-sysctl stops at the first node on a bad value, and keeps nothing", async ({ expect }) => {
    const status = await runRecipe("set-sysctl", { env: { KEY: "net.ipv4.tcp_fin_timeout", VALUE: "soon" } });
    expect(status.states).toEqual({ "node-1": "Failed", "node-2": "Waiting" });
    expect(status.nodes["node-1"].message).toContain("could not set net.ipv4.tcp_fin_timeout to soon");
    expect(readdirSync(onNode("node-1", "etc/sysctl.d")).join()).not.toContain("tcp_fin_timeout");
  });

  it.concurrent("pre-pull-image starts the image on each node", async ({ expect }) => {
    const status = await runRecipe("pre-pull-image");
    expect(messagesOf(status)).toEqual(["image present", "image present"]);
    expect(status.pods.map(({ spec }) => spec.nodeName).sort()).toEqual(NODES);
  });

  it.concurrent("config-file-setup writes its file on each node, and rolls out an edit", async ({ expect }) => {
    const contents = () => NODES.map((node) => read(onNode(node, "etc/example-proxy/proxy.conf")));
    await setUp("config-file", expect);
    expect(contents()).toEqual(NODES.map(() => "upstream = mirror.example.com\ntimeout = 30s\n"));
    await setUp("config-file", expect, (text) => text.replace("30s", "45s"));
    expect(contents()).toEqual(NODES.map(() => "upstream = mirror.example.com\ntimeout = 45s\n"));
  });

  it.concurrent("image-setup starts the image on each node", async ({ expect }) => {
    await setUp("image", expect);
    const pods = await cluster.sandbox.client.list(Pod, { namespace: "default" });
    const endings = pods
      .filter(({ metadata }) => metadata.name.startsWith("image-"))
      .map(({ spec, status }) => `${spec.nodeName}: ${status.containerStatuses[0].state.terminated.message}`);
    expect(endings.sort()).toEqual(NODES.map((node) => `${node}: image present\n`));
  });

  it.concurrent("audit-nodes collects every node's report, and fails the node with a finding", async ({ expect }) => {
    appendFileSync(onNode("node-2", "etc/passwd"), "toor:x:0:0::/root:/bin/sh\n");
    const reports = join(cluster.sandbox.directory, "reports");
    // The nodes' disk is the machine's, however full that is.
    const flags = ["--env", "MAX_DISK_PERCENT=100", "--output-dir", reports, "--rm", "-o", "json"];
    const args = ["run", "-f", join(EXAMPLES, "audit-nodes.yaml"), ...flags];
    const { code, stdout, stderr } = await clusterjob(args, { kubeconfig: cluster.sandbox.kubeconfig });
    expect(code, stderr).toBe(1);
    expect(JSON.parse(stdout).nodes).toMatchObject([
      { name: "node-1", state: "Succeeded", message: "findings: none" },
      { name: "node-2", state: "Failed", message: "findings: accounts with user ID 0: root toor" },
    ]);
    for (const node of NODES) {
      const report = read(join(reports, `${node}.log`));
      const [, os] = read(onNode(node, "etc/os-release")).match(/^PRETTY_NAME="(.*)"/m);
      expect(report).toContain(`node: ${node}\nos: ${os}\n`);
      expect(report).toMatch(/^disk_percent: \d+$/m);
    }
  });

  it.concurrent.for(["task", "check"])(
    "kernel-patch passes a cancel on to the apt-get of its %s",
    async (role, { expect }) => {
      // Stand-ins for the node's programs, so that nothing is installed or rebooted.
      const folder = `/opt/stand-ins-${role}`;
      const programs = {
        "apt-get": `trap 'sleep 1; echo trapped >> ${folder}/log; exit 1' TERM; echo began > ${folder}/log; sleep 1000 & wait`,
        "systemd-run": `echo rebooted >> ${folder}/log`,
        dpkg: "true",
        test: `[ "$2" = /run/systemd/system ]`,
      };
      mkdirSync(onNode("node-1", folder));
      for (const [name, script] of Object.entries(programs)) {
        writeFileSync(onNode("node-1", folder, name), `#!/bin/sh\n${script}\n`, { mode: 0o755 });
      }
      const { jobTemplate, maintenance } = recipeOf("kernel-patch").spec;
      const [container] = jobTemplate.spec.template.spec.containers;
      container.env.push({ name: "PATH", value: `${folder}:/bin` });
      // The sandbox's busybox prefers its own `test` and `dpkg` to those on the PATH.
      const check = maintenance.check.command.map((word) => word.replace(/(?<=node )(test|dpkg) /g, `${folder}/$&`));
      if (role === "check") container.command = check;

      const log = onNode("node-1", folder, "log");
      await cancelTask(jobTemplate, () => existsSync(log));
      expect(read(log)).toBe("began\ntrapped\n");
    },
  );

  it.concurrent("kernel-patch's verify passes only on a node that runs its newest kernel", async ({ expect }) => {
    for (const [node, version] of Object.entries({ "node-1": release(), "node-2": "99.0.0" })) {
      mkdirSync(onNode(node, "boot"), { recursive: true });
      symlinkSync(`vmlinuz-${version}`, onNode(node, "boot/vmlinuz"));
    }
    // As the task, so that nothing is installed or rebooted.
    const { jobTemplate, verify } = recipeOf("kernel-patch").spec;
    jobTemplate.spec.template.spec.containers[0].command = verify.command;
    jobTemplate.spec.backoffLimit = 0;
    const spec = { strategy: { type: "all" }, executor: "Pod", jobTemplate };
    const { nodes } = await run({ metadata: { name: "verify-kernel", namespace: "default" }, spec });
    expect(nodes).toMatchObject({
      "node-1": { state: "Succeeded" },
      "node-2": { state: "Failed", exitCode: 1, message: `booted ${release()}, not vmlinuz-99.0.0` },
    });
  });

  // Not concurrent: the huge log would hold up the other backups.
  it("nightly-log-backup removes its draft when it is cancelled", async (test) => {
    const log = onNode("node-1", "var/log/sparse.log");
    writeFileSync(log, "");
    test.onTestFinished(() => rmSync(log));
    truncateSync(log, 2 ** 38);
    const folder = onNode("node-1", "var/backups/node-logs");
    mkdirSync(folder, { recursive: true });
    const drafts = () => readdirSync(folder).filter((name) => name.startsWith("."));
    const isWriting = () => drafts().some((name) => statSync(join(folder, name)).size > 0);
    await cancelTask(recipeOf("nightly-log-backup").spec.clusterJobTemplate.spec.jobTemplate, isWriting);
    test.expect(drafts()).toEqual([]);
  });

  // Not concurrent: it restarts a node.
  it("sysctl-setup changes the nodes and not the machine, and does so again after a boot", async ({ expect }) => {
    const setting = "/proc/sys/net/core/somaxconn";
    const machine = read(setting);
    await setUp("sysctl", expect);

    // A boot gives the node a new network namespace, with the kernel's defaults.
    await cluster.sandbox.real.restart("node-2");
    const completedRuns = async () => {
      const runs = await cluster.sandbox.client.list(ClusterJob, { labelSelector: `${SETUP_LABEL}=sysctl` });
      return runs.filter(({ status }) => status?.phase === "Completed").map(({ spec }) => spec.nodeNames.sort());
    };
    await expect.poll(completedRuns, { timeout: 120_000, interval: 200 }).toEqual([NODES, ["node-2"]]);
    await upToDate("sysctl", expect);
    expect(await settingOnNodes(setting)).toEqual(["8192", "8192"]);
    expect(read(setting)).toBe(machine);
  });
});
