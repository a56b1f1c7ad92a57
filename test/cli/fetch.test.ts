import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { beforeAll, it } from "vitest";
import { ClusterJob } from "../../src/api/cluster-job.js";
import { Pod, Role, RoleBinding, ServiceAccount } from "../../src/kit/core/builtins.js";
import { clusterjob, startClusterjob } from "../support/cli.js";
import { handleOf, runManifest, useCluster } from "../support/cluster.js";
import { buildImage } from "../support/images.js";
import { describeOnRealNodes } from "../support/real-nodes.js";

const NODES = ["node-1", "node-2"];
const DASH_IMAGE = "example.test/dash:1";
const ODD_NAMES = ["two words", `it's "quoted"`, "$(NODE_NAME) $$ $é", "-rf", "日本語 файл"];

const read = (...parts) => fs.readFileSync(join(...parts), "utf8");
const modeOf = (...parts) => (fs.statSync(join(...parts)).mode & 0o7777).toString(8);
const fetching = (...paths) => paths.map((path) => `--fetch=${path}`);

function write(file, content, mode = 0o644) {
  fs.mkdirSync(dirname(file), { recursive: true });
  fs.writeFileSync(file, content);
  fs.chmodSync(file, mode);
}

describeOnRealNodes("--fetch", () => {
  const cluster = useCluster({ nodes: NODES.length, simulate: false });
  const onNode = (node, path) => join(cluster.sandbox.real.rootOf(node), path);
  const folderOf = (name) => join(cluster.sandbox.directory, `out-${name}`);
  const handle = (name) => handleOf(cluster.sandbox.client, { name, namespace: "default" });
  const start = (name, args, input = "") =>
    startClusterjob(["run", name, "--output-dir", folderOf(name), ...args], { ...cluster.sandbox, input });
  const run = (name, args, input = "") => start(name, args, input).ended;
  const partialFiles = (name) =>
    (fs.existsSync(folderOf(name)) ? fs.readdirSync(folderOf(name)) : [])
      .filter((entry) => entry.startsWith(".partial-"))
      .flatMap((entry) => fs.readdirSync(join(folderOf(name), entry)).map((file) => join(folderOf(name), entry, file)));

  // Unlike busybox, which prefers its own tools, this nsenter runs those of the node.
  beforeAll(async () => {
    const pathOf = (name) => execFileSync("which", [name], { encoding: "utf8" }).trim();
    const programs = ["sh", "nsenter", "rm", "cat", "sleep"].map((name) => [`/usr/bin/${name}`, pathOf(name)]);
    const archive = join(cluster.sandbox.directory, "dash.tar");
    await buildImage(archive, { name: DASH_IMAGE, programs: Object.fromEntries(programs) });
    await cluster.sandbox.real.loadImage(archive);
  });

  /** Flags for a fetch of /tmp/NAME/file from node-1 that stops half way until /tmp/NAME/go is there. */
  function halting(name) {
    const head = `#!/bin/sh\nprintf '%0100d' 0; until [ -e /tmp/${name}/go ]; do sleep 0.2; done; echo rest`;
    write(onNode("node-1", `tmp/${name}/head`), head, 0o755);
    write(onNode("node-1", `tmp/${name}/file`), "content");
    const env = [`PATH=/tmp/${name}:/usr/bin:/bin`, "CLUSTERJOB_FETCH_SECONDS=15"].map((text) => `--env=${text}`);
    return ["--host", "--image", DASH_IMAGE, "--nodes", "node-1", ...env, ...fetching(`/tmp/${name}/file`)];
  }
  const halfWay = (name, expect) =>
    expect.poll(() => partialFiles(name).some((file) => /^0+$/.test(read(file)))).toBe(true);

  it.concurrent("brings files and folders from the hosts, and fails only the node that lacks one", async ({
    expect,
  }) => {
    const binary = randomBytes(300_000);
    for (const node of NODES) {
      write(onNode(node, "var/log/syslog"), `log of ${node}\n`, 0o640);
      write(onNode(node, "opt/app/bin/tool"), binary, 0o4751);
      fs.symlinkSync("/var/log/syslog", onNode(node, "opt/app/log"));
      fs.symlinkSync("/opt/app/bin", onNode(node, "opt/current"));
    }
    write(onNode("node-1", "opt/rare"), "rare");
    const out = folderOf("hosts");
    write(join(out, "node-2/opt/rare"), "from last week");

    const paths = ["/opt/rare", "/var/log/syslog", "/opt/app/", "/opt/current", "/proc/sys/kernel/hostname"];
    const { code, stderr } = await run("hosts", ["--host", "--image", DASH_IMAGE, ...fetching(...paths)]);
    const { nodes } = await handle("hosts").ended();
    const message = "Cannot fetch /opt/rare: No such file or directory.";
    expect(nodes).toMatchObject({ "node-1": { state: "Succeeded" }, "node-2": { state: "Failed", message } });
    expect([code, stderr]).toEqual([1, expect.stringContaining(`node-2: ${message}`)]);
    for (const node of NODES) {
      expect([read(out, node, "var/log/syslog"), modeOf(out, node, "var/log/syslog")]).toEqual([
        `log of ${node}\n`,
        "640",
      ]);
      expect(read(out, node, "opt/app/log")).toBe(`log of ${node}\n`);
      expect(read(out, node, "proc/sys/kernel/hostname")).toBe(`${node}\n`);
      for (const path of ["opt/app/bin/tool", "opt/current/tool"]) {
        expect([fs.readFileSync(join(out, node, path)).equals(binary), modeOf(out, node, path)]).toEqual([true, "751"]);
      }
    }
    expect(read(out, "node-1/opt/rare")).toBe("rare");
    expect(fs.existsSync(join(out, "node-2/opt/rare"))).toBe(false);
    expect(read(out, ".earlier/node-2/opt/rare")).toBe("from last week");
    expect(fs.readdirSync(out).sort()).toEqual([".earlier", "node-1", "node-1.log", "node-2", "node-2.log"]);
  });

  it.concurrent.for(["container", "host"])(
    "gives back the binary that --copy has put in each %s",
    async (place, { expect }) => {
      const name = `round-trip-${place}`;
      const flags = place === "host" ? ["--host"] : [];
      const binary = randomBytes(300_000);
      const source = join(cluster.sandbox.directory, name);
      write(source, binary, 0o750);
      const ended = await run(name, [...flags, "--copy", `${source}:/tmp/${name}`, "--fetch", `/tmp/${name}`]);
      expect(ended).toMatchObject({ code: 0, stderr: expect.stringContaining("Fetched 1 path from 2 nodes") });
      for (const file of NODES.map((node) => join(folderOf(name), node, "tmp", name))) {
        expect([fs.readFileSync(file).equals(binary), modeOf(file)]).toEqual([true, "750"]);
      }
    },
  );

  it.concurrent("takes odd names from a locked-down container whose command failed, by way of a file", async ({
    expect,
  }) => {
    const securityContext = { runAsUser: 65534, readOnlyRootFilesystem: true, capabilities: { drop: ["ALL"] } };
    const container = { name: "main", image: "busybox:1.36", workingDir: "/work", securityContext };
    const pod = {
      containers: [{ ...container, volumeMounts: [{ name: "work", mountPath: "/work" }] }],
      volumes: [{ name: "work", emptyDir: {} }],
    };
    const file = {
      apiVersion: `${ClusterJob.group}/${ClusterJob.version}`,
      kind: "ClusterJob",
      ...runManifest({}, { pod }),
    };
    const script = `mkdir ./-d; for name; do echo "$name" | tee "./$name" > "./-d/$name"; done
      echo said; printf own > /dev/termination-log; exit 3`;
    const flags = [
      "--nodes",
      "node-1",
      ...fetching(...["-d", ...ODD_NAMES].map((name) => `./${name}`)),
      "--shell",
      script,
      "--",
      ...ODD_NAMES,
    ];
    const printed = await clusterjob(["run", "odd", "--dry-run", "-f", "-", ...flags], { input: JSON.stringify(file) });
    expect(printed.stderr).toBe("");
    expect(await run("odd", ["-f", "-"], printed.stdout)).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("Fetched 6 paths from 1 node"),
    });
    expect((await handle("odd").ended()).nodes["node-1"]).toMatchObject({ exitCode: 3, message: "own" });
    for (const name of ODD_NAMES) {
      for (const folder of [".", "-d"]) expect(read(folderOf("odd"), "node-1", folder, name)).toBe(`${name}\n`);
    }
    expect(read(folderOf("odd"), "node-1.log")).toBe("said\n");
  });

  it.concurrent("keeps the files of a node's last try, and leaves verify alone", async ({ expect }) => {
    const script =
      "mkdir -p /tmp/tries; [ -e /tmp/tries/first ] || { touch /tmp/tries/first; exit 1; }; mv /tmp/tries/first /tmp/tries/second";
    const flags = ["--host", "--nodes", "node-2", "--executor", "Pod", "--fetch", "/tmp/tries", "--verify", "true"];
    const printed = await clusterjob(["run", "tries", "--dry-run", "-o", "json", ...flags, "--shell", script]);
    const manifest = JSON.parse(printed.stdout);
    manifest.spec.jobTemplate.spec.backoffLimit = 1;
    expect(await run("tries", ["-f", "-"], JSON.stringify(manifest))).toMatchObject({ code: 0 });
    expect(fs.readdirSync(join(folderOf("tries"), "node-2/tmp/tries"))).toEqual(["second"]);
    expect(fs.existsSync(join(folderOf("tries"), ".earlier"))).toBe(false);
  });

  it.concurrent("leaves a copy of a task's pod alone, and passes a cancel on to the task", async ({ expect }) => {
    const script = "trap 'echo trapped > /tmp/cancelled; exit 7' TERM; echo began > /tmp/cancelled; sleep 1000 & wait";
    const { ended } = start("cancel", ["--host", "--nodes", "node-2", "--fetch", "/etc/hostname", "--shell", script]);
    await expect.poll(() => fs.existsSync(onNode("node-2", "tmp/cancelled"))).toBe(true);
    const [{ metadata, spec }] = await handle("cancel").pods();
    const { client } = cluster.sandbox;
    const env = [{ name: "CLUSTERJOB_FETCH_SECONDS", value: "5" }];
    const [container] = spec.containers;
    const copy = await client.create(Pod, {
      metadata: { name: "copy", labels: { ...metadata.labels }, annotations: metadata.annotations },
      spec: { ...spec, containers: [{ ...container, env, command: [...container.command.slice(0, 4), "true"] }] },
    });
    const endOfCopy = async () => (await client.get(Pod, copy.metadata)).status.containerStatuses?.[0].state.terminated;
    await expect.poll(endOfCopy).toMatchObject({ message: "Nobody fetched the files for 5 seconds.\n" });

    await clusterjob(["cancel", "cancel"], cluster.sandbox);
    expect((await ended).stdout).toContain("Failed (Cancelled)");
    await expect.poll(() => read(onNode("node-2", "tmp/cancelled"))).toBe("trapped\n");
    expect(fs.existsSync(join(folderOf("cancel"), "node-2"))).toBe(false);
  });

  it.concurrent("keeps a task waiting while its transfer lives, but not once the command is gone", async ({
    expect,
  }) => {
    const alive = start("alive", halting("alive"));
    await halfWay("alive", expect);
    for (const [name, signal] of [
      ["interrupted", "SIGINT"],
      ["killed", "SIGKILL"],
    ]) {
      const { child, ended } = start(name, halting(name));
      await halfWay(name, expect);
      child.kill(signal);
      expect((await ended).stderr.includes("the nodes that are left will fail")).toBe(signal === "SIGINT");
    }
    for (const name of ["interrupted", "killed"]) {
      const message = "Nobody fetched the files for 15 seconds.";
      expect((await handle(name).ended()).nodes["node-1"]).toMatchObject({ state: "Failed", exitCode: 74, message });
      expect(fs.existsSync(join(folderOf(name), "node-1"))).toBe(false);
    }
    expect(partialFiles("interrupted")).toEqual([]);

    // Its wait began before theirs.
    write(onNode("node-1", "tmp/alive/go"), "");
    expect(await alive.ended).toMatchObject({ code: 0 });
    expect(read(folderOf("alive"), "node-1/tmp/alive/file")).toBe(`${"0".repeat(100)}rest\n`);
  });

  it.concurrent("fetches again in a rerun", async ({ expect }) => {
    const flags = ["--host", "--nodes", "node-2", "--fetch", "/tmp/late"];
    expect(await run("early", flags)).toMatchObject({ code: 1 });
    write(onNode("node-2", "tmp/late"), "here now");
    const again = await clusterjob(["rerun", "early", "--failed", "--output-dir", folderOf("early")], cluster.sandbox);
    expect([again.code, read(folderOf("early"), "node-2/tmp/late")]).toEqual([0, "here now"]);
  });

  it.concurrent("refuses, before it creates anything, what it could not collect", async ({ expect }) => {
    const { client, kubeconfigFor } = cluster.sandbox;
    const metadata = { name: "kubectl-only", namespace: "default" };
    await client.create(ServiceAccount, { metadata });
    const rules = [{ apiGroups: [""], resources: ["pods", "pods/exec"], verbs: ["create", "list", "watch"] }];
    await client.create(Role, { metadata, rules });
    await client.create(RoleBinding, {
      metadata,
      roleRef: { apiGroup: "rbac.authorization.k8s.io", kind: "Role", name: metadata.name },
      subjects: [{ kind: "ServiceAccount", ...metadata }],
    });
    const kubeconfig = await kubeconfigFor(metadata);
    for (const [flags, said] of [
      [["--detach"], /with --detach nobody would collect them/],
      [[], /Add --output-dir FOLDER/],
      [["--output-dir", folderOf("refused")], /you lack:\n\s*pods\/exec +in namespace default +get\nAsk/],
    ]) {
      const { code, stderr } = await clusterjob(["run", "refused", "--fetch", "/etc", ...flags], { kubeconfig });
      expect([code, stderr]).toEqual([2, expect.stringMatching(said)]);
    }
    expect(await handle("refused").find()).toBeUndefined();
  });

  it.concurrent("fetches 200 MB without holding it in memory", async ({ expect }) => {
    const size = 200_000_000;
    write(onNode("node-1", "tmp/large/file"), "");
    fs.truncateSync(onNode("node-1", "tmp/large/file"), size);
    const report = "data:text/javascript,process.on('exit',()=>console.error('peak='+process.resourceUsage().maxRSS))";
    const args = ["run", "--host", "--nodes", "node-1", "--fetch", "/tmp/large", "--output-dir", folderOf("large")];
    const { code, stderr } = await clusterjob(args, {
      ...cluster.sandbox,
      env: { NODE_OPTIONS: `--import=${report}` },
    });
    expect([code, fs.statSync(join(folderOf("large"), "node-1/tmp/large/file")).size]).toEqual([0, size]);
    expect(Number(/peak=(\d+)/.exec(stderr)[1]) * 1024).toBeLessThan(size);
  });
});
