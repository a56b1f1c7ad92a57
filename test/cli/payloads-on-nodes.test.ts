import { randomBytes } from "node:crypto";
import { chmodSync, existsSync, mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { beforeAll, it } from "vitest";
import { ClusterJob } from "../../src/api/cluster-job.js";
import { ClusterJobRecord } from "../../src/api/cluster-job-record.js";
import { Event, Pod, Secret } from "../../src/kit/core/builtins.js";
import { cacheFolder } from "../../src/sandbox/programs/cache.js";
import { clusterjob } from "../support/cli.js";
import { handleOf, useCluster } from "../support/cluster.js";
import { buildImage } from "../support/images.js";
import { describeOnRealNodes } from "../support/real-nodes.js";

const NODES = ["node-1", "node-2"];
const ON_ONE = ["--nodes", "node-1"];
const NON_ROOT = "example.test/non-root:1";
const TOKEN = "t0ken $(NODE_NAME) 'é'\nsecond line";

describeOnRealNodes("payloads", () => {
  const cluster = useCluster({ nodes: NODES.length, simulate: false });
  const cli = (args, options = {}) => clusterjob(args, { kubeconfig: cluster.sandbox.kubeconfig, ...options });
  const taskOf = (name) => handleOf(cluster.sandbox.client, { name, namespace: "default" });
  const onNode = (node, path) => join(cluster.sandbox.real.rootOf(node), path);
  const linesOf = (node, stdout) =>
    stdout.split("\n").flatMap((line) => (line.startsWith(`${node} | `) ? line.slice(node.length + 3) : []));

  function local(name, content, mode = 0o644) {
    const path = join(cluster.sandbox.directory, "local", name);
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, content);
    chmodSync(path, mode);
    return path;
  }

  beforeAll(async () => {
    const archive = join(cluster.sandbox.directory, "non-root.tar");
    const tools = ["sh", "cat", "chmod", "id", "mkdir", "mktemp", "mv", "stat"];
    const programs = Object.fromEntries(tools.map((name) => [`/bin/${name}`, `/usr/bin/${name}`]));
    await buildImage(archive, { name: NON_ROOT, programs, user: "1000" });
    await cluster.sandbox.real.loadImage(archive);
  });

  it.concurrent("runs a script from Windows on the host, and keeps its secret out of sight", async ({ expect }) => {
    const script = `\ufeff#!/usr/bin/env bash
words=("$@")
printf '%s' "$TOKEN" > /root/enrolled
exec 3>&1 9>&2
echo "grüß 世界 $(cat /etc/hostname) \${words[1]} $2 $3 input: $(wc -c)"
[ "$NODE_NAME" = node-1 ] || exit 3`.replaceAll("\n", "\r\n");
    const flags = ["--host", "--canary", "1", "--keep-output", "All", "--secret-env", "TOKEN"];
    const args = [
      "run",
      "enroll",
      ...flags,
      "--script",
      local("enroll.sh", script),
      "--",
      "--region",
      "eu",
      "$(NODE_NAME)",
    ];
    const { code, stdout, stderr } = await cli(args, { env: { TOKEN } });
    expect([code, stdout], stderr).toEqual([1, expect.stringContaining("TaskFailed, exit 3")]);
    for (const node of NODES) {
      expect(linesOf(node, stdout)).toEqual([`grüß 世界 ${node} eu eu $(NODE_NAME) input: 0`]);
      expect(readFileSync(onNode(node, "root/enrolled"), "utf8")).toBe(TOKEN);
      // A node has the cache's programs at their path on this machine, which may be under /tmp.
      expect(readdirSync(onNode(node, "tmp")).filter((name) => !cacheFolder().startsWith(`/tmp/${name}/`))).toEqual([]);
    }

    const { client } = cluster.sandbox;
    const recorded = async () =>
      (await client.list(ClusterJobRecord)).some((each) => JSON.stringify(each).includes("enroll"));
    await expect.poll(recorded).toBe(true);
    const stored = await Promise.all([ClusterJob, Pod, Event, ClusterJobRecord].map((kind) => client.list(kind)));
    const report = (await cli(["report", "enroll"])).stdout;
    expect(report).toMatch(/Script: <code>[^<]*enroll\.sh[^<]*<\/code>.*Secret variables: <code>TOKEN/s);
    const everything = [JSON.stringify(stored), report, stdout, stderr, cluster.controller.output.stderr].join();
    for (const form of ["t0ken", Buffer.from(TOKEN).toString("base64")]) expect(everything).not.toContain(form);
  });

  it.concurrent("copies a binary and a folder to the host before the command, once", async ({ expect }) => {
    const binary = randomBytes(300_000);
    const odd = `-a b'"$(X):\n文件`;
    local(`conf/deep/${odd}`, "odd", 0o600);
    const folder = join(cluster.sandbox.directory, "local/conf");
    const copies = [
      "--copy",
      `${local("agent", binary, 0o751)}:/opt/new dir/`,
      "--copy",
      `${folder}:/etc/$(NODE_NAME)`,
    ];
    const command = ["--", "stat", "-c", "%s", "/opt/new dir/agent"];
    const first = await cli(["run", "place", "--host", "--by", "kubernetes.io/hostname", ...copies, ...command]);
    expect(first.code, first.stdout + first.stderr).toBe(0);
    for (const node of NODES) {
      expect(linesOf(node, first.stdout)).toEqual([
        "copy: changed /opt/new dir/agent",
        "copy: changed /etc/$(NODE_NAME)",
        "300000",
      ]);
      expect(readFileSync(onNode(node, "opt/new dir/agent")).equals(binary)).toBe(true);
      const modes = ["opt/new dir/agent", `etc/$(NODE_NAME)/deep/${odd}`].map(
        (path) => statSync(onNode(node, path)).mode & 0o777,
      );
      expect(modes).toEqual([0o751, 0o600]);
    }

    writeFileSync(onNode("node-2", "opt/new dir/agent"), "drifted");
    const { stdout } = await cli(["rerun", "place"]);
    expect(NODES.map((node) => linesOf(node, stdout).slice(0, 2))).toEqual([
      ["copy: unchanged /opt/new dir/agent", "copy: unchanged /etc/$(NODE_NAME)"],
      ["copy: changed /opt/new dir/agent", "copy: unchanged /etc/$(NODE_NAME)"],
    ]);
  });

  it.concurrent.for(["busybox:1.36", NON_ROOT])(
    "runs a printed payload, detached, in %s",
    async (image, { expect }) => {
      const name = image === NON_ROOT ? "non-root" : "root";
      const data = { FROM_SECRET: btoa("kept") };
      await cluster.sandbox.client.create(Secret, { metadata: { name }, data });
      const flags = ["--image", image, "--secret-env", "WORD", "--env-from-secret", name, "--script", "-"];
      const script =
        'echo "$(id -u) $WORD $FROM_SECRET $(cat /tmp/in/note) $(stat -c %a /tmp/in/note)"; echo mine > /dev/termination-log';
      const copy = ["--copy", `${local(`${name}.txt`, "noted", 0o640)}:/tmp/in/note`];
      const printed = await cli(["run", name, ...ON_ONE, ...flags, ...copy, "--dry-run"], { input: script });
      expect(
        await cli(["run", "-f", "-", "--detach"], { input: printed.stdout, env: { WORD: "later" } }),
      ).toMatchObject({ code: 0 });
      expect((await taskOf(name).ended()).nodes["node-1"]).toMatchObject({ state: "Succeeded", message: "mine" });
      expect(linesOf("node-1", (await cli(["logs", name])).stdout)).toEqual([
        "copy: changed /tmp/in/note",
        `${image === NON_ROOT ? 1000 : 0} later kept noted 640`,
      ]);
      expect(existsSync(onNode("node-1", "tmp/in"))).toBe(false);
    },
  );

  it.concurrent("copies, runs a script and fetches back, in that order", async ({ expect }) => {
    const binary = randomBytes(300_000);
    const folder = join(cluster.sandbox.directory, "fetched");
    const flags = ["--copy", `${local("tool", binary, 0o750)}:/opt/`, "--fetch", "/opt/moved", "--output-dir", folder];
    const { code, stdout, stderr } = await cli(["run", "--host", ...flags, "--script", "-"], {
      input: "mv /opt/tool /opt/moved",
    });
    expect(code, stdout + stderr).toBe(0);
    for (const path of NODES.map((node) => join(folder, node, "opt/moved"))) {
      expect([readFileSync(path).equals(binary), statSync(path).mode & 0o777]).toEqual([true, 0o750]);
    }
  });

  it.concurrent("fails a node whose copy fails, without running the command", async ({ expect }) => {
    const copy = ["--copy", `${local("blocked", "x")}:/etc/hostname/below`];
    const { code, stdout } = await cli(["run", "--host", ...ON_ONE, ...copy, "--", "touch", "/root/ran"]);
    expect([code, stdout]).toEqual([1, expect.stringContaining("copy: failed /etc/hostname/below")]);
    expect(stdout).toContain("could not be copied, so the command did not run");
    expect(existsSync(onNode("node-1", "root/ran"))).toBe(false);
  });

  it.concurrent("lets a cancel reach a detached script on the host, behind a copy", async ({ expect }) => {
    const input = "trap 'echo trapped > /root/note; exit 7' TERM; echo began > /root/note; sleep 1000 & wait";
    const copy = ["--copy", `${local("first", "x")}:/root/`];
    await cli(["run", "cancelled", "--host", ...ON_ONE, "--detach", ...copy, "--script", "-"], { input });
    const note = onNode("node-1", "root/note");
    await expect.poll(() => existsSync(note)).toBe(true);
    await cli(["cancel", "cancelled"]);
    await expect.poll(() => readFileSync(note, "utf8")).toBe("trapped\n");
  });

  it.concurrent("runs --shell and its arguments as typed", async ({ expect }) => {
    const { stdout } = await cli([
      "run",
      ...ON_ONE,
      "--shell",
      `echo '$$ $(NODE_NAME) $é' "$1" $#`,
      "--",
      "$(NODE_NAME) $$",
    ]);
    expect(linesOf("node-1", stdout)).toEqual(["$$ $(NODE_NAME) $é $(NODE_NAME) $$ 1"]);
  });
});
