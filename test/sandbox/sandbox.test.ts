import { execFileSync, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { existsSync, mkdtempSync, readdirSync, readFileSync, readlinkSync, rmSync, writeFileSync } from "node:fs";
import { hostname, tmpdir } from "node:os";
import { join } from "node:path";
import { build } from "esbuild";
import { create, extract } from "tar";
import { afterAll, beforeAll, describe, expect, it, onTestFinished, vi } from "vitest";
import { connect } from "../../src/kit/client/kubeconfig.js";
import { Node, Pod } from "../../src/kit/core/builtins.js";
import { startSandbox } from "../../src/sandbox/sandbox.js";
import { kubectl } from "../support/cli.js";
import { describeOnRealNodes } from "../support/real-nodes.js";

function temporaryFolder(onFinished = onTestFinished) {
  const folder = mkdtempSync(join(tmpdir(), "sandbox-test-"));
  onFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

/** The processes that work in `directory`, or that inherited a variable naming it, as a node's do. */
function processesOf(directory) {
  return readdirSync("/proc").filter((pid) => {
    try {
      return `${readlinkSync(`/proc/${pid}/cwd`)} ${readFileSync(`/proc/${pid}/environ`)}`.includes(directory);
    } catch {
      return false;
    }
  });
}

function cgroupsOf(containerId) {
  const script = 'find /sys/fs/cgroup -name "$0" 2>/dev/null; true';
  return execFileSync("sh", ["-c", script, containerId.replace("containerd://", "")], { encoding: "utf8" });
}

describeOnRealNodes("a sandbox with real nodes", () => {
  const machineState = () => ({
    hostname: hostname(),
    interfaces: readdirSync("/sys/class/net"),
    mounts: readFileSync("/proc/self/mounts", "utf8"),
    sysctls: ["vm/overcommit_memory", "kernel/panic", "kernel/panic_on_oops", "net/ipv4/ip_forward"].map((name) =>
      readFileSync(`/proc/sys/${name}`, "utf8"),
    ),
  });
  let sandbox;
  let before;

  beforeAll(async () => {
    before = machineState();
    sandbox = await startSandbox({ nodes: 2, simulate: false });
  });
  afterAll(() => sandbox?.stop());

  async function startPod(node, script, { phases = ["Running"], image = "busybox:1.36", privileged = false } = {}) {
    const container = { name: "task", image, command: ["sh", "-ec", script], securityContext: { privileged } };
    const { metadata } = await sandbox.client.create(Pod, {
      metadata: { generateName: "task-", namespace: "default" },
      spec: {
        nodeSelector: { "kubernetes.io/hostname": node },
        restartPolicy: "Never",
        hostPID: privileged,
        containers: [{ ...container, volumeMounts: [{ name: "host", mountPath: "/host" }] }],
        volumes: [{ name: "host", hostPath: { path: "/" } }],
      },
    });
    const read = () => sandbox.client.get(Pod, metadata);
    await vi.waitFor(async () => expect(phases).toContain((await read()).status.phase), {
      timeout: 60_000,
      interval: 100,
    });
    return read();
  }

  async function outputOf(node, script, options = {}) {
    const pod = await startPod(node, script, { ...options, phases: ["Succeeded", "Failed"] });
    const { stdout, stderr } = await kubectl(sandbox, ["logs", pod.metadata.name]);
    return stdout + stderr;
  }

  it.concurrent("shows a pod's logs", async () => {
    expect(await outputOf("node-1", "echo $((6 * 7))")).toBe("42\n");
  });

  it.concurrent("gives hostPath / the node's root, not the machine's", async () => {
    const file = `/etc/${randomUUID()}`;
    expect(await outputOf("node-2", `echo hello > /host${file}; cat /host/etc/hostname`)).toBe("node-2\n");
    expect(readFileSync(sandbox.real.rootOf("node-2") + file, "utf8")).toBe("hello\n");
    expect(existsSync(sandbox.real.rootOf("node-1") + file)).toBe(false);
    expect(existsSync(file)).toBe(false);
  });

  it.concurrent("has a shell on the node for a privileged pod, and a read-only /usr", async () => {
    const script = `nsenter -t 1 -m -u -i -n -p -- sh -c 'hostname; findmnt -no OPTIONS /usr | cut -d, -f1'
      chroot /host sh -c "awk 1 /etc/hostname"`;
    expect(await outputOf("node-1", script, { privileged: true })).toBe("node-1\nro\nnode-1\n");
  });

  it.concurrent("lets a pod reach the API server as its service account", async () => {
    // busybox has no TLS that can check a certificate, so this borrows the node's openssl.
    const script = `account=/var/run/secrets/kubernetes.io/serviceaccount
      cp $account/ca.crt /host/tmp/account-ca.crt
      printf 'GET /api/v1/secrets HTTP/1.0\\r\\nAuthorization: Bearer %s\\r\\n\\r\\n' "$(cat $account/token)" |
        chroot /host openssl s_client -quiet -verify_return_error -CAfile /tmp/account-ca.crt \\
          -verify_ip $KUBERNETES_SERVICE_HOST -connect $KUBERNETES_SERVICE_HOST:$KUBERNETES_SERVICE_PORT`;
    expect(await outputOf("node-2", script)).toContain("system:serviceaccount:default:default");
  });

  it.concurrent("connects pods on different nodes", async () => {
    const server = await startPod("node-1", "httpd -f -h /host/etc");
    const script = `for _ in $(seq 50); do wget -qO- http://${server.status.podIP}/hostname && break; sleep 0.2; done`;
    expect(await outputOf("node-2", script)).toMatch(/node-1\n$/);
  });

  it.concurrent("loads an image, and refuses what is not one", async ({ onTestFinished }) => {
    const cwd = temporaryFolder(onTestFinished);
    await extract({ cwd, file: join(sandbox.directory, "images.tar") });
    const [{ Config }] = JSON.parse(readFileSync(join(cwd, "manifest.json"), "utf8"));
    const manifest = [{ Config, RepoTags: ["example.test/tool:1"], Layers: ["layer.tar"] }];
    writeFileSync(join(cwd, "manifest.json"), JSON.stringify(manifest));
    await create({ cwd, file: join(cwd, "tool.tar") }, ["manifest.json", Config, "layer.tar"]);

    await sandbox.real.loadImage(join(cwd, "tool.tar"));
    expect(await outputOf("node-2", "echo loaded", { image: "example.test/tool:1" })).toBe("loaded\n");
    await expect(sandbox.real.loadImage(join(cwd, "layer.tar"))).rejects.toThrow(/Cannot load .*unrecognized/s);
    await expect(sandbox.real.loadImage(join(cwd, "absent.tar"))).rejects.toThrow("no such file");
  });

  it("removes a node that cannot join, and gives the next one its taints and the loaded images", async () => {
    // The command line refuses this label. Here it makes the kubelet exit.
    const refused = sandbox.addNode({ labels: { "node-role.kubernetes.io/worker": "" }, taints: [] });
    await expect(refused).rejects.toThrow(/node-3 stopped/);
    expect(() => sandbox.real.rootOf("node-3")).toThrow("no node");

    const taints = [{ key: "example.com/new", value: "yes", effect: "PreferNoSchedule" }];
    expect(await sandbox.addNode({ labels: { pool: "late" }, taints })).toBe("node-4");
    expect(await sandbox.client.get(Node, { name: "node-4" })).toMatchObject({
      metadata: { labels: { pool: "late", "topology.kubernetes.io/zone": "zone-a" } },
      spec: { taints },
    });
    // An earlier test loaded this image, and has deleted its archive.
    expect(await outputOf("node-4", "echo loaded", { image: "example.test/tool:1" })).toBe("loaded\n");
  });

  it("restarts a node with a new boot ID and its files", async () => {
    const bootId = async () => (await sandbox.client.get(Node, { name: "node-1" })).status.nodeInfo.bootID;
    const first = await bootId();
    const pod = await startPod("node-1", "echo kept > /host/var/note; sleep 1000");
    await expect.poll(() => existsSync(join(sandbox.real.rootOf("node-1"), "var/note"))).toBe(true);

    await sandbox.real.restart("node-1");
    expect(await bootId()).not.toBe(first);
    expect(cgroupsOf(pod.status.containerStatuses[0].containerID)).toBe("");
    expect(await outputOf("node-1", "cat /host/var/note")).toBe("kept\n");
    await expect.poll(async () => (await sandbox.client.get(Pod, pod.metadata)).status.phase).toBe("Failed");
    await expect(sandbox.real.restart("node-9")).rejects.toThrow('no node "node-9"');
  });

  it("leaves nothing behind, even with a pod running", async () => {
    const { containerID } = (await startPod("node-2", "sleep 1000")).status.containerStatuses[0];
    expect(cgroupsOf(containerID)).not.toBe("");
    expect(processesOf(sandbox.directory)).not.toEqual([]);
    expect(machineState()).toEqual(before);

    await Promise.all([sandbox.stop(), sandbox.stop()]);
    expect(processesOf(sandbox.directory)).toEqual([]);
    expect(cgroupsOf(containerID)).toBe("");
    expect(existsSync(sandbox.directory)).toBe(false);
    expect(machineState()).toEqual(before);
  });
});

describe.runIf(process.platform === "linux")("a sandbox's life", () => {
  /** Makes the next sandbox start in a folder of the test's own. */
  function redirectSandbox() {
    const folder = temporaryFolder();
    vi.stubEnv("TMPDIR", folder);
    onTestFinished(() => void vi.unstubAllEnvs());
    return () => [...processesOf(folder), ...readdirSync(folder)];
  }

  it("reports a component that dies at start with the end of its log", async () => {
    const leftovers = redirectSandbox();
    const start = startSandbox({ nodes: 0, simulate: true, apiServerFlags: ["--no-such-flag"] });
    await expect(start).rejects.toThrow(/kube-apiserver stopped .*unknown flag: --no-such-flag/s);
    await expect.poll(leftovers).toEqual([]);
  });

  it("cleans up when its start is cancelled", async () => {
    const leftovers = redirectSandbox();
    const abort = new AbortController();
    const start = startSandbox({ nodes: 1, signal: abort.signal });
    await expect.poll(() => leftovers().length).toBeGreaterThan(4);
    abort.abort(new Error("cancelled"));
    await expect(start).rejects.toThrow("cancelled");
    await expect.poll(leftovers).toEqual([]);
  });

  it("survives Ctrl-C, but not the death of its parent", async () => {
    const outfile = join(temporaryFolder(), "parent.cjs");
    const contents = `import { startSandbox } from "../../src/sandbox/sandbox.js";
      process.on("SIGINT", () => console.log("interrupted"));
      startSandbox({ nodes: 1 }).then(async (sandbox) => console.log(await sandbox.kubeconfigFor({ name: "default" })));`;
    await build({
      stdin: { contents, resolveDir: __dirname },
      outfile,
      bundle: true,
      platform: "node",
      logLevel: "error",
    });
    const leftovers = redirectSandbox();
    const parent = spawn(process.execPath, [outfile], { detached: true, stdio: ["ignore", "pipe", "inherit"] });
    onTestFinished(() => void parent.kill("SIGKILL"));
    const kubeconfig = String(await once(parent.stdout, "data")).trim();

    process.kill(-parent.pid, "SIGINT");
    await once(parent.stdout, "data");
    const client = connect({ kubeconfig });
    await expect(client.list(Node)).rejects.toThrow("system:serviceaccount:default:default");
    client.close();

    parent.kill("SIGKILL");
    await expect.poll(leftovers).toEqual([]);
  });

  it.each([-1, 1.5, Number.NaN])("refuses %s nodes", async (nodes) => {
    await expect(startSandbox({ nodes })).rejects.toThrow("whole number");
  });
});
